//! Records from a newer version: what is optional in them is kept, and what is required is refused.

use std::sync::Arc;

use shorthop::link::{Code, Link};
use shorthop::store::disk::Folder;
use shorthop::store::log::{Batch, SegmentHeader, batch, segment};
use shorthop::store::record::{CodeRecord, Kind, Meta, encode_link, format_needed};
use shorthop::store::{
    Change, FORMAT_VERSION, Lookup, StoreEngine, StoreOptions, Transaction, Unavailable,
};

use super::backups::back_up;
use super::damage::refusal;
use super::*;

const OPTIONAL: u8 = 201;
/// What [`with_optional_parts`] hides in a link, a key, a domain and a record of its own.
pub const MARKS: [&str; 4] = ["mark-of-link", "mark-of-key", "mark-of-domain", "mark-of-kind"];

fn with_field(mut record: Vec<u8>, tag: u8, text: &str) -> Vec<u8> {
    record.extend([tag, text.len() as u8]);
    record.extend(text.as_bytes());
    let length = record.len() as u32;
    record[..4].copy_from_slice(&length.to_le_bytes());
    record
}

fn record_of_kind(kind: u8, name: &str) -> Vec<u8> {
    with_field(vec![0, 0, 0, 0, 0, 0, 0, 0, kind], 1, name)
}

fn encoded(meta: Meta) -> Vec<u8> {
    let mut record = Vec::new();
    meta.encode(&mut record);
    record
}

fn open(server: &Server) -> StoreEngine {
    StoreEngine::open(Arc::new(Folder::lock(&server.data()).unwrap()), StoreOptions::default())
        .unwrap()
}

fn batch_of(records: &[Vec<u8>]) -> Batch {
    let mut batch = Batch::default();
    batch.out().extend(records.concat());
    batch
}

fn append(server: &Server, records: &[Vec<u8>]) {
    let mut engine = open(server);
    engine.append(batch_of(records)).unwrap();
    engine.seal().unwrap();
}

/// The records of the link `link`, of ann's key and of the domain `go.example`.
fn stored_records(server: &Server) -> [Vec<u8>; 3] {
    let view = open(server).shared().view();
    let key = view.catalog().keys().find(|key| key.owner == "ann").unwrap();
    let domain = view.catalog().domains().find(|it| it.host.as_str() == "go.example").unwrap();
    let link = Lookup::blocking(&view).find_code(0, b"link").unwrap().bytes().into();
    [link, encoded(Meta::Key(key.clone())), encoded(Meta::Domain(domain.clone()))]
}

/// Returns a stopped server whose log is still in format 1.
fn plain_server() -> Server {
    let mut server = Server::builder().without_history().start();
    server.create_key("ann", "writer");
    server.admin("PUT", "/api/v1/domains/go.example").json(&json!({})).send().expect(201);
    add(&server, "other");
    server.create(json!({"url": target_of("link"), "alias": "link", "max_clicks": 100}));
    server.stop();
    server
}

/// Returns a stopped server whose log holds each of the [`MARKS`] where only a newer version reads.
pub fn with_optional_parts() -> Server {
    let server = plain_server();
    let records = stored_records(&server).into_iter().chain([record_of_kind(OPTIONAL, "name")]);
    let marked = records.zip(MARKS).map(|(record, mark)| with_field(record, OPTIONAL, mark));
    append(&server, &marked.collect::<Vec<_>>());
    server
}

/// Counts `text` in the records that compaction would keep.
pub fn live_count(server: &Server, text: &str) -> usize {
    let mut count = 0;
    let visit = |record: &[u8]| {
        count += memchr::memmem::find_iter(record, text).count();
        Ok::<(), shorthop::store::OpenError>(())
    };
    open(server).visit_live(visit).unwrap();
    count
}

#[track_caller]
pub fn assert_has_marks(server: &Server) {
    assert_eq!(MARKS.map(|mark| live_count(server, mark)), [1; 4]);
    assert_eq!(format_of(server), 2);
}

fn format_of(server: &Server) -> u32 {
    open(server).shared().snapshot().format()
}

fn newest_segment(server: &Server) -> PathBuf {
    let numbers = segment::list(&Folder::lock(&server.data()).unwrap()).unwrap();
    server.data().join(segment::file_name(*numbers.last().unwrap()))
}

/// Flips a bit in the first record that holds `text`.
fn damage(server: &Server, text: &str) {
    let (path, at) = place_in_log(server, text);
    alter(&path, |bytes| bytes[at] ^= 1);
}

fn compact(server: &mut Server) {
    server.launch();
    server.cli(&["compact"]).expect(0);
    server.stop();
}

#[test]
fn optional_parts_survive_every_rewrite() {
    let mut server = with_optional_parts();
    server.launch();
    assert_serves(&server, "link");
    server.admin("PATCH", "/api/v1/links/link").json(&json!({"title": "new"})).send().expect(200);
    let row = json!({"url": target_of("link"), "alias": "link", "tags": ["overwritten"]});
    let batch = json!({"links": [row], "overwrite": true});
    server.admin("POST", "/api/v1/batch").json(&batch).send().expect(200);
    assert_eq!(show(&server, "link")["tags"], json!(["overwritten"]));
    let settings = json!({"root_url": "https://example.com/"});
    server.admin("PUT", "/api/v1/domains/go.example").json(&settings).send().expect(200);
    server.admin("DELETE", "/api/v1/keys/2").send().expect(204);
    server.stop();
    assert_has_marks(&server);

    compact(&mut server);
    assert_has_marks(&server);

    server.launch();
    let (backup, copy) = (back_up(&server), Server::builder().prepare());
    server.stop();
    on_folder(&copy, &["restore", backup.to_str().unwrap()]).expect(0);
    assert_has_marks(&copy);

    damage(&server, &target_of("other"));
    assert!(on_folder(&server, &["repair"]).expect(0).stdout.contains("the link \"other\""));
    assert_has_marks(&server);
}

#[test]
fn a_change_decided_for_a_cluster_carries_the_optional_fields_of_a_fetched_link() {
    let server = plain_server();
    let (code, mut spec) = (Code::parse("fetched").unwrap(), model::spec("https://example.com/"));
    spec.limits.max_clicks = Some(5);
    let mut record = Vec::new();
    encode_link(
        &Link { id: 77, version: 1, domain: 0, code: code.clone(), spec },
        None,
        &mut record,
    );
    let spend = Transaction::new(vec![Change::Spend { domain: 0, code, id: 77 }], 1);
    let premises = shorthop::store::upstream::Premises {
        fetched: &[with_field(record, OPTIONAL, "mark")],
        crowded: &Default::default(),
        format: 1,
        history_room: 0,
        database: 0,
        databases_of: &|_, _| &[0],
    };
    let speculation = open(&server).speculate(&[spend], premises, 0..0);
    let link = CodeRecord::parse(&speculation.records).unwrap().link().unwrap();
    assert_eq!(link.limits().spent, 1);
    assert!(speculation.records.ends_with(b"mark"));
}

#[test]
fn what_is_deleted_or_replaced_is_erased_and_the_log_stays_in_format_2() {
    let mut server = with_optional_parts();
    let named = |name| record_of_kind(OPTIONAL, name);
    let second = |text| with_field(named("second"), 3, text);
    append(&server, &[second("replaced-text"), second("latest-text"), named("name")]);
    server.launch();
    server.admin("DELETE", "/api/v1/links/link").send().expect(204);
    add(&server, "link");
    server.admin("DELETE", "/api/v1/domains/go.example").send().expect(204);
    server.stop();
    compact(&mut server);
    let log: Vec<u8> = files(&server.data()).into_values().flatten().collect();
    for gone in ["mark-of-link", "mark-of-domain", "mark-of-kind", "replaced-text"] {
        assert!(find(&log, gone).is_none(), "{gone} is still there");
    }
    assert_eq!(live_count(&server, "latest-text"), 1);
    assert_eq!(format_of(&server), 2);
}

#[test]
fn a_log_stays_in_format_2_after_its_last_such_record_is_gone() {
    let mut server = plain_server();
    assert_eq!(format_of(&server), 1);
    append(&server, &[record_of_kind(OPTIONAL, "deleted")]);
    compact(&mut server);
    damage(&server, &target_of("other"));
    on_folder(&server, &["repair"]).expect(0);
    assert_eq!(format_of(&server), 2);
}

/// Appends a batch as a newer version would, past the check that this one makes.
fn force_append(server: &Server, record: Vec<u8>) {
    let path = newest_segment(server);
    alter(&path, |bytes| {
        let salt = SegmentHeader::decode(bytes, &path).unwrap().salt;
        let (last, _) = batch::batches(bytes, segment::HEADER_BYTES).last().unwrap();
        bytes.extend(batch_of(&[record]).finish(salt, last.sequence + 1));
    });
}

#[test]
fn a_required_part_is_neither_stored_nor_served_nor_repaired_away() {
    let mut server = with_optional_parts();
    let [link, key, domain] = stored_records(&server);
    let mut new_role = key.clone();
    new_role[find(&key, "ann").unwrap() + 4] = 6;
    let (path, original) = (newest_segment(&server), files(&server.data()));
    for record in [
        with_field(link.clone(), 31, "for a visit"),
        with_field(link.clone(), 11, "\x01\x02\x7e\x00"),
        with_field(
            with_field(record_of_kind(Kind::Patterns as u8, "")[..9].into(), 5, "\x7e\x00"),
            5,
            "",
        ),
        with_field(link, 127, "required"),
        with_field(key, 17, "required"),
        new_role,
        with_field(domain, 13, "required"),
        with_field(encoded(Meta::LinkIdFloor(1)), OPTIONAL, "cannot be kept"),
        record_of_kind(Kind::Ban as u8 + 1, "name"),
        record_of_kind(127, "name"),
    ] {
        assert!(format_needed(&record) > FORMAT_VERSION);
        let appended = open(&server).append(batch_of(std::slice::from_ref(&record)));
        assert!(matches!(appended, Err(Unavailable::NewerRecord)));
        assert!(files(&server.data()) == original);

        force_append(&server, record);
        let message = refusal(&mut server);
        assert!(message.contains("newer") && message.contains(path.to_str().unwrap()), "{message}");
        // Damage before the record is found first, and must not lead to a repair that drops it.
        damage(&server, &target_of("other"));
        let before = files(&server.data());
        assert!(on_folder(&server, &["repair"]).expect(1).stderr.contains("newer"));
        assert!(files(&server.data()) == before && !server.data().join("repairing").exists());
        original.iter().for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    }
}

#[test]
fn a_format_2_header_that_reads_as_format_1_is_damage() {
    let mut server = with_optional_parts();
    alter(&newest_segment(&server), |bytes| bytes[8] = 1);
    assert!(refusal(&mut server).contains("format version is damaged"));
    on_folder(&server, &["repair"]).expect(0);
    assert_has_marks(&server);
}
