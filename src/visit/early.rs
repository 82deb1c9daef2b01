//! A visit that came as early data. It may be a replay, and its address may be forged.
//!
//! It is answered only if that spends nothing that a forger or a replay should not spend. Otherwise it
//! is [`VisitOutcome::TooEarly`], has had no effect, and starts over once the handshake has ended.

use std::cell::Cell;
use std::net::IpAddr;

use super::context::{Recorded, Visit, VisitCircumstances};
use super::deferred;
use super::respond::respond;
use super::worker::VisitHandler;
use crate::http::{Handled, Reply};
use crate::redirect::{Decision, Inquiry, VisitOutcome};
use crate::store::{Lookup, Reader};
use crate::sys::clock::UnixSecs;
use crate::visitor::{Circumstances, Country};

/// Notes whether a rule or a pattern has asked where the visitor is.
struct WatchedCircumstances<'a> {
    actual: VisitCircumstances<'a>,
    was_located: Cell<bool>,
}

impl Circumstances for WatchedCircumstances<'_> {
    fn now(&self) -> UnixSecs {
        self.actual.now()
    }

    fn address(&self) -> Option<IpAddr> {
        self.was_located.set(true);
        self.actual.address()
    }

    fn country(&self) -> Option<Country> {
        self.was_located.set(true);
        self.actual.country()
    }
}

impl VisitHandler {
    pub fn handle_early(
        &mut self,
        reader: &mut Reader,
        visit: &Visit<'_>,
        reply: impl Reply,
    ) -> Handled {
        let Self { context, resolver, scratch, residency, buffer, recorder, blocklist, has_rates } =
            self;
        let (view, &Visit { request, peer, path, .. }) = (reader.view(), visit);
        let links = Lookup::in_memory(view, residency, buffer);
        let (catalog, blocklist) = (view.catalog(), &**blocklist.load());
        let actual = VisitCircumstances(context, visit);
        let circumstances = &WatchedCircumstances { actual, was_located: Cell::new(false) };
        let inquiry = || Inquiry { catalog, blocklist, request, path, circumstances };
        let outcome = match inquiry().decide(resolver, &links) {
            Decision::Final(outcome) => outcome,
            Decision::NoLink(domain) if !deferred::may_be_elsewhere(context, domain, visit) => {
                inquiry().without_link(domain, scratch)
            }
            // Waiting takes a place in its address's queue. And as it may yet end too early, it
            // cannot spend a rate, which it would then spend twice.
            Decision::NoLink(_) | Decision::Cold if peer.is_validated() && !*has_rates => {
                return deferred::start(context, reader.clone(), visit, reply);
            }
            Decision::NoLink(_) | Decision::Cold | Decision::Guarded(..) => VisitOutcome::TooEarly,
        };
        let needs_address = *has_rates
            || circumstances.was_located.get()
            || context.proxies().is_proxied(request, peer);
        let outcome = match outcome {
            VisitOutcome::TooEarly => outcome,
            _ if needs_address && !peer.is_validated() => VisitOutcome::TooEarly,
            _ => context.check_rates(visit).map_or_else(VisitOutcome::TooManyVisits, |()| outcome),
        };
        let record = |recorded: Recorded<'_>| recorder.record(context, visit, recorded);
        respond(outcome, visit, (context, catalog), record, reply)
    }
}
