//! Reading YOURLS's action `stats`.

use serde_json::{Value, json};

use super::Api;

pub(super) const API: Api = Api {
    orders: ["last", "bottom", "top"],
    fetch: |source, size, order, offset| {
        let (limit, start) = (size.to_string(), offset.to_string());
        let form = [
            ("action", "stats"),
            ("format", "json"),
            ("filter", order),
            ("limit", &limit),
            ("start", &start),
            ("signature", source.key),
        ];
        source.post("/yourls-api.php", &form)
    },
    unpack: |reply| {
        let links = reply.body["links"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.values().cloned())
            .collect();
        Ok((links, reply.take("/stats/total_links")?))
    },
    short_url: "shorturl",
    translate: |_, link: &Value| {
        Ok(
            json!({"url": link["url"], "title": link["title"], "created_at": link["timestamp"], "clicks": link["clicks"]}),
        )
    },
};
