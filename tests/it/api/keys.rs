//! Keys, and which role may call which route.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use super::*;

/// Each route, and who gets past its gate: **a**dmin, **e**ditor, **w**riter, **r**eader, a**u**ditor,
/// **m**etrics, `?` for no key under `--anonymous`, and `*` for no key ever needed.
const TABLE: &[(&str, &str, &str)] = &[
    ("POST", "/api/v1/links", "aew?"),
    ("GET", "/api/v1/links", "aewru"),
    ("GET", "/api/v1/links/{code}", "aewru"),
    ("PATCH", "/api/v1/links/{code}", "aew"),
    ("DELETE", "/api/v1/links/{code}", "aew"),
    ("GET", "/api/v1/links/{code}/stats", "aewru"),
    ("GET", "/api/v1/links/{code}/qr", "aewru"),
    ("POST", "/api/v1/batch", "aew"),
    ("GET", "/api/v1/stats", "aewru"),
    ("GET", "/api/v1/tags", "aewru"),
    ("GET", "/api/v1/misses", "au"),
    ("GET", "/api/v1/export", "aewru"),
    ("GET", "/api/v1/me", "aewrum?"),
    ("POST", "/api/v1/keys", "a"),
    ("GET", "/api/v1/keys", "au"),
    ("DELETE", "/api/v1/keys/{id}", "a"),
    ("GET", "/api/v1/domains", "au"),
    ("GET", "/api/v1/domains/{host}", "au"),
    ("PUT", "/api/v1/domains/{host}", "a"),
    ("PATCH", "/api/v1/domains/{host}", "a"),
    ("DELETE", "/api/v1/domains/{host}", "a"),
    ("GET", "/api/v1/domains/{host}/patterns", "au"),
    ("PUT", "/api/v1/domains/{host}/patterns", "a"),
    ("GET", "/api/v1/domains/{host}/files", "au"),
    ("GET", "/api/v1/domains/{host}/files/{path}", "au"),
    ("PUT", "/api/v1/domains/{host}/files/{path}", "a"),
    ("DELETE", "/api/v1/domains/{host}/files/{path}", "a"),
    ("GET", "/api/v1/explain", "aewru"),
    ("POST", "/api/v1/links/{code}/restore", "aew"),
    ("GET", "/api/v1/links/{code}/history", "aewru"),
    ("GET", "/api/v1/changes", "au"),
    ("POST", "/api/v1/bulk", "aew"),
    ("POST", "/api/v1/import", "aew"),
    ("GET", "/api/v1/reports", "ae"),
    ("DELETE", "/api/v1/reports/{id}", "ae"),
    ("GET", "/api/v1/sessions", "au"),
    ("DELETE", "/api/v1/sessions/{id}", "a"),
    ("DELETE", "/api/v1/session", "aewrum?"),
    ("GET", "/api/v1/sign-on", "*"),
    ("GET", "/-/oidc/login", "*"),
    ("GET", "/-/oidc/callback", "*"),
    ("GET", "/-/preview/{code}", "*"),
    ("GET", "/-/report", "*"),
    ("POST", "/-/report", "*"),
    ("POST", "/api/v1/compact", "a"),
    ("GET", "/api/v1/backup", "a"),
    ("POST", "/urls", "aew?"),
    ("POST", "/api/shorten", "aew?"),
    ("GET", "/api/info", "aewru?"),
    ("GET", "/-/metrics", "aum"),
    ("GET", "/api/v1/openapi.json", "*"),
];

#[test]
fn the_table_has_every_route() {
    let document = Server::start().get("/api/v1/openapi.json").expect(200).json();
    let mut served = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        served.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| (method.to_uppercase(), path.as_str())),
        );
    }
    assert_eq!(served, TABLE.iter().map(|&(method, path, _)| (method.to_owned(), path)).collect());
}

#[test]
fn every_route_is_closed_to_all_but_its_roles() {
    for flags in [&[][..], &["--anonymous"]] {
        let server = Server::with(flags);
        let roles = [
            ('a', "admin"),
            ('e', "editor"),
            ('w', "writer"),
            ('r', "reader"),
            ('u', "auditor"),
            ('m', "metrics"),
        ];
        let keys = roles.map(|(letter, role)| (letter, server.create_key("ann", role)));
        for &(method, path, allowed) in TABLE {
            let request = || server.request(method, &path.replace(['{', '}'], ""));
            let check = |who: &str, reply: Reply, passes: bool, refusal: u16| {
                let refused = Some(reply.status).filter(|status| [401, 403].contains(status));
                let expected = (!passes && allowed != "*").then_some(refusal);
                assert_eq!(refused, expected, "{method} {path} by {who} with {flags:?}");
            };
            for (letter, key) in &keys {
                check(
                    &letter.to_string(),
                    request().key(key).send(),
                    allowed.contains(*letter),
                    403,
                );
            }
            check("no key", request().send(), allowed.contains('?') && !flags.is_empty(), 401);
            check("a wrong key", request().key(&format!("{}0", server.key)).send(), false, 401);
        }
        for path in ["/-/healthy", "/-/ready", "/-/console"] {
            server.get(path).expect(200);
        }
    }
}

#[test]
fn another_owners_link_does_not_exist() {
    let server = Server::start();
    link(&server, "c", json!({"owner": "ann"}));
    let (ann, bob, auditor) = (
        server.create_key("ann", "reader"),
        server.create_key("bob", "writer"),
        server.create_key("eve", "auditor"),
    );
    for path in
        ["/api/v1/links/c", "/api/v1/links/c/stats", "/api/v1/links/c/qr", "/api/info?sid=c"]
    {
        let statuses =
            [&ann, &bob, &auditor].map(|key| server.request("GET", path).key(key).send().status);
        assert_eq!(statuses, [200, 404, 200], "{path}");
    }
    for method in ["PATCH", "DELETE"] {
        server.request(method, "/api/v1/links/c").key(&bob).json(&json!({})).send().expect(404);
    }
}

#[test]
fn a_key_is_shown_once_stored_hashed_and_revoked_at_once() {
    let server = Server::with(&["--workers", "3"]);
    let made = server
        .admin("POST", "/api/v1/keys")
        .json(&json!({"owner": "ann", "role": "writer"}))
        .send()
        .expect(201)
        .json();
    let (key, path) = (made["key"].as_str().unwrap(), format!("/api/v1/keys/{}", made["id"]));
    assert_eq!(
        post(&server, key, json!({"url": TARGET, "alias": "c"})).json()["key_id"],
        made["id"]
    );
    let secret = key.rsplit('_').next().unwrap();
    assert!(!server.admin("GET", "/api/v1/keys").send().text().contains(secret));
    assert!(holds(&server.data(), TARGET) && !holds(&server.data(), secret));

    server.admin("DELETE", &path).send().expect(204);
    assert_eq!(at_once(12, |_| server.request("GET", LINKS).key(key).send().status), [401; 12]);
    server.admin("DELETE", &path).send().expect(404);
    server.get("/c").expect(302);
}

#[test]
fn a_key_creates_only_on_its_domains() {
    let server = Server::start();
    put_domain(&server, "b.example", json!({})).expect(201);
    let make = |key| server.admin("POST", "/api/v1/keys").json(&key).send();
    refused(make(json!({"owner": "ann", "domains": ["no.example"]})), 400, "domains");
    refused(make(json!({"owner": "ann", "role": "root"})), 400, "role");
    refused(make(json!({"owner": "ann", "rate": 0})), 400, "rate");
    let made = make(json!({"owner": "ann", "domains": ["b.example"]})).expect(201).json();
    let key = made["key"].as_str().unwrap();
    refused(post(&server, key, json!({"url": TARGET})), 403, "domain");
    server.request("POST", "/urls").key(key).json(&json!({"longUrl": TARGET})).send().expect(403);
    let rows = json!([{"url": TARGET}, {"url": TARGET, "domain": "b.example"}]);
    assert_eq!(send_batch(&server, key, json!({"links": rows})), [403, 201]);
    assert_eq!(
        server.request("GET", "/api/v1/me").key(key).send().json()["domains"],
        json!(["b.example"])
    );
}

#[test]
fn a_start_without_a_working_admin_key_writes_a_new_one() {
    let mut server = Server::start();
    let file = server.data().join("admin.key");
    let held = || std::fs::read_to_string(&file).unwrap().trim().to_owned();
    let first = held();
    server.restart();
    assert_eq!(held(), first);

    server.admin("DELETE", "/api/v1/keys/1").send().expect(204);
    server.restart();
    let second = held();
    std::fs::remove_file(&file).unwrap();
    server.restart();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_ne!(held(), second);
    let statuses = [first, second, held()]
        .map(|key| server.request("GET", "/api/v1/keys").key(&key).send().status);
    assert_eq!(statuses, [401, 200, 200]);
}

#[test]
fn a_key_has_a_name_and_stops_when_it_expires() {
    let mut server = Server::start();
    let make = |key| server.admin("POST", "/api/v1/keys").json(&key).send();
    refused(make(json!({"owner": "ann", "expires_at": rfc3339(now() - 1)})), 400, "in the past");
    refused(make(json!({"owner": "ann", "name": "a\nb"})), 400, "name");
    let [brief, lasting] = [2, 3600].map(|secs| {
        make(json!({"owner": "ann", "name": "Deploy", "expires_at": rfc3339(now() + secs)}))
            .expect(201)
            .json()
    });
    server.restart();
    let me = |made: &Value| {
        server.request("GET", "/api/v1/me").key(made["key"].as_str().unwrap()).send()
    };
    wait_until("the key to expire", || me(&brief).status == 401);
    refused(me(&brief), 401, "the key has expired");
    assert_eq!(me(&lasting).expect(200).json()["name"], "Deploy");
    let listed = get(&server, "/api/v1/keys");
    assert_eq!(listed["keys"][2]["expires_at"], lasting["expires_at"]);
}

#[test]
fn an_editor_changes_and_blocks_every_link_but_takes_no_address_and_sets_no_owner() {
    let server = Server::start();
    let (editor, ann) =
        (server.create_key("support", "editor"), server.create_key("ann", "writer"));
    link(&server, "docs", json!({"owner": "ann", "forward_path": true}));
    let edit = |key: &str, fields| {
        server.request("PATCH", "/api/v1/links/docs").key(key).json(&fields).send()
    };
    assert_eq!(edit(&editor, json!({"blocked": true})).expect(200).json()["owner"], "ann");
    refused(edit(&ann, json!({"title": "Mine"})), 403, "blocked");
    edit(&editor, json!({"blocked": false, "url": "https://example.com/new"})).expect(200);
    refused(edit(&ann, json!({"blocked": true})), 403, "an admin or an editor");
    refused(edit(&editor, json!({"owner": "support"})), 403, "only by an admin");
    refused(
        post(&server, &editor, json!({"url": TARGET, "alias": "docs/a"})),
        409,
        "another owner",
    );
    let overwrite = json!({"overwrite": true, "links": [{"url": TARGET, "alias": "docs"}]});
    assert_eq!(send_batch(&server, &editor, overwrite), [200]);
    assert_eq!(read(&server, "docs")["owner"], "ann");
    server.request("DELETE", "/api/v1/links/docs").key(&editor).send().expect(204);
}
