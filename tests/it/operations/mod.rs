//! Running the server: settings, starting and stopping, systemd, HTTPS, metrics and logs.

mod acme;
mod acme_relay;
mod early_data;
mod https;
mod lifecycle;
mod logs;
mod metrics;
mod proxy_protocol;
mod resumption;
mod settings;
mod systemd;
mod versions;

use serde_json::json;

use crate::support::Server;

const TARGET: &str = "https://example.com/printed";

/// Makes the link `/poster`.
fn make_poster(server: &Server) {
    server.create(json!({"url": TARGET, "alias": "poster"}));
}

fn poster_clicks(server: &Server) -> u64 {
    let link = server.admin("GET", "/api/v1/links/poster").send().expect(200).json();
    link["clicks"].as_u64().unwrap()
}

/// The value of one series, such as `shorthop_links`.
fn metric(server: &Server, series: &str) -> Option<f64> {
    let text = server.admin("GET", "/-/metrics").send().expect(200).text();
    text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}
