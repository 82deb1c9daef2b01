//! The start of every visit, on a worker. Most visits end here too.

use std::sync::Arc;

use super::context::{ClickRecorder, Recorded, Visit, VisitCircumstances, VisitContext};
use super::deferred;
use super::respond::{respond, send_home};
use crate::access::CachedBlocklist;
use crate::http::{Handled, Reply, Request};
use crate::link::query;
use crate::pattern::MatchScratch;
use crate::redirect::{Decision, Inquiry, Resolver, VisitOutcome, domain_of, root_url};
use crate::store::{Catalog, Hint, Lookup, Reader, RecordBuffer, Residency, View};

/// One worker's state for answering visits.
pub struct VisitHandler {
    pub(super) context: Arc<VisitContext>,
    pub(super) resolver: Resolver,
    pub(super) scratch: MatchScratch,
    pub(super) residency: Arc<Residency>,
    pub(super) buffer: RecordBuffer,
    pub(super) recorder: ClickRecorder,
    pub(super) blocklist: CachedBlocklist,
    pub(super) has_rates: bool,
}

impl VisitHandler {
    pub fn new(context: Arc<VisitContext>) -> Self {
        Self {
            resolver: Resolver::default(),
            scratch: MatchScratch::default(),
            residency: Arc::clone(context.shortener.store.residency()),
            buffer: RecordBuffer::default(),
            recorder: ClickRecorder::new(&context.shortener),
            blocklist: context.shortener.blocklist.cache(),
            has_rates: context
                .settings
                .visit_rate
                .or(context.shortener.settings.miss_rate)
                .is_some(),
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

    /// Whether a link or a pattern may answer a visit to `/`. If not, [`Self::send_home`] does.
    pub fn may_redirect_root(&self, view: &View, request: &Request<'_>) -> bool {
        let (catalog, domain) = (view.catalog(), domain_of(view.catalog(), request.host));
        let has_query = query::significant(request.query.unwrap_or_default()).next().is_some();
        (has_query && (view.has_queries() || self.context.shortener.cluster.is_some()))
            || (catalog.patterns(domain).is_some() && root_url(catalog, domain).is_none())
    }

    pub fn send_home(&self, catalog: &Catalog, visit: &Visit<'_>, reply: impl Reply) -> Handled {
        send_home(
            root_url(catalog, domain_of(catalog, visit.request.host)),
            &self.context,
            visit,
            reply,
        )
    }

    #[inline(always)]
    pub fn handle(&mut self, reader: &mut Reader, visit: &Visit<'_>, reply: impl Reply) -> Handled {
        let Self { context, resolver, scratch, residency, buffer, recorder, blocklist, has_rates } =
            self;
        let (view, &Visit { request, path, .. }) = (reader.view(), visit);
        let links = Lookup::in_memory(view, residency, buffer);
        let (catalog, blocklist) = (view.catalog(), &**blocklist.load());
        let circumstances = &VisitCircumstances(context, visit);
        let inquiry = || Inquiry { catalog, blocklist, request, path, circumstances };
        let decision = match has_rates.then(|| context.check_rates(visit)) {
            Some(Err(wait)) => Decision::Final(VisitOutcome::TooManyVisits(wait)),
            _ => inquiry().decide(resolver, &links),
        };
        let outcome = match decision {
            Decision::Final(outcome) => outcome,
            Decision::NoLink(domain) if !deferred::may_be_elsewhere(context, domain, visit) => {
                inquiry().without_link(domain, scratch)
            }
            Decision::NoLink(_) | Decision::Guarded(..) | Decision::Cold => {
                return deferred::start(context, reader.clone(), visit, reply);
            }
        };
        let record = |recorded: Recorded<'_>| recorder.record(context, visit, recorded);
        respond(outcome, visit, (context, catalog), record, reply)
    }
}
