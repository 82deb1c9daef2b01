//! Creating one link. No thread waits for the disk meanwhile, so many creates share one sync.

use std::sync::Arc;

use super::draft::{Draft, check_domain};
use super::{audit, idempotency, loops};
use crate::access::{Buckets, Client, Rate};
use crate::api::call::domain_named;
use crate::api::fields::{Fields, NewLink};
use crate::api::view::link_reply;
use crate::api::{Allow, Answer, Call, Lane, LinkView, Problem, Reply, Route};
use crate::http::Method;
use crate::link::Link;
use crate::store::{Committed, Create, Idempotency, Outcome, Receipt, Transaction};

/// Writes the reply in one dialect, given 201 for a new link or 200 for a reused one.
pub(crate) type Render = fn(&Call, u16, &Link) -> Reply;

pub(crate) fn routes() -> Vec<Route> {
    let route =
        Route::new(Method::Post, "/api/v1/links", Allow::WritersOrAnonymous, Lane::Read, create)
            .summary("createLink", "Create a link")
            .body::<NewLink>()
            .returns::<LinkView>(201, "The new link")
            .returns::<LinkView>(200, "An existing link, by `if_exists`")
            .fails(
                409,
                "The alias is taken, the URL has a link, or the Idempotency-Key had another body",
            )
            .fails(429, "Too many links a minute");
    vec![idempotency::declare(route)]
}

fn create(call: &Call) -> Answer {
    let idempotency = idempotency::of(call)?;
    if let Some(receipt) = idempotency::receipt(call, idempotency) {
        return replay(call, idempotency, receipt);
    }
    start(call, draft(call, call.json()?)?, idempotency, render)
}

fn render(call: &Call, status: u16, link: &Link) -> Reply {
    link_reply(&call.app, status, link)
}

pub(crate) fn draft(call: &Call, fields: Fields) -> Result<Draft, Problem> {
    let view = call.app.store.view();
    let domain = domain_named(view.catalog(), fields.domain.as_deref())?;
    Draft::new(call, check_domain(&call.caller, view.catalog(), domain)?, fields, call.now)
}

pub(crate) fn start(
    call: &Call,
    draft: Draft,
    idempotency: Option<Idempotency>,
    render: Render,
) -> Answer {
    Quota::of(call).map_or(Ok(()), |quota| quota.take())?;
    if draft.password.is_none() {
        return commit(call, draft.create, idempotency, render);
    }
    Ok(Reply::in_lane(Lane::Password, move |call| {
        commit(call, draft.hashed()?, idempotency, render)
    }))
}

fn commit(call: &Call, create: Create, idempotency: Option<Idempotency>, render: Render) -> Answer {
    let now = call.now;
    let transaction = move |create: Create| Transaction {
        idempotency,
        ..Transaction::new(vec![create.into()], now)
    };
    if loops::points_here(&call.app, &create.spec.target) {
        return Ok(Reply::in_lane(Lane::Loop, move |call| {
            let _alone =
                loops::check_link(&call.app, create.domain, create.alias.as_ref(), &create.spec)?;
            conclude(call, call.app.store.commit(transaction(create))?, idempotency, render)
        }));
    }
    Ok(Reply::later(move |call, promise| {
        Arc::clone(&call.app).store.submit(transaction(create), move |result| {
            // Off the writer's thread, which must not wait for a log line.
            Arc::clone(&call.app).pool.finish(move || {
                let committed = result.map_err(Problem::from);
                let answer =
                    committed.and_then(|committed| conclude(&call, committed, idempotency, render));
                promise.keep(call, answer);
            });
        });
    }))
}

fn conclude(
    call: &Call,
    committed: Committed,
    idempotency: Option<Idempotency>,
    render: Render,
) -> Answer {
    match committed {
        Committed::Replayed(receipt) => replay(call, idempotency, receipt),
        Committed::Decided(mut outcomes) => match outcomes.pop() {
            Some(Outcome::Created(link)) => {
                audit::link(call, "create", &link);
                Ok(render(call, 201, &link))
            }
            Some(Outcome::Reused(link)) => Ok(render(call, 200, &link)),
            Some(Outcome::Refused(refusal)) => Err(refusal.into()),
            _ => unreachable!("a create without overwrite is made, reused or refused"),
        },
    }
}

fn replay(call: &Call, idempotency: Option<Idempotency>, receipt: Receipt) -> Answer {
    let (at, rows) = idempotency::rows(idempotency, receipt)?;
    let row = rows.into_iter().next().ok_or_else(idempotency::other_body)?;
    let (status, link) = idempotency::recall(call, row, at, || call.json())?;
    Ok(render(call, status, &link).header("Idempotent-Replayed", "true"))
}

/// The bucket that a caller's new links are taken from.
pub(crate) struct Quota<'a> {
    call: &'a Call,
    buckets: &'a Buckets,
    client: Client,
    per_minute: u32,
}

impl<'a> Quota<'a> {
    pub fn of(call: &'a Call) -> Option<Self> {
        let (limits, settings) = (&call.app.limits, &call.app.settings);
        let (buckets, client, per_minute) = match &call.caller.key {
            Some(key) => (&limits.keys, Client::id(key.id.into()), key.rate?),
            None => (&limits.anonymous, Client::address(call.address), settings.anonymous_rate?),
        };
        Some(Self { call, buckets, client, per_minute })
    }

    pub fn take(&self) -> Result<(), Problem> {
        self.buckets
            .take(self.client, self.rate(), self.call.time)
            .map_err(|wait| self.exceeded(wait))
    }

    pub fn peek(&self) -> Result<(), Problem> {
        self.buckets
            .peek(self.client, self.rate(), self.call.time)
            .map_err(|wait| self.exceeded(wait))
    }

    fn rate(&self) -> Rate {
        Rate::per_minute(self.per_minute.into())
    }

    fn exceeded(&self, wait: crate::access::Wait) -> Problem {
        Problem::too_many(
            format_args!("the rate of {} links a minute is used up", self.per_minute),
            wait,
        )
    }
}
