//! Calls that concern more than one database, on a node that holds all links and on a shard.

use std::collections::HashSet;

use serde_json::{Value, json};
use shorthop::sys::clock::{DAY_SECS, unix_now};

use super::{Map, add_all, follow_feed, generate, link_count, servers, try_create};
use crate::cluster::fixtures::date_receipts;
use crate::cluster::postgres::Postgres;
use crate::cluster::shards::plan;
use crate::cluster::{aliased, assert_redirects, codes, fill, in_parallel, listed, node_of, read};
use crate::support::{Server, wait_until};

struct Stage {
    whole: Server,
    /// It follows only the first database.
    shard: Server,
    map: Map,
    servers: [Postgres; 3],
}

fn stage() -> Option<Stage> {
    let servers = servers()?;
    let whole = node_of(&servers[0].url()).start();
    add_all(&servers);
    let mut shard = plan(&servers[0].url(), 8, &[0]).remove(0);
    shard.launch();
    Some(Stage { whole, shard, map: Map::of(&servers[0]), servers })
}

fn batch(node: &Server, rows: &[Value]) -> Vec<Value> {
    let reply = node.admin("POST", "/api/v1/batch").json(&json!({"links": rows})).send();
    reply.expect(200).json()["results"].as_array().unwrap().clone()
}

#[test]
fn generated_codes_are_spread_evenly_and_listed_in_order() {
    let Some(Stage { whole, shard, servers, .. }) = stage() else { return };
    let mut made: Vec<_> = (0..90)
        .map(|number| generate([&whole, &shard][number % 2], "https://example.com/"))
        .collect();
    assert_eq!(servers.each_ref().map(link_count), [30; 3]);
    made.reverse();
    for node in [&whole, &shard] {
        assert_eq!(codes(&listed(node, "")), made);
        let feed = follow_feed(node, &mut None);
        assert!(feed.iter().rev().filter_map(|it| it["code"].as_str()).eq(&made));
        assert_eq!(
            read(node, "/api/v1/changes?newest_first=true&limit=1")["changes"][0]["code"],
            made[0]
        );
    }
    // Large and small requests by turns, which must not all land on the same databases.
    for _ in 0..12 {
        [200, 1, 1].iter().for_each(|&rows| {
            _ = batch(
                &whole,
                &vec![json!({"url": "https://example.com/", "code_length": 12}); rows],
            )
        });
    }
    assert!(
        servers.iter().all(|it| link_count(it) > 600),
        "{:?}",
        servers.each_ref().map(link_count)
    );
}

#[test]
fn search_export_stats_and_bulk_changes_cover_all_databases() {
    let Some(Stage { whole, shard, servers: _servers, .. }) = stage() else { return };
    let aliases = fill(&shard, 400);
    aliases[..50].iter().for_each(|alias| assert_redirects(&whole, alias));
    wait_until("the stats", || read(&shard, "/api/v1/stats")["clicks"] == 50);
    for (node, tag) in [(&whole, "a"), (&shard, "b")] {
        assert_eq!(listed(node, "&q=l39").len(), 11);
        let export = node.admin("GET", "/api/v1/export?format=jsonl").send().expect(200).text();
        let exported: Vec<Value> =
            export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(codes(&exported).into_iter().collect::<HashSet<_>>().len(), 400);
        assert_eq!(exported.iter().map(|it| it["clicks"].as_u64().unwrap()).sum::<u64>(), 50);
        node.cli(&["bulk", "--search", "example.com/l", "edit", "--add-tag", tag, "--yes"])
            .expect(0);
        assert_eq!(listed(&shard, &format!("&tag={tag}")).len(), 400);
        assert_eq!(read(&shard, &format!("/api/v1/stats?tag={tag}"))["clicks"], 50);
    }
}

#[test]
fn if_exists_and_import_keys_find_a_link_in_any_database() {
    let Some(Stage { whole, shard, map, servers: _servers }) = stage() else { return };
    for database in 0..3 {
        let alias = map.alias_in(database, "old");
        let url = whole.create(aliased(&alias))["url"].clone();
        for node in [&whole, &shard] {
            assert_eq!(
                try_create(node, json!({"url": url, "if_exists": "reuse"})).expect(200).json()["code"],
                alias
            );
            for other in 0..3 {
                try_create(
                    node,
                    json!({"url": url, "alias": map.alias_in(other, "new"), "if_exists": "reject"}),
                )
                .expect(409);
            }
        }
    }
    for round in 0..15 {
        let link =
            json!({"url": format!("https://example.com/raced/{round}"), "if_exists": "reuse"});
        let replies = in_parallel(4, |index| try_create([&whole, &shard][index % 2], link.clone()));
        assert_eq!(replies.iter().filter(|it| it.status == 201).count(), 1, "{replies:?}");
    }
    let rows = (0..30).map(|row| format!("https://example.com/imported/{row}\n"));
    let table = String::from("url\n") + &rows.collect::<String>();
    // Plain rows are found by their targets, and distinct ones by their import keys.
    for (flags, links) in [(&[][..], 30), (&["--distinct"], 60)] {
        for node in [&shard, &whole, &shard] {
            std::fs::write(node.path("links.csv"), &table).unwrap();
            node.cli(&[&["import", "links.csv"], flags].concat()).expect(0);
            assert_eq!(listed(node, "&q=imported").len(), links);
        }
    }
}

#[test]
fn an_idempotency_key_is_free_again_after_a_day_though_its_receipt_is_still_stored() {
    let Some(Stage { whole, servers, .. }) = stage() else { return };
    let create = |node: &Server| {
        let request = node.request("POST", "/api/v1/links").key(&whole.key);
        let request = request.header("Idempotency-Key", "k");
        request.json(&json!({"url": "https://example.com/"})).send().expect(201).json()["code"]
            .clone()
    };
    let first = create(&whole);
    let yesterday = unix_now() - DAY_SECS - 60;
    servers.iter().for_each(|it| date_receipts(it, "shorthop.stored_record", yesterday));
    let node = node_of(&servers[0].url()).start();
    let second = create(&node);
    assert!(second != first && create(&node) == second);
}

#[test]
fn a_ban_reaches_a_shard_that_does_not_follow_its_links_database() {
    let Some(Stage { whole, shard, map, servers }) = stage() else { return };
    let (alias, key) = (map.alias_in(2, "bad"), whole.create_key("ann", "writer"));
    let url = whole.create(aliased(&alias))["url"].clone();
    let status_on = |node: &Server| {
        node.request("POST", "/api/v1/links").key(&key).json(&json!({"url": url})).send().status
    };
    for (is_banned, status) in [(true, 403), (false, 201)] {
        let edit = whole.admin("PATCH", &format!("/api/v1/links/{alias}"));
        edit.json(&json!({"blocked": is_banned, "ban_target": is_banned})).send().expect(200);
        assert_eq!(
            [&shard, &whole, &node_of(&servers[0].url()).start()].map(status_on),
            [status; 3]
        );
    }
}

#[test]
fn a_domain_is_never_deleted_under_a_link() {
    let Some(Stage { whole, shard, servers: _servers, .. }) = stage() else { return };
    let mut deletions = 0;
    for round in 0..40 {
        let host = format!("d{round}.test");
        let path = format!("/api/v1/domains/{host}");
        whole.admin("PUT", &path).json(&json!({})).send().expect(201);
        let statuses = in_parallel(2, |index| match index {
            0 => shard.admin("DELETE", &path).send().status,
            _ => {
                std::thread::sleep(std::time::Duration::from_millis(round));
                try_create(&whole, json!({"url": "https://example.com/", "domain": host})).status
            }
        });
        assert!(matches!(statuses[..], [204, 400] | [409, 201]), "{statuses:?}");
        deletions += usize::from(statuses[0] == 204);
        shard.admin("DELETE", &path).send().expect(if statuses[0] == 204 { 404 } else { 409 });
    }
    assert_eq!(listed(&shard, "").len(), 40 - deletions);
}

#[test]
fn a_create_that_is_under_way_keeps_its_domain_and_its_place_in_the_feed() {
    let Some(Stage { whole, shard, servers, .. }) = stage() else { return };
    whole.admin("PUT", "/api/v1/domains/d.test").json(&json!({})).send().expect(201);
    let in_second = |it: &String| (2048..3413).contains(&shorthop::cluster::slot_of_path(1, it));
    let alias = (0..).map(|number| format!("slow{number}")).find(in_second).unwrap();
    let mut cursor = None;
    follow_feed(&shard, &mut cursor);
    // It has its ID and the database's lock, and is not yet visible.
    servers[1].sql(
        "create function shorthop.dawdle() returns trigger language plpgsql as 'begin perform pg_sleep(2); return null; end';
         create trigger dawdle after insert on shorthop.batch execute function shorthop.dawdle()",
    );
    std::thread::scope(|scope| {
        scope.spawn(|| {
            whole.create(json!({"url": "https://example.com/", "domain": "d.test", "alias": alias}))
        });
        wait_until("the create", || {
            servers[1].sql("select count(*) from pg_stat_activity where wait_event = 'PgSleep'")
                == "1"
        });
        shard.create_key("later", "writer");
        scope.spawn(|| shard.admin("DELETE", "/api/v1/domains/d.test").send().expect(409));
        let kinds =
            Vec::from_iter(follow_feed(&shard, &mut cursor).iter().map(|it| it["kind"].clone()));
        assert_eq!(kinds, ["link", "key"]);
    });
}
