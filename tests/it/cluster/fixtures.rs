//! Databases keep opening. Never regenerate these fixtures.
//!
//! `cluster-1/dump.sql` is a `pg_dump` of a database that two nodes of version 0.1.0 wrote, and
//! `expected.json` holds requests with that version's replies. `cluster-2` is the same database after
//! the move to schema 2, with one more link, `modern`, whose record has the optional field 250.
//! `cluster-2-divided` is that one after `shorthop cluster add`, with the second database in `second.sql`.

use std::fs;

use serde_json::{Value, json};
use shorthop::store::record::Meta;
use shorthop::sys::clock::{UnixSecs, unix_now};

use super::postgres::Postgres;
use super::{node_of, read};
use crate::support::{Server, wait_until};

/// Idempotency keys expire after a day, so this dates the stored ones to now.
fn renew_receipts(postgres: &Postgres, table: &str) {
    date_receipts(postgres, table, unix_now());
}

pub fn date_receipts(postgres: &Postgres, table: &str, at: UnixSecs) {
    postgres.sql("update shorthop.batch set at = now()");
    for body in
        postgres.sql(&format!("select encode(body, 'hex') from {table} where slot = -2")).lines()
    {
        let Some(Meta::Receipt(mut receipt)) = Meta::decode(&hex::decode(body).unwrap()) else {
            panic!("not a receipt: {body}");
        };
        let mut record = Vec::new();
        receipt.at = at;
        Meta::Receipt(receipt).encode(&mut record);
        let record = hex::encode(record);
        postgres.sql(&format!("update {table} set body = '\\x{record}' where body = '\\x{body}'"));
    }
}

/// Whether `found` has all that `expected` has. Later versions may add fields.
fn includes(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, value)| includes(&found[name], value))
        }
        (Value::Array(found), Value::Array(items)) => {
            found.len() == items.len() && found.iter().zip(items).all(|(a, b)| includes(a, b))
        }
        _ => found == expected,
    }
}

/// Restores a fixture, starts a new node on it, and checks every expected reply.
fn open(postgres: &Postgres, name: &str, table: &str, history: &str) -> Server {
    open_with(postgres, name, table, history, || ())
}

fn open_with(
    postgres: &Postgres,
    name: &str,
    table: &str,
    history: &str,
    adapt: impl FnOnce(),
) -> Server {
    let folder = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    postgres.restore(&format!("{folder}/dump.sql"));
    renew_receipts(postgres, table);
    adapt();
    let node = node_of(&postgres.url())
        .args(&["--analytics-retention=forever", "--history", history])
        .start();
    let expected = fs::read(format!("{folder}/expected.json")).unwrap();
    for case in serde_json::from_slice::<Vec<Value>>(&expected).unwrap() {
        let text = |name: &str| case[name].as_str().unwrap_or_default();
        let mut request = node.request(text("method"), text("path"));
        for (name, value) in case["headers"].as_object().unwrap() {
            request = request.header(name, value.as_str().unwrap());
        }
        let reply = request.body(text("body")).send();
        let body: Option<Value> = serde_json::from_str(&reply.text()).ok();
        let found = json!({"status": reply.status, "location": reply.location(), "json": body});
        assert!(includes(&found, &case["reply"]), "expected {case}\nfound {found}");
    }
    node.create(json!({"url": "https://example.com/new"}));
    node
}

#[test]
fn a_database_of_the_released_version_opens_whole_and_keeps_its_schema_unless_history_is_kept() {
    for (history, schema) in [("0s", "1"), ("90d", "2")] {
        let Some(postgres) = Postgres::start() else { return };
        let node = open(&postgres, "cluster-1", "shorthop.record", history);
        // The nodes that wrote the fixture count as running for a few seconds.
        wait_until("the schema", || {
            node.create(json!({"url": "https://example.com/"}));
            postgres.schema_version() == schema
        });
    }
}

#[test]
fn a_database_of_schema_2_opens_whole_and_keeps_optional_fields() {
    let Some(postgres) = Postgres::start() else { return };
    let node = open(&postgres, "cluster-2", "shorthop.stored_record", "90d");
    node.admin("PATCH", "/api/v1/links/modern").json(&json!({"title": "again"})).send().expect(200);
    assert_eq!(read(&node, "/api/v1/links/modern")["title"], "again");
    let body =
        "select encode(body, 'hex') from shorthop.stored_record where substr(key, 6) = 'modern'";
    assert!(postgres.sql(body).ends_with("fa07"));
}

#[test]
fn a_cluster_of_two_databases_opens_whole() {
    let (Some(first), Some(second)) = (Postgres::start(), Postgres::start()) else { return };
    second.restore(&format!(
        "{}/tests/fixtures/cluster-2-divided/second.sql",
        env!("CARGO_MANIFEST_DIR")
    ));
    renew_receipts(&second, "shorthop.stored_record");
    open_with(&first, "cluster-2-divided", "shorthop.stored_record", "90d", || {
        first.sql(&format!("update shorthop.member set url = '{}'", second.url()));
    });
}
