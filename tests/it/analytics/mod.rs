//! Click analytics through the real binary: the stats routes, the rollups' file, and the sinks.

mod clickhouse;
mod events;
#[cfg(feature = "kafka")]
mod kafka;
mod nodes;
mod previews;
mod reports;
mod rollups;
pub mod stats;

use serde_json::{Value, json};
use shorthop::analytics::LinkLookup;

use crate::support::*;

const FIREFOX: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0";
const IPHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 \
                      (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1";

/// For tests that run the pipeline without a server.
pub struct OneOwner;

impl LinkLookup for OneOwner {
    fn owners(&self, links: &[u64], each: &mut dyn FnMut(Option<&str>)) {
        links.iter().for_each(|_| each(Some("owner")));
    }

    fn domain(&self, _: u32) -> Option<String> {
        None
    }
}

fn create(server: &Server, alias: &str) {
    server.create(json!({"url": "https://example.com/", "alias": alias}));
}

fn visit(server: &Server, code: &str, headers: &[(&str, &str)], times: usize) {
    let request = server.request("GET", &format!("/{code}"));
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let mut connection = server.connect();
    for _ in 0..times {
        connection.send(&request).unwrap().expect(302);
    }
}

fn click(server: &Server, code: &str, times: usize) {
    visit(server, code, &[("User-Agent", FIREFOX)], times);
}

fn get(server: &Server, path: &str) -> Value {
    server.admin("GET", path).send().expect(200).json()
}

/// Waits until the stats at `path` show this many clicks.
fn stats_with(server: &Server, path: &str, clicks: u64) -> Value {
    wait_for(&format!("{clicks} clicks at {path}"), || {
        let reply = server.admin("GET", path).send();
        (reply.status == 200).then(|| reply.json()).filter(|stats| stats["clicks"] == clicks)
    })
}

fn shares(pairs: &[(&str, u64)]) -> Value {
    pairs.iter().map(|(name, clicks)| json!({"name": name, "clicks": clicks})).collect()
}

fn metric(server: &Server, series: &str) -> u64 {
    let text = server.admin("GET", "/-/metrics").send().expect(200).text();
    let prefix = format!("shorthop_{series} ");
    let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
    value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
}

/// Why the server refuses to start with its present settings.
fn start_failure(mut server: Server) -> Ran {
    server.try_launch().expect_err("the server started")
}
