//! Links and counts of visits, as Shlink shows them.

use serde_json::{Value, json};

use crate::api::Call;
use crate::link::Link;
use crate::link::fields::JsonTime;
use crate::wire::shlink::time_text;

/// The fields that only a reply has. A client may send them back with an edit.
pub(super) const OUTPUT_FIELDS: [&str; 6] =
    ["shortCode", "shortUrl", "dateCreated", "visitsSummary", "domain", "hasRedirectRules"];

pub(super) async fn short_urls(call: &Call, links: &[Link]) -> Vec<Value> {
    // A change has been made by now, and must not fail for the sake of this figure.
    let bots = call.shortener.bot_clicks(&call.caller, links).await.unwrap_or_default();
    let view = call.shortener.store.view();
    let show = |link: &Link| {
        let (spec, catalog) = (&link.spec, view.catalog());
        json!({
            "shortCode": link.code.as_str(),
            "shortUrl": call.short_url(link),
            "longUrl": spec.target.as_str(),
            "dateCreated": time_text(JsonTime(spec.created_at)),
            "visitsSummary": visits_summary(call.shortener.clicks.total(link), bots.get(&link.id).copied().unwrap_or(0)),
            "tags": spec.tags,
            "meta": meta(link),
            "domain": (link.domain != catalog.default_domain()).then(|| catalog.host_name(link.domain)),
            "title": spec.title,
            "crawlable": false,
            "forwardQuery": spec.flags.forward_query,
            "hasRedirectRules": !spec.rules.is_empty(),
        })
    };
    links.iter().map(show).collect()
}

pub(super) fn meta(link: &Link) -> Value {
    let (limits, time) = (link.spec.limits, |secs: Option<_>| secs.map(JsonTime).map(time_text));
    json!({"validSince": time(limits.starts_at), "validUntil": time(limits.expires_at), "maxVisits": limits.max_clicks})
}

/// A click that the rollups do not know as a bot's counts as a person's.
pub(super) fn visits_summary(total: u64, bots: u64) -> Value {
    json!({"total": total, "nonBots": total.saturating_sub(bots), "bots": bots.min(total)})
}
