//! Runs the `console` blocks of the manual's pages on links, rules, history and the API, in order.
//!
//! A line that starts with `$ ` is a command, continued on indented lines. The lines below it are
//! what it prints, with `…` for anything.

use std::process::Command;

use super::*;
use crate::support::{find_program, run, skip};

/// What the pages tell their reader to set up.
const PRELUDE: &str =
    r#"api() { curl -s -H "Authorization: Bearer $KEY" "$SERVER/api/v1/$1" "${@:2}"; }"#;

fn examples(page: &str) -> Vec<(String, String)> {
    let blocks = page.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
    let examples = blocks.flat_map(|block| block.split("\n$ ").skip(1)).map(|example| {
        let example = example.replace("\\\n", "").replace("\n    ", " ");
        let (command, output) = example.split_once('\n').unwrap_or((&example, ""));
        (command.to_owned(), output.trim().to_owned())
    });
    examples.collect()
}

fn check(page: &str) {
    if find_program("curl").is_none() {
        return skip("curl is not installed");
    }
    assert!(page.contains(PRELUDE) && examples(page).len() >= 5);
    let server = Server::with(&BASE_URL);
    for (command, expected) in examples(page) {
        let mut shell = Command::new("bash");
        shell.arg("-c").arg(format!("{PRELUDE}\n{command}"));
        let ran =
            run(shell.env("SERVER", server.url()).env("KEY", &server.key).env("no_proxy", "*"))
                .expect(0);
        let pattern = expected.split('…').map(regex::escape).collect::<Vec<_>>().join(".*");
        let printed = ran.stdout.replace('\r', "");
        let matches =
            regex::Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(printed.trim());
        assert!(matches, "{command}\nprinted:\n{printed}\nbut the manual says:\n{expected}");
    }
}

#[test]
fn the_api_pages_examples_work() {
    check(include_str!("../../../docs/api.md"));
}

#[test]
fn the_rules_pages_examples_work() {
    check(include_str!("../../../docs/rules.md"));
}

#[test]
fn the_links_pages_examples_work() {
    check(include_str!("../../../docs/links.md"));
}

#[test]
fn the_history_pages_examples_work() {
    check(include_str!("../../../docs/history.md"));
}
