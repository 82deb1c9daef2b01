//! Nothing acknowledged is lost: on a simulated disk, and on the real binary.

mod backups;
mod checkpoints;
mod cold;
mod crashes;
mod damage;
mod disk;
pub mod faults;
mod fence;
mod formats;
mod large;
mod model;
mod newer;
mod receipts;
mod space;
mod spent;
mod store;

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

fn target_of(alias: &str) -> String {
    format!("https://example.com/target-of-{alias}")
}

fn add(server: &Server, alias: &str) -> Value {
    server.create(json!({"url": target_of(alias), "alias": alias}))
}

#[track_caller]
fn assert_serves(server: &Server, alias: &str) {
    let reply = server.get(&format!("/{alias}")).expect(302);
    assert_eq!(reply.location().unwrap(), target_of(alias));
}

fn show(server: &Server, code: &str) -> Value {
    server.admin("GET", &format!("/api/v1/links/{code}")).send().expect(200).json()
}

/// A metric without labels, named without its `shorthop_`.
fn metric(server: &Server, name: &str) -> f64 {
    let text = server.admin("GET", "/-/metrics").send().expect(200).text();
    let value = text.lines().find_map(|line| line.strip_prefix(&format!("shorthop_{name} ")));
    value.unwrap_or_else(|| panic!("no metric {name}")).parse().unwrap()
}

/// Returns a segment of the log that holds `text`, and where.
fn place_in_log(server: &Server, text: &str) -> (PathBuf, usize) {
    let paths = std::fs::read_dir(server.data()).unwrap().map(|entry| entry.unwrap().path());
    let mut logs = paths.filter(|path| path.extension().is_some_and(|it| it == "log"));
    let place = |path: PathBuf| Some((find(&std::fs::read(&path).unwrap(), text)?, path));
    let (at, path) = logs.find_map(place).unwrap();
    (path, at)
}

/// Changes one byte of the log in place, where it holds `text`.
fn damage_log(server: &Server, text: &str) {
    let (path, at) = place_in_log(server, text);
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(b"#", at as u64).unwrap();
}

/// Runs a command on a stopped server's folder.
fn on_folder(server: &Server, args: &[&str]) -> Ran {
    run(shorthop().args(args).arg("--data").arg(server.data()))
}

/// Every file below a folder, with its contents.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        if path.is_dir() {
            files(&path)
        } else {
            [(path.clone(), std::fs::read(path).unwrap())].into()
        }
    };
    // `server.json` only says whether a server runs.
    paths.filter(|path| !path.ends_with("server.json")).flat_map(read).collect()
}

fn find(bytes: &[u8], text: &str) -> Option<usize> {
    memchr::memmem::find(bytes, text.as_bytes())
}

fn alter(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(path).unwrap();
    change(&mut bytes);
    std::fs::write(path, bytes).unwrap();
}
