//! TLS sessions that outlive a process, and that any node of a cluster resumes.

use std::fs;
use std::net::SocketAddr;

use rustls::version::{TLS12, TLS13};

use crate::cluster::postgres::Postgres;
use crate::support::pki::{Authority, Browser};
use crate::support::*;

fn start(authority: &Authority, args: &[&str]) -> (Server, SocketAddr) {
    let https = free_address();
    let mut server = Server::builder()
        .args(&["--tls-listen", &https.to_string(), "--tls-cert", "a.pem", "--tls-key", "a.pem"])
        .args(args)
        .prepare();
    authority.issue("a.example", &server.path("a.pem"));
    server.launch();
    (server, https)
}

fn resumes(browser: &Browser, https: SocketAddr) -> bool {
    browser.get(https, "a.example", "/-/ready").unwrap().resumed
}

#[test]
fn a_session_outlives_a_restart_but_not_its_key() {
    let authority = Authority::new();
    let (mut server, https) = start(&authority, &[]);
    let browsers = [&TLS12, &TLS13].map(|version| Browser::speaking(&authority.root(), version));
    let resumed = || browsers.each_ref().map(|browser| resumes(browser, https));
    assert_eq!(resumed(), [false; 2]);
    server.restart();
    assert_eq!(resumed(), [true; 2]);

    let path = server.data().join("ticket-keys");
    let keys = fs::read(&path).unwrap();
    let key = &keys[keys.len() - 32..];
    server.cli(&["backup", "backup.tar"]).expect(0);
    assert!(!fs::read(server.path("backup.tar")).unwrap().windows(32).any(|bytes| bytes == key));

    fs::write(path, "damaged").unwrap();
    server.restart();
    assert_eq!(resumed(), [false; 2]);
    assert_eq!(resumed(), [true; 2]);
}

#[test]
fn any_node_resumes_a_session_even_while_the_database_is_down() {
    let Some(mut postgres) = Postgres::start() else { return };
    let (authority, url) = (Authority::new(), postgres.url());
    let args = ["--cluster", &url, "--base-url", "http://s.test"];
    let (_first, first_https) = start(&authority, &args);
    postgres.sql("insert into shorthop.ticket_key values (1, 'expired')");
    let (mut second, second_https) = start(&authority, &args);
    let browser = Browser::trusting(&authority.root());
    assert!(!resumes(&browser, first_https));
    assert!(resumes(&browser, second_https));
    assert_eq!(postgres.sql("select count(*) from shorthop.ticket_key where period = 1"), "0");
    assert_eq!(postgres.schema_version(), "1");

    postgres.crash();
    second.restart();
    assert!(resumes(&browser, second_https));
    assert!(resumes(&browser, first_https));

    // A crash empties the table, and the nodes fill it with the keys that they have.
    postgres.resume();
    second.restart();
    let (_third, third_https) = start(&authority, &args);
    assert!(resumes(&browser, third_https));
}
