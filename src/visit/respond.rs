//! Turns a visit's outcome into its reply, and counts it.

use super::context::{Recorded, Visit, VisitContext};
use super::pages::{self, HtmlPage};
use crate::cluster::MISDIRECTED;
use crate::http::{Handled, Method, Reply, ReplyHead, TOO_EARLY};
use crate::link::Code;
use crate::redirect::{Caching, Redirect, Source, VisitOutcome};
use crate::store::{Catalog, DomainFile};
use crate::wire::{self, ShortUrl};

#[inline]
pub(super) fn respond(
    outcome: VisitOutcome<'_>,
    visit: &Visit<'_>,
    (context, catalog): (&VisitContext, &Catalog),
    mut record: impl FnMut(Recorded<'_>),
    reply: impl Reply,
) -> Handled {
    let (page, header) = match outcome {
        VisitOutcome::Redirect(Redirect { source, .. }) | VisitOutcome::Gone(source) => {
            if visit.request.method != Method::Head {
                let target = if let VisitOutcome::Redirect(it) = outcome { it.target } else { &[] };
                record(Recorded::Click(source, target));
            }
            // Otherwise a domain with `/*` would let its codes be guessed at any rate.
            if let Source::Pattern(pattern) = source
                && pattern.is_catch_all
            {
                context.count_miss(visit);
                if pattern.is_fallback() {
                    record(Recorded::Miss(catalog));
                }
            }
            match outcome {
                VisitOutcome::Redirect(redirect) => {
                    return send_redirect(redirect, context, catalog, reply);
                }
                _ => (&pages::GONE, PageHeader::None),
            }
        }
        VisitOutcome::Home(root_url) => return send_home(root_url, context, visit, reply),
        VisitOutcome::TooLong => (&pages::TOO_LONG, PageHeader::None),
        VisitOutcome::Miss(not_found_url, absence) => {
            context.count_miss(visit);
            record(Recorded::Miss(catalog));
            return send_domain_url_or(not_found_url, pages::of_absence(absence), visit, reply);
        }
        VisitOutcome::UsedUp(not_found_url) => {
            return send_domain_url_or(not_found_url, &pages::NOT_FOUND, visit, reply);
        }
        VisitOutcome::FromPeer(response) => return reply.send(response),
        VisitOutcome::Misdirected => return reply.status(MISDIRECTED).empty(),
        VisitOutcome::TooEarly => return reply.status(TOO_EARLY).empty(),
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
    send_page(page, header, visit, reply)
}

#[inline(never)]
pub(super) fn send_home(
    root_url: Option<&[u8]>,
    context: &VisitContext,
    visit: &Visit<'_>,
    reply: impl Reply,
) -> Handled {
    let has_console = visit.peer.is_admin() || !context.settings.admin_listener;
    let page = match (has_console, context.shortener.settings.anonymous_rate) {
        (true, Some(_)) => &pages::HOME_FOR_ANYONE,
        (true, None) => &pages::HOME_WITH_CONSOLE,
        (false, _) => &pages::HOME,
    };
    send_domain_url_or(root_url, page, visit, reply)
}

/// Sends one of a domain's files, in such a way that no browser runs it.
pub fn send_file(file: &DomainFile, reply: impl Reply) -> Handled {
    (reply.status(200).header("Cache-Control", "public, max-age=300"))
        .header("X-Content-Type-Options", "nosniff")
        .header("Content-Security-Policy", "sandbox; default-src 'none'")
        .body(file.file_type.content_type(), &file.body)
}

/// Redirects to one of a domain's own URLs or, if it has none, sends `page`.
#[inline(never)]
fn send_domain_url_or(
    url: Option<&[u8]>,
    page: &HtmlPage,
    visit: &Visit<'_>,
    reply: impl Reply,
) -> Handled {
    match url {
        Some(url) => reply.status(302).header("Location", url).no_store().empty(),
        None => send_page(page, PageHeader::None, visit, reply),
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
    let head = match redirect.caching {
        Caching::Nobody => head.no_store(),
        Caching::Browser(secs) | Caching::Anyone(secs) => {
            head.header_with("Cache-Control", |out| {
                let is_public = matches!(redirect.caching, Caching::Anyone(_));
                out.extend_from_slice(if is_public {
                    b"public, max-age="
                } else {
                    b"private, max-age="
                });
                out.extend_from_slice(itoa::Buffer::new().format(secs).as_bytes());
            })
        }
    };
    let (true, Source::Link(link)) = (redirect.names_short_url, redirect.source) else {
        return head.empty();
    };
    let (domain, code) = (link.domain(), Code::from_stored(link.code()));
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
fn send_page(page: &HtmlPage, extra: PageHeader, visit: &Visit<'_>, reply: impl Reply) -> Handled {
    let head =
        reply.status(page.status).no_store().header("Content-Security-Policy", pages::POLICY);
    let head = match extra {
        PageHeader::None => head,
        PageHeader::Allow(methods) => head.header("Allow", methods),
        PageHeader::RetryAfter(secs) => {
            head.header("Retry-After", itoa::Buffer::new().format(secs))
        }
    };
    head.body("text/html; charset=utf-8", page.html_for(visit.request).as_bytes())
}
