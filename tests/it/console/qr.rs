//! QR codes, read back by zbar, which shares no code with the encoder.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use shorthop::client::link_path;

use crate::support::{Server, find_program, run, skip};

const NO_READER: &str = "zbarimg (Debian: zbar-tools) is not installed";

#[track_caller]
fn decode(image: &Path) -> String {
    let flags = ["--quiet", "--raw", "--nodbus", "-Sdisable", "-Sqrcode.enable"];
    run(Command::new("zbarimg").args(flags).arg(image)).expect(0).stdout.trim_end().to_owned()
}

#[test]
fn png_reads_back_as_the_short_url() {
    if find_program("zbarimg").is_none() {
        return skip(NO_READER);
    }
    let server = Server::start();
    for alias in ["plain", "menü/été 2", &"é".repeat(256)] {
        let link = server.create(json!({"url": "https://example.com/", "alias": alias}));
        let path = format!("{}/qr?format=png", link_path(alias));
        let reply = server.admin("GET", &path).send().expect(200);
        assert_eq!(reply.header("content-type"), Some("image/png"));
        fs::write(server.path("qr.png"), reply.body).unwrap();
        assert_eq!(decode(&server.path("qr.png")), link["short_url"]);
    }
}

#[test]
fn the_command_draws_files_and_text_that_read_back() {
    if find_program("zbarimg").is_none() {
        return skip(NO_READER);
    }
    let server = Server::start();
    server.cli(&["domains", "add", "go.example"]).expect(0);
    let link = server.create(json!({"url": "https://example.com/", "domain": "go.example"}));
    let short_url = link["short_url"].as_str().unwrap();

    server.cli(&["qr", short_url, "-o", "qr.png"]).expect(0);
    assert_eq!(decode(&server.path("qr.png")), short_url);

    let text = server.cli(&["qr", short_url, "--format", "text"]).expect(0).stdout;
    fs::write(server.path("qr.pbm"), bitmap_of(&text)).unwrap();
    assert_eq!(decode(&server.path("qr.pbm")), short_url);

    assert!(server.cli(&["qr", short_url]).expect(0).stdout.starts_with("<svg"));
}

#[test]
fn the_command_refuses_a_file_ending_that_it_cannot_honour() {
    let server = Server::start();
    server.create(json!({"url": "https://example.com/", "alias": "sale"}));
    server.cli(&["qr", "sale", "-o", "qr.jpg"]).expect(2);
    assert!(!server.path("qr.jpg").exists());
    server.cli(&["qr", "sale", "-o", "qr.xml", "--format", "svg"]).expect(0);
}

/// Block characters as a plain PBM image, with four pixels to a module.
fn bitmap_of(text: &str) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| line.starts_with(' ')).collect();
    let mut image = format!("P1\n{} {}\n", lines[0].chars().count() * 4, lines.len() * 8);
    for line in lines {
        for dark in ["█▀", "█▄"] {
            let row = line.chars().map(|c| if dark.contains(c) { "1111" } else { "0000" });
            image += &(row.collect::<String>() + "\n").repeat(4);
        }
    }
    image
}

#[test]
fn only_those_who_see_a_link_get_its_code() {
    let server = Server::start();
    server.create(json!({"url": "https://example.com/", "alias": "mine"}));
    let path = "/api/v1/links/mine/qr";
    let reply = server.admin("GET", path).send().expect(200);
    assert_eq!(reply.header("content-type"), Some("image/svg+xml"));
    server.get(path).expect(401);
    server.request("GET", path).key(&server.create_key("other", "reader")).send().expect(404);
    let refusal = server.admin("GET", &format!("{path}?format=gif")).send().expect(400);
    assert_eq!(refusal.detail(), "format: must be svg or png");
}
