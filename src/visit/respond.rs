//! Turns a visit's outcome into its reply, and counts it.

use super::context::{Visit, VisitContext};
use super::pages::{self, HtmlPage};
use crate::cluster::MISDIRECTED;
use crate::http::{Handled, Method, Reply, ReplyHead};
use crate::link::Code;
use crate::redirect::{Redirect, VisitOutcome};
use crate::store::{Catalog, LinkRef};
use crate::wire::{self, ShortUrl};

#[inline]
pub(super) fn respond(
    outcome: VisitOutcome<'_>,
    visit: &Visit<'_>,
    (context, catalog): (&VisitContext, &Catalog),
    record_click: impl FnOnce(LinkRef<'_>),
    reply: impl Reply,
) -> Handled {
    let (page, header) = match outcome {
        VisitOutcome::Redirect(redirect) => {
            if visit.request.method != Method::Head {
                record_click(redirect.link);
            }
            return send_redirect(redirect, context, catalog, reply);
        }
        VisitOutcome::Miss(not_found_url) | VisitOutcome::UsedUp(not_found_url) => {
            if matches!(outcome, VisitOutcome::Miss(_)) {
                context.count_miss(visit);
            }
            return send_domain_url_or(not_found_url, &pages::NOT_FOUND, reply);
        }
        VisitOutcome::FromPeer(response) => return reply.send(response),
        VisitOutcome::Misdirected => return reply.status(MISDIRECTED).empty(),
        VisitOutcome::Withheld => (&pages::WITHHELD, PageHeader::None),
        VisitOutcome::AskPassword => (&pages::ASK_PASSWORD, PageHeader::None),
        VisitOutcome::WrongPassword => (&pages::WRONG_PASSWORD, PageHeader::None),
        VisitOutcome::WrongMethod { allow } => (&pages::WRONG_METHOD, PageHeader::Allow(allow)),
        VisitOutcome::TooManyGuesses(wait) => {
            (&pages::TOO_MANY_GUESSES, PageHeader::RetryAfter(wait.secs()))
        }
        VisitOutcome::TooManyVisits(wait) => {
            (&pages::TOO_MANY_VISITS, PageHeader::RetryAfter(wait.secs()))
        }
        VisitOutcome::Unavailable => (&pages::UNAVAILABLE, PageHeader::RetryAfter(1)),
    };
    send_page(page, header, reply)
}

/// Redirects to one of a domain's own URLs or, if it has none, sends `page`.
#[inline(never)]
pub fn send_domain_url_or(url: Option<&[u8]>, page: &HtmlPage, reply: impl Reply) -> Handled {
    match url {
        Some(url) => reply.status(302).header("Location", url).no_store().empty(),
        None => send_page(page, PageHeader::None, reply),
    }
}

#[inline(always)]
fn send_redirect(
    redirect: Redirect<'_>,
    context: &VisitContext,
    catalog: &Catalog,
    reply: impl Reply,
) -> Handled {
    let head =
        reply.status(redirect.status).header_with("Location", |out| redirect.write_location(out));
    let head = match redirect.max_age_secs {
        None => head.no_store(),
        Some(secs) => head.header_with("Cache-Control", |out| {
            out.extend_from_slice(b"private, max-age=");
            out.extend_from_slice(itoa::Buffer::new().format(secs).as_bytes());
        }),
    };
    if !redirect.names_short_url {
        return head.empty();
    }
    let (domain, code) = (redirect.link.domain(), Code::from_stored(redirect.link.code()));
    let short_url = context.shortener.short_url(catalog, domain, &code);
    head.body("application/json", &wire::to_json(&ShortUrl { short_url }))
}

/// A header that goes with a page.
enum PageHeader {
    None,
    Allow(&'static str),
    RetryAfter(u64),
}

#[inline(never)]
fn send_page(page: &HtmlPage, extra: PageHeader, reply: impl Reply) -> Handled {
    let head =
        reply.status(page.status).no_store().header("Content-Security-Policy", pages::POLICY);
    let head = match extra {
        PageHeader::None => head,
        PageHeader::Allow(methods) => head.header("Allow", methods),
        PageHeader::RetryAfter(secs) => {
            head.header("Retry-After", itoa::Buffer::new().format(secs))
        }
    };
    head.body("text/html; charset=utf-8", page.html.as_bytes())
}
