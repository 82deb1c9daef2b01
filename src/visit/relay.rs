//! In a cluster, a visit that the table cannot answer: its link may be another shard's, or may have
//! been made on another node a moment ago.

use std::sync::Arc;

use super::deferred::{GuardedVisit, missed};
use super::worker::{Dialect, Visit, count_miss};
use crate::api::App;
use crate::cluster::{Cluster, MISDIRECTED, Passed, Visitor, slot_of_path};
use crate::http::{Handled, OwnedRequest, Peer, Reply, Responder, Response};
use crate::link::DomainId;
use crate::redirect::{self, Resolver, Verdict, pages};
use crate::sys::clock::Time;

pub(crate) struct Relay {
    app: Arc<App>,
    cluster: Arc<Cluster>,
    responder: Responder,
    request: OwnedRequest,
    peer: Peer,
    /// Where the code starts in the request's path.
    code_at: usize,
    dialect: Dialect,
    now: Time,
}

impl Relay {
    /// Gives the reply back if the miss can be answered at once.
    #[inline(never)]
    pub fn begin<R: Reply>(
        app: &Arc<App>,
        domain: DomainId,
        visit: &Visit<'_>,
        reply: R,
    ) -> Result<Handled, R> {
        let Some(cluster) = &app.cluster else { return Err(reply) };
        let slot = foreign_slot(cluster, domain, visit.path);
        if slot.is_none() && !cluster.is_following() {
            return Err(reply);
        }
        let (responder, handled) = reply.defer();
        let relay = Self {
            app: Arc::clone(app),
            cluster: Arc::clone(cluster),
            responder,
            request: visit.request.to_owned(),
            peer: visit.peer.detached(),
            code_at: visit.request.path.len() - visit.path.len(),
            dialect: visit.dialect,
            now: visit.now,
        };
        match slot.filter(|_| cluster.visitor_of(visit.request).is_none()) {
            Some(slot) => relay.pass(slot, Self::catch_up),
            None => relay.catch_up(),
        }
        Ok(handled)
    }

    fn catch_up(self) {
        Arc::clone(&self.cluster).after_catch_up(move || self.look_again());
    }

    /// Peers disagree about a slot when only one of them knows a new domain yet.
    fn pass(self, slot: u16, if_misdirected: fn(Self)) {
        let (cluster, owned) = (Arc::clone(&self.cluster), self.request.clone());
        let request = &owned.as_request();
        let visitor = Visitor {
            address: self.app.client_address(request, &self.peer),
            proxied: self.app.is_proxied(request, &self.peer),
        };
        cluster.pass(slot, request, visitor, move |passed| match passed {
            Passed::Answered(response) => self.responder.send(response),
            Passed::Misdirected => if_misdirected(self),
            Passed::Failed => self.fail(),
        });
    }

    fn look_again(self) {
        let (view, request) = (self.app.store.view(), &self.request.as_request());
        let (path, dialect, now) = (&request.path[self.code_at..], self.dialect, self.now);
        let visit = &Visit { request, peer: &self.peer, path, dialect, now };
        let domain = redirect::domain_of(view.catalog(), request.host);
        let miss = || {
            count_miss(&self.app, visit);
            missed(view.catalog(), domain, request)
        };
        let Some(found) = Resolver::default().resolve(&view, domain, path) else {
            return match foreign_slot(&self.cluster, domain, path) {
                None => self.responder.send(miss()),
                Some(slot) if self.cluster.visitor_of(request).is_none() => {
                    self.pass(slot, Self::fail);
                }
                Some(_) => self.responder.send(Response::new(MISDIRECTED)),
            };
        };
        let blocklist = self.app.blocklist.load();
        let response = match redirect::judge(found.link, request, &blocklist, now.unix_secs()) {
            Verdict::Redirect | Verdict::Spend | Verdict::CheckPassword => {
                return GuardedVisit::resume(
                    &self.app,
                    view.catalog(),
                    found,
                    visit,
                    self.responder,
                );
            }
            Verdict::Miss => miss(),
            Verdict::Withhold => pages::WITHHELD.response(),
            Verdict::AskPassword => pages::ASK_PASSWORD.response(),
            Verdict::WrongMethod { allow } => {
                pages::WRONG_METHOD.response().with_header("Allow", allow)
            }
        };
        self.responder.send(response);
    }

    fn fail(self) {
        self.responder.send(pages::UNAVAILABLE.retry_after(1));
    }
}

/// The path's slot, if this node does not hold it.
fn foreign_slot(cluster: &Cluster, domain: DomainId, path: &str) -> Option<u16> {
    let slot = (!cluster.holds_all()).then(|| slot_of_path(domain, path));
    slot.filter(|slot| !cluster.holds(*slot))
}
