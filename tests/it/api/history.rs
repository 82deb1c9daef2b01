//! A link's versions, restoring one, and the feed of changes.

use super::*;

fn versions(server: &Server, code: &str) -> Value {
    get(server, &format!("{LINKS}/{code}/history"))["versions"].take()
}

fn restore(server: &Server, key: &str, code: &str, version: u64) -> Reply {
    server
        .request("POST", &format!("{LINKS}/{code}/restore"))
        .key(key)
        .json(&json!({"version": version}))
        .send()
}

/// Each change in the feed as one line, read in small pages.
fn feed(server: &Server, query: &str) -> Vec<String> {
    let (mut lines, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = get(server, &format!("/api/v1/changes?limit=3&cursor={cursor}{query}"));
        for change in page["changes"].as_array().unwrap() {
            let parts = ["by", "action", "kind", "domain", "code", "id", "path", "fields"]
                .map(|name| &change[name]);
            let given = parts.iter().filter(|part| !part.is_null() && ***part != json!([]));
            lines.push(
                given.map(|part| part.to_string().replace('"', "")).collect::<Vec<_>>().join(" "),
            );
        }
        let Some(next) = page["next_cursor"].as_str() else { return lines };
        cursor = next.into();
    }
}

#[test]
fn each_version_names_its_author_and_survives_a_restart_a_compaction_and_a_backup() {
    let mut server = Server::start();
    let (ann, support) =
        (server.create_key("ann", "writer"), server.create_key("support", "editor"));
    post(&server, &ann, json!({"url": TARGET, "alias": "c", "max_clicks": 2})).expect(201);
    (0..2).for_each(|_| drop(server.get("/c").expect(302)));
    server
        .request("PATCH", "/api/v1/links/c")
        .key(&support)
        .json(&json!({"url": "https://example.com/2"}))
        .send()
        .expect(200);
    let overwrite =
        json!({"overwrite": true, "links": [{"url": "https://example.com/3", "alias": "c"}]});
    assert_eq!(send_batch(&server, &server.key, overwrite), [200]);
    let all = versions(&server, "c");
    assert_eq!(column(&all, "version"), json!([3, 2, 1]));
    assert_eq!(column(&all, "by"), json!(["admin", "support", "ann"]));
    assert_eq!(column(&all, "fields"), json!([["url", "max_clicks"], ["url"], []]));
    assert_eq!(all[2]["link"]["url"], TARGET);
    server.wait_for_log("fields=\"url\"");

    let changes = feed(&server, "");
    server.cli(&["compact"]).expect(0);
    server.restart();
    server.cli(&["backup", "all.tar"]).expect(0);
    let mut copy = Server::builder().args(&["--base-url", &server.url()]).prepare();
    server.cli(&["restore", "all.tar", "--data", copy.data().to_str().unwrap()]).expect(0);
    copy.launch();
    for server in [&server, &copy] {
        assert_eq!((versions(server, "c"), feed(server, "")), (all.clone(), changes.clone()));
    }
}

#[test]
fn a_restore_is_an_edit_that_leaves_the_block_the_owner_and_spent_visits() {
    let mut server = Server::start();
    let (ann, bob) = (server.create_key("ann", "writer"), server.create_key("bob", "writer"));
    let rules = json!([{"if": {"language": ["de"]}, "url": "https://old.example/de"}]);
    let first = json!({"url": "https://old.example/", "alias": "c", "title": "One", "max_clicks": 1, "password": "pw", "rules": rules});
    post(&server, &ann, first).expect(201);
    patch(&server, "c", json!({"url": TARGET, "title": null, "password": null, "rules": null}))
        .expect(200);
    server.get("/c").expect(302);
    refused(restore(&server, &ann, "c", 9), 404, "version");
    restore(&server, &bob, "c", 1).expect(404);
    let back = restore(&server, &ann, "c", 1).expect(200).json();
    assert_eq!(
        [&back["title"], &back["has_password"], &back["rules"]],
        [&json!("One"), &json!(true), &rules]
    );
    server.get("/c").expect(404);

    patch(&server, "c", json!({"blocked": true, "owner": "bob"})).expect(200);
    refused(restore(&server, &bob, "c", 4), 403, "blocked");
    server.admin("DELETE", "/api/v1/links/c?trash=true").send().expect(204);
    let back = restore(&server, &server.key, "c", 2).expect(200).json();
    assert_eq!(
        [&back["url"], &back["blocked"], &back["owner"], &back["trashed_at"]],
        [&json!(TARGET), &json!(true), &json!("bob"), &json!(null)]
    );
    let seen = server.request("GET", "/api/v1/links/c/history").key(&bob).send().json();
    assert_eq!(column(&seen["versions"], "version"), json!([6, 5, 4]));

    std::fs::write(server.path("list"), "old.example").unwrap();
    server.restart_with(&["--blocklist", "list"]);
    refused(restore(&server, &server.key, "c", 1), 400, "blocklist");
    link(&server, "a", json!({"url": format!("{}/b", server.url())}));
    patch(&server, "a", json!({"url": TARGET})).expect(200);
    link(&server, "b", json!({"url": format!("{}/a", server.url())}));
    refused(restore(&server, &server.key, "a", 1), 400, "loop");
}

#[test]
fn the_feed_has_every_change_once_and_in_order_and_no_value() {
    let server = Server::with(&["--base-url", "https://s.example", "--anonymous"]);
    let made = server
        .admin("POST", "/api/v1/keys")
        .json(&json!({"owner": "ann", "name": "Deploy"}))
        .send()
        .json();
    let rows =
        ["a", "b", "a", "c"].map(|alias| json!({"url": TARGET, "alias": alias, "max_clicks": 5}));
    send_batch(&server, made["key"].as_str().unwrap(), json!({"links": rows, "dry_run": true}));
    send_batch(&server, made["key"].as_str().unwrap(), json!({"links": rows}));
    server.get("/a").expect(302);
    server.request("POST", LINKS).json(&json!({"url": TARGET, "alias": "d"})).send().expect(201);
    patch(&server, "a", json!({"title": "T", "password": "pw"})).expect(200);
    patch(&server, "a", json!({"blocked": true})).expect(200);
    server.admin("DELETE", "/api/v1/links/b?trash=true").send().expect(204);
    server.admin("POST", "/api/v1/links/b/restore").send().expect(200);
    server.admin("DELETE", "/api/v1/links/c").send().expect(204);
    put_domain(&server, "b.example", json!({"root_url": TARGET})).expect(201);
    server.admin("PUT", "/api/v1/domains/b.example/files/robots.txt").body("x").send().expect(201);
    server.admin("DELETE", "/api/v1/domains/b.example").send().expect(204);
    server.admin("DELETE", "/api/v1/keys/2").send().expect(204);
    let mut expected = [
        "admin create key 2",
        "Deploy create link s.example a",
        "Deploy create link s.example b",
        "Deploy create link s.example c",
        "anonymous create link s.example d",
        "admin edit link s.example a [title,password]",
        "admin edit link s.example a [blocked]",
        "admin trash link s.example b [trashed_at]",
        "admin restore link s.example b [trashed_at]",
        "admin delete link s.example c",
        "admin create domain b.example [root_url]",
        "admin edit domain b.example robots.txt [files]",
        "admin delete domain b.example",
        "admin revoke key 2",
    ];
    assert_eq!(feed(&server, ""), expected);
    expected.reverse();
    assert_eq!(feed(&server, "&newest_first=true"), expected);
    refused(server.admin("GET", "/api/v1/changes?cursor=x").send(), 400, "cursor");
}

#[test]
fn a_delete_and_a_compaction_erase_every_version_and_report() {
    let mut server = Server::with(&["--abuse-pages"]);
    let secrets = |n| json!({"url": format!("https://secret.example/{n}"), "title": format!("secret{n}"), "tags": [format!("secret{n}")]});
    link(&server, "c", secrets(0));
    (1..4).for_each(|n| drop(patch(&server, "c", secrets(n)).expect(200)));
    server.request("POST", "/-/report").body("url=c&reason=secret").send().expect(200);
    server.cli(&["compact"]).expect(0);
    patch(&server, "c", json!({"blocked": true, "ban_target": true})).expect(200);
    assert!(holds(&server.data(), "secret0"));
    server.admin("DELETE", "/api/v1/links/c").send().expect(204);
    link(&server, "c", json!({}));
    assert_eq!(column(&versions(&server, "c"), "version"), json!([1]));
    server.cli(&["compact"]).expect(0);
    server.stop();
    assert!(!holds(server.folder(), "secret"));
}

#[test]
fn history_is_bounded_by_link_and_by_owner_and_others_keep_theirs() {
    // One owner gets 256 KiB, and the feed 512 KiB.
    let server = Server::with(&["--history-size", "4MiB"]);
    let (ann, bob) = (server.create_key("ann", "writer"), server.create_key("bob", "writer"));
    let write = |key: &str, alias: &str, times| {
        let rows = (0..times)
            .map(|n| json!({"alias": alias, "url": format!("{TARGET}{n}/{}", "x".repeat(20_000))}));
        send_batch(&server, key, json!({"overwrite": true, "links": Vec::from_iter(rows)}));
    };
    write(&bob, "b", 3);
    write(&ann, "a0", 20);
    assert_eq!(column(&versions(&server, "a0"), "version"), json!([20, 19, 18, 17, 16, 15, 14]));
    ["a1", "a2", "a3"].iter().for_each(|alias| write(&ann, alias, 7));
    let kept = |alias| versions(&server, alias).as_array().unwrap().len() - 1;
    wait_until("the oldest to go", || ["a0", "a1", "a2", "a3", "b"].map(kept) == [0, 0, 6, 6, 2]);

    for round in 0..4 {
        let rows = (0..500).map(|n| json!({"url": TARGET, "alias": format!("{round}-{n:0400}")}));
        send_batch(&server, &ann, json!({"links": Vec::from_iter(rows)}));
    }
    let oldest = || column(&get(&server, "/api/v1/changes?limit=6")["changes"], "code");
    wait_until("the feed to shrink", || {
        oldest() == json!([null, null, "b", "b", "b", format!("2-{:0400}", 0)])
    });
    let metrics = || server.admin("GET", "/-/metrics").send().text();
    wait_until("the metric", || metrics().contains("\nshorthop_feed_overflows_total 6\n"));
}

#[test]
fn versions_and_changes_go_when_their_time_is_up_and_with_0s_none_is_kept() {
    let mut server = Server::with(&["--history", "1s"]);
    link(&server, "c", json!({"title": "secret"}));
    patch(&server, "c", json!({"title": null})).expect(200);
    let metrics = || server.admin("GET", "/-/metrics").send().text();
    let is_empty =
        |kind| metrics().contains(&format!("shorthop_history_bytes{{kind=\"{kind}\"}} 0\n"));
    wait_until("the history to go", || is_empty("history") && is_empty("feed"));
    server.cli(&["compact"]).expect(0);
    assert!(!holds(&server.data(), "secret"));
    server.restart_with(&["--history", "0s"]);
    patch(&server, "c", json!({"title": "three"})).expect(200);
    server.restart_with(&[]);
    assert_eq!((column(&versions(&server, "c"), "by"), feed(&server, "")), (json!([null]), vec![]));
}

#[test]
fn a_search_can_cover_history_and_the_trash_within_what_the_key_sees() {
    let server = Server::start();
    let bob = server.create_key("bob", "reader");
    for alias in ["edited", "trashed", "given"] {
        link(&server, alias, json!({"url": "https://mail.example/?to=ann%40x.example"}));
    }
    patch(&server, "edited", json!({"url": TARGET})).expect(200);
    patch(&server, "given", json!({"url": TARGET, "owner": "bob"})).expect(200);
    server.admin("DELETE", "/api/v1/links/trashed?trash=true").send().expect(204);
    assert_eq!(found(&server, "q=ann@x"), json!([]));
    assert_eq!(found(&server, "q=ann@x&with_trash=true"), json!(["trashed"]));
    assert_eq!(
        found(&server, "target_host=mail.example&with_history=true"),
        json!(["given", "edited"])
    );
    let seen = server.request("GET", "/api/v1/links?q=ann@x&with_history=true").key(&bob).send();
    assert_eq!(seen.json()["links"], json!([]));
}

#[test]
fn the_commands_list_versions_and_changes_and_bring_a_version_back() {
    let server = Server::start();
    link(&server, "c", json!({}));
    server.cli(&["edit", "c", "--url", "https://example.com/wrong"]).expect(0);
    assert!(server.cli(&["history", "c"]).expect(0).stdout.contains("https://example.com/wrong"));
    let latest = server.cli(&["changes", "-n", "1", "--json"]).expect(0).json();
    server.cli(&["revert", "c", "1"]).expect(0);
    assert_eq!(leads(&server, "/c"), TARGET);
    let later =
        server.cli(&["changes", "--cursor", latest["next_cursor"].as_str().unwrap()]).expect(0);
    assert_eq!(later.stdout.matches("127.0.0.1/c").count(), 1, "{later:?}");
}
