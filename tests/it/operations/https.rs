//! HTTPS with the operator's own certificates.

use std::fs;
use std::net::SocketAddr;

use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
use rustls::version::{TLS12, TLS13};

use super::{TARGET, make_poster, metric};
use crate::support::pki::{Authority, Browser};
use crate::support::*;

/// A server with `a.pem` for `a.example` and `b.pem` for `*.b.example`.
fn start(authority: &Authority) -> (Server, SocketAddr) {
    let https = free_address();
    let mut server = Server::builder()
        .args(&["--workers", "3", "--tls-listen", &https.to_string()])
        .args(&[
            "--tls-cert",
            "a.pem",
            "--tls-key",
            "a.pem",
            "--tls-cert",
            "b.pem",
            "--tls-key",
            "b.pem",
        ])
        .prepare();
    authority.issue("a.example", &server.path("a.pem"));
    authority.issue("*.b.example", &server.path("b.pem"));
    server.launch();
    make_poster(&server);
    (server, https)
}

#[test]
fn the_certificate_follows_the_name_asked_for() {
    let authority = Authority::new();
    let (server, https) = start(&authority);
    let browser = Browser::trusting(&authority.root());
    for host in ["a.example", "A.Example", "go.b.example"] {
        assert_eq!(browser.get(https, host, "/poster").unwrap().reply.location(), Some(TARGET));
    }
    let unknown = browser.get(https, "deep.go.b.example", "/poster").err().unwrap();
    assert!(unknown.to_string().contains("a.example"), "the first is the fallback: {unknown}");
    assert_eq!(server.get("/poster").location(), Some(TARGET));
}

#[test]
fn the_key_share_that_a_client_sent_is_used_with_no_further_round_trip() {
    let authority = Authority::new();
    let (_server, https) = start(&authority);
    let current = [X25519MLKEM768, X25519, SECP256R1, SECP384R1];
    for (groups, shares) in [
        // Chrome and Safari, Firefox, and their older versions.
        (&current[..], 2),
        (&current, 3),
        (&current[1..], 1),
        (&current[1..], 2),
        (&current[2..], 1),
        // It lists X25519, which the server would prefer, and sends no share for it.
        (&[SECP256R1, X25519], 1),
    ] {
        let browser = Browser::offering(&authority.root(), groups, shares);
        for resumed in [false, true] {
            let visit = browser.get(https, "a.example", "/poster").unwrap();
            assert_eq!((visit.group, visit.resumed), (Some(groups[0].name()), resumed));
            assert!(!visit.was_retried);
            assert_eq!(visit.reply.location(), Some(TARGET));
        }
    }
}

#[test]
fn a_client_that_lists_the_hybrid_is_asked_for_its_key_share() {
    let authority = Authority::new();
    let (_server, https) = start(&authority);
    for groups in [[X25519, SECP256R1, X25519MLKEM768], [SECP256R1, X25519, X25519MLKEM768]] {
        let browser = Browser::offering(&authority.root(), &groups, 1);
        let visit = browser.get(https, "a.example", "/poster").unwrap();
        assert_eq!((visit.group, visit.was_retried), (Some(X25519MLKEM768.name()), true));
        assert_eq!(visit.reply.location(), Some(TARGET));
    }
}

#[test]
fn any_worker_resumes_a_session() {
    let authority = Authority::new();
    let (_server, https) = start(&authority);
    for version in [&TLS12, &TLS13] {
        let browser = Browser::speaking(&authority.root(), version);
        assert!(!browser.get(https, "a.example", "/poster").unwrap().resumed);
        // The kernel spreads these over the three workers.
        for _ in 0..20 {
            assert!(browser.get(https, "a.example", "/poster").unwrap().resumed, "{version:?}");
        }
    }
}

#[test]
fn sighup_takes_a_new_certificate_but_not_a_broken_one() {
    let authority = Authority::new();
    let (server, https) = start(&authority);
    let served =
        || Browser::trusting(&authority.root()).get(https, "a.example", "/").unwrap().certificate;
    let first = served();

    fs::write(server.path("a.pem"), "half a file").unwrap();
    server.signal(Signal::HUP);
    server.wait_for_log("a.pem: it holds no PEM certificate");
    assert_eq!(served(), first);

    let mut renewed = rcgen::CertificateParams::new(["a.example".to_owned()]).unwrap();
    renewed.not_after = rcgen::date_time_ymd(2100, 1, 1);
    authority.issue_as(renewed, &server.path("a.pem"));
    server.signal(Signal::HUP);
    wait_until("the new certificate", || served() != first);
    let expiry = r#"shorthop_certificate_expiry_timestamp_seconds{certificate="a.pem"}"#;
    assert_eq!(metric(&server, expiry), Some(4_102_444_800.0));
}

#[test]
fn a_key_of_another_certificate_stops_the_start() {
    let flags = ["--tls-listen", "127.0.0.1:0", "--tls-cert", "a.pem", "--tls-key", "b.pem"];
    let mut server = Server::builder().args(&flags).prepare();
    let authority = Authority::new();
    authority.issue("a.example", &server.path("a.pem"));
    authority.issue("a.example", &server.path("b.pem"));
    let ended = server.try_launch().unwrap_err().expect(1);
    assert!(ended.stderr.contains("b.pem: it is not the key of a.pem"), "{ended:?}");
}
