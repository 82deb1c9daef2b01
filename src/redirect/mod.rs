//! Following a link: a request, the links and a time in; a verdict and its reply out.
//!
//! Nothing here waits, counts or touches a socket. For a plain link, nothing allocates.

mod location;
mod loops;
pub mod pages;
mod place;
mod resolve;

pub use location::{Forward, write_location};
pub use loops::{Elsewhere, Loop, LoopCheck};
pub use place::Place;
pub use resolve::{Found, Resolver, domain_of};

use crate::access::Blocklist;
use crate::http::{Method, ReplyHead, Request};
use crate::limits::PERMANENT_CACHE_MAX_SECS;
use crate::link::RedirectStatus;
use crate::store::LinkRef;
use crate::sys::clock::UnixSecs;
use crate::visitor::preview;

/// What a request for a link is to get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Redirect,
    /// A redirect, once a visit has been spent.
    Spend,
    /// A page without the target, for a look ahead at a link with `max_clicks`.
    Withhold,
    AskPassword,
    CheckPassword,
    /// The same as for no link at all.
    Miss,
    WrongMethod {
        allow: &'static str,
    },
}

#[inline]
pub fn judge(
    link: LinkRef<'_>,
    request: &Request<'_>,
    blocklist: &Blocklist,
    now: UnixSecs,
) -> Verdict {
    if blocklist.blocks(link.target()) {
        Verdict::Miss
    } else if link.is_plain() && request.method == Method::Get {
        Verdict::Redirect
    } else {
        judge_by_rules(link, request, now)
    }
}

fn judge_by_rules(link: LinkRef<'_>, request: &Request<'_>, now: UnixSecs) -> Verdict {
    let reads = matches!(request.method, Method::Get | Method::Head);
    // These two statuses exist to pass a method on.
    let passes_method =
        matches!(link.flags().status, RedirectStatus::Temporary | RedirectStatus::Permanent)
            && !matches!(request.method, Method::Options | Method::Other);
    if !link.is_live(now) {
        Verdict::Miss
    } else if link.password_hash().is_some() {
        match request.method {
            Method::Get | Method::Head => Verdict::AskPassword,
            Method::Post => Verdict::CheckPassword,
            _ => Verdict::WrongMethod { allow: "GET, HEAD, POST" },
        }
    } else if !reads && !passes_method {
        Verdict::WrongMethod { allow: "GET, HEAD" }
    } else if link.limits().max_clicks.is_none() {
        Verdict::Redirect
    } else if preview::is_look_ahead(request) {
        Verdict::Withhold
    } else {
        Verdict::Spend
    }
}

/// For how long a browser may keep a permanent redirect.
#[inline]
pub fn max_age_secs(link: LinkRef<'_>, now: UnixSecs) -> u64 {
    // Part of the second `now` has gone already.
    let left_secs = link.limits().expires_at.map_or(u64::MAX, |end| end.saturating_sub(now + 1));
    left_secs.min(PERMANENT_CACHE_MAX_SECS)
}

/// Adds the `Cache-Control` of a [`Verdict::Redirect`] with the link's own status.
#[inline]
pub fn with_caching<H: ReplyHead>(head: H, link: LinkRef<'_>, now: UnixSecs) -> H {
    if !link.flags().status.is_permanent() {
        return head.no_store();
    }
    let max_age_secs = max_age_secs(link, now);
    head.header_with("Cache-Control", |out| {
        out.extend_from_slice(b"private, max-age=");
        out.extend_from_slice(itoa::Buffer::new().format(max_age_secs).as_bytes());
    })
}
