//! The ClickHouse sink, against the real engine behind `clickhouse_front.py`.

use super::*;

fn start_front(folder: &tempfile::TempDir) -> Option<Peer> {
    Peer::start("clickhouse_front.py", folder.path().to_str().unwrap(), "chdb", "chdb-core")
}

impl Peer {
    fn sql(&self, statement: &str) -> String {
        self.post("/", statement)
    }
}

const DELIVERED: &str = "sink_events_total{sink=\"clickhouse\"}";
const FAILURES: &str = "sink_failures_total{sink=\"clickhouse\"}";

#[test]
fn counter_rollups_and_clickhouse_agree_after_an_outage_a_lost_reply_and_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    let Some(front) = start_front(&folder) else { return };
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

#[test]
fn events_reach_a_replicated_database_and_need_no_right_to_make_tables() {
    let folder = tempfile::tempdir().unwrap();
    let Some(front) = start_front(&folder) else { return };
    let mut server =
        Server::with(&["--clickhouse", &format!("http://hop:p%40ss@{}/", front.address)]);
    create(&server, "sale");
    front.fault("no-ddl");
    click(&server, "sale", 1);
    server.wait_for_log("a table is missing, and cannot be created");

    front.fault("replicated");
    wait_until("the first event", || metric(&server, DELIVERED) == 1);
    front.fault("no-ddl");
    server.restart();
    click(&server, "sale", 2);
    wait_until("the later events", || metric(&server, DELIVERED) == 2);
    assert_eq!(front.sql("SELECT sum(humans) FROM shorthop_daily"), "3");
}
