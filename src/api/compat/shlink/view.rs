//! Links and counts of visits, as Shlink shows them.

use serde_json::{Value, json};

use crate::api::Call;
use crate::link::Link;
use crate::link::fields::JsonTime;
use crate::wire::shlink::time_text;

/// The fields that only a reply has. A client may send them back with an edit.
pub(super) const OUTPUT_FIELDS: [&str; 7] =
    ["shortCode", "shortUrl", "dateCreated", "visitsSummary", "meta", "domain", "hasRedirectRules"];

pub(super) async fn short_urls(call: &Call, links: &[Link]) -> Vec<Value> {
    // A change has been made by now, and must not fail for the sake of this figure.
    let bots = call.shortener.bot_clicks(&call.caller, links).await.unwrap_or_default();
    let view = call.shortener.store.view();
    let show = |link: &Link| {
        let (spec, catalog) = (&link.spec, view.catalog());
        let time = |secs: Option<_>| secs.map(JsonTime).map(time_text);
        json!({
            "shortCode": link.code.as_str(),
            "shortUrl": call.short_url(link),
            "longUrl": spec.target.as_str(),
            "dateCreated": time(Some(spec.created_at)),
            "visitsSummary": visits_summary(call.shortener.clicks.total(link), bots.get(&link.id).copied().unwrap_or(0)),
            "tags": spec.tags,
            "meta": {
                "validSince": time(spec.limits.starts_at),
                "validUntil": time(spec.limits.expires_at),
                "maxVisits": spec.limits.max_clicks,
            },
            "domain": (link.domain != catalog.default_domain()).then(|| catalog.host_name(link.domain)),
            "title": spec.title,
            "crawlable": false,
            "forwardQuery": spec.flags.forward_query,
            "hasRedirectRules": !spec.rules.is_empty(),
        })
    };
    links.iter().map(show).collect()
}

/// A click that the rollups do not know as a bot's counts as a person's.
pub(super) fn visits_summary(total: u64, bots: u64) -> Value {
    json!({"total": total, "nonBots": total.saturating_sub(bots), "bots": bots.min(total)})
}
