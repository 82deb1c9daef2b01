//! Receipts are bounded: each one, each caller's, and all together.

use std::sync::Arc;

use shorthop::limits::RECEIPT_LIFE_SECS;
use shorthop::store::disk::Folder;
use shorthop::store::*;

use super::model::{options, spec};
use super::spent::log_bytes;
use super::*;

#[test]
fn a_receipt_keeps_every_rows_status_but_few_reasons() {
    let mut server = Server::start();
    let refused = json!({"url": "https://example.com/", "x".repeat(600): 1});
    let mut rows = vec![refused; 500];
    rows.extend(vec![json!({"url": target_of("one"), "alias": "one"}); 2]);
    let send = |server: &Server| {
        let request = server.admin("POST", "/api/v1/batch").header("Idempotency-Key", "one");
        let reply = request.json(&json!({"links": rows})).send().expect(200).json();
        reply["results"].as_array().unwrap().clone()
    };
    let first = send(&server);
    assert!(log_bytes(&server) < 30_000, "{} bytes", log_bytes(&server));

    server.restart();
    let again = send(&server);
    let statuses =
        |rows: &[Value]| rows.iter().map(|row| row["status"].clone()).collect::<Vec<_>>();
    assert_eq!(statuses(&first)[499..], [400, 201, 409]);
    assert_eq!(statuses(&again), statuses(&first));
    assert!(again[0].to_string().contains("xxxx"), "{}", again[0]);
    assert!(again[501].to_string().contains("only the first answer"), "{}", again[501]);
}

fn open(folder: &Path, receipt_room: ReceiptUsage) -> StoreEngine {
    let options = StoreOptions { receipt_room, segment_bytes: 1 << 20, ..options() };
    StoreEngine::open(Arc::new(Folder::lock(folder).unwrap()), options).unwrap()
}

/// Sends `requests` creates in one group, and returns how many were stored or replayed.
fn accepted(engine: &mut StoreEngine, account: Account, requests: u64, now: u64) -> usize {
    let create = |number: u64| {
        let key = xxhash_rust::xxh3::xxh3_128(format!("{account:?} {number}").as_bytes());
        let request = Idempotency { key: key.to_le_bytes(), fingerprint: [0; 16], account };
        let changes = vec![Create::new(0, None, spec("https://example.com/")).into()];
        Transaction { idempotency: Some(request), ..Transaction::new(changes, now) }
    };
    let results = engine.commit((0..requests).map(create));
    results.iter().filter(|result| !matches!(result, Err(Unavailable::TooManyReceipts))).count()
}

#[test]
fn one_caller_cannot_use_up_the_room_for_receipts() {
    let [ann, bob] = [1, 2].map(|hash| Account::new(hash, false));
    let by_count = ReceiptUsage { count: 100, bytes: 1 << 30 };
    let by_bytes = ReceiptUsage { count: 1 << 30, bytes: 7500 };
    for room in [by_count, by_bytes] {
        let folder = tempfile::tempdir().unwrap();
        let taken = accepted(&mut open(folder.path(), room), ann, 200, 1);
        assert!((45..=55).contains(&taken), "{taken}");

        // After a restart the retries are answered, and nothing more is stored.
        let mut engine = open(folder.path(), room);
        assert_eq!(accepted(&mut engine, ann, 200, 1), taken);
        assert_eq!(engine.shared().status().links, taken as u64);
        assert_eq!(accepted(&mut engine, bob, 20, 1), 20);

        let next_day = 2 + RECEIPT_LIFE_SECS;
        engine.begin_compaction(next_day).unwrap();
        assert!(accepted(&mut engine, ann, 200, next_day) >= 45);
    }
}

#[test]
fn any_number_of_addresses_leave_room_for_the_keys() {
    let folder = tempfile::tempdir().unwrap();
    let mut engine = open(folder.path(), ReceiptUsage { count: 100, bytes: 1 << 30 });
    let flood = (0..100).map(|address| accepted(&mut engine, Account::new(address, true), 3, 1));
    assert_eq!(flood.sum::<usize>(), 75);
    assert_eq!(accepted(&mut engine, Account::new(1, false), 10, 1), 10);
}
