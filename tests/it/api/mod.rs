//! Links, keys, domains and guards, through the API and as a visitor.

mod abuse;
mod addresses;
mod batch;
mod bulk;
mod cors;
mod create;
mod dialects;
mod domains;
mod edit;
mod events;
mod explain;
mod fairness;
mod files;
mod follow;
mod guards;
mod history;
mod keys;
mod listing;
mod loops;
mod manual;
mod mistakes;
mod patterns;
mod products;
mod pull;
mod queries;
mod races;
mod restrictions;
mod rules;
mod shlink;
mod sign_on;
mod trash;
mod turns;
mod upload;
mod yourls;

use serde_json::{Value, json};

use crate::support::{Reply, Server, holds, wait_until};

const LINKS: &str = "/api/v1/links";
const PATTERNS: &str = "/api/v1/domains/sho.example/patterns";
const TARGET: &str = "https://example.com/";
const BASE_URL: [&str; 2] = ["--base-url", "https://sho.example"];

fn post(server: &Server, key: &str, link: Value) -> Reply {
    server.request("POST", LINKS).key(key).json(&link).send()
}

fn patch(server: &Server, code: &str, fields: Value) -> Reply {
    server.admin("PATCH", &format!("{LINKS}/{code}")).json(&fields).send()
}

#[track_caller]
fn read(server: &Server, code: &str) -> Value {
    get(server, &format!("{LINKS}/{code}"))
}

#[track_caller]
fn get(server: &Server, target: &str) -> Value {
    server.admin("GET", target).send().expect(200).json()
}

/// One field of each object in a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// The codes that the admin's list has, with this query.
#[track_caller]
fn found(server: &Server, query: &str) -> Value {
    column(&get(server, &format!("{LINKS}?{query}"))["links"], "code")
}

fn put_domain(server: &Server, host: &str, settings: Value) -> Reply {
    server.admin("PUT", &format!("/api/v1/domains/{host}")).json(&settings).send()
}

/// Replaces the patterns of the domain in [`BASE_URL`].
fn put_patterns(server: &Server, patterns: Value) -> Reply {
    server.admin("PUT", PATTERNS).json(&json!({"patterns": patterns})).send()
}

/// The status of each row.
#[track_caller]
fn send_batch(server: &Server, key: &str, batch: Value) -> Vec<u64> {
    statuses(&server.request("POST", "/api/v1/batch").key(key).json(&batch).send().expect(200))
}

fn statuses(batch: &Reply) -> Vec<u64> {
    let results = batch.json()["results"].take();
    results.as_array().unwrap().iter().map(|row| row["status"].as_u64().unwrap()).collect()
}

/// Makes a link to [`TARGET`], unless `fields` has a URL.
#[track_caller]
fn link(server: &Server, alias: &str, mut fields: Value) -> Value {
    fields["alias"] = json!(alias);
    fields.as_object_mut().unwrap().entry("url").or_insert(json!(TARGET));
    server.create(fields)
}

/// Where a visit leads, or "" if nowhere.
fn leads(server: &Server, path: &str) -> String {
    server.get(path).location().unwrap_or_default().to_owned()
}

#[track_caller]
fn await_clicks(server: &Server, code: &str, clicks: u64) {
    wait_until("the clicks", || read(server, code)["clicks"].as_u64() >= Some(clicks));
    assert_eq!(read(server, code)["clicks"], clicks);
}

#[track_caller]
fn refused(reply: Reply, status: u16, cause: &str) {
    let reply = reply.expect(status);
    assert_eq!(reply.header("content-type"), Some("application/problem+json"));
    assert!(reply.detail().contains(cause), "{:?} does not name {cause:?}", reply.detail());
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn rfc3339(secs: i64) -> String {
    jiff::Timestamp::from_second(secs).unwrap().to_string()
}

/// Runs `each` on several threads that start together.
fn at_once<T: Send>(threads: usize, each: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(threads);
    let run = &|index| {
        start.wait();
        each(index)
    };
    std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|index| scope.spawn(move || run(index))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn count(statuses: &[u16], status: u16) -> usize {
    statuses.iter().filter(|&&found| found == status).count()
}
