//! Converts the log's records to the database's rows, and back.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tokio_postgres::Row;
use xxhash_rust::xxh3::xxh3_64;

use super::db_client::Param;
use super::slot::slot_of_code;
use super::{Error, Result};
use crate::link::{Code, DomainId, LinkId, fold, split_punctuation, stem};
use crate::pattern::PatternSet;
use crate::store::record::{
    CodeRecord, LinkRef, Meta, Spent, format_needed, framed, note_id, records, set_id,
};
use crate::store::upstream::{Dependency, PROVISIONAL_IDS, Speculation};
use crate::store::{DomainPatterns, FORMAT_VERSION, Note, Receipt, ReceiptRow, Topic};
use crate::sys::random;

/// The slots of records that are not links. Every node holds them.
const CATALOG_SLOT: i16 = -1;
const RECEIPT_SLOT: i16 = -2;
/// The feed and the bans. Unlike the catalog, no commit depends on them.
const NEWS_SLOT: i16 = -3;

/// The records to store, by column, as `shorthop.put` takes them.
#[derive(Default)]
pub struct WriteSet {
    keys: Vec<Vec<u8>>,
    slots: Vec<i16>,
    ids: Vec<i64>,
    targets: Vec<Option<i64>>,
    folded_codes: Vec<Option<i64>>,
    bodies: Vec<Vec<u8>>,
    pub bytes: usize,
    /// The oldest format that can hold all of the records.
    pub format: u32,
}

impl WriteSet {
    /// Collects a speculation's records, keeping only the last one under each key.
    pub fn of(speculation: &Speculation) -> Self {
        // A record of spent visits has only the link's ID, but is stored under the link's code.
        let codes = speculation.reads.iter().filter_map(|read| match read {
            Dependency::Spent(domain, code, id) => Some((*id, (*domain, &code[..]))),
            _ => None,
        });
        let codes: HashMap<_, _> = codes.collect();
        let place = |record| match Spent::parse(record) {
            Some(spent) => {
                let (domain, code) = codes[&spent.id];
                Some((spent_key(domain, code), slot_of_code(domain, code) as i16))
            }
            None => key_and_slot(record),
        };
        let all = records(&speculation.records).filter_map(|(_, it)| Some((place(it)?, it)));
        let mut last: Vec<_> = all.collect();
        let mut seen = HashSet::new();
        last.reverse();
        last.retain(|((key, _), _)| seen.insert(key.clone()));
        let mut writes = Self::default();
        last.into_iter().rev().for_each(|(place, record)| writes.push_at(place, record));
        writes
    }

    /// Adds a record, unless it is of a kind that only a local log has.
    pub fn push(&mut self, record: &[u8]) {
        if let Some(place) = key_and_slot(record) {
            self.push_at(place, record);
        }
    }

    fn push_at(&mut self, (key, slot): (Vec<u8>, i16), record: &[u8]) {
        let code = CodeRecord::parse(record);
        let link = code.and_then(CodeRecord::link);
        self.keys.push(key);
        self.slots.push(slot);
        let id = code.map(CodeRecord::id).or_else(|| note_id(record));
        self.ids.push(id.unwrap_or(PROVISIONAL_IDS) as i64);
        self.targets.push(link.map(target_column));
        self.folded_codes.push(code.and_then(folded_column));
        self.bodies.push(record.into());
        self.bytes += record.len();
        self.format = self.format.max(format_needed(record));
    }

    /// The domains that it has links in.
    pub fn domains(&self) -> Vec<i64> {
        let links = self.bodies.iter().filter_map(|body| CodeRecord::parse(body)?.link());
        Vec::from_iter(links.map(|link| link.domain().into()).collect::<HashSet<_>>())
    }

    pub fn len(&self) -> i64 {
        self.keys.len() as i64
    }

    pub fn columns(&self) -> [Param<'_>; 6] {
        [&self.keys, &self.slots, &self.ids, &self.targets, &self.folded_codes, &self.bodies]
    }
}

/// Rows on their way from one database to another, with their real IDs.
#[derive(Default)]
pub struct CopiedRows(WriteSet);

impl CopiedRows {
    pub fn push_record(&mut self, record: &[u8], id: i64) {
        self.0.push(record);
        self.0.ids.last_mut().into_iter().for_each(|last| *last = id);
    }

    /// Takes a row that starts with key, slot, ID, target, folded code and body.
    pub fn push_row(&mut self, row: &Row) {
        let WriteSet { keys, slots, ids, targets, folded_codes, bodies, .. } = &mut self.0;
        keys.push(row.get(0));
        slots.push(row.get(1));
        ids.push(row.get(2));
        targets.push(row.get(3));
        folded_codes.push(row.get(4));
        bodies.push(row.get(5));
    }

    pub fn store<E>(
        &self,
        query: impl FnOnce(&'static str, &[Param]) -> Result<Vec<Row>, E>,
    ) -> Result<(), E> {
        let token = &random::bytes::<16>()[..];
        let params = [&[&token as Param][..], &self.0.columns()].concat();
        query("select shorthop.take_over($1, $2, $3, $4, $5, $6, $7)", &params).map(drop)
    }
}

/// What a decision has read, as `shorthop.write` takes it.
#[derive(Default)]
pub struct ReadSet {
    keys: Vec<Vec<u8>>,
    targets: Vec<i64>,
    folded_codes: Vec<i64>,
    domains: Vec<Vec<u8>>,
}

impl ReadSet {
    pub fn of<'a>(all: impl IntoIterator<Item = &'a Dependency>) -> Self {
        let mut reads = Self::default();
        for read in all {
            match read {
                Dependency::Code(domain, code) => reads.keys.push(code_key(*domain, code)),
                Dependency::Spent(domain, code, _) => reads.keys.push(spent_key(*domain, code)),
                Dependency::Receipt(key) => reads.keys.push(prefixed_key(b'R', key)),
                Dependency::Folded(domain, folded) => {
                    reads.folded_codes.extend(folded_hashes(*domain, folded));
                }
                Dependency::Forwarders(domain, stem) => reads.folded_codes.extend([
                    forwarder_hash(*domain, stem),
                    folded_hash(*domain, stem),
                    folded_hash(*domain, &[stem, &b"/"[..]].concat()),
                ]),
                Dependency::Irregular(domain, stem) => {
                    reads.folded_codes.push(irregular_hash(*domain, stem));
                }
                Dependency::AnyLink(domain) => reads.domains.push(code_key(*domain, b"")),
                Dependency::Target(domain, owner, target) => {
                    reads.targets.push(target_hash(*domain, owner, target));
                }
            }
        }
        reads
    }

    pub fn columns(&self) -> [Param<'_>; 4] {
        [&self.keys, &self.targets, &self.folded_codes, &self.domains]
    }
}

/// Returns a record's key and slot, or `None` if the journal does not store its kind.
fn key_and_slot(record: &[u8]) -> Option<(Vec<u8>, i16)> {
    if let Some(record) = CodeRecord::parse(record) {
        let (domain, code) = (record.domain(), record.code());
        return Some((code_key(domain, code), slot_of_code(domain, code) as i16));
    }
    Some(match Meta::decode(record)? {
        Meta::Key(key) => (prefixed_key(b'K', &key.id.0.to_be_bytes()), CATALOG_SLOT),
        Meta::Domain(domain) => (prefixed_key(b'D', &domain.id.to_be_bytes()), CATALOG_SLOT),
        Meta::Patterns(patterns) => {
            (prefixed_key(b'P', &patterns.domain.to_be_bytes()), CATALOG_SLOT)
        }
        Meta::Files(files) => (prefixed_key(b'F', &files.domain.to_be_bytes()), CATALOG_SLOT),
        Meta::DefaultDomain(_) => (b"B".into(), CATALOG_SLOT),
        Meta::Secrets(_) => (SECRETS_KEY.into(), CATALOG_SLOT),
        Meta::Receipt(receipt) => (prefixed_key(b'R', &receipt.request.key), RECEIPT_SLOT),
        Meta::Note(note) => {
            let slot = |(domain, code): &(_, Code)| slot_of_code(*domain, code.as_bytes()) as i16;
            (note_key(&note), note.link.as_ref().map_or(NEWS_SLOT, slot))
        }
        Meta::Ban(ban) => (prefixed_key(b'X', &ban.link.to_be_bytes()), NEWS_SLOT),
        Meta::Unknown { name, .. } => (prefixed_key(b'U', &name), CATALOG_SLOT),
        _ => return None,
    })
}

/// Whether a log that holds `slots` gets this record and all that replace it. Receipts and spent visits
/// count as neither: one is always asked for, and the other can only rise.
pub fn is_followed_in(record: &[u8], slots: &Range<u16>) -> bool {
    key_and_slot(record).is_some_and(|(_, slot)| {
        slot == CATALOG_SLOT || u16::try_from(slot).is_ok_and(|it| slots.contains(&it))
    })
}

pub const SECRETS_KEY: &[u8] = b"S";

pub fn code_key(domain: DomainId, code: &[u8]) -> Vec<u8> {
    [b"L", &domain.to_be_bytes()[..], code].concat()
}

/// Returns the key of the latest [`Spent`] record of a link that has or had this code.
pub fn spent_key(domain: DomainId, code: &[u8]) -> Vec<u8> {
    [b"V", &domain.to_be_bytes()[..], code].concat()
}

/// Returns how the keys of a topic's notes start, or those of one link. `schema-2.sql` makes the same.
pub fn note_prefix(topic: Topic, link: Option<(DomainId, &Code)>) -> Vec<u8> {
    let link = link.map(|(domain, code)| [code_key(domain, code.as_bytes()), vec![0]].concat());
    prefixed_key(b"HEA"[topic as usize], &link.unwrap_or_default())
}

pub fn note_key(note: &Note) -> Vec<u8> {
    let link = note.link.as_ref().map(|(domain, code)| (*domain, code));
    [&note_prefix(note.topic, link), &note.key.number.to_be_bytes()[..]].concat()
}

fn prefixed_key(kind: u8, name: &[u8]) -> Vec<u8> {
    [&[kind], name].concat()
}

/// Returns a link's `target` column, which is never null. A link that cannot be live gets a hash of
/// its own, so that no search by target meets it.
fn target_column(link: LinkRef<'_>) -> i64 {
    match link.can_be_live() {
        true => target_hash(link.domain(), link.owner(), link.target()),
        false => dead_target_hash(&code_key(link.domain(), link.code())),
    }
}

/// Returns the `target` column of the row with this key, once only an edit can make its link live.
pub fn dead_target_hash(key: &[u8]) -> i64 {
    xxh3_64(key) as i64
}

/// Returns a record's `folded` column: the one hash by which it is found from other spellings.
pub fn folded_column(record: CodeRecord<'_>) -> Option<i64> {
    let (domain, code) = (record.domain(), record.code());
    if record.is_forwarder() && (!record.ignores_case() || has_odd_ending(code)) {
        Some(forwarder_hash(domain, &stem(code)))
    } else if record.ignores_case() {
        Some(folded_hash(domain, &fold(code)))
    } else {
        record.is_irregular().then(|| irregular_hash(domain, &stem(code)))
    }
}

/// Returns the `folded` column that version 0.1.0 gives a record.
pub fn released_folded_column(record: CodeRecord<'_>) -> Option<i64> {
    record.ignores_case().then(|| folded_hash(record.domain(), &fold(record.code())))
}

/// Whether a code ends in punctuation other than one slash, so that it cannot be told from its stem.
fn has_odd_ending(code: &[u8]) -> bool {
    !matches!(split_punctuation(code).1, b"" | b"/")
}

/// Returns the values of the `folded` column that a record which ignores case can have.
pub fn folded_hashes(domain: DomainId, folded: &[u8]) -> impl Iterator<Item = i64> + use<> {
    let as_forwarder = has_odd_ending(folded).then(|| forwarder_hash(domain, &stem(folded)));
    as_forwarder.into_iter().chain([folded_hash(domain, folded)])
}

fn forwarder_hash(domain: DomainId, stem: &[u8]) -> i64 {
    xxh3_64(&prefixed_key(b'F', &code_key(domain, stem))) as i64
}

pub fn irregular_hash(domain: DomainId, stem: &[u8]) -> i64 {
    xxh3_64(&prefixed_key(b'I', &code_key(domain, stem))) as i64
}

/// Hashes what `if_exists` compares. A collision only fetches a record that was not needed.
pub fn target_hash(domain: DomainId, owner: &str, target: &[u8]) -> i64 {
    xxh3_64(&[&domain.to_le_bytes(), owner.as_bytes(), b"\0", target].concat()) as i64
}

fn folded_hash(domain: DomainId, folded: &[u8]) -> i64 {
    xxh3_64(&code_key(domain, folded)) as i64
}

/// Returns the record in a row's `id` and `body` columns, with real link IDs.
pub fn record_from_row(row: &Row, id_column: usize, body_column: usize) -> Result<Vec<u8>> {
    let unreadable = || Error::Refused("it holds a record that this shorthop cannot read".into());
    let id = row.get::<_, i64>(id_column) as u64;
    let mut record: Vec<u8> = row.get(body_column);
    if framed(&record).map(<[u8]>::len) != Some(record.len()) || id >= PROVISIONAL_IDS {
        return Err(unreadable());
    }
    if format_needed(&record) > FORMAT_VERSION {
        return Err(Error::NewerFormat);
    }
    if CodeRecord::parse(&record).is_some() {
        set_id(&mut record, id);
        return Ok(record);
    }
    let mut meta = Meta::decode(&record).ok_or_else(unreadable)?;
    match &mut meta {
        Meta::Receipt(receipt) => renumber_receipt(receipt, id),
        Meta::Note(note) => note.key.id = id,
        Meta::Patterns(DomainPatterns { set, .. }) => {
            let mut patterns = set.patterns().to_vec();
            patterns.iter_mut().for_each(|pattern| renumber(&mut pattern.id, id));
            *set = PatternSet::new(patterns).into();
        }
        _ => return Ok(record),
    }
    record.clear();
    meta.encode(&mut record);
    Ok(record)
}

/// Replaces a provisional ID with the real one, given the first ID allocated to its batch.
pub fn renumber(id: &mut LinkId, first: LinkId) {
    *id = id.checked_sub(PROVISIONAL_IDS).map_or(*id, |offset| first + offset);
}

pub fn renumber_receipt(receipt: &mut Receipt, first: LinkId) {
    for row in &mut receipt.rows {
        if let ReceiptRow::Link { id, .. } = row {
            renumber(id, first);
        }
    }
}
