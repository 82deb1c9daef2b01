//! Automatic certificates, from a pebble on loopback whose DNS is also ours.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::pki::{Authority, Browser};
use super::{TARGET, make_poster, metric};
use crate::support::*;

struct Daemon(Child);

impl Daemon {
    fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A server for `sho.test`, not yet started, and the authority that it orders from.
struct World {
    server: Server,
    https: SocketAddr,
    /// The root of what pebble issues.
    root: String,
    dns_control: SocketAddr,
    _daemons: [Daemon; 2],
}

impl World {
    fn new() -> Option<Self> {
        let (pebble, resolver) = (find_program("pebble")?, find_program("pebble-challtestsrv")?);
        let [https, directory, control, dns_control] = [(); 4].map(|()| free_address());
        // Another loopback address, as `free_address` holds its UDP port on the usual one.
        let dns = format!("127.0.0.2:{}", free_address().port());
        let server = Server::builder()
            .args(&["--base-url", "https://sho.test", "--tls-listen", &https.to_string()])
            .args(&["--acme-email", "ops@sho.test", "--acme-root", "root.pem"])
            .args(&["--acme-directory", &format!("https://{directory}/dir")])
            .env("no_proxy", "*")
            .prepare();

        let front = Authority::new();
        front.issue("127.0.0.1", &server.path("pebble.pem"));
        fs::write(server.path("root.pem"), front.root()).unwrap();
        let config = json!({"pebble": {
            "listenAddress": directory, "managementListenAddress": control,
            "certificate": "pebble.pem", "privateKey": "pebble.pem",
            "httpPort": server.address.port(), "tlsPort": https.port(),
        }});
        fs::write(server.path("pebble.json"), config.to_string()).unwrap();
        let daemons = [
            Daemon::start(
                Command::new(resolver)
                    .args(["-dns01", &dns, "-management", &dns_control.to_string()])
                    .args(["-defaultIPv6=", "-http01=", "-https01=", "-tlsalpn01="]),
            ),
            Daemon::start(
                Command::new(pebble)
                    .args(["-config", "pebble.json", "-dnsserver", &dns])
                    .envs([("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_WFE_NONCEREJECT", "0")])
                    .current_dir(server.folder()),
            ),
        ];
        let browser = Browser::trusting(&front.root());
        wait_for("pebble", || browser.get(directory, "127.0.0.1", "/dir").ok());
        let root = wait_for("its root", || browser.get(control, "127.0.0.1", "/roots/0").ok());
        wait_for("its DNS", || std::net::TcpStream::connect(&dns).ok());
        wait_for("DNS control", || std::net::TcpStream::connect(dns_control).ok());
        Some(Self { server, https, root: root.reply.text(), dns_control, _daemons: daemons })
    }

    fn dns(&self, change: &str, record: serde_json::Value) {
        Request::new(self.dns_control, "POST", change).json(&record).send().expect(200);
    }

    /// The host's certificate, if it verifies.
    fn certificate(&self, host: &str) -> Option<Vec<u8>> {
        Some(Browser::trusting(&self.root).get(self.https, host, "/-/ready").ok()?.certificate)
    }

    fn wait_for_certificate(&self, host: &str) -> Vec<u8> {
        wait_for(&format!("a certificate for {host}"), || self.certificate(host))
    }

    fn stored(&self, host: &str) -> PathBuf {
        let authority = fs::read_dir(self.server.data().join("acme")).unwrap().next().unwrap();
        authority.unwrap().path().join(format!("{host}.pem"))
    }
}

#[test]
fn every_domain_gets_a_certificate_and_one_that_has_not_moved_fails_alone() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    world.dns("/add-a", json!({"host": "sho.test.", "addresses": ["127.0.0.3"]}));
    world.server.launch();
    let other = json!({"other_hosts": ["www.other.test"]});
    let added = world.server.admin("PUT", "/api/v1/domains/other.test").json(&other).send();
    assert!(added.status < 300, "{added:?}");

    world.wait_for_certificate("other.test");
    world.wait_for_certificate("www.other.test");
    world.server.wait_for_log("does its DNS lead to port 80 here?");
    assert_eq!(world.certificate("sho.test"), None);
    let failing = || metric(&world.server, "shorthop_acme_failing_hosts");
    wait_until("the failure to be counted", || failing() == Some(1.0));
    world.server.get("/.well-known/acme-challenge/unknown").expect(404);

    world.dns("/clear-a", json!({"host": "sho.test."}));
    world.server.signal(Signal::HUP);
    world.wait_for_certificate("sho.test");
    make_poster(&world.server);
    let visit = Browser::trusting(&world.root).get(world.https, "sho.test", "/poster").unwrap();
    assert_eq!(visit.reply.location(), Some(TARGET));
}

#[test]
fn a_certificate_outlives_a_restart_and_is_renewed_when_old() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    world.server.launch();
    let first = world.wait_for_certificate("sho.test");
    let (_, parsed) = x509_parser::parse_x509_certificate(&first).unwrap();
    assert_eq!(parsed.public_key().parsed().unwrap().key_size(), 256, "P-256 signs fastest");
    let stored = world.stored("sho.test");
    assert_eq!(fs::metadata(&stored).unwrap().permissions().mode() & 0o777, 0o600);
    world.server.restart();
    assert_eq!(world.certificate("sho.test").as_ref(), Some(&first));

    world.server.stop();
    let year = 1970 + (shorthop::sys::clock::unix_now() / (365 * 86_400)) as i32;
    let mut old = rcgen::CertificateParams::new(["sho.test".to_owned()]).unwrap();
    old.not_before = rcgen::date_time_ymd(year - 10, 1, 1);
    old.not_after = rcgen::date_time_ymd(year + 2, 1, 1);
    Authority::new().issue_as(old, &stored);
    world.server.launch();
    assert_ne!(world.wait_for_certificate("sho.test"), first);
}

#[test]
fn an_account_that_the_authority_has_forgotten_is_made_again() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    world.server.launch();
    world.wait_for_certificate("sho.test");
    world.server.stop();
    let stored = world.stored("sho.test");
    let path = stored.with_file_name("account.json");
    let mut account: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    account["id"] = format!("{}00", account["id"].as_str().unwrap()).into();
    fs::write(path, account.to_string()).unwrap();
    fs::write(stored, "damaged").unwrap();

    world.server.launch();
    world.server.wait_for_log("no longer knows our account");
    world.server.signal(Signal::HUP);
    world.wait_for_certificate("sho.test");
}
