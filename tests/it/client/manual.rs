//! The examples in the manual and in each command's `--help` are run as they stand.

use std::path::Path;
use std::process::Command;

use crate::support::{BINARY, Server, run};

#[track_caller]
fn run_script(server: &Server, script: &str) {
    assert!(script.contains("shorthop "), "no examples were found");
    let folder = Path::new(BINARY).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-eux", "-c", script]).current_dir(server.folder());
    shell.env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    run(shell.env("SHORTHOP_SERVER", server.url()).env("SHORTHOP_KEY", &server.key)).expect(0);
}

#[test]
fn the_manuals_examples_work() {
    let page = include_str!("../../../docs/commands.md");
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    run_script(&Server::start(), &blocks.collect::<String>());
}

#[test]
fn the_examples_on_other_pages_work() {
    let server = Server::start();
    std::fs::write(server.path("links.csv"), "code,url\nsale,https://example.com/\n").unwrap();
    std::fs::write(server.path("urls.txt"), "https://example.com/a\n").unwrap();
    for (page, block) in [
        (include_str!("../../../README.md"), 3),
        (include_str!("../../../docs/import.md"), 1),
        (include_str!("../../../docs/analytics.md"), 1),
    ] {
        let lines = page.split("```").nth(block).unwrap().lines();
        let commands = lines.map(|line| line.trim_start_matches("$ "));
        let own: Vec<_> = commands.filter(|line| line.starts_with("shorthop ")).collect();
        run_script(&server, &own.join("\n"));
    }
}

#[test]
fn the_examples_in_help_work() {
    let server = Server::start();
    let key = server.cli(&["keys", "add", "spare", "--json"]).expect(0).json();
    for command in
        "add show list edit qr remove untrash explain keys domains backup compact".split(' ')
    {
        let help = server.cli(&[command, "--help"]).expect(0).stdout;
        let examples: Vec<&str> =
            help.lines().filter(|line| line.starts_with("  shorthop ")).collect();
        let id = format!(" {}", key["id"]);
        run_script(&server, &examples.join("\n").replace(" ID", &id));
    }
}
