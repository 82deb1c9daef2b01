//! Editing, blocking and deleting.

use super::*;

#[test]
fn a_patch_changes_what_it_names_and_null_resets() {
    let server = Server::start();
    link(
        &server,
        "a/b",
        json!({"title": "t", "tags": ["x"], "ttl_days": 1, "redirect_status": 307}),
    );
    let request = server
        .admin("PATCH", "/api/v1/links/a%2Fb")
        .json(&json!({"expires_at": null, "redirect_status": null}));
    let edited =
        request.header("Content-Type", "application/merge-patch+json").send().expect(200).json();
    let fields = ["title", "tags", "expires_at", "redirect_status"].map(|name| &edited[name]);
    assert_eq!(json!(fields), json!(["t", ["x"], null, 302]));
    for (field, value) in [("url", json!(null)), ("alias", json!("z")), ("code", json!("z"))] {
        refused(patch(&server, "a%2Fb", json!({field: value})), 400, field);
    }
    for (active, status) in [(false, 404), (true, 302)] {
        patch(&server, "a%2Fb", json!({"active": active})).expect(200);
        server.get("/a/b").expect(status);
    }
}

#[test]
fn if_match_guards_edits_and_deletes() {
    let server = Server::start();
    let etag = |reply: Reply| reply.header("etag").unwrap().to_owned();
    let with = |method, tag: &str| {
        server.admin(method, "/api/v1/links/c").header("If-Match", tag).json(&json!({})).send()
    };
    let first =
        etag(post(&server, &server.key, json!({"url": TARGET, "alias": "c", "max_clicks": 9})));
    server.get("/c").expect(302);
    let second = etag(with("PATCH", &format!("\"x\", {first}")).expect(200));
    refused(with("PATCH", &first), 412, "If-Match");
    with("DELETE", &first).expect(412);
    with("DELETE", &format!("W/{second}")).expect(412);
    with("DELETE", &second).expect(204);
    with("DELETE", "*").expect(404);
    link(&server, "c", json!({}));
    with("PATCH", &first).expect(412);
    with("PATCH", "*").expect(200);
}

#[test]
fn a_deleted_alias_returns_only_to_its_owner_and_starts_afresh() {
    let server = Server::start();
    let (ann, bob) = (server.create_key("ann", "writer"), server.create_key("bob", "writer"));
    let create = |key: &str| post(&server, key, json!({"url": TARGET, "alias": "c"}));
    create(&ann).expect(201);
    server.get("/c").expect(302);
    await_clicks(&server, "c", 1);
    server.request("DELETE", "/api/v1/links/c").key(&ann).send().expect(204);
    server.get("/c").expect(404);
    refused(create(&bob), 409, "alias");
    assert_eq!(create(&ann).expect(201).json()["clicks"], 0);
}

#[test]
fn a_blocked_link_is_out_of_its_owners_hands() {
    let server = Server::start();
    let ann = server.create_key("ann", "writer");
    let own = |method| {
        server.request(method, "/api/v1/links/c").key(&ann).json(&json!({"blocked": false})).send()
    };
    let row = json!({"url": TARGET, "alias": "c"});
    post(&server, &ann, row.clone()).expect(201);
    patch(&server, "c", json!({"blocked": true})).expect(200);
    server.get("/c").expect(404);
    assert_eq!([own("GET").status, own("PATCH").status, own("DELETE").status], [200, 403, 403]);
    assert_eq!(send_batch(&server, &ann, json!({"links": [row], "overwrite": true})), [403]);
    server.admin("DELETE", "/api/v1/links/c").send().expect(204);
    refused(post(&server, &ann, row), 403, "blocked");
}

#[test]
fn a_limit_added_later_counts_the_clicks_so_far() {
    let server = Server::start();
    link(&server, "c", json!({}));
    let visits = |visits| (0..visits).filter(|_| server.get("/c").status == 302).count();
    assert_eq!(visits(2), 2);
    patch(&server, "c", json!({"max_clicks": 3})).expect(200);
    assert_eq!(visits(5), 1);
    patch(&server, "c", json!({"max_clicks": 5})).expect(200);
    assert_eq!(visits(5), 2);
}
