//! `--proxy-protocol`: behind a real HAProxy, and in each decision of trust.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::{TARGET, make_poster};
use crate::cluster::postgres::Daemon;
use crate::support::pki::{Authority, Browser};
use crate::support::*;

/// A server that trusts loopback, and the address of its TLS listener.
fn start(authority: &Authority, args: &[&str]) -> (Server, SocketAddr) {
    let https = free_address();
    let mut server = Server::builder()
        .args(&["--tls-listen", &https.to_string(), "--tls-cert=a.pem", "--tls-key=a.pem"])
        .args(&["--proxy-protocol", "--trusted-proxy=127.0.0.1", "--access-log=access.log"])
        .args(args)
        .prepare();
    authority.issue("a.example", &server.path("a.pem"));
    server.launch();
    make_poster(&server);
    (server, https)
}

fn send_as(server: &Server, client: &str, request: &Request) -> Reply {
    let mut connection = server.connect();
    connection.write(format!("PROXY TCP4 {client} 127.0.0.1 50000 80\r\n")).unwrap();
    connection.send(request).unwrap()
}

fn wait_for_access(server: &Server, text: &str) {
    let log = server.path("access.log");
    wait_until(text, || fs::read_to_string(&log).is_ok_and(|lines| lines.contains(text)));
}

#[test]
fn haproxy_names_its_clients_in_both_versions_with_and_without_tls() {
    let Some(haproxy) = find_program("haproxy") else { return skip("HAProxy is not installed") };
    let authority = Authority::new();
    let (server, https) = start(&authority, &[]);
    let mut settings = "global\n nbthread 1\n maxconn 50\ndefaults\n mode tcp\n".to_owned();
    settings += " timeout connect 30s\n timeout client 30s\n timeout server 30s\n";
    let mut fronts = Vec::new();
    for version in ["send-proxy", "send-proxy-v2"] {
        for backend in [server.address, https] {
            let (front, client) = (free_address(), format!("192.0.2.{}", fronts.len() + 1));
            // HAProxy takes each connection to be from `client`, which is only ever written in a header.
            settings += &format!(
                "listen from-{client}\n bind {front}\n tcp-request connection set-src ipv4({client})\n \
                 server shorthop {backend} {version}\n"
            );
            fronts.push((front, client, backend == https));
        }
    }
    fs::write(server.path("haproxy.cfg"), settings).unwrap();
    let mut command = Command::new(haproxy);
    command.args(["-db", "-f"]).arg(server.path("haproxy.cfg"));
    let _haproxy = Daemon::start(&mut command, server.path("haproxy.log"), Signal::KILL);

    let browser = Browser::trusting(&authority.root());
    for (front, client, is_tls) in fronts {
        wait_until("HAProxy", || TcpStream::connect(front).is_ok());
        let reply = match is_tls {
            true => browser.get(front, "a.example", "/poster").unwrap().reply,
            false => Request::new(front, "GET", "/poster").send(),
        };
        assert_eq!(reply.location(), Some(TARGET));
        wait_for_access(&server, &format!(" {client} 302 GET"));
    }
    let direct = browser.get(https, "a.example", "/poster").unwrap();
    assert_eq!(direct.reply.location(), Some(TARGET));
}

#[test]
fn the_named_client_gets_none_of_the_balancers_trust() {
    let flags = ["--trusted-proxy=10.0.0.9", "--country-header=CF-IPCountry", "--miss-rate=1"];
    let (server, _) = start(&Authority::new(), &flags);
    let keyed = server.admin("GET", "/api/v1/links");
    assert!(send_as(&server, "192.0.2.1", &keyed).expect(403).detail().contains("plain HTTP"));
    send_as(&server, "10.0.0.9", &keyed).expect(200);

    for (client, country, logged) in
        [("192.0.2.1", "NO", "192.0.2.1"), ("10.0.0.9", "DE", "192.0.2.9")]
    {
        let visit = server.request("GET", "/poster").header("X-Forwarded-For", "192.0.2.9");
        let firefox = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0";
        let visit = visit.header("CF-IPCountry", country).header("User-Agent", firefox);
        send_as(&server, client, &visit).expect(302);
        wait_for_access(&server, &format!(" {logged} 302 GET"));
    }
    let stats = wait_for("both clicks", || {
        let stats = server.admin("GET", "/api/v1/links/poster/stats").send().json();
        (stats["humans"] == 2).then_some(stats)
    });
    let countries = stats["countries"].as_array().unwrap();
    let has = |name| countries.contains(&json!({"name": name, "clicks": 1}));
    assert!(has("DE") && has("(unknown)"), "{stats}");

    let miss = server.request("GET", "/none");
    wait_until("the rate limit", || send_as(&server, "192.0.2.2", &miss).status == 429);
    send_as(&server, "192.0.2.3", &miss).expect(404);
}

#[test]
fn a_header_needs_both_the_setting_and_a_trusted_peer() {
    for flags in
        [&["--trusted-proxy=127.0.0.1"][..], &["--proxy-protocol", "--trusted-proxy=10.0.0.9"]]
    {
        let server = Server::with(flags);
        send_as(&server, "192.0.2.1", &server.request("GET", "/-/ready")).expect(400);
    }
    let refused = Server::builder().args(&["--proxy-protocol"]).prepare().try_launch().unwrap_err();
    assert!(refused.expect(2).stderr.contains("--proxy-protocol needs --trusted-proxy"));
}
