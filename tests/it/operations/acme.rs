//! Automatic certificates, from a pebble on loopback whose DNS is also ours.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::acme_relay::*;
use super::{TARGET, make_poster, metric};
use crate::cluster::postgres::Postgres;
use crate::support::pki::{Authority, Browser};
use crate::support::*;

/// A base URL for which no certificate is ordered.
const NO_HOST: &str = "https://127.0.0.1";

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
    relay: Arc<Relay>,
    _daemons: [Daemon; 2],
}

impl World {
    fn new() -> Option<Self> {
        Self::with_base_url("https://sho.test")
    }

    fn with_base_url(base_url: &str) -> Option<Self> {
        let (pebble, resolver) = (find_program("pebble")?, find_program("pebble-challtestsrv")?);
        let [https, directory, control, dns_control] = [(); 4].map(|()| free_address());
        // Another loopback address, as `free_address` holds its UDP port on the usual one.
        let dns = format!("127.0.0.2:{}", free_address().port());
        let mut server = Server::builder()
            .args(&["--base-url", base_url, "--tls-listen", &https.to_string()])
            .args(&["--acme-email", "ops@sho.test", "--acme-root", "root.pem"])
            .env("no_proxy", "*")
            .prepare();

        let front = Authority::new();
        front.issue("127.0.0.1", &server.path("pebble.pem"));
        fs::write(server.path("root.pem"), front.root()).unwrap();
        let relay = Relay::start(directory, &server.path("pebble.pem"), &front.root());
        let url = format!("https://{}/dir", relay.address);
        server.settings.args.extend(["--acme-directory".into(), url]);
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
        Some(Self { server, https, root: root.reply.text(), dns_control, relay, _daemons: daemons })
    }

    fn dns(&self, change: &str, record: serde_json::Value) {
        Request::new(self.dns_control, "POST", change).json(&record).send().expect(200);
    }

    /// The host's certificate, if it verifies.
    fn certificate(&self, host: &str) -> Option<Vec<u8>> {
        self.certificate_at(self.https, host)
    }

    fn certificate_at(&self, https: SocketAddr, host: &str) -> Option<Vec<u8>> {
        Some(Browser::trusting(&self.root).get(https, host, "/-/ready").ok()?.certificate)
    }

    /// Starts another server with the same settings, and returns it with its HTTPS address.
    fn start_node(&self) -> (Server, SocketAddr) {
        let (mut settings, https) = (self.server.settings.clone(), free_address());
        *settings.args.iter_mut().find(|arg| **arg == self.https.to_string()).unwrap() =
            https.to_string();
        let mut node = settings.prepare();
        fs::copy(self.server.path("root.pem"), node.path("root.pem")).unwrap();
        node.launch();
        (node, https)
    }

    /// After each of the two, waits for a new host's certificate. Whatever else was due has then
    /// been ordered too.
    fn reload_and_restart(&mut self) {
        self.server.signal(Signal::HUP);
        add_domain(&self.server, "reloaded.test");
        self.wait_for_certificate("reloaded.test");
        self.server.restart();
        add_domain(&self.server, "restarted.test");
        self.wait_for_certificate("restarted.test");
    }

    fn wait_for_certificate(&self, host: &str) -> Vec<u8> {
        wait_for(&format!("a certificate for {host}"), || self.certificate(host))
    }

    fn stored(&self, host: &str) -> PathBuf {
        let authority = fs::read_dir(self.server.data().join("acme")).unwrap().next().unwrap();
        authority.unwrap().path().join(format!("{host}.pem"))
    }
}

fn add_domain(server: &Server, host: &str) {
    let added = server.admin("PUT", &format!("/api/v1/domains/{host}")).json(&json!({})).send();
    assert!(added.status < 300, "{added:?}");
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

#[test]
fn a_back_off_outlives_reloads_and_restarts() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    let refusal = || problem(400, "rejectedIdentifier", "not this one", None);
    world.relay.intercept(move |seen| seen.orders("sho.test").then(refusal));
    world.server.launch();
    world.server.wait_for_log("retry_secs=60");
    world.server.signal(Signal::HUP);
    world.server.wait_for_log("retry_secs=600");

    world.reload_and_restart();
    assert_eq!(world.relay.orders("sho.test").len(), 2);
    assert_eq!(metric(&world.server, "shorthop_acme_failing_hosts"), Some(1.0));
}

#[test]
fn a_hosts_retry_after_outlives_reloads_and_restarts() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    let refusal = || problem(429, "rateLimited", "too many certificates", Some(200_000));
    world.relay.intercept(move |seen| seen.orders("sho.test").then(refusal));
    world.server.launch();
    world.server.wait_for_log("a wait of 200000 s: too many certificates");

    world.reload_and_restart();
    assert_eq!(world.relay.orders("sho.test").len(), 1);
}

#[test]
fn the_accounts_retry_after_holds_back_every_host() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    let refusal = || problem(429, "rateLimited", "too many new orders (300)", Some(11));
    world.relay.intercept(move |seen| seen.orders("sho.test").then(refusal));
    world.server.launch();
    wait_until("a failure", || metric(&world.server, "shorthop_acme_failing_hosts") == Some(1.0));
    world.server.restart();
    add_domain(&world.server, "other.test");
    world.wait_for_certificate("other.test");
    let [refused, next] = ["sho.test", "other.test"].map(|host| world.relay.orders(host)[0].at);
    assert!(next - refused >= Duration::from_secs(10));
}

#[test]
fn an_order_rides_out_a_busy_authority_and_a_failed_download() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    let mut busy = Some(problem(503, "rateLimited", "busy", Some(1)));
    let mut broken = Some(problem(500, "serverInternal", "broken", None));
    world.relay.intercept(move |seen| {
        let busy = busy.take_if(|_| seen.path == NEW_NONCE);
        busy.or_else(|| broken.take_if(|_| seen.path.starts_with(DOWNLOAD)))
    });
    world.server.launch();
    world.wait_for_certificate("sho.test");
    let nonces = world.relay.requests(NEW_NONCE);
    assert!(nonces[1].at - nonces[0].at >= Duration::from_secs(1));
    assert_eq!(world.relay.requests(DOWNLOAD).len(), 2);
    assert_eq!(world.relay.orders("sho.test").len(), 1);
}

#[test]
fn a_certificate_that_cannot_be_saved_is_served_and_saved_later() {
    let Some(mut world) = World::with_base_url(NO_HOST) else {
        return skip("pebble is not installed");
    };
    world.server.launch();
    let stored = world.stored("sho.test");
    fs::create_dir(&stored).unwrap();
    add_domain(&world.server, "sho.test");
    let issued = world.wait_for_certificate("sho.test");
    assert_eq!(metric(&world.server, "shorthop_acme_unsaved_files"), Some(1.0));

    world.server.signal(Signal::HUP);
    fs::remove_dir(&stored).unwrap();
    wait_until("the certificate to be saved", || stored.exists());
    world.server.restart();
    assert_eq!(world.certificate("sho.test"), Some(issued));
    assert_eq!(world.relay.orders("sho.test").len(), 1);
}

#[test]
fn many_hosts_stay_under_the_limit_on_nonces() {
    let Some(mut world) = World::with_base_url(NO_HOST) else {
        return skip("pebble is not installed");
    };
    let (mut allowance, mut counted_at) = (10.0_f64, Instant::now());
    world.relay.intercept(move |seen| {
        if seen.path != NEW_NONCE {
            return None;
        }
        allowance = (allowance + 20.0 * counted_at.elapsed().as_secs_f64()).min(10.0) - 1.0;
        counted_at = Instant::now();
        (allowance < 0.0).then(|| problem(503, "rateLimited", "too many nonces", None))
    });
    world.server.launch();
    let hosts: Vec<_> = (0..20).map(|index| format!("h{index}.test")).collect();
    hosts.iter().for_each(|host| add_domain(&world.server, host));
    let issued = || world.server.logs().matches("certificate issued").count();
    wait_until("every certificate", || issued() == hosts.len());
    assert_eq!(world.relay.requests(NEW_ORDER).len(), hosts.len());
}

#[test]
fn a_certificate_is_replaced_when_the_authority_advises_it() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    *world.relay.renewal_window.lock() = Some(["2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z"]);
    world.server.launch();
    let mut served = world.wait_for_certificate("sho.test");
    // The state keeps a new certificate from being replaced within its first hour.
    let state = world.stored("sho.test").with_extension("due");
    let mut renew = |world: &mut World| {
        wait_until("advice", || fs::read_to_string(&state).unwrap().contains("\"window\":["));
        world.server.stop();
        fs::remove_file(&state).unwrap();
        world.server.launch();
        served = wait_for("a renewal", || world.certificate("sho.test").filter(|it| *it != served));
    };
    renew(&mut world);
    let first = world.relay.requests(RENEWAL_INFO)[0].path.replace(RENEWAL_INFO, "");
    assert_eq!(world.relay.orders("sho.test")[1].payload["replaces"], first);

    let refusal = || problem(409, "alreadyReplaced", "replaced", None);
    world.relay.intercept(move |seen| seen.payload.get("replaces").map(|_| refusal()));
    renew(&mut world);
    let orders = world.relay.orders("sho.test");
    let replacing: Vec<_> = orders.iter().map(|it| it.payload.get("replaces").is_some()).collect();
    assert_eq!(replacing, [false, true, true, false]);
}

#[test]
fn a_deactivated_account_is_replaced_but_not_one_that_is_refused_a_host() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    let refusal = || problem(403, "unauthorized", "not for you", None);
    world.relay.intercept(move |seen| seen.orders("sho.test").then(refusal));
    world.server.launch();
    world.server.wait_for_log("not for you");
    add_domain(&world.server, "other.test");
    world.wait_for_certificate("other.test");
    assert_eq!(world.relay.requests(NEW_ACCOUNT).len(), 1);

    let account = world.relay.orders("sho.test")[0].account.clone();
    world.relay.intercept(move |seen| (seen.account == account).then(refusal));
    add_domain(&world.server, "third.test");
    world.server.wait_for_log("no longer knows our account");
    world.server.signal(Signal::HUP);
    world.wait_for_certificate("third.test");
    assert_eq!(world.relay.requests(NEW_ACCOUNT).len(), 2);
}

#[test]
fn a_changed_email_is_sent_once() {
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    world.server.launch();
    world.wait_for_certificate("sho.test");
    let email = world.server.settings.args.iter_mut().find(|arg| *arg == "ops@sho.test");
    *email.unwrap() = "new@sho.test".into();
    world.server.restart();
    let state = world.stored("sho.test").with_file_name("state.json");
    wait_until("the new address", || fs::read_to_string(&state).unwrap().contains("new@sho.test"));

    world.reload_and_restart();
    let sent: Vec<_> = world.relay.requests(ACCOUNT).into_iter().map(|seen| seen.payload).collect();
    assert_eq!(sent, [json!({"contact": ["mailto:new@sho.test"]})]);
}

#[test]
fn the_released_versions_account_and_certificates_are_kept() {
    let Some(released) = released_binary() else { return };
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    let current = world.server.settings.clone();
    world.server.settings = current.clone().program(&released);
    world.server.launch();
    let issued = world.wait_for_certificate("sho.test");
    world.server.settings = current;

    world.reload_and_restart();
    assert_eq!(world.certificate("sho.test"), Some(issued));
    assert_eq!(world.relay.orders("sho.test").len(), 1);
    assert_eq!(world.relay.requests(NEW_ACCOUNT).len(), 1);
}

#[test]
fn in_a_cluster_one_node_orders_another_answers_and_all_serve() {
    let Some(mut postgres) = Postgres::start() else { return };
    let Some(mut world) = World::with_base_url(NO_HOST) else {
        return skip("pebble is not installed");
    };
    world.server.settings.args.extend(["--history=0s".into(), "--cluster".into(), postgres.url()]);
    let refusal = || problem(429, "rateLimited", "too many certificates", Some(200_000));
    world.relay.intercept(move |seen| seen.orders("refused.test").then(refusal));
    // Pebble sends its challenges only to `world.server`.
    let (mut first, first_https) = world.start_node();
    first.wait_for_log("this node now orders");
    world.server.launch();
    add_domain(&world.server, "sho.test");
    add_domain(&world.server, "refused.test");
    let issued = world.wait_for_certificate("sho.test");
    assert_eq!(world.certificate_at(first_https, "sho.test").as_ref(), Some(&issued));
    assert!(first.logs().contains("certificate issued"));
    wait_until("a failure", || metric(&world.server, "shorthop_acme_failing_hosts") == Some(1.0));

    first.kill();
    postgres.sql("update shorthop.acme_head set expires = now()");
    add_domain(&world.server, "other.test");
    world.wait_for_certificate("other.test");
    assert_eq!(world.relay.requests(NEW_ORDER).len(), 3);
    assert_eq!(world.relay.requests(NEW_ACCOUNT).len(), 1);
    assert_eq!(postgres.schema_version(), "1");

    postgres.crash();
    world.server.restart();
    assert_eq!(world.certificate("sho.test"), Some(issued));
    world.server.get(&format!("/.well-known/acme-challenge/{}", "a".repeat(43))).expect(404);
}

#[test]
fn a_deleted_domains_key_is_kept_for_a_week_and_then_deleted_everywhere() {
    let Some(postgres) = Postgres::start() else { return };
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    world.server.settings.args.extend(["--cluster".into(), postgres.url()]);
    world.server.launch();
    add_domain(&world.server, "gone.test");
    let [kept, issued] = ["sho.test", "gone.test"].map(|host| world.wait_for_certificate(host));
    let (mut other, _) = world.start_node();
    let pem = world.stored("gone.test");
    let others_pem = other.data().join(pem.strip_prefix(world.server.data()).unwrap());
    let rows = "shorthop.acme_file where name like 'gone.test.%'";
    let state = || -> serde_json::Value {
        let sql = format!("select convert_from(body, 'utf8') from {rows} and name like '%.due'");
        serde_json::from_str(&postgres.sql(&sql)).unwrap()
    };
    let delete = |server: &Server| {
        assert!(server.admin("DELETE", "/api/v1/domains/gone.test").send().status < 300);
        wait_until("the host to be noted as unused", || state()["unused_since"].is_u64());
    };

    delete(&world.server);
    add_domain(&world.server, "gone.test");
    assert_eq!(world.wait_for_certificate("gone.test"), issued);
    wait_until("the host to be in use again", || state()["unused_since"].is_null());

    delete(&world.server);
    world.server.stop();
    other.stop();
    assert!(pem.exists() && others_pem.exists());
    let mut aged = state();
    aged["unused_since"] = (shorthop::sys::clock::unix_now() - 7 * 86_400).into();
    postgres.sql(&format!(
        "update shorthop.acme_file set body = '{aged}', digest = 0 where name = 'gone.test.due'"
    ));
    fs::write(others_pem.with_extension("due"), aged.to_string()).unwrap();
    let leftover = pem.with_file_name(".shorthop-left-by-a-crash");
    fs::copy(&pem, &leftover).unwrap();
    for (node, pem) in [(&mut world.server, &pem), (&mut other, &others_pem)] {
        node.launch();
        node.wait_for_log("deleted the certificate");
        assert!(!pem.exists() && !pem.with_extension("due").exists());
    }
    assert_eq!(postgres.sql(&format!("select count(*) from {rows}")), "0");
    assert!(!leftover.exists());
    assert_eq!(world.certificate("sho.test"), Some(kept));
}

#[test]
fn a_released_node_works_beside_the_new_tables() {
    let Some((postgres, released)) = Postgres::start().zip(released_binary()) else { return };
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    let args = ["--cluster", &postgres.url(), "--base-url", "https://sho.test"];
    let mut old = Server::builder().program(&released).args(&args).start();
    world.server.settings.args.extend(["--history=0s".into(), "--cluster".into(), postgres.url()]);
    world.server.launch();
    world.wait_for_certificate("sho.test");
    assert_ne!(postgres.sql("select count(*) from shorthop.ticket_key"), "0");
    assert_eq!(postgres.schema_version(), "1");

    old.restart();
    make_poster(&old);
    add_domain(&old, "other.test");
    world.wait_for_certificate("other.test");
    let visit = Browser::trusting(&world.root).get(world.https, "sho.test", "/poster").unwrap();
    assert_eq!(visit.reply.location(), Some(TARGET));
    Server::builder().program(&released).args(&args).start().get("/poster").expect(302);
}

#[test]
fn another_node_finishes_for_one_that_died_during_an_order() {
    let Some(postgres) = Postgres::start() else { return };
    let Some(mut world) = World::with_base_url(NO_HOST) else {
        return skip("pebble is not installed");
    };
    world.server.settings.args.extend(["--cluster".into(), postgres.url()]);
    let (mut first, _) = world.start_node();
    first.wait_for_log("this node now orders");
    world.server.launch();
    world.relay.intercept(|seen| {
        seen.path.starts_with(DOWNLOAD).then(|| problem(503, "serverInternal", "wait", Some(500)))
    });
    add_domain(&world.server, "sho.test");
    wait_until("a download", || !world.relay.requests(DOWNLOAD).is_empty());
    first.kill();
    world.relay.intercept(|_| None);
    // The lease and the wait that began with the try are both cut short.
    postgres.sql(
        "update shorthop.acme_head set expires = now(), seq = seq + 1;
        update shorthop.acme_file set body = '{}', digest = 0,
            seq = (select seq from shorthop.acme_head) where name = 'sho.test.due'",
    );
    world.wait_for_certificate("sho.test");
    assert_eq!(world.relay.orders("sho.test").len(), 2);
    assert_eq!(world.relay.requests(NEW_ACCOUNT).len(), 1);
}

#[test]
fn a_nodes_certificates_follow_it_into_a_cluster_and_outlive_a_restore() {
    let Some(postgres) = Postgres::start() else { return };
    let Some(mut world) = World::new() else { return skip("pebble is not installed") };
    world.server.launch();
    let issued = world.wait_for_certificate("sho.test");
    world.server.settings.args.extend(["--cluster".into(), postgres.url()]);
    world.server.restart();
    let sql = "select encode(body, 'hex') from shorthop.acme_file where name = 'sho.test.pem'";
    let pem = hex::encode(fs::read(world.stored("sho.test")).unwrap());
    wait_until("the database to have the certificate", || postgres.sql(sql) == pem);

    let mut older = rcgen::CertificateParams::new(["sho.test".to_owned()]).unwrap();
    older.not_before = rcgen::date_time_ymd(2020, 1, 1);
    Authority::new().issue_as(older, &world.server.path("older.pem"));
    let older = hex::encode(fs::read(world.server.path("older.pem")).unwrap());
    world.server.stop();
    postgres.sql(&format!(
        "update shorthop.acme_file set body = '\\x{older}', digest = 0 where name = 'sho.test.pem'"
    ));
    world.server.launch();
    wait_until("the newer certificate to win", || postgres.sql(sql) == pem);

    let (_new, new_https) = world.start_node();
    assert_eq!(world.certificate_at(new_https, "sho.test"), Some(issued));
    assert_eq!(world.relay.orders("sho.test").len(), 1);
}
