//! Import and export: the readers by themselves, then the commands against a server.

mod commands;
mod differential;
mod limits;
mod lists;
mod lookalikes;
mod mail_merge;
mod reading;
mod round_trip;
mod samples;
mod spellings;
mod sync;

use serde_json::Value;

use crate::support::{Ran, Server};

/// Runs `shorthop import` on a file with this content.
#[track_caller]
fn import(server: &Server, content: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    std::fs::write(server.path("input"), content).unwrap();
    server.cli(&[&["import", "input"], flags].concat())
}

/// The status and the `Location` of a visit.
fn visit(server: &Server, host: &str, target: &str) -> (u16, String) {
    let reply = server.request("GET", target).header("Host", host).send();
    (reply.status, reply.location().unwrap_or_default().to_owned())
}

/// Checks visits to `s.example`, each written as its path, its status and its location.
#[track_caller]
fn assert_visits(server: &Server, expected: &str) {
    for line in expected.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let address = line.split(' ').next().unwrap();
        let (host, path) = address.split_at(address.find('/').unwrap());
        let (status, location) =
            visit(server, if host.is_empty() { "s.example" } else { host }, path);
        assert_eq!(
            format!("{address} {status} {}", location.replace("https://example.com", ""))
                .trim_end(),
            line
        );
    }
}

/// Every link on the server, by domain and code.
#[track_caller]
fn exported(server: &Server, flags: &[&str]) -> Vec<Value> {
    let ran = server.cli(&[&["export"], flags].concat()).expect(0);
    let mut links: Vec<Value> =
        ran.stdout.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    links.sort_by_key(|link| (link["domain"].to_string(), link["code"].to_string()));
    links
}

/// Checks that the links are just these, comparing only the fields that each one names.
#[track_caller]
fn assert_links(links: &[Value], expected: Value) {
    let expected = expected.as_array().unwrap();
    assert_eq!(links.len(), expected.len(), "{links:#?}");
    for (link, fields) in links.iter().zip(expected) {
        for (name, value) in fields.as_object().unwrap() {
            assert_eq!(&link[name], value, "{name} of {link}");
        }
    }
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
