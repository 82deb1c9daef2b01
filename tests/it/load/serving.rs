//! Every kind of traffic, against the real server.

use serde_json::json;

use super::{count, load, report};
use crate::support::{Server, free_address, wait_until};

fn filled(server: Server, links: u64) -> Server {
    let fill = format!("fill {} --key {} --links {links} --json", server.url(), server.key);
    assert_eq!(load(&fill).expect(0).json()["created"], links);
    server
}

fn clicks(server: &Server) -> Vec<u64> {
    let page = server.admin("GET", "/api/v1/links?limit=100").send().expect(200).json();
    page["links"].as_array().unwrap().iter().map(|link| count(link, "/clicks")).collect()
}

#[test]
fn the_server_counts_as_many_clicks_as_every_kind_of_run_reports() {
    let server = filled(Server::with(&["--workers", "2"]), 20);
    let mut total = 0;
    for io in ["auto", "epoll"] {
        for traffic in [
            "-c 8",
            "-c 3 -t 2 --pipeline 100 --traffic zipf",
            "-c 4 --reconnect --varied-visitors",
        ] {
            let report = report(&server.url(), &format!("--links 20 --io {io} {traffic}"), 0);
            let redirects = count(&report, "/redirects/count");
            assert!(redirects > 0, "{report}");
            if traffic.contains("--reconnect") {
                assert_eq!(count(&report, "/connections"), redirects);
            }
            total += redirects;
        }
    }
    wait_until("the clicks add up", || clicks(&server).iter().sum::<u64>() == total);
}

#[test]
fn an_open_loop_sends_exactly_its_rate() {
    let server = filled(Server::start(), 5);
    let flags =
        format!("--links 5 --traffic single -t 2 --rate 400 --create-rate 40 --key {}", server.key);
    let report = report(&server.url(), &flags, 0);
    assert_eq!((count(&report, "/redirects/count"), count(&report, "/creates/count")), (100, 10));
    wait_until("one link has every click", || clicks(&server).contains(&100));
    assert_eq!(clicks(&server).len(), 15);
}

#[test]
fn a_share_of_requests_creates_links() {
    let server = filled(Server::start(), 5);
    let flags = format!("--links 5 --rate 800 --creates 0.25 --seed 1 --key {}", server.key);
    let creates = count(&report(&server.url(), &flags, 0), "/creates/count");
    assert!((25..75).contains(&creates), "{creates} of 200");
    assert_eq!(clicks(&server).len() as u64, 5 + creates);
}

#[test]
fn filling_again_adds_only_what_is_missing() {
    let server = filled(Server::start(), 5);
    let fill = |key: &str| load(&format!("fill {} --key {key} --links 8 --json", server.url()));
    let again = fill(&server.key).expect(0).json();
    assert_eq!((count(&again, "/created"), count(&again, "/existing")), (3, 5));
    assert!(fill("wrong").expect(1).stderr.contains("401"));
}

#[test]
fn a_file_of_links_is_followed_and_checked() {
    let server = Server::start();
    server.create(json!({"alias": "café", "url": "https://example.com/right"}));
    let file = server.path("links.txt");
    let flags = format!("--rate 40 --links-file {}", file.display());

    std::fs::write(&file, "\ncafé\thttps://example.com/right\r\n").unwrap();
    assert_eq!(count(&report(&server.url(), &flags, 0), "/redirects/count"), 10);
    std::fs::write(&file, "café https://example.com/wrong\n").unwrap();
    assert_eq!(count(&report(&server.url(), &flags, 1), "/failures/wrong_location/count"), 10);
    std::fs::write(&file, "absent https://example.com/right\n").unwrap();
    assert_eq!(count(&report(&server.url(), &flags, 1), "/failures/wrong_status/count"), 10);
    std::fs::write(&file, "a https://example.com/\nb\n").unwrap();
    assert!(load(&format!("run {} {flags}", server.url())).expect(1).stderr.contains("line 2"));
}

#[test]
fn tls_handshakes_and_key_exchanges_are_as_asked() {
    let (folder, address) = (tempfile::tempdir().unwrap(), free_address().to_string());
    let made = rcgen::generate_simple_self_signed(["s.example".into()]).unwrap();
    let [cert, key] = ["cert", "key"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&cert, made.cert.pem()).unwrap();
    std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let _server = filled(
        Server::with(&["--tls-listen", &address, "--tls-cert", &cert, "--tls-key", &key]),
        5,
    );
    let (url, flags) =
        (format!("https://{address}"), "--links 5 --host s.example -c 1 --reconnect --rate 20");

    for (handshake, full, resumed) in [("resumed", 1, 4), ("full", 5, 0)] {
        let report = report(&url, &format!("{flags} --ca-cert {cert} --handshake {handshake}"), 0);
        assert_eq!(report["handshakes"], json!({"full": full, "resumed": resumed}));
        assert_eq!(report["key_exchanges"], json!({"X25519MLKEM768": 5}));
    }
    for (offered, agreed) in [("x25519", "X25519"), ("p256", "secp256r1")] {
        let report = report(&url, &format!("{flags} --ca-cert {cert} --key-exchange {offered}"), 0);
        assert_eq!(report["key_exchanges"], json!({agreed: 5}));
    }
    assert_eq!(
        count(&report(&url, flags, 1), "/failures/connection/count"),
        5,
        "an untrusted certificate"
    );
}
