//! The ClickHouse sink, against the real engine behind `clickhouse_front.py`.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use super::*;

struct Front {
    process: Child,
    address: SocketAddr,
    _folder: tempfile::TempDir,
}

impl Front {
    fn start() -> Option<Self> {
        let probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('chdb'))";
        if !Command::new("python3").args(["-c", probe]).status().is_ok_and(|end| end.success()) {
            skip("the ClickHouse engine is missing (pip install chdb-core)");
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let mut process = Command::new("python3")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/analytics/clickhouse_front.py"))
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let port = port.expect("the front's port").unwrap().parse().unwrap();
        Some(Self { process, address: SocketAddr::from(([127, 0, 0, 1], port)), _folder: folder })
    }

    fn post(&self, path: &str, body: &str) -> String {
        let request = Request::new(self.address, "POST", path).body(body);
        let reply = request.header("Authorization", "Basic aG9wOnBAc3M=").send();
        reply.expect(200).text().trim_end().to_owned()
    }

    fn sql(&self, statement: &str) -> String {
        self.post("/", statement)
    }

    fn fault(&self, name: &str) {
        self.post(&format!("/fault/{name}"), "");
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        self.process.wait().ok();
    }
}

const DELIVERED: &str = "sink_events_total{sink=\"clickhouse\"}";
const FAILURES: &str = "sink_failures_total{sink=\"clickhouse\"}";

#[test]
fn counter_rollups_and_clickhouse_agree_after_an_outage_a_lost_reply_and_a_crash() {
    let Some(front) = Front::start() else { return };
    let url = format!("http://hop:p%40ss@{}/", front.address);
    let mut server = Server::with(&["--clickhouse", &url, "--trusted-proxy", "127.0.0.1/32"]);
    create(&server, "sale");
    let awkward = "https://news.example/it's\\\"<i>é";
    let headers =
        [("User-Agent", FIREFOX), ("Referer", awkward), ("X-Forwarded-For", "203.0.113.9")];
    visit(&server, "sale", &headers, 1);
    wait_until("the first event", || metric(&server, DELIVERED) == 1);
    let row: Value = serde_json::from_str(&front.sql(
        "SELECT code, kind, address, referrer, referrer_url, browser, user_agent,
                abs(time - now()) < 600 AS recent FROM shorthop_clicks FORMAT JSONEachRow",
    ))
    .unwrap();
    let expected = json!({
        "code": "sale", "kind": "human", "address": "203.0.113.0", "referrer": "news.example",
        "referrer_url": awkward, "browser": "Firefox", "user_agent": FIREFOX, "recent": 1,
    });
    assert_eq!(row, expected);

    // An outage, which outlasts a restart.
    front.fault("down");
    click(&server, "sale", 200);
    wait_until("a failed delivery", || metric(&server, FAILURES) > 0);
    visit(&server, "sale", &[("User-Agent", "curl/8.5.0")], 99);
    assert!(!server.logs().contains("p%40ss") && !server.logs().contains("p@ss"));
    server.restart();
    assert!(metric(&server, "spool_bytes") > 0);

    // The same batch is inserted twice unheard, and again after a crash.
    front.fault("lose");
    wait_until("lost replies", || front.post("/lost", "").parse::<u32>().unwrap() >= 2);
    server.kill();
    front.fault("none");
    server.launch();
    wait_until("the backlog", || metric(&server, DELIVERED) == 299);
    assert_eq!(metric(&server, "spool_bytes"), 0);

    assert_eq!(get(&server, "/api/v1/links/sale")["clicks"], 300);
    assert_eq!(stats_with(&server, "/api/v1/links/sale/stats", 300)["bots"], 99);
    assert_eq!(front.sql("SELECT count(), uniqExact(id) FROM shorthop_clicks"), "300\t300");
    assert_eq!(front.sql("SELECT sum(humans), sum(bots) FROM shorthop_daily"), "201\t99");

    let examples = include_str!("../../../docs/analytics.md").split("```sql").skip(1);
    let queries: Vec<_> = examples.filter_map(|rest| rest.split("```").next()).collect();
    assert!(!queries.is_empty());
    for query in queries {
        assert_ne!(front.sql(query), "", "{query}");
    }

    // A dropped table is made again.
    front.sql("DROP TABLE shorthop_clicks SYNC");
    click(&server, "sale", 1);
    wait_until("the last event", || metric(&server, DELIVERED) == 300);
    assert_eq!(front.sql("SELECT count() FROM shorthop_clicks"), "1");
}
