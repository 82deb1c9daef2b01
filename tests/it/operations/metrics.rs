//! `/-/metrics`, and the alert rules that read it.

use std::process::Command;

use super::{make_poster, metric};
use crate::support::pki::Authority;
use crate::support::*;

#[test]
fn replies_links_and_commits_are_counted_over_all_workers() {
    let server = Server::with(&["--workers", "2"]);
    server.get("/-/metrics").expect(401);
    make_poster(&server);
    for _ in 0..20 {
        server.get("/poster").expect(302);
    }
    server.get("/nothing").expect(404);
    let is = |series: &str, value| wait_until(series, || metric(&server, series) == Some(value));
    is(r#"shorthop_replies_total{status="302"}"#, 20.0);
    is(r#"shorthop_replies_total{status="404"}"#, 1.0);
    is("shorthop_links", 1.0);
    is(r#"shorthop_disk_state{state="writable"}"#, 1.0);
    is(r#"shorthop_queue_depth{queue="changes"}"#, 0.0);
    assert!(metric(&server, "shorthop_commit_seconds_count").unwrap() >= 1.0);
    assert!(metric(&server, "shorthop_disk_free_bytes").unwrap() > 0.0);

    let _idle: Vec<_> = (0..5).map(|_| server.connect()).collect();
    is("shorthop_connections", 6.0);
}

#[test]
fn the_text_is_valid_and_has_all_that_the_alerts_and_the_manual_name() {
    // The base URL is an address, so no certificate is ever ordered.
    let mut server = Server::builder()
        .args(&["--tls-listen", "127.0.0.1:0", "--tls-cert", "a.pem", "--tls-key", "a.pem"])
        .args(&["--acme-email", "ops@sho.test", "--acme-root", "a.pem"])
        .args(&["--acme-directory", &format!("https://{}/dir", free_address())])
        .args(&["--access-log", "access.log"])
        .args(&["--clickhouse", &format!("http://{}", free_address())])
        .prepare();
    Authority::new().issue("a.example", &server.path("a.pem"));
    server.launch();
    server.wait_for_log(" ready ");
    let text = server.admin("GET", "/-/metrics").send().expect(200).text();

    let readers =
        [include_str!("../../../systemd/alerts.yml"), include_str!("../../../docs/monitoring.md")];
    for name in regex::Regex::new(r"shorthop_\w+").unwrap().find_iter(&readers.concat()) {
        let name = name.as_str();
        let served =
            text.contains(&format!("# TYPE {name} ")) || text.contains(&format!("\n{name}{{"));
        // The cluster's tests read its metrics.
        assert!(served || name.starts_with("shorthop_cluster_"), "{name} is not served");
    }

    if find_program("promtool").is_none() {
        return skip("promtool is not installed");
    }
    std::fs::write(server.path("metrics.txt"), text).unwrap();
    let scrape = std::fs::File::open(server.path("metrics.txt")).unwrap();
    run(Command::new("promtool").args(["check", "metrics"]).stdin(scrape)).expect(0);
}
