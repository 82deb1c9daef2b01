//! TLS on each driver.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::kx_group;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, StreamOwned};

use shorthop::http::TlsConfig;
use shorthop::sys::crypto::{provider, provider_with};
use shorthop::sys::http_client;

use super::drivers::{Stage, on_each_driver_with};
use super::{get, post};
use crate::support::{Connection, TIMEOUT, wait_until};

type Secure = Connection<StreamOwned<ClientConnection, TcpStream>>;

fn open(stage: &Stage) -> TcpStream {
    let stream = TcpStream::connect(stage.address).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream
}

/// A server's settings, and its self-signed certificate for `localhost` and 127.0.0.1.
pub fn self_signed(provider: Arc<CryptoProvider>) -> (TlsConfig, CertificateDer<'static>) {
    let names = ["localhost", "127.0.0.1"].map(String::from);
    let made = rcgen::generate_simple_self_signed(names).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let server = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| {
            builder
                .with_no_client_auth()
                .with_single_cert(vec![made.cert.der().clone()], key.into())
        });
    (TlsConfig::new(server.unwrap(), None), made.cert.der().clone())
}

/// Runs `test` with a connection of each version of TLS, on each driver.
fn with_tls(test: impl Fn(&Stage, Secure) + Sync) {
    let (server, certificate) = self_signed(provider());
    let mut roots = RootCertStore::empty();
    roots.add(certificate).unwrap();
    on_each_driver_with(Some(server), |stage| {
        for version in rustls::ALL_VERSIONS {
            let client = ClientConfig::builder_with_provider(provider())
                .with_protocol_versions(&[version])
                .unwrap()
                .with_root_certificates(roots.clone())
                .with_no_client_auth();
            let session = ClientConnection::new(client.into(), "localhost".try_into().unwrap());
            test(&stage, Connection::over(StreamOwned::new(session.unwrap(), open(&stage))));
        }
    });
}

#[test]
fn pipelines_and_large_bodies_pass_through_tls() {
    with_tls(|_, mut connection| {
        let body = "0123456789".repeat(100_000);
        connection.write(get("/peer") + &post("/batch", body.len()) + &body + &get("/a")).unwrap();
        for heard in ["127.0.0.1 tls=true", &format!("POST h /batch - {body}"), "GET h /a - "] {
            assert!(connection.read_reply().unwrap().text() == heard, "{heard:.30}");
        }
    });
}

#[test]
fn a_close_is_announced_so_that_the_client_sees_no_truncation() {
    with_tls(|stage, mut connection| {
        connection.write("GET /stream HTTP/1.0\r\n\r\n").unwrap();
        stage.jobs.recv_timeout(TIMEOUT).unwrap().answer();
        let mut text = String::new();
        connection.stream().read_to_string(&mut text).unwrap();
        assert!(text.ends_with("GET  /stream - "), "{text}");
    });
}

#[test]
fn a_request_is_abandoned_once_its_client_has_closed() {
    with_tls(|stage, mut connection| {
        connection.write(get("/")).unwrap();
        connection.read_reply().unwrap();
        connection.write(get("/later")).unwrap();
        let job = stage.next_job();
        connection.stream().conn.send_close_notify();
        connection.stream().flush().unwrap();
        drop(connection);
        wait_until("the close to be noticed", || job.responder.abandoned().is_set());
    });
}

#[test]
fn plain_http_on_a_tls_listener_gets_an_alert_and_harms_no_one() {
    with_tls(|stage, mut connection| {
        const ALERT_RECORD: u8 = 21;
        let (mut plain, mut answer) = (open(stage), Vec::new());
        plain.write_all(get("/").as_bytes()).unwrap();
        plain.read_to_end(&mut answer).unwrap();
        assert_eq!(answer.first(), Some(&ALERT_RECORD));
        connection.write(get("/")).unwrap();
        connection.read_reply().unwrap().expect(200);
    });
}

#[test]
fn outgoing_requests_reach_servers_that_lack_the_hybrid_key_exchange() {
    for group in [kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1] {
        let (server, certificate) = self_signed(provider_with(&[group]));
        let agent = http_client::config(&[certificate]).proxy(None).build().new_agent();
        on_each_driver_with(Some(server), |stage| {
            let reply = agent.get(format!("https://{}/", stage.address)).call();
            assert_eq!(reply.unwrap().status(), 200, "{group:?}");
        });
    }
}
