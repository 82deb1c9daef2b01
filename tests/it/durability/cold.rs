//! Visits to links that are not in memory.

use super::*;

const NO_CACHE: [&str; 2] = ["--cache-size", "0MiB"];

fn on_each_driver(args: &[&str], test: impl Fn(Server)) {
    for io in ["auto", "monoio", "epoll"] {
        test(Server::with(&[args, &["--io", io]].concat()));
    }
}

#[test]
fn cold_visits_get_the_same_replies_as_others_and_in_order() {
    let paths = [
        "/plain",
        "/plain).",
        "/missing",
        "/PLAIN",
        "/MiXeD",
        "/docs/a/b?c=d",
        "/docs/deep/er",
        "/gone",
        "/off",
        "/long",
        "/twice",
        "/plain",
        "/twice",
        "/twice",
        "/caf%C3%A9",
        "/-/ready",
        "/locked",
    ];
    let replies = |server: &Server| {
        for link in [
            json!({"alias": "mixed", "ignore_case": true}),
            json!({"alias": "docs", "forward_path": true, "forward_query": true}),
            json!({"alias": "docs/deep", "forward_path": true}),
            json!({"alias": "off", "active": false}),
            json!({"alias": "twice", "max_clicks": 2}),
            json!({"alias": "locked", "password": "open sesame"}),
        ] {
            let mut link = link;
            link["url"] = target_of(link["alias"].as_str().unwrap()).into();
            server.create(link);
        }
        ["plain", "gone", "café"].into_iter().for_each(|alias| drop(add(server, alias)));
        server.create(json!({"alias": "long", "url": target_of(&"a".repeat(30_000))}));
        server.admin("DELETE", "/api/v1/links/gone").send().expect(204);
        let mut connection = server.connect();
        connection
            .write(paths.map(|path| server.request("GET", path).to_bytes()).concat())
            .unwrap();
        let replies = paths.map(|_| connection.read_reply().unwrap());
        let clicks = show(server, "plain")["clicks"].clone();
        (replies.map(|reply| (reply.status, reply.location().map(String::from))), clicks)
    };
    let in_memory = Server::start();
    let expected = replies(&in_memory);
    assert_eq!(expected.0.iter().filter(|(status, _)| *status == 302).count(), 10);
    assert_eq!(metric(&in_memory, "cold_reads_total"), 0.0);
    on_each_driver(&NO_CACHE, |server| {
        assert_eq!(replies(&server), expected);
        assert!(metric(&server, "cold_reads_total") >= 10.0);
    });
}

#[test]
fn a_record_that_cannot_be_read_is_a_503_for_its_visits_alone() {
    on_each_driver(&[&NO_CACHE[..], &["--analytics", "off"]].concat(), |server| {
        ["sound", "damaged"].into_iter().for_each(|alias| drop(add(&server, alias)));
        server.create(json!({"alias": "cut", "url": target_of(&"a".repeat(20_000))}));
        damage_log(&server, "target-of-damaged");
        // Through the mapping, this would end the process with SIGBUS.
        let log =
            std::fs::File::options().write(true).open(place_in_log(&server, "sound").0).unwrap();
        log.set_len(log.metadata().unwrap().len() - 15_000).unwrap();
        for path in ["/damaged", "/cut"] {
            assert!(server.get(path).expect(503).header("Retry-After").is_some());
        }
        assert_serves(&server, "sound");
        assert_eq!(metric(&server, "cold_read_errors_total"), 2.0);
        server.wait_for_log("cannot read a link");
    });
}

#[test]
fn a_path_that_meets_a_link_at_each_of_its_slashes_finds_the_one_that_forwards() {
    let server = Server::with(&NO_CACHE);
    server.create(json!({"alias": "a", "url": target_of("a"), "forward_path": true}));
    let link =
        |depth| json!({"alias": "a".to_owned() + &"/a".repeat(depth), "url": target_of("no")});
    let links = json!({"links": Vec::from_iter((1..256).map(link))});
    server.admin("POST", "/api/v1/batch").json(&links).send().expect(200);
    let rest = "/a".repeat(255) + "/x";
    assert_eq!(server.get(&format!("/a{rest}")).location().unwrap(), target_of("a") + &rest);
    assert_eq!(metric(&server, "cold_reads_total"), 256.0);
}

#[test]
fn many_visitors_at_once_all_get_their_links() {
    on_each_driver(&NO_CACHE, |server| {
        let aliases = Vec::from_iter((0..20).map(|number| format!("l{number}")));
        aliases.iter().for_each(|alias| drop(add(&server, alias)));
        // More than are read at one time.
        let mut visits =
            Vec::from_iter(aliases.iter().cycle().take(400).map(|alias| (alias, server.connect())));
        for (alias, connection) in &mut visits {
            connection.write(server.request("GET", &format!("/{alias}")).to_bytes()).unwrap();
        }
        for (alias, connection) in &mut visits {
            assert_eq!(connection.read_reply().unwrap().location().unwrap(), target_of(alias));
        }
        assert_eq!(show(&server, "l7")["clicks"], 20);
    });
}

#[test]
fn the_hot_links_stay_in_memory_through_scans_a_compaction_an_edit_and_a_crawler() {
    let mut server = Server::with(&["--cache-size", "1MiB"]);
    let link = |number| json!({"alias": format!("l{number}"), "url": target_of(&"a".repeat(2000))});
    let links = json!({"links": Vec::from_iter((0..2000).map(link))});
    server.admin("POST", "/api/v1/batch").json(&links).send().expect(200);
    server.restart();
    let mut connection = server.connect();
    // Returns how many of the links had to be read.
    let mut visit = |numbers: std::ops::Range<usize>| {
        let before = metric(&server, "cold_reads_total");
        for number in numbers {
            connection.send(&server.request("GET", &format!("/l{number}"))).unwrap().expect(302);
        }
        metric(&server, "cold_reads_total") - before
    };
    assert_eq!([visit(0..100), visit(0..100)], [100.0, 0.0]);
    assert_eq!((visit(100..2000), visit(0..100)), (1900.0, 0.0), "a crawler");
    for command in [
        &["list", "--search", "nothing"][..],
        &["export"],
        &["backup", "copy"],
        &["compact"],
        &["edit", "l5", "--title", "new"],
    ] {
        server.cli(command).expect(0);
        assert_eq!(visit(0..100), 0.0, "{command:?}");
    }
}
