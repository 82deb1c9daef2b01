//! A worker's service: follows links, answers health checks, and passes the rest to the gate.

use std::sync::Arc;

use crate::api::{App, router};
use crate::http::{HINTS_MAX, Handled, Method, Peer, Reply, ReplyHead, Request, Response, Service};
use crate::redirect::{Place, domain_of, pages};
use crate::store::{Hint, Reader};
use crate::sys::clock::Time;
use crate::visit::worker::{Dialect, Visits};

const TEXT: &str = "text/plain; charset=utf-8";

pub struct Front {
    app: Arc<App>,
    reader: Reader,
    visits: Visits,
    hints: Vec<Hint>,
    now: Time,
}

impl Front {
    pub(crate) fn new(app: Arc<App>) -> Self {
        Self {
            reader: app.store.reader(),
            visits: Visits::new(Arc::clone(&app)),
            hints: Vec::with_capacity(HINTS_MAX),
            now: Time::default(),
            app,
        }
    }

    #[inline(never)]
    fn handle_own(
        &mut self,
        place: Place<'_>,
        request: &Request<'_>,
        peer: &Peer,
        reply: impl Reply,
    ) -> Handled {
        let catalog = self.reader.view().catalog();
        // A worker that answers has the table, so it is both alive and ready.
        if place == Place::Service && !matches!(request.path, "/-/healthy" | "/-/ready") {
            return router::pass(&self.app, catalog, self.now, request, peer, reply);
        }
        if !matches!(request.method, Method::Get | Method::Head) {
            return reply
                .send(&router::wrong_method("GET, HEAD".into(), crate::api::ErrorForm::Standard));
        }
        let domain = catalog.domain(domain_of(catalog, request.host));
        match (place, domain.and_then(|domain| domain.settings.root_url.as_ref())) {
            (Place::Root, Some(url)) => {
                reply.status(302).header("Location", url.as_bytes()).no_store().empty()
            }
            (Place::Root, None) if router::serves_api(&self.app, peer) => {
                pages::HOME_WITH_CONSOLE.send(reply)
            }
            (Place::Root, None) => pages::HOME.send(reply),
            (Place::Robots, _) => reply.status(200).body(TEXT, pages::ROBOTS.as_bytes()),
            _ => reply.status(200).no_store().body(TEXT, b"ok\n"),
        }
    }
}

impl Service for Front {
    #[inline]
    fn begin_round(&mut self, now: Time) {
        self.now = now;
    }

    fn body_limit_bytes(&mut self, head: &Request<'_>, peer: &Peer) -> usize {
        router::body_limit_bytes(&self.app, self.reader.view().catalog(), head, peer)
    }

    fn too_large(&mut self, head: &Request<'_>, peer: &Peer, detail: &str) -> Option<Response> {
        router::too_large(&self.app, self.reader.view().catalog(), head, peer, detail)
    }

    #[inline]
    fn hint(&mut self, host: &str, path: &str) {
        let view = self.reader.view();
        let code = path.as_bytes().get(1..).unwrap_or_default();
        self.hints.push(view.prefetch_slot(domain_of(view.catalog(), host), code));
    }

    #[inline]
    fn hinted(&mut self) {
        let view = self.reader.view();
        self.hints.drain(..).for_each(|hint| view.prefetch_record(hint));
    }

    #[inline]
    fn handle(&mut self, request: &Request<'_>, peer: &Peer, reply: impl Reply) -> Handled {
        let (path, dialect) = match Place::of(request.path) {
            Place::Link(path) => (path, Dialect::Plain),
            Place::UrlsLink(path) => (path, Dialect::Urls),
            own => return self.handle_own(own, request, peer, reply),
        };
        let visit = crate::visit::worker::Visit { request, peer, path, dialect, now: self.now };
        self.visits.answer(self.reader.view(), &visit, reply)
    }

    /// An idle worker must not keep replaced views and blocklists alive.
    fn tick(&mut self, _now: Time) {
        self.reader.view();
        self.visits.refresh();
    }
}
