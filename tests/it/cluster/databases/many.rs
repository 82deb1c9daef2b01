//! A cluster of many databases, which share one server here.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Map, cluster_command, follow_feed};
use crate::cluster::postgres::Postgres;
use crate::cluster::{assert_redirects, codes, fill, listed, node_of, read};
use crate::support::{Server, run, wait_until};

const DATABASES: usize = 24;
const IMPORTED: usize = 1000;

fn add_one(server: &Postgres, number: usize) {
    server.sql(&format!("create database d{number}"));
    let url = format!("postgres://postgres@{}/d{number}", server.address);
    run(&mut cluster_command(server, &["add", &url])).expect(0);
}

fn import(node: &Server) -> Vec<Value> {
    let rows = (0..IMPORTED).map(|row| format!("https://example.com/imported/{row}\n"));
    std::fs::write(node.path("links.csv"), String::from("url\n") + &rows.collect::<String>())
        .unwrap();
    node.cli(&["import", "links.csv", "--distinct"]).expect(0);
    listed(node, "&q=imported")
}

#[test]
fn every_kind_of_call_works_as_the_cluster_grows() {
    let Some(mut server) = Postgres::start() else { return };
    server.sql(&format!("alter system set max_connections = {}", 6 * DATABASES));
    server.crash();
    server.resume();
    let node = node_of(&server.url()).start();
    let aliases = fill(&node, 500);
    (1..DATABASES - 4).for_each(|number| add_one(&server, number));

    // The links in the trash keep their codes, so the second import must look for further ones.
    assert_eq!(import(&node).len(), IMPORTED);
    node.cli(&["bulk", "--search", "imported", "trash", "--yes"]).expect(0);
    let imported = import(&node);
    assert_eq!(imported.len(), IMPORTED);
    (DATABASES - 4..DATABASES).for_each(|number| add_one(&server, number));
    assert_eq!(import(&node), imported);

    let rows = json!({"links": vec![json!({"url": "https://example.com/made"}); 1000]});
    node.admin("POST", "/api/v1/batch").json(&rows).send().expect(200);
    let (map, made) = (Map::of(&server), listed(&node, "&q=made"));
    assert_eq!(codes(&made).into_iter().collect::<HashSet<_>>().len(), 1000);
    let used: HashSet<_> = codes(&imported).into_iter().map(|it| map.database_of(it)).collect();
    assert_eq!(used.len(), DATABASES);
    assert_eq!(follow_feed(&node, &mut None).len(), 500 + 3 * IMPORTED + 1000);

    aliases.iter().for_each(|alias| assert_redirects(&node, alias));
    wait_until("the stats", || read(&node, "/api/v1/stats")["clicks"] == 500);
    drop(node);
    let node = node_of(&server.url()).start();
    assert_eq!(listed(&node, "&q=imported"), imported);
}
