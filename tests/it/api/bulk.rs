//! Filters, sorting, and one change to all the links that match.

use super::*;

fn bulk(server: &Server, key: &str, request: Value) -> Reply {
    server.request("POST", "/api/v1/bulk").key(key).json(&request).send()
}

/// How many matched, changed and were refused.
#[track_caller]
fn counts(server: &Server, key: &str, request: Value) -> [u64; 3] {
    let result = bulk(server, key, request).expect(200).json();
    ["matched", "changed", "refused"].map(|name| result[name].as_u64().unwrap())
}

#[test]
fn filters_choose_by_target_host_key_time_and_several_tags() {
    let server = Server::start();
    let ann = server.create_key("ann", "writer");
    let rules = json!([{"split": [{"url": TARGET}, {"url": "https://WWW.Bücher.example./x"}]}]);
    link(
        &server,
        "ruled",
        json!({"rules": rules, "tags": ["a", "b"], "created_at": "2026-03-01T23:59:59Z"}),
    );
    link(
        &server,
        "own",
        json!({"url": "https://bücher.example:81", "tags": ["a"], "created_at": "2026-03-02T00:00:00Z"}),
    );
    post(&server, &ann, json!({"alias": "near", "url": "https://xbücher.example/bücher.example"}))
        .expect(201);
    for (query, codes) in [
        ("target_host=b%C3%BCcher.example", json!(["own", "ruled"])),
        ("target_host=www.xn--bcher-kva.example", json!(["ruled"])),
        ("tag=a&tag=b&tag=", json!(["ruled"])),
        ("key_id=2", json!(["near"])),
        ("created_to=2026-03-01", json!(["ruled"])),
        ("created_from=2026-03-02T01:00:00+01:00&created_to=2026-03-02", json!(["own"])),
    ] {
        assert_eq!(found(&server, query), codes, "{query}");
    }
    for query in [
        "target_host=https://a.example/",
        "key_id=x",
        "created_from=today",
        "sort=name",
        &"tag=a&".repeat(33),
    ] {
        let name = query.split('=').next().unwrap();
        refused(server.admin("GET", &format!("{LINKS}?{query}")).send(), 400, name);
    }
    let export =
        server.cli(&["export", "--tag", "a", "--tag", "b", "--target-host", "example.com"]);
    assert_eq!(export.expect(0).stdout.lines().count(), 1);
}

#[test]
fn pages_sorted_by_clicks_have_each_link_once() {
    let server = Server::start();
    for (alias, clicks) in [("a", 1), ("b", 9), ("c", 0), ("d", 1), ("e", 0)] {
        link(&server, alias, json!({"clicks": clicks}));
    }
    (0..2).for_each(|_| drop(server.get("/c")));
    await_clicks(&server, "c", 2);
    let (mut pages, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(at) = cursor {
        let page = get(&server, &format!("{LINKS}?sort=clicks&limit=2&cursor={at}"));
        pages.push(column(&page["links"], "code"));
        cursor = page["next_cursor"].as_str().map(String::from);
    }
    assert_eq!(json!(pages), json!([["b", "c"], ["d", "a"], ["e"]]));
    let top = server.cli(&["list", "--sort", "clicks", "-n", "1", "--json"]).expect(0).json();
    assert_eq!(top["links"][0]["code"], "b");
}

#[test]
fn a_bulk_change_counts_first_and_does_only_what_single_edits_could() {
    let server = Server::start();
    let ann = server.create_key("ann", "writer");
    for (alias, owner, blocked) in [
        ("a", "ann", false),
        ("b", "ann", false),
        ("blocked", "ann", true),
        ("other", "bob", false),
    ] {
        link(
            &server,
            alias,
            json!({"owner": owner, "blocked": blocked, "tags": ["old", alias], "active": alias != "b"}),
        );
    }
    let filter = json!({"tag": "old"});
    let dry =
        bulk(&server, &ann, json!({"filter": filter, "set": {"active": false}, "dry_run": true}))
            .json();
    assert_eq!(
        [&dry["matched"], &dry["changed"], &dry["would_change"], &dry["refused"]],
        [3, 0, 1, 1]
    );
    assert_eq!(dry["refusals"][0]["code"], "blocked");
    assert_eq!(found(&server, "state=inactive"), json!(["b"]));
    assert_eq!(
        counts(&server, &ann, json!({"filter": filter, "set": {"active": false}})),
        [3, 1, 1]
    );
    assert_eq!(found(&server, "state=inactive"), json!(["b", "a"]));
    assert_eq!(
        counts(
            &server,
            &ann,
            json!({"filter": filter, "add_tags": ["new"], "remove_tags": ["old"]})
        ),
        [3, 2, 1]
    );
    assert_eq!(read(&server, "a")["tags"], json!(["a", "new"]));
    assert_eq!(
        counts(&server, &ann, json!({"filter": {"owner": "ann"}, "trash": true})),
        [3, 2, 1]
    );
    assert_eq!(
        counts(
            &server,
            &ann,
            json!({"filter": {"state": "trashed", "tag": ["a"]}, "restore": true})
        ),
        [1, 1, 0]
    );
    assert_eq!(
        counts(
            &server,
            &ann,
            json!({"filter": {"q": "example", "with_trash": true}, "delete": true})
        ),
        [3, 2, 1]
    );
    assert_eq!(found(&server, "with_trash=true"), json!(["other", "blocked"]));

    for (request, status, cause) in [
        (json!({"filter": {}, "delete": true}), 400, "needs a condition"),
        (
            json!({"filter": {"q": "", "tag": [""], "with_trash": true}, "delete": true}),
            400,
            "needs a condition",
        ),
        (json!({"filter": {"tags": "old"}, "delete": true}), 400, "tags"),
        (json!({"filter": {"tag": "old", "owner": ""}, "delete": true}), 400, "owner is empty"),
        (json!({"filter": filter, "set": {}}), 400, "exactly one"),
        (json!({"filter": filter, "trash": true, "delete": true}), 400, "exactly one"),
        (json!({"filter": filter, "set": {"url": "example.com"}}), 400, "no scheme"),
        (json!({"filter": filter, "set": {"alias": "x"}}), 400, "cannot be edited"),
        (json!({"filter": filter, "set": {"blocked": true}}), 403, "an admin or an editor"),
    ] {
        refused(bulk(&server, &ann, request), status, cause);
    }
}

#[test]
fn a_bulk_retarget_makes_no_loop() {
    let server = Server::with(&BASE_URL);
    ["a", "b"].iter().for_each(|alias| drop(link(&server, alias, json!({"tags": ["t"]}))));
    let retarget = json!({"filter": {"tag": "t"}, "set": {"url": "https://sho.example/b"}});
    assert_eq!(counts(&server, &server.key, retarget), [2, 1, 1]);
    assert_eq!([leads(&server, "/a"), leads(&server, "/b")], ["https://sho.example/b", TARGET]);
}

#[test]
fn edits_that_race_with_bulk_changes_all_stay() {
    const LINKS: usize = 4500;
    let server = Server::start();
    let rows =
        (0..LINKS).map(|n| json!({"url": TARGET, "alias": format!("l{n}"), "tags": ["all"]}));
    send_batch(&server, &server.key, json!({"links": Vec::from_iter(rows)}));
    let done = std::sync::atomic::AtomicBool::new(false);
    let edited = at_once(3, |thread| {
        use std::sync::atomic::Ordering::SeqCst;
        if thread == 0 {
            let results = ["x", "y"].map(|tag| {
                bulk(&server, &server.key, json!({"filter": {"tag": "all"}, "add_tags": [tag]}))
            });
            done.store(true, SeqCst);
            results.iter().for_each(|it| assert_eq!(it.json()["changed"], LINKS));
        }
        // A stride that is prime to the count spreads the edits over every step of the bulk change.
        let numbers = (thread..LINKS).step_by(2).map(|n| n * 997 % LINKS);
        let edit = |n: &usize| {
            drop(patch(&server, &format!("l{n}"), json!({"title": "edited"})).expect(200))
        };
        numbers.take_while(|_| !done.load(SeqCst)).inspect(edit).count()
    });
    let count = |filter| {
        counts(&server, &server.key, json!({"filter": filter, "delete": true, "dry_run": true}))[0]
            as usize
    };
    assert_eq!(count(json!({"tag": ["x", "y"]})), LINKS);
    assert!(edited[1] > 0 && count(json!({"q": "edited"})) == edited.iter().sum::<usize>());
}

#[test]
fn an_edit_of_a_link_that_a_bulk_change_has_yet_to_reach_stays() {
    const LINKS: usize = 8000;
    let server = Server::start();
    let rows =
        (0..LINKS).map(|n| json!({"url": TARGET, "alias": format!("l{n}"), "tags": ["all"]}));
    send_batch(&server, &server.key, json!({"links": Vec::from_iter(rows)}));
    let edits = [
        json!({"expires_at": "2099-01-01T00:00:00Z"}),
        json!({"tags": ["all", "old"]}),
        json!({"tags": ["all", "mine"]}),
    ];
    let change = json!({"filter": {"tag": "all"}, "set": {"ttl_days": 1}, "remove_tags": ["old"]});
    std::thread::scope(|scope| {
        scope.spawn(|| bulk(&server, &server.key, change).expect(200));
        let newest = format!("l{}", LINKS - 1);
        while read(&server, &newest)["expires_at"].is_null() {}
        for (n, edit) in edits.iter().enumerate() {
            patch(&server, &format!("l{n}"), edit.clone()).expect(200);
        }
    });
    assert_eq!(read(&server, "l0")["expires_at"], edits[0]["expires_at"]);
    assert_eq!(read(&server, "l1")["tags"], edits[1]["tags"]);
    let merged = read(&server, "l2");
    assert!(merged["tags"] == edits[2]["tags"] && merged["expires_at"].is_string());
}

#[test]
fn a_takedown_and_a_restore_reach_the_trash_and_a_count_knows_of_bans() {
    let server = Server::start();
    let (ann, bad) = (server.create_key("ann", "writer"), "https://bad.example/");
    link(&server, "hidden", json!({"url": bad, "owner": "ann"}));
    link(&server, "other", json!({"owner": "ann"}));
    assert_eq!(
        counts(&server, &ann, json!({"filter": {"owner": "ann"}, "trash": true})),
        [2, 2, 0]
    );
    let takedown = json!({"filter": {"target_host": "bad.example"}, "set": {"blocked": true, "ban_target": true}});
    assert_eq!(counts(&server, &server.key, takedown), [1, 1, 0]);
    assert_eq!(
        counts(&server, &ann, json!({"filter": {"owner": "ann"}, "restore": true})),
        [2, 1, 1]
    );
    let retarget = json!({"filter": {"q": "other"}, "set": {"url": bad}, "dry_run": true});
    let dry = bulk(&server, &ann, retarget).json();
    assert_eq!([&dry["would_change"], &dry["refused"]], [0, 1]);
}

#[test]
fn the_command_shows_the_count_and_changes_nothing_unless_it_is_told_to() {
    let server = Server::start();
    link(&server, "c", json!({"tags": ["old"]}));
    let edit = ["bulk", "--tag", "old", "edit", "--tag", "new", "--blocked", "--ban-target"];
    let asked = server.cli(&edit).expect(1);
    assert!(
        asked.stderr.contains("1 matched, 1 would be changed") && asked.stderr.contains("--yes")
    );
    server.cli(&[&edit[..], &["--dry-run"]].concat()).expect(0);
    assert_eq!(found(&server, "tag=old"), json!(["c"]));
    assert_eq!(
        server.cli(&[&edit[..], &["--yes"]].concat()).expect(0).stdout,
        "1 matched, 1 changed\n"
    );
    assert_eq!(found(&server, "tag=new&state=blocked"), json!(["c"]));
    server.cli(&["bulk", "delete", "--yes"]).expect(2);
}
