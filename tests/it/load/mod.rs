//! `shorthop-load`, against the real server and against servers that misbehave.

mod faults;
mod serving;

use std::process::Command;

use serde_json::Value;

use crate::support::{Ran, run};

/// Runs the load tester with words separated by spaces.
fn load(words: &str) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shorthop-load"));
    run(command.env_remove("SHORTHOP_KEY").args(words.split_whitespace()))
}

/// The report of a short run that ends with `exit_code`.
fn report(url: &str, flags: &str, exit_code: i32) -> Value {
    load(&format!("run {url} --json --duration 250ms --timeout 60s {flags}"))
        .expect(exit_code)
        .json()
}

fn count(report: &Value, pointer: &str) -> u64 {
    report
        .pointer(pointer)
        .and_then(Value::as_u64)
        .unwrap_or_else(|| panic!("no {pointer} in {report}"))
}
