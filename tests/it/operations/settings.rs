//! Flags, variables and the settings file.

use std::fs;

use serde_json::json;

use super::TARGET;
use crate::support::*;

fn prepared(file: &str) -> Server {
    let server = Server::builder().plain_only().args(&["--config", "settings.toml"]).prepare();
    fs::write(server.path("settings.toml"), file).unwrap();
    server
}

fn short_url(server: &Server) -> String {
    server.create(json!({"url": TARGET}))["short_url"].as_str().unwrap().to_owned()
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let mut server = prepared("base_url = 'https://file.example'\nanonymous = true");
    let anonymous = server.request("POST", "/api/v1/links").json(&json!({"url": TARGET}));
    server.launch();
    assert!(short_url(&server).starts_with("https://file.example/"));
    anonymous.send().expect(201);

    server.settings.env.push(("SHORTHOP_BASE_URL".into(), "https://variable.example".into()));
    server.restart();
    assert!(short_url(&server).starts_with("https://variable.example/"));

    let flags = ["--base-url", "https://flag.example", "--anonymous=false"];
    server.restart_with(&[&["--config", "settings.toml"], &flags[..]].concat());
    assert!(short_url(&server).starts_with("https://flag.example/"));
    anonymous.send().expect(401);
}

#[test]
fn a_list_in_a_variable_replaces_the_files() {
    let mut server = prepared("allow_scheme = ['ftp']");
    server.settings.env.push(("SHORTHOP_ALLOW_SCHEME".into(), "tel, mailto".into()));
    server.launch();
    server.create(json!({"url": "tel:+15555550100"}));
    server.create(json!({"url": "mailto:a@example.com"}));
    let ftp = json!({"url": "ftp://example.com/"});
    server.admin("POST", "/api/v1/links").json(&ftp).send().expect(400);
}

#[test]
fn a_flag_can_switch_off_a_limit_from_the_file() {
    let mut server = prepared("miss_rate = 1\npurge_expired_after = 'never'");
    server.launch();
    wait_until("the limit", || server.get("/nothing").status == 429);
    server.restart_with(&["--config", "settings.toml", "--miss-rate", "off"]);
    (0..20).for_each(|_| drop(server.get("/nothing").expect(404)));
}

#[test]
fn a_mistake_stops_the_start_and_is_named() {
    for (file, named) in [
        ("wrokers = 2", "wrokers"),
        ("base-url = 'https://a.example'", "write it as base_url"),
        ("workers = 0", "workers in settings.toml"),
        ("io = 'select'", "epoll"),
        ("io = ['epoll']", "takes one value"),
        ("\nlisten = ", "line 2"),
        ("base_url = 'https://a.example/go'", "path"),
        ("allow_scheme = ['javascript']", "allow_scheme"),
        ("purge_expired_after = 30", "such as 30d"),
        ("tls_listen = ['127.0.0.1:0']", "--tls-cert"),
        ("tls_cert = ['a.pem']", "--tls-key"),
    ] {
        let mut server = prepared(file);
        let ended = server.try_launch().unwrap_err().expect(2);
        assert!(ended.stderr.contains(named), "{file}: {}", ended.stderr);
        assert!(!server.data().exists(), "{file} left a data folder");
    }
}

#[test]
fn a_wrong_variable_is_named_and_an_unknown_one_only_warns() {
    let mut server = Server::builder().plain_only().env("SHORTHOP_MISS_RATE", "often").prepare();
    assert!(server.try_launch().unwrap_err().expect(2).stderr.contains("SHORTHOP_MISS_RATE"));

    let server = Server::builder()
        .plain_only()
        .env("SHORTHOP_WROKERS", "2")
        .env("SHORTHOP_KEY", "k")
        .start();
    assert!(server.logs().contains("SHORTHOP_WROKERS"));
    assert!(!server.logs().contains("SHORTHOP_KEY"));
}

#[test]
fn a_wildcard_address_needs_a_base_url() {
    let mut server = Server::builder().plain_only().args(&["--listen", "0.0.0.0:0"]).prepare();
    assert!(server.try_launch().unwrap_err().expect(2).stderr.contains("--base-url"));
}

#[test]
fn commands_find_the_server_through_its_settings_file() {
    let mut server = prepared("data = 'data'");
    let mut add = shorthop();
    add.args(["add", TARGET, "--config"]).arg(server.path("settings.toml")).current_dir("/");
    server.launch();
    assert!(run(&mut add).expect(0).stdout.starts_with(&server.url()));
    server.stop();
    assert!(run(&mut add).expect(1).stderr.contains("no server is running"));
}

#[test]
fn the_manual_has_every_flag_and_the_sample_has_only_real_keys() {
    let help = run(shorthop().args(["serve", "-h"])).expect(0).stdout;
    let flags = help.lines().filter_map(|line| line.strip_prefix("      --"));
    let flags: Vec<_> = flags.filter_map(|line| line.split([' ', '[']).next()).collect();
    assert!(flags.len() > 20, "{help}");
    let manual = ["docs/configuration.md", "docs/analytics.md"]
        .map(|page| fs::read_to_string(page).unwrap())
        .concat();
    for flag in &flags {
        let listed = [' ', '`'].iter().any(|end| manual.contains(&format!("`--{flag}{end}")));
        assert!(listed, "the manual lacks --{flag}");
    }

    let sample = include_str!("../../../systemd/shorthop.toml").lines();
    let sample =
        sample.filter(|line| !line.starts_with("# ")).map(|line| line.trim_start_matches('#'));
    let sample: toml::Table = sample.collect::<Vec<_>>().join("\n").parse().unwrap();
    for key in sample.keys() {
        assert!(flags.contains(&key.replace('_', "-").as_str()), "{key} is no setting");
    }
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(shorthop().args(["completions", shell])).expect(0).stdout.contains("base-url"));
    }
    run(shorthop().args(["completions", "command.com"])).expect(2);
    let folder = tempfile::tempdir().unwrap();
    run(shorthop().arg("man-pages").arg(folder.path())).expect(0);
    assert!(fs::read_to_string(folder.path().join("shorthop-serve.1")).unwrap().contains("acme"));
}
