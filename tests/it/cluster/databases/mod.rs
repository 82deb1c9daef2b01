//! Clusters of several databases.

mod adding;
mod many;
mod outages;
mod racing;
mod spanning;

use std::process::Command;

use serde_json::{Value, json};
use shorthop::cluster::slot_of_path;

use super::postgres::Postgres;
use super::read;
use crate::support::{Reply, Server, run, shorthop, wait_until};

fn servers<const N: usize>() -> Option<[Postgres; N]> {
    (0..N).map(|_| Postgres::start()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn cluster_command(first: &Postgres, args: &[&str]) -> Command {
    let mut command = shorthop();
    command.arg("cluster").args(args).env("SHORTHOP_CLUSTER", first.url());
    command
}

#[track_caller]
fn add(first: &Postgres, new: &Postgres) {
    run(&mut cluster_command(first, &["add", &new.url()])).expect(0);
}

/// Adds all but the first to it.
#[track_caller]
fn add_all(servers: &[Postgres]) {
    servers[1..].iter().for_each(|new| add(&servers[0], new));
}

fn status(first: &Postgres) -> Vec<Value> {
    run(&mut cluster_command(first, &["status", "--json"])).json()["databases"]
        .as_array()
        .unwrap()
        .clone()
}

/// Which database has which slots, as `cluster status` says.
struct Map(Vec<Vec<[u16; 2]>>);

impl Map {
    fn of(first: &Postgres) -> Self {
        Self(
            status(first)
                .iter()
                .map(|it| serde_json::from_value(it["slots"].clone()).unwrap())
                .collect(),
        )
    }

    /// For a code of the default domain.
    fn database_of(&self, code: &str) -> usize {
        let slot = slot_of_path(0, code);
        self.0
            .iter()
            .position(|ranges| ranges.iter().any(|[first, last]| (*first..=*last).contains(&slot)))
            .unwrap()
    }

    fn alias_in(&self, database: usize, prefix: &str) -> String {
        (0..)
            .map(|number| format!("{prefix}{number}"))
            .find(|it| self.database_of(it) == database)
            .unwrap()
    }
}

fn link_count(database: &Postgres) -> usize {
    database
        .sql("select count(*) from shorthop.stored_record where target is not null")
        .parse()
        .unwrap()
}

fn try_create(node: &Server, link: Value) -> Reply {
    node.admin("POST", "/api/v1/links").json(&link).send()
}

/// Makes a link with a generated code, and returns that.
#[track_caller]
fn generate(node: &Server, url: &str) -> String {
    node.create(json!({"url": url}))["code"].as_str().unwrap().into()
}

/// The feed after `cursor`, which it moves on. It stops early at a failure.
fn follow_feed(node: &Server, cursor: &mut Option<String>) -> Vec<Value> {
    let mut changes = Vec::new();
    loop {
        let query = cursor.as_ref().map_or(String::new(), |it| format!("&cursor={it}"));
        let reply = node.admin("GET", &format!("/api/v1/changes?limit=70{query}")).send();
        let page = if reply.status == 503 { return changes } else { reply.expect(200).json() };
        let Some(next) = page["next_cursor"].as_str() else { return changes };
        *cursor = Some(next.into());
        changes.extend(page["changes"].as_array().unwrap().iter().cloned());
    }
}

fn link(node: &Server, code: &str) -> Value {
    read(node, &format!("/api/v1/links/{code}"))
}

/// Waits for a link's total, and for its stats.
fn await_clicks(node: &Server, code: &str, clicks: u64) {
    wait_until(&format!("{clicks} clicks of {code}"), || {
        let stats = read(node, &format!("/api/v1/links/{code}/stats"));
        link(node, code)["clicks"] == clicks && stats["humans"] == clicks
    });
}
