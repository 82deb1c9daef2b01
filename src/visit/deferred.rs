//! Visits that a worker cannot answer by itself: a password must be checked, or a visit spent.

use std::borrow::Cow;
use std::sync::Arc;

use super::worker::{Dialect, Visit, not_found_url};
use crate::access::{Client, Rate, Wait, password};
use crate::api::compat::short_url_body;
use crate::api::{App, Lane};
use crate::http::{Handled, Method, OwnedRequest, Peer, Reply, Request, Responder, Response};
use crate::limits::PASSWORD_MAX_BYTES;
use crate::link::{Code, DomainId, LinkId};
use crate::redirect::{Found, max_age_secs, pages, write_location};
use crate::store::{Catalog, Change, Committed, LinkRef, Outcome, Transaction};
use crate::sys::clock::Time;

/// Wrong passwords a minute at one link: from one address, and from all together.
const GUESSES_PER_CLIENT: u64 = 10;
const GUESSES_PER_LINK: u64 = 100;

pub(crate) struct GuardedVisit {
    app: Arc<App>,
    responder: Responder,
    request: OwnedRequest,
    peer: Peer,
    now: Time,
    link: LinkId,
    domain: DomainId,
    code: Code,
    limited: bool,
    /// The reply, should the visit be let through.
    granted: Response,
}

impl GuardedVisit {
    #[inline(never)]
    pub fn begin(
        app: &Arc<App>,
        catalog: &Catalog,
        found: Found<'_, LinkRef<'_>>,
        visit: &Visit<'_>,
        reply: impl Reply,
    ) -> Handled {
        let (responder, handled) = reply.defer();
        Self::resume(app, catalog, found, visit, responder);
        handled
    }

    /// For a visit that was deferred already, whose link may also have no guard at all.
    pub fn resume(
        app: &Arc<App>,
        catalog: &Catalog,
        found: Found<'_, LinkRef<'_>>,
        visit: &Visit<'_>,
        responder: Responder,
    ) {
        let this = Self {
            app: Arc::clone(app),
            responder,
            request: Request { body: &[], ..*visit.request }.to_owned(),
            peer: visit.peer.detached(),
            now: visit.now,
            link: found.link.id(),
            domain: found.link.domain(),
            code: Code::from_stored(found.link.code()),
            limited: found.link.limits().max_clicks.is_some(),
            granted: redirect(app, catalog, found, visit),
        };
        match found.link.password_hash() {
            Some(hash) => this.check_password(hash.into(), visit.request.body),
            None => this.let_through(),
        }
    }

    fn check_password(self, hash: String, form: &[u8]) {
        let field = url::form_urlencoded::parse(form).find(|(name, _)| name == "password");
        let Some((_, guess)) = field.filter(|(_, guess)| guess.len() <= PASSWORD_MAX_BYTES) else {
            return self.responder.send(pages::WRONG_PASSWORD.response());
        };
        if let Err(wait) = self.take_guess() {
            return self.responder.send(pages::TOO_MANY_GUESSES.retry_after(wait.secs()));
        }
        let (app, guess) = (Arc::clone(&self.app), guess.into_owned());
        let queued = app.pool.run(Lane::Guess, self.request.held_bytes(), self, move |this| {
            if !password::verify(guess.as_bytes(), &hash) {
                return this.responder.send(pages::WRONG_PASSWORD.response());
            }
            this.return_guess();
            this.let_through();
        });
        if let Err(this) = queued {
            this.return_guess();
            this.responder.send(pages::UNAVAILABLE.retry_after(1));
        }
    }

    /// The client's comes first, so that one client alone cannot use up the link's.
    fn guess_buckets(&self) -> [(Client, Rate); 2] {
        let address = self.app.client_address(&self.request.as_request(), &self.peer);
        [
            (Client::address(address).at_link(self.link), Rate::per_minute(GUESSES_PER_CLIENT)),
            (Client::id(self.link), Rate::per_minute(GUESSES_PER_LINK)),
        ]
    }

    fn take_guess(&self) -> Result<(), Wait> {
        let guesses = &self.app.limits.guesses;
        self.guess_buckets()
            .into_iter()
            .try_for_each(|(client, rate)| guesses.take(client, rate, self.now))
    }

    fn return_guess(&self) {
        for (client, rate) in self.guess_buckets() {
            self.app.limits.guesses.give_back(client, rate);
        }
    }

    fn let_through(self) {
        if self.limited { self.spend() } else { self.grant() }
    }

    fn spend(self) {
        let spend = Change::Spend { domain: self.domain, code: self.code.clone(), id: self.link };
        let app = Arc::clone(&self.app);
        app.store.submit(Transaction::new(vec![spend], self.now.unix_secs()), move |result| {
            match result {
                Ok(Committed::Decided(outcomes)) if outcomes == [Outcome::Done] => self.grant(),
                Ok(_) => self.miss(),
                Err(_) => self.responder.send(pages::UNAVAILABLE.retry_after(1)),
            }
        });
    }

    fn grant(self) {
        let request = &self.request.as_request();
        let visit =
            Visit { request, peer: &self.peer, path: "", dialect: Dialect::Plain, now: self.now };
        if request.method != Method::Head {
            let (app, code) = (&self.app, self.code.as_bytes());
            app.late_tally.lock().count(app, &visit, self.link, self.domain, code);
        }
        self.responder.send(self.granted);
    }

    /// Another visitor took the last visit first.
    fn miss(self) {
        let view = self.app.store.view();
        self.responder.send(missed(view.catalog(), self.domain, &self.request.as_request()));
    }
}

pub(crate) fn missed(catalog: &Catalog, domain: DomainId, request: &Request<'_>) -> Response {
    match not_found_url(catalog, domain, request) {
        Some(url) => uncached_redirect(302, url),
        None => pages::NOT_FOUND.response(),
    }
}

fn redirect(
    app: &App,
    catalog: &Catalog,
    found: Found<'_, LinkRef<'_>>,
    visit: &Visit<'_>,
) -> Response {
    let (link, mut location) = (found.link, Vec::new());
    write_location(link.target(), found.forward(visit.request.query), &mut location);
    match (link.password_hash(), visit.dialect) {
        // Any other status would make the browser post the password on to the target.
        (Some(_), _) => uncached_redirect(303, &location),
        (None, Dialect::Plain) => {
            let status = link.flags().status;
            let cacheable = status.is_permanent() && link.limits().max_clicks.is_none();
            let max_age_secs = cacheable.then(|| max_age_secs(link, visit.now.unix_secs()));
            redirect_response(status.number(), &location, max_age_secs)
        }
        (None, Dialect::Urls) => uncached_redirect(301, &location)
            .with_body("application/json", short_url_body(app, catalog, link)),
    }
}

fn uncached_redirect(status: u16, location: &[u8]) -> Response {
    redirect_response(status, location, None)
}

fn redirect_response(status: u16, location: &[u8], max_age_secs: Option<u64>) -> Response {
    let caching = |secs| Cow::from(format!("private, max-age={secs}"));
    Response::new(status)
        .with_header("Location", String::from_utf8_lossy(location).into_owned())
        .with_header("Cache-Control", max_age_secs.map_or("no-store".into(), caching))
}
