//! The list of short URLs, and the visits of all of them.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::json;

use super::input::{Input, Paging};
use super::view::{self, visits_summary};
use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call};
use crate::limits::MISSES_MAX_ROWS;
use crate::link::fields::JsonTime;
use crate::service::{Error, Ranked, Ranking, SortKey};
use crate::store::LinkRef;
use crate::wire::LinkFilter;

const ORDERS: [(&str, SortKey); 5] = [
    ("longUrl", SortKey::Target),
    ("shortCode", SortKey::Code),
    ("dateCreated", SortKey::Created),
    ("title", SortKey::Title),
    ("visits", SortKey::Clicks),
];

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum TagsMode {
    #[default]
    Any,
    All,
}

/// Returns whether a link has the tags that the query names in `name`, or `None` if it names none.
fn tags_test(
    query: &mut Input,
    name: &str,
) -> Result<impl Fn(LinkRef<'_>) -> Option<bool> + use<>, Error> {
    let tags: Vec<String> = query.get(name)?.unwrap_or_default();
    let mode = query.get(&format!("{name}Mode"))?.unwrap_or_default();
    Ok(move |link: LinkRef<'_>| {
        let mut has = tags.iter().map(|wanted| link.tags().any(|tag| tag == wanted));
        (!tags.is_empty()).then(|| match mode {
            TagsMode::Any => has.any(|it| it),
            TagsMode::All => has.all(|it| it),
        })
    })
}

pub(super) async fn short_urls(call: &Call) -> Answer {
    let (mut query, now) = (Input::of_query(call)?, call.caller.now());
    let paging = Paging::of(&mut query, 10)?;
    let (by, descending) = query.order(&ORDERS)?.unwrap_or((SortKey::Created, true));
    let (wanted, unwanted) =
        (tags_test(&mut query, "tags")?, tags_test(&mut query, "excludeTags")?);
    let mut time = |name, default| {
        query.time(name).map(|it| it.value().map_or(default, |JsonTime(secs)| *secs))
    };
    let created = time("startDate", 0)?..=time("endDate", u64::MAX)?;
    let hides_spent = query.get("excludeMaxVisitsReached")? == Some(true);
    let hides_expired = query.get("excludePastValidUntil")? == Some(true);
    let view = call.shortener.store.view();
    let key_ids = query.get::<String>("apiKeyName")?.map(|name| {
        let named = view.catalog().keys().filter(|key| key.name.as_ref() == Some(&name));
        HashSet::<_>::from_iter(named.map(|key| key.id))
    });
    let names_domain = Input::of_query(call)?.get::<String>("domain")?.is_some();
    let default_domain = || view.catalog().host_name(view.catalog().default_domain()).into();
    let domain = query.domain()?.or_else(|| names_domain.then(default_domain));
    drop(view);
    let test = |link: LinkRef<'_>| {
        let limits = link.limits();
        wanted(link) != Some(false)
            && unwanted(link) != Some(true)
            && created.contains(&link.created_at())
            && !(hides_spent && limits.max_clicks.is_some_and(|most| limits.spent >= most))
            && !(hides_expired && limits.expires_at.is_some_and(|end| end <= now))
            && key_ids.as_ref().is_none_or(|ids| link.key_id().is_some_and(|id| ids.contains(&id)))
    };
    let filter = LinkFilter { q: query.get("searchTerm")?, domain, ..LinkFilter::default() };
    let ranking =
        Ranking { by, descending, skip: paging.skip(), take: paging.take(), sums_clicks: false };
    let page = match call.shortener.ranked(&call.caller, (filter, test), ranking).await {
        Err(error) if error.field.as_deref() == Some("domain") => Ranked::default(),
        page => {
            page.map_err(|it| it.renamed("limit", "itemsPerPage").renamed("q", "searchTerm"))?
        }
    };
    let mut body = json!({});
    body["shortUrls"] = paging.show(view::short_urls(call, &page.links).await, page.total);
    Ok(ApiReply::json(200, &body))
}

/// Shlink's orphan visits are our misses, which only those see who see all owners.
pub(super) async fn visits(call: &Call) -> Answer {
    let Call { shortener, caller, .. } = call;
    let all = (LinkFilter { with_trash: true, ..LinkFilter::default() }, |_: LinkRef<'_>| true);
    let total = shortener
        .ranked(caller, all, Ranking { sums_clicks: true, ..Ranking::default() })
        .await?
        .clicks;
    let (mut bots, mut misses) = (0, 0);
    if let Some(span) = shortener.kept_span(caller.now()) {
        bots = shortener.overall_stats(caller, LinkFilter::default(), span).await?.stats.bots;
    }
    if let Some(span) =
        shortener.kept_span(caller.now()).filter(|_| caller.require(Allow::Auditors).is_ok())
    {
        misses = shortener
            .misses(caller, None, span, MISSES_MAX_ROWS)
            .await?
            .misses
            .iter()
            .map(|it| it.count)
            .sum();
    }
    let visits = json!({"nonOrphanVisits": visits_summary(total, bots), "orphanVisits": visits_summary(misses, 0)});
    Ok(ApiReply::json(200, &json!({"visits": visits})))
}
