//! Shlink's API.

use super::*;
use crate::support::{node_with, run};

fn start() -> Server {
    Server::with(&["--compat=shlink", "--country-header=X-Country", "--trusted-proxy=127.0.0.1"])
}

fn call(server: &Server, key: &str, method: &str, path: &str, body: Value) -> Reply {
    let request = server.request(method, &format!("/rest/v3/{path}")).header("X-Api-Key", key);
    if body.is_null() { request } else { request.json(&body) }.send()
}

#[track_caller]
fn listed(server: &Server, query: &str) -> Value {
    let page = call(server, &server.key, "GET", &format!("short-urls?{query}"), Value::Null)
        .expect(200)
        .json();
    column(&page["shortUrls"]["data"], "shortCode")
}

#[test]
fn shlinks_own_sdk_works_through_all_of_its_calls() {
    let Some(mut node) = node_with("shlink-sdk.js", "@shlinkio/shlink-js-sdk") else { return };
    let server = start();
    run(node.args([&server.url(), &server.key])).expect(0);
}

#[test]
fn the_list_has_every_filter_and_order() {
    let server = start();
    let named = server
        .admin("POST", "/api/v1/keys")
        .json(&json!({"owner": "ann", "name": "n8n"}))
        .send()
        .json();
    let at = |year| format!("{year}-01-01T00:00:00Z");
    link(
        &server,
        "a",
        json!({"url": "https://z.example/", "created_at": at(2022), "tags": ["x"], "clicks": 5, "max_clicks": 5}),
    );
    link(
        &server,
        "B",
        json!({"title": "Zebra", "created_at": at(2020), "tags": ["x", "y"], "clicks": 9, "expires_at": at(2021)}),
    );
    link(
        &server,
        "c",
        json!({"url": "https://m.example/", "title": "apple", "created_at": at(2021), "key_id": named["id"]}),
    );
    link(&server, "trashed", json!({"trashed_at": rfc3339(now())}));
    for (query, codes) in [
        ("", "a c B"),
        ("orderBy=dateCreated-ASC", "B c a"),
        ("orderBy=shortCode-ASC&itemsPerPage=-1", "a B c"),
        ("orderBy=longUrl-DESC", "a c B"),
        ("orderBy=title-ASC", "c a B"),
        ("orderBy=visits-DESC&itemsPerPage=2&page=2", "c"),
        ("page=9", ""),
        ("domain=unknown.example", ""),
        ("tags[]=y&tags[]=x", "a B"),
        ("tags%5B0%5D=y&tags%5B1%5D=x&tagsMode=all", "B"),
        ("excludeTags[]=y&excludeTags[]=x", "c"),
        ("excludeTags[]=y&excludeTags[]=x&excludeTagsMode=all", "a c"),
        ("startDate=2021-01-01T01:00:00+01:00&endDate=2021-01-01T00:00:00", "c"),
        ("excludeMaxVisitsReached=true", "c B"),
        ("excludePastValidUntil=true", "a c"),
        ("apiKeyName=n8n", "c"),
    ] {
        assert_eq!(
            listed(&server, query),
            json!(Vec::from_iter(codes.split_whitespace())),
            "{query}"
        );
    }
    let page =
        call(&server, &server.key, "GET", "short-urls?itemsPerPage=2&page=2", Value::Null).json();
    let numbers = json!({"currentPage": 2, "pagesCount": 2, "itemsPerPage": 2, "itemsInCurrentPage": 1, "totalItems": 3});
    assert_eq!(page["shortUrls"]["pagination"], numbers);
    call(&server, &server.key, "GET", "short-urls/trashed", Value::Null).expect(404);
}

#[test]
fn a_deep_page_is_exact_and_one_past_the_limit_is_refused() {
    let server = start();
    let rows =
        (0..10_000).map(|n| json!({"url": TARGET, "alias": format!("{:05}", n * 7919 % 10_000)}));
    send_batch(&server, &server.key, json!({"links": Vec::from_iter(rows)}));
    assert_eq!(
        listed(&server, "orderBy=shortCode-ASC&itemsPerPage=2&page=4700"),
        json!(["09398", "09399"])
    );
    assert_eq!(listed(&server, &format!("page={}&itemsPerPage={0}", i64::MAX)), json!([]));
    refused(
        call(&server, &server.key, "GET", "short-urls?itemsPerPage=-1", Value::Null),
        400,
        "itemsPerPage: a page can have at most 5000",
    );
}

#[test]
fn every_condition_with_a_counterpart_is_kept_and_lists_become_several_rules() {
    let server = start();
    link(&server, "r", json!({}));
    let rules =
        |method, body| call(&server, &server.key, method, "short-urls/r/redirect-rules", body);
    let conditions = [
        ("device", None, Some("android")),
        ("browser", None, Some("firefox")),
        ("geolocation-country-code", None, Some("DE")),
        ("ip-address", None, Some("192.0.0.0/16")),
        ("language", None, Some("de-AT")),
        ("after-date", None, Some("2020-01-01T00:00:00+00:00")),
        ("before-date", None, Some("2099-01-01T00:00:00+00:00")),
        ("query-param", Some("a"), Some("1")),
        ("any-value-query-param", Some("b"), None),
        ("valueless-query-param", Some("c"), None),
    ];
    let conditions = conditions
        .map(|(kind, key, value)| json!({"type": kind, "matchKey": key, "matchValue": value}));
    let rule =
        json!({"longUrl": "https://ruled.example/", "priority": 1, "conditions": conditions});
    let sent = rule.to_string().replace("192.0.0.0/16", "192.0.*.*").replace("de-AT", "de_AT");
    let stored = rules("POST", json!({"redirectRules": [sent.parse::<Value>().unwrap()]}))
        .expect(200)
        .json();
    assert_eq!(stored["redirectRules"], json!([rule]));
    let visit = |query: &str| {
        let request = server.request("GET", &format!("/r?{query}")).header(
            "User-Agent",
            "Mozilla/5.0 (Android 14; Mobile; rv:128.0) Gecko/128.0 Firefox/128.0",
        );
        let request = request
            .header("X-Country", "DE")
            .header("X-Forwarded-For", "192.0.2.1")
            .header("Accept-Language", "de-AT");
        request.send().location().unwrap().to_owned()
    };
    assert_eq!(["a=1&b=2&c", "a=1&b&c=3"].map(visit), ["https://ruled.example/", TARGET]);

    let ours = json!([{"if": {"device": ["ios", "android"], "language": ["de", "fr"]}, "url": TARGET}, {"url": TARGET}]);
    patch(&server, "r", json!({"rules": ours})).expect(200);
    let shown = rules("GET", Value::Null).json()["redirectRules"].take();
    assert_eq!(
        (column(&shown, "priority"), &shown[4]["conditions"][0]["type"]),
        (json!([1, 2, 3, 4, 5]), &json!("after-date"))
    );
    patch(&server, "r", json!({"rules": [{"split": [{"url": TARGET}]}]})).expect(200);
    refused(rules("GET", Value::Null), 400, "splits");
}

#[test]
fn what_has_no_counterpart_is_a_400_that_names_it_and_changes_nothing() {
    let server = start();
    link(&server, "r", json!({}));
    let rule = |conditions: &[(&str, &str)]| {
        let conditions =
            conditions.iter().map(|(kind, value)| json!({"type": kind, "matchValue": value}));
        json!({"redirectRules": [{"longUrl": TARGET, "conditions": Vec::from_iter(conditions)}]})
    };
    let redirects = |other: &str| json!({"domain": "new.example", "invalidShortUrlRedirect": other, "regular404Redirect": TARGET});
    let rules = "POST short-urls/r/redirect-rules";
    for (route, body, field) in [
        ("POST short-urls", json!({"longUrl": TARGET, "crawlable": true}), "crawlable"),
        ("POST short-urls", json!({"longUrl": TARGET, "pathPrefix": "p/"}), "pathPrefix"),
        ("POST short-urls", json!({"longUrl": TARGET, "shortCodeLength": 5}), "shortCodeLength"),
        (
            "POST short-urls",
            json!({"longUrl": TARGET, "deviceLongUrls": {"ios": TARGET}}),
            "deviceLongUrls",
        ),
        ("POST short-urls", json!({"longUrl": TARGET, "customSlug": "rest/v3"}), "customSlug"),
        ("POST short-urls", json!({"domain": "new.example"}), "longUrl"),
        ("PATCH short-urls/r", json!({"meta": {"maxVisits": 5}}), "meta"),
        (
            rules,
            json!({"redirectRules": [{"longUrl": TARGET, "conditions": [{"type": "device", "matchValue": "ios", "not": true}]}]}),
            "redirectRules",
        ),
        ("PATCH short-urls/r", json!({"customSlug": "other"}), "customSlug"),
        ("PATCH short-urls/r", json!({"maxVisits": "many"}), "maxVisits"),
        ("GET short-urls?orderBy=nonBotVisits-DESC", Value::Null, "orderBy"),
        (rules, rule(&[("geolocation-city-name", "Graz")]), "redirectRules"),
        (rules, rule(&[("browser", "android_browser")]), "redirectRules"),
        (rules, rule(&[("ip-address", "192.*.2.*")]), "redirectRules"),
        (rules, rule(&[("language", "de"), ("language", "fr")]), "redirectRules"),
        (rules, rule(&[]), "redirectRules"),
        ("PATCH domains/redirects", redirects(""), "regular404Redirect"),
        (
            "PATCH domains/redirects",
            redirects("https://example.com/{ORIGINAL_PATH}"),
            "invalidShortUrlRedirect",
        ),
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        let problem = call(&server, &server.key, method, path, body).expect(400).json();
        assert_eq!(
            (&problem["type"], &problem["invalidElements"]),
            (&json!("https://shlink.io/api/error/invalid-data"), &json!([field]))
        );
    }
    assert_eq!(column(&get(&server, "/api/v1/changes")["changes"], "code"), json!(["r"]));
}

#[test]
fn scripts_may_send_forms_texts_for_numbers_and_whole_replies_back() {
    let server = start();
    let form = server.request("POST", "/rest/v1/short-urls").header("X-Api-Key", &server.key);
    let form = form.header("Content-Type", "application/x-www-form-urlencoded");
    let body = format!(
        "longUrl={TARGET}&pathPrefix=p/&customSlug=visits&maxVisits=5&tags=one&validateUrl=true&domain="
    );
    let mut made = form.body(body).send().expect(200).json();
    assert_eq!(
        (&made["shortCode"], &made["meta"]["maxVisits"], &made["tags"]),
        (&json!("p/visits"), &json!(5), &json!(["one"]))
    );
    made["title"] = json!("123");
    assert_eq!(
        call(&server, &server.key, "PATCH", "short-urls/p%2Fvisits", made.clone())
            .expect(200)
            .json(),
        made
    );
    let unset = json!({"tags": null, "validUntil": "9999-12-31T23:59:59+00:00"});
    assert_eq!(
        call(&server, &server.key, "PATCH", "short-urls/p%2Fvisits", unset).expect(200).json()["tags"],
        made["tags"]
    );
    server.get("/rest/v2/health").expect(200);

    let shorten =
        format!("/rest/v2/short-urls/shorten?apiKey={}&longUrl={TARGET}&format=txt", server.key);
    assert_eq!(
        leads(
            &server,
            server.get(&shorten).expect(200).text().strip_prefix(&server.url()).unwrap()
        ),
        TARGET
    );
    let elsewhere = server.get(&format!("/rest/v3/tags?apiKey={}", server.key)).expect(401).json();
    assert_eq!(elsewhere["type"], "https://shlink.io/api/error/missing-authentication");
}

#[test]
fn every_operation_is_closed_to_all_but_its_roles_and_to_other_owners() {
    let server = start();
    link(&server, "own", json!({"owner": "ann", "tags": ["t"]}));
    link(&server, "foreign", json!({"tags": ["t", "secret"]}));
    let roles =
        [('e', "editor"), ('w', "writer"), ('r', "reader"), ('u', "auditor"), ('m', "metrics")];
    let keys = roles.map(|(letter, role)| (letter, server.create_key("ann", role)));
    let shorten = format!("GET short-urls/shorten?longUrl={TARGET}");
    for (route, body, allowed) in [
        ("GET short-urls", Value::Null, "ewru"),
        ("GET short-urls/own", Value::Null, "ewru"),
        ("GET short-urls/own/redirect-rules", Value::Null, "ewru"),
        ("GET tags/stats", Value::Null, "ewru"),
        ("GET domains", Value::Null, "ewru"),
        ("GET visits", Value::Null, "ewru"),
        ("POST short-urls", json!({"longUrl": TARGET}), "ew"),
        (&shorten, Value::Null, "ew"),
        ("PATCH short-urls/own", json!({}), "ew"),
        ("POST short-urls/own/redirect-rules", json!({}), "ew"),
        ("DELETE short-urls/none", Value::Null, "ew"),
        ("PUT tags", json!({"oldName": "t", "newName": "t"}), "ew"),
        ("DELETE tags?tags[]=none", Value::Null, "ew"),
        ("PATCH domains/redirects", json!({"domain": "go.example"}), ""),
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        for (letter, key) in &keys {
            let status = call(&server, key, method, path, body.clone()).status;
            assert_eq!(status != 403, allowed.contains(*letter), "{route} by {letter}: {status}");
        }
        server.request(method, &format!("/rest/v3/{path}")).send().expect(401);
    }
    let ann = |method, path, body| call(&server, &keys[1].1, method, path, body);
    ["GET", "DELETE"]
        .into_iter()
        .for_each(|method| drop(ann(method, "short-urls/foreign", Value::Null).expect(404)));
    assert_eq!(ann("GET", "tags", Value::Null).json()["tags"]["data"], json!(["t"]));
    ann("DELETE", "tags?tags[]=t", Value::Null).expect(204);
    assert_eq!(found(&server, "tag=t"), json!(["foreign"]));
    refused(
        ann("POST", "short-urls", json!({"longUrl": TARGET, "domain": "new.example"})),
        400,
        "not a known domain",
    );
}
