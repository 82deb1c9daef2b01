//! A visit that must wait: for another node, for a password to be checked, or for the disk.
//!
//! It is a [`task`] that starts on the worker and goes on in whichever thread ends each wait, so
//! every step between two waits must be quick.

use std::mem;
use std::sync::Arc;

use super::context::{Recorded, Visit, VisitCircumstances, VisitContext};
use super::password::check_password;
use super::respond::respond;
use crate::cluster::{Cluster, ForwardResult, ForwardedFor, slot_of_path};
use crate::http::{Abandoned, Handled, Reply, Request, Responder};
use crate::limits::PASSWORD_FORM_MAX_BYTES;
use crate::link::{Code, DomainId};
use crate::pattern::MatchScratch;
use crate::redirect::{
    Decision, Inquiry, LinkPath, Redirect, Resolver, VisitOutcome, not_found_url,
};
use crate::store::{
    Catalog, Change, Cold, Committed, FetchedRecord, FetchedRecords, LinkRef, Lookup, Outcome,
    Reader, Submitter, Transaction, Unreadable,
};
use crate::sys::fair_queue::Tenant;
use crate::sys::task::{self, Suspended};

/// A path can match a code at each of its slashes, so one visit may need many records. Each counts
/// as at least `FETCHED_MIN_BYTES`.
const FETCHED_MAX_BYTES: usize = 1 << 20;
const FETCHED_MIN_BYTES: usize = 1 << 10;

/// Whether a link that this node lacks may be another shard's, or may have been made on another
/// node a moment ago.
#[inline(never)]
pub(super) fn may_be_elsewhere(
    context: &VisitContext,
    domain: DomainId,
    visit: &Visit<'_>,
) -> bool {
    let cluster = context.shortener.cluster.as_deref();
    cluster.is_some_and(|it| it.is_following() || foreign_slot(it, domain, visit).is_some())
}

#[inline(never)]
pub(super) fn start(
    context: &Arc<VisitContext>,
    reader: Reader,
    visit: &Visit<'_>,
    reply: impl Reply,
) -> Handled {
    let (responder, handled) = reply.defer();
    let (context, peer, now) = (Arc::clone(context), visit.peer.detached(), visit.now);
    let (mut owned, is_under_urls) = (visit.request.to_owned(), visit.path.is_under_urls);
    let path_start = owned.path.len() - visit.path.path.len();
    task::spawn(async move {
        let held_bytes = owned.held_bytes();
        // Apart from the request, so that it is not held through the waits that have no use for it.
        // Only what may be a password form stays there too, as the decision looks at it.
        let is_small = owned.body.len() <= PASSWORD_FORM_MAX_BYTES;
        let body = if is_small { owned.body.clone() } else { mem::take(&mut owned.body) };
        let request = &owned.as_request();
        let path = LinkPath { path: &request.path[path_start..], is_under_urls };
        run(
            &context,
            reader,
            &Visit { request, peer: &peer, path, now },
            body,
            held_bytes,
            responder,
        )
        .await;
    });
    handled
}

async fn run(
    context: &VisitContext,
    mut reader: Reader,
    visit: &Visit<'_>,
    body: Vec<u8>,
    held_bytes: usize,
    responder: Responder,
) {
    let (&Visit { request, path, .. }, shortener) = (visit, &context.shortener);
    let (mut has_caught_up, peer_reply) = (false, &mut None);
    let (mut resolver, mut fetched) = (Resolver::growing(), FetchedRecords::default());
    let (circumstances, scratch) =
        (&VisitCircumstances(context, visit), &mut MatchScratch::default());
    let (outcome, view) = loop {
        let view = reader.view();
        let catalog = view.catalog();
        let (decision, cold) = {
            let (links, blocklist) =
                (Lookup::with_fetched(view, &fetched), &shortener.blocklist.load());
            let inquiry = Inquiry { catalog, blocklist, request, path, circumstances };
            (inquiry.decide(&mut resolver, &links), links.into_cold())
        };
        let domain = match decision {
            Decision::Final(outcome) => break (outcome, view),
            Decision::Guarded(..) if visit.peer.is_early() => break (VisitOutcome::TooEarly, view),
            Decision::Guarded(link, redirect) => {
                let abandoned = responder.abandoned();
                break (
                    pass_guards(context, catalog, visit, link, redirect, body, abandoned).await,
                    view,
                );
            }
            Decision::Cold => {
                match fetch(context, visit, cold, &fetched, held_bytes).await {
                    Ok(more) => fetched.extend(more),
                    Err(Unreadable) => break (VisitOutcome::Unavailable, view),
                }
                continue;
            }
            Decision::NoLink(domain) => domain,
        };
        let cluster = shortener.cluster.as_ref();
        match cluster.and_then(|it| Some((it, foreign_slot(it, domain, visit)?))) {
            // The other node could not tell that this is early data.
            Some(_) if visit.peer.is_early() => break (VisitOutcome::TooEarly, view),
            // A visit makes one hop at most.
            Some((cluster, slot)) if cluster.forwarded_for(request).is_none() => {
                match forward_to_peer(context, cluster, slot, visit, &body).await {
                    ForwardResult::Answered(reply) => {
                        break (VisitOutcome::FromPeer(peer_reply.insert(reply)), view);
                    }
                    // Two nodes disagree about a slot while only one of them knows a new domain.
                    ForwardResult::Misdirected if !has_caught_up => {}
                    ForwardResult::Misdirected | ForwardResult::Failed => {
                        break (VisitOutcome::Unavailable, view);
                    }
                }
            }
            _ if !has_caught_up => {}
            Some(_) => break (VisitOutcome::Misdirected, view),
            None => {
                let blocklist = &shortener.blocklist.load();
                let inquiry = Inquiry { catalog, blocklist, request, path, circumstances };
                break (inquiry.without_link(domain, scratch), view);
            }
        }
        shortener.catch_up(context.client_address(visit), held_bytes).await;
        has_caught_up = true;
    };
    let record = |it: Recorded<'_>| context.deferred_recorder.lock().record(context, visit, it);
    let _ = respond(outcome, visit, (context, view.catalog()), record, responder);
}

/// Reads the first of what a visit lacks. It reads as many more as the visit has already, so that one
/// that needs hundreds of records is not decided hundreds of times.
async fn fetch(
    context: &VisitContext,
    visit: &Visit<'_>,
    cold: Vec<Cold<'_>>,
    fetched: &FetchedRecords,
    held_bytes: usize,
) -> Result<Vec<FetchedRecord>, Unreadable> {
    let weight = |record: &Arc<[u8]>| record.len().max(FETCHED_MIN_BYTES);
    let (mut bytes, mut more) = (fetched.values().map(weight).sum::<usize>(), Vec::new());
    let tenant = Tenant::address(context.client_address(visit));
    let residency = context.shortener.store.residency();
    for (number, cold) in cold.into_iter().take(fetched.len().max(1)).enumerate() {
        let read = match bytes <= FETCHED_MAX_BYTES {
            true => residency.fetch(cold, tenant, held_bytes + bytes).await,
            false => Err(Unreadable),
        };
        match read {
            Ok(record) => more.extend(record.inspect(|(_, record)| bytes += weight(record))),
            Err(Unreadable) if number == 0 => return Err(Unreadable),
            // The visit may not need this one.
            Err(Unreadable) => break,
        }
    }
    Ok(more)
}

/// Checks the link's password and spends one of its visits, as far as it has those.
async fn pass_guards<'a>(
    context: &VisitContext,
    catalog: &'a Catalog,
    visit: &Visit<'_>,
    link: LinkRef<'_>,
    redirect: Redirect<'a>,
    form: Vec<u8>,
    abandoned: Abandoned,
) -> VisitOutcome<'a> {
    if let Err(refusal) = check_password(context, visit, link, form, &abandoned).await {
        return refusal;
    }
    if !link.limits().counts_visits() {
        return VisitOutcome::Redirect(redirect);
    }
    match spend(context, visit, link, abandoned).await {
        Some(true) => VisitOutcome::Redirect(redirect),
        Some(false) => VisitOutcome::UsedUp(not_found_url(catalog, link.domain(), visit.request)),
        None => VisitOutcome::Unavailable,
    }
}

/// Returns whether the link had a visit left, or `None` if the store cannot take changes.
async fn spend(
    context: &VisitContext,
    visit: &Visit<'_>,
    link: LinkRef<'_>,
    abandoned: Abandoned,
) -> Option<bool> {
    let spend = Change::Spend {
        domain: link.domain(),
        code: Code::from_stored(link.code()),
        id: link.id(),
    };
    let transaction = Transaction::new(vec![spend], visit.now.unix_secs());
    let store = context.shortener.store.clone();
    let by = Submitter {
        tenant: Tenant::address(context.client_address(visit)),
        held_bytes: 0,
        is_wanted: Some(Box::new(move || !abandoned.is_set())),
    };
    let submit =
        move |task: Suspended<_>| store.submit(by, transaction, |result| task.resume(result));
    let committed = task::suspend(submit).await.ok()?;
    Some(matches!(committed, Committed::Decided(outcomes) if outcomes == [Outcome::Done]))
}

async fn forward_to_peer(
    context: &VisitContext,
    cluster: &Arc<Cluster>,
    slot: u16,
    visit: &Visit<'_>,
    body: &[u8],
) -> ForwardResult {
    let proxied = context.settings.proxies.is_proxied(visit.request, visit.peer);
    let visitor = ForwardedFor { address: context.client_address(visit), proxied };
    let (cluster, request) = (Arc::clone(cluster), Request { body, ..*visit.request }.to_owned());
    task::suspend(move |task| {
        cluster.forward(slot, request, visitor, |result| task.resume(result));
    })
    .await
}

/// Returns the slot of the visit's link, if this node does not hold that slot.
fn foreign_slot(cluster: &Cluster, domain: DomainId, visit: &Visit<'_>) -> Option<u16> {
    let slot = (!cluster.holds_all()).then(|| slot_of_path(domain, visit.path.path));
    slot.filter(|slot| !cluster.holds_slot(*slot))
}
