//! The few pages that a visitor may see. They are constants, but for the password form's hidden field.

use std::borrow::Cow;

use crate::http::Request;
use crate::redirect::Absence;
use crate::visitor::password_form;

/// The Content-Security-Policy. The hash is that of the password form's script. There is no
/// `form-action`, as browsers would apply it to the redirect after a password.
pub const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; \
    script-src 'sha256-G0Vw01kz7CAndCPy+XxQhIOaJnLg9PbO28gkHZ8GYwY='; frame-ancestors 'none'";

pub const ROBOTS: &str = "User-agent: *\nDisallow: /-/\nDisallow: /api/v1/\n";

pub struct HtmlPage {
    pub status: u16,
    pub html: &'static str,
}

impl HtmlPage {
    pub(super) fn html_for(&self, request: &Request<'_>) -> Cow<'static, str> {
        match self.html.strip_suffix(END_OF_FORM_PAGE) {
            Some(start) => {
                [start, &password_form::hidden_field(request), END_OF_FORM_PAGE].concat().into()
            }
            None => self.html.into(),
        }
    }
}

const END_OF_FORM_PAGE: &str = "</form></main></html>\n";

/// What every page has before its title.
macro_rules! head {
    () => {
        "<!doctype html><html lang=en><meta charset=utf-8>\
         <meta name=viewport content=\"width=device-width\"><meta name=robots content=noindex>\
         <style>html{color-scheme:light dark;font:1.1rem/1.5 system-ui}\
         main{max-width:30rem;margin:15vh auto;padding:0 1rem;overflow-wrap:anywhere}h1{line-height:1.2}\
         input,textarea,button{font:inherit;padding:.5rem .8rem;margin:.3rem 0 1rem}\
         input,textarea{display:block;box-sizing:border-box;width:100%}\
         [role=alert]{padding:.5rem .8rem;border-left:.3rem solid #d33;background:#d332}</style>"
    };
}

macro_rules! page {
    ($status:literal, $title:literal, $($body:expr),+) => {
        HtmlPage {
            status: $status,
            html: concat!(head!(), "<title>", $title, "</title><main><h1>", $title, "</h1>", $($body),+, "</main></html>\n"),
        }
    };
}

/// Returns a page that looks like the constant ones. Both arguments are markup.
pub fn html(title: &str, body: &str) -> String {
    format!("{}<title>{title}</title><main><h1>{title}</h1>{body}</main></html>\n", head!())
}

pub fn of_absence(absence: Absence) -> &'static HtmlPage {
    match absence {
        Absence::Unknown => &NOT_FOUND,
        Absence::TakenDown => &TAKEN_DOWN,
        Absence::Expired => &EXPIRED,
    }
}

/// Without an `action`, it posts to the same URL, forwarded path and query included.
///
/// The script ignores a second submit within 15 seconds. A browser would drop the first reply for it,
/// and a link with one visit left would be spent and show a 404.
macro_rules! form {
    () => {
        "<form method=post><label>Password <input type=password name=\"password\" required autofocus>\
         </label> <button>Continue</button>\
         <script>let t=-1e9;onpageshow=()=>t=-1e9;onsubmit=e=>{e.timeStamp-t<15e3?e.preventDefault():t=e.timeStamp}</script></form>"
    };
}

pub const NOT_FOUND: HtmlPage = page!(
    404,
    "Link not found",
    "<p>Check the address for a typing mistake. The link may also have ended."
);
const TAKEN_DOWN: HtmlPage = page!(
    404,
    "Link taken down",
    "<p>This link was taken down by the people who run this service. If a message sent you here, do not trust it."
);
const EXPIRED: HtmlPage = page!(
    404,
    "Link expired",
    "<p>This link has expired. Ask whoever gave it to you for a new one."
);
pub const GONE: HtmlPage = page!(410, "Gone", "<p>What was at this address has been removed.");
pub const TOO_LONG: HtmlPage = page!(414, "Address too long", "<p>Check the address.");
pub const HOME: HtmlPage = page!(200, "Shorthop", "<p>This server redirects short links.");
pub const HOME_WITH_CONSOLE: HtmlPage = page!(
    200,
    "Shorthop",
    "<p>This server redirects short links. Manage them in the <a href=\"/-/console\">console</a>."
);
pub const HOME_FOR_ANYONE: HtmlPage = page!(
    200,
    "Shorthop",
    "<p>This server makes long addresses short. <a href=\"/-/console\">Shorten a link</a>: you need no account.\
     <p>Did one of its links lead to something harmful? <a href=\"/-/report\">Report it</a>."
);
pub const WITHHELD: HtmlPage = page!(
    200,
    "Limited link",
    "<p>This link works a limited number of times, so it shows no preview. Open it in a browser."
);
pub const ASK_PASSWORD: HtmlPage = page!(200, "Protected link", form!());
pub const WRONG_PASSWORD: HtmlPage =
    page!(403, "Protected link", "<p role=alert>That password is wrong.", form!());
pub const TOO_MANY_GUESSES: HtmlPage =
    page!(429, "Protected link", "<p role=alert>Too many tries. Wait a minute.", form!());
pub const WRONG_METHOD: HtmlPage =
    page!(405, "Method not allowed", "<p>Open this link in a browser.");
pub const TOO_MANY_VISITS: HtmlPage =
    page!(429, "Too many requests", "<p>Wait a moment, and try again.");
pub const UNAVAILABLE: HtmlPage = page!(
    503,
    "Try again shortly",
    "<p>This visit could not be recorded just now. The link still works."
);
