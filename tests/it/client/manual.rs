//! The examples in `docs/commands.md` and in each command's `--help` are run as they stand.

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
fn the_examples_in_help_work() {
    let server = Server::start();
    let key = server.cli(&["keys", "add", "spare", "--json"]).expect(0).json();
    for command in "add show list edit qr remove keys domains backup compact".split(' ') {
        let help = server.cli(&[command, "--help"]).expect(0).stdout;
        let examples: Vec<&str> =
            help.lines().filter(|line| line.starts_with("  shorthop ")).collect();
        let id = format!(" {}", key["id"]);
        run_script(&server, &examples.join("\n").replace(" ID", &id));
    }
}
