//! Two widespread shapes of shortener API, on the same links, keys and limits. Their clients often
//! send more fields than are read here, so unknown ones are ignored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::no_link;
use super::fields::{Field, Fields};
use super::reply::to_json;
use super::{Allow, Answer, App, Call, ErrorForm, Lane, Problem, Reply, Route};
use crate::http::Method;
use crate::link::Code;
use crate::link::fields::IfExists;
use crate::service::create;
use crate::store::{Catalog, LinkRef};
use crate::sys::clock::UnixSecs;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LongUrl {
    #[schemars(example = &"https://example.com/")]
    long_url: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ShortUrl {
    short_url: String,
}

#[derive(Deserialize, JsonSchema)]
struct Shorten {
    #[schemars(example = &"https://example.com/")]
    url: String,
    /// 0 or absent: never.
    expire_seconds: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Shortened {
    code: u8,
    msg: &'static str,
    short_url: String,
}

#[derive(Serialize, JsonSchema)]
struct Informed<'a> {
    code: u8,
    msg: &'static str,
    info: Info<'a>,
}

#[derive(Serialize, JsonSchema)]
struct Info<'a> {
    origin_url: &'a str,
    created_at: UnixSecs,
    /// 0: never.
    expired_at: UnixSecs,
    counter: u64,
}

pub(crate) fn routes() -> Vec<Route> {
    let coded = |route| Route { errors: ErrorForm::Coded, ..route };
    vec![
        Route::new(Method::Post, "/urls", Allow::WritersOrAnonymous, Lane::Read, urls)
            .summary("createUrl", "Create a link, unless the owner has one to this URL")
            .body::<LongUrl>()
            .returns::<ShortUrl>(201, "The short URL")
            .fails(409, "The owner has a live link to this URL")
            .fails(429, "Too many links a minute"),
        coded(Route::new(
            Method::Post,
            "/api/shorten",
            Allow::WritersOrAnonymous,
            Lane::Read,
            shorten,
        ))
        .summary("shorten", "Create a link")
        .body::<Shorten>()
        .returns::<Shortened>(200, "The short URL")
        .fails(429, "Too many links a minute"),
        coded(Route::new(Method::Get, "/api/info", Allow::ReadersOrAnonymous, Lane::Read, info))
            .summary("getInfo", "Read a link, also after its expiry")
            .parameter::<String>("query", "sid", true, "The link's code")
            .returns::<Informed>(200, "The link")
            .fails(404, "There is no such link, or it is another owner's"),
    ]
}

fn urls(call: &Call) -> Answer {
    let LongUrl { long_url } = call.json()?;
    let fields = Fields { url: Field::Set(long_url), ..Fields::default() };
    let mut draft = create::draft(call, fields).map_err(renamed("url", "longUrl"))?;
    draft.create.if_exists = IfExists::Reject;
    create::start(call, draft, None, |call, _, link| {
        Reply::json(201, &ShortUrl { short_url: call.app.short_url(link) })
    })
}

fn shorten(call: &Call) -> Answer {
    let Shorten { url, expire_seconds } = call.json()?;
    let fields = Fields {
        url: Field::Set(url),
        ttl_seconds: expire_seconds.filter(|&secs| secs > 0),
        ..Fields::default()
    };
    let draft = create::draft(call, fields).map_err(renamed("ttl_seconds", "expire_seconds"))?;
    create::start(call, draft, None, |call, _, link| {
        Reply::json(200, &Shortened { code: 0, msg: "ok", short_url: call.app.short_url(link) })
    })
}

fn info(call: &Call) -> Answer {
    let link = call
        .link_with_code(call.query("sid").ok_or_else(|| Problem::field("sid", "is required"))?)?;
    let spec = &link.spec;
    // Without a key, anyone may be asking: show no target that a visit would withhold.
    let withheld = spec.flags.blocked
        || !spec.flags.active
        || spec.password_hash.is_some()
        || spec.limits.max_clicks.is_some()
        || spec.limits.starts_at.is_some_and(|start| call.now < start)
        || call.app.blocklist.load().blocks(spec.target.as_bytes());
    if call.caller.key.is_none() && (spec.key_id.is_some() || withheld) {
        return Err(no_link());
    }
    let info = Info {
        origin_url: spec.target.as_str(),
        created_at: spec.created_at,
        expired_at: spec.limits.expires_at.unwrap_or(0),
        counter: call.app.clicks.total(&link),
    };
    Ok(Reply::json(200, &Informed { code: 0, msg: "ok", info }))
}

/// The body of the redirect that `GET /urls/{code}` gives.
pub(crate) fn short_url_body(app: &App, catalog: &Catalog, link: LinkRef<'_>) -> Vec<u8> {
    to_json(&ShortUrl {
        short_url: app.short_url_in(catalog, link.domain(), &Code::from_stored(link.code())),
    })
}

/// Blames a field under the name that this dialect has for it.
fn renamed(ours: &'static str, theirs: &'static str) -> impl Fn(Problem) -> Problem {
    move |problem| match problem.field.as_deref() {
        Some(field) if field == ours => Problem {
            detail: problem.detail.replacen(ours, theirs, 1),
            field: Some(theirs.into()),
            ..problem
        },
        _ => problem,
    }
}
