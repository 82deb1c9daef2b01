//! The start of every visit, on a worker. Most visits end here too.

use std::sync::Arc;

use super::context::{ClickRecorder, Visit, VisitContext};
use super::deferred;
use super::respond::respond;
use crate::access::CachedBlocklist;
use crate::http::{Handled, Reply};
use crate::redirect::{Decision, Resolver, VisitOutcome, decide, not_found_url};
use crate::store::{Hint, LinkRef, Lookup, Reader, RecordBuffer, Residency, View};

/// One worker's state for answering visits.
pub struct VisitHandler {
    context: Arc<VisitContext>,
    resolver: Resolver,
    residency: Arc<Residency>,
    buffer: RecordBuffer,
    recorder: ClickRecorder,
    blocklist: CachedBlocklist,
    has_rates: bool,
}

impl VisitHandler {
    pub fn new(context: Arc<VisitContext>) -> Self {
        Self {
            resolver: Resolver::default(),
            residency: Arc::clone(context.shortener.store.residency()),
            buffer: RecordBuffer::default(),
            recorder: ClickRecorder::new(&context.shortener),
            blocklist: context.shortener.blocklist.cache(),
            has_rates: context.settings.visit_rate.or(context.settings.miss_rate).is_some(),
            context,
        }
    }

    /// Lets go of a blocklist that has been replaced.
    pub fn refresh(&mut self) {
        self.blocklist.load();
    }

    #[inline]
    pub fn prefetch_record(&self, view: &View, hint: Hint) {
        view.prefetch_record(hint, &self.residency);
    }

    #[inline]
    pub fn handle(&mut self, reader: &mut Reader, visit: &Visit<'_>, reply: impl Reply) -> Handled {
        let Self { context, resolver, residency, buffer, recorder, blocklist, has_rates } = self;
        let (view, &Visit { request, path, now, .. }) = (reader.view(), visit);
        let links = Lookup::in_memory(view, residency, buffer);
        let decision = match has_rates.then(|| context.check_rates(visit)) {
            Some(Err(wait)) => Decision::Final(VisitOutcome::TooManyVisits(wait)),
            _ => decide(resolver, &links, blocklist.load(), request, path, now.unix_secs()),
        };
        let outcome = match decision {
            Decision::Final(outcome) => outcome,
            Decision::NoLink(domain) if !deferred::may_be_elsewhere(context, domain, visit) => {
                VisitOutcome::Miss(not_found_url(view.catalog(), domain, request))
            }
            Decision::NoLink(_) | Decision::Guarded(_) | Decision::Cold => {
                return deferred::start(context, reader.clone(), visit, reply);
            }
        };
        let record_click = |link: LinkRef<'_>| recorder.record(context, visit, link);
        respond(outcome, visit, (context, view.catalog()), record_click, reply)
    }
}
