//! Reading Shlink's list of short URLs, and their redirect rules.

use anyhow::Context;
use serde_json::{Value, json};

use super::{Api, Source};
use crate::client::escape;
use crate::wire::shlink::{ShlinkCondition, ShlinkRule, from_shlink};

pub(super) const API: Api = Api {
    orders: ["dateCreated-ASC", "shortCode-ASC", "shortCode-DESC"],
    fetch: |source, size, order, offset| {
        let (page, size) = ((offset / size + 1).to_string(), size.to_string());
        source.get(
            "/rest/v3/short-urls",
            &[("orderBy", order), ("itemsPerPage", &size), ("page", &page)],
        )
    },
    unpack: |reply| {
        let mut page = reply.take("/shortUrls")?;
        let total = page["pagination"]["totalItems"].clone();
        Ok((
            serde_json::from_value(page.get_mut("data").map(Value::take).unwrap_or_default())
                .context("its page has no list")?,
            total,
        ))
    },
    short_url: "shortUrl",
    translate,
};

fn translate(source: &Source<'_>, link: &Value) -> anyhow::Result<Value> {
    let meta = &link["meta"];
    let forwards = link["forwardQuery"] != false;
    let mut row = json!({
        "url": link["longUrl"],
        "title": link["title"],
        "tags": link["tags"],
        "created_at": link["dateCreated"],
        "clicks": link.pointer("/visitsSummary/total").unwrap_or(&link["visitsCount"]),
        "starts_at": meta["validSince"],
        "expires_at": meta["validUntil"],
        "max_clicks": meta["maxVisits"],
        // There a limit of 0 stops the link, and in a file it means none.
        "active": (meta["maxVisits"] == 0).then_some(false),
        "forward_query": forwards,
        "query_merge": forwards.then_some("visitor"),
    });
    match rules_of(source, link)?.and_then(|rules| from_shlink(&rules)) {
        Ok(rules) => row["rules"] = json!(rules),
        // That makes the row a bad one, and says why.
        Err(cause) => row["conditions"] = cause.into(),
    }
    Ok(row)
}

/// The inner error is the link's own: the source has rules that it cannot show.
fn rules_of(source: &Source<'_>, link: &Value) -> anyhow::Result<Result<Vec<ShlinkRule>, String>> {
    // Before its 4.0, Shlink had only a target for each kind of device.
    if let Some(targets) = link["deviceLongUrls"].as_object() {
        let rule = |(device, url): (&String, &Value)| {
            let condition = ShlinkCondition {
                r#type: "device".into(),
                match_key: None,
                match_value: Some(device.clone()),
            };
            Some(ShlinkRule {
                long_url: url.as_str()?.into(),
                priority: 0,
                conditions: vec![condition],
            })
        };
        return Ok(Ok(targets.iter().filter_map(rule).collect()));
    }
    if link["hasRedirectRules"] == false || link.get("visitsCount").is_some() {
        return Ok(Ok(Vec::new()));
    }
    let code =
        Vec::from_iter(link["shortCode"].as_str().unwrap_or_default().split('/').map(escape))
            .join("/");
    let domain = Vec::from_iter(link["domain"].as_str().map(|host| ("domain", host)));
    let reply = source.get(&format!("/rest/v3/short-urls/{code}/redirect-rules"), &domain)?;
    if matches!(reply.status, 400 | 404) {
        return Ok(Err(format!("its rules cannot be read: {}", reply.body["detail"])));
    }
    let rules = serde_json::from_value::<Vec<ShlinkRule>>(reply.take("/redirectRules")?);
    // A rule without a condition never holds there.
    let holding =
        |rules: Vec<ShlinkRule>| rules.into_iter().filter(|it| !it.conditions.is_empty()).collect();
    Ok(rules.map(holding).map_err(|cause| format!("its rules cannot be read: {cause}")))
}
