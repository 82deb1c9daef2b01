//! Every record that is not about one code. These are made of tagged fields alone.

use std::ops::Range;

use super::key::{decode_key, encode_key};
use super::note::{decode_ban, decode_note, encode_ban, encode_note, encode_note_key, kind_of};
use super::site::{decode_files, decode_patterns, encode_files, encode_patterns};
use super::{FRAME_BYTES, KIND_AT, Kind, frame, framed};
use crate::link::{Code, DomainId, Host, LinkId, Target};
use crate::store::{
    Account, Ban, Domain, DomainFiles, DomainPatterns, DomainSettings, ErrorKind, Idempotency, Key,
    Note, NoteKey, Receipt, ReceiptRow, Topic,
};
use crate::sys::tagged::{FIRST_OPTIONAL, FieldReader, FieldValue, FieldWriter};
use crate::sys::varint;

/// A domain's field: a host whose subdomains it serves.
pub(super) const WILDCARD_HOST: u8 = 11;
/// A cursor's field.
pub(super) const DATABASE: u8 = 8;
/// A receipt's field: the place of each row, as varints.
pub(super) const PLACES: u8 = 7;
const CACHE_SECONDS: u8 = 128;

/// The store's random keys, made once when it is first opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Secrets {
    /// The key of the permutation behind generated codes.
    pub codes: [u8; 32],
    pub hashes: [u8; 32],
}

/// How far a log has followed the journal in one of a cluster's databases.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// Counts from 0, in the order in which the databases were added.
    pub database: u16,
    pub journal: [u8; 16],
    /// The log has every record of `slots` up to this sequence number.
    pub sequence: u64,
    /// Identifies the journal's latest batch at that time. A journal without it has been rewound.
    pub token: [u8; 16],
    pub slots: Range<u16>,
}

/// A link's count of spent visits. It amends the link's latest record, and the next record of the
/// link includes it. So compaction never copies it, and it means nothing without its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spent {
    pub id: LinkId,
    pub visits: u64,
}

impl Spent {
    /// Reads the record at the start of `bytes`, without allocating.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let record = framed(bytes).filter(|record| record[KIND_AT] == Kind::Spent as u8)?;
        let f = FieldReader::new(&record[FRAME_BYTES..]);
        Some(Self { id: f.number(2)?, visits: f.number(4)? })
    }
}

#[derive(Clone, PartialEq, Eq)]
pub enum Meta {
    Key(Key),
    Domain(Domain),
    Patterns(DomainPatterns),
    Files(DomainFiles),
    DefaultDomain(DomainId),
    Secrets(Secrets),
    /// Counter values that are reserved for codes. The next block starts at the end of the latest.
    CodeBlock(Range<u64>),
    /// No new link may have a lower ID.
    LinkIdFloor(LinkId),
    Receipt(Receipt),
    /// Segments before this one may be gone.
    LogStart(u64),
    Seal,
    Continued,
    /// `None` once the node has left its cluster.
    Cursor(Option<Cursor>),
    Spent(Spent),
    Note(Note),
    /// It is never copied: compaction goes oldest first, so the note's record is gone before it.
    DropNote(Topic, NoteKey),
    Ban(Ban),
    /// A record of an optional kind, which this version keeps without understanding it. It
    /// replaces an earlier one with the same `name`: its kind and its field 1.
    Unknown {
        name: Vec<u8>,
        is_deletion: bool,
        record: Vec<u8>,
    },
}

impl Meta {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut put = |kind, write: &dyn Fn(&mut FieldWriter<'_>)| {
            frame(kind, out, |out| write(&mut FieldWriter(out)));
        };
        match self {
            Self::Key(key) => put(Kind::Key, &|f| encode_key(key, f)),
            Self::Domain(domain) => put(Kind::Domain, &|f| encode_domain(domain, f)),
            Self::Patterns(patterns) => put(Kind::Patterns, &|f| encode_patterns(patterns, f)),
            Self::Files(files) => put(Kind::Files, &|f| encode_files(files, f)),
            Self::DefaultDomain(id) => put(Kind::DefaultDomain, &|f| f.number(2, u64::from(*id))),
            Self::Secrets(secrets) => put(Kind::Secrets, &|f| {
                f.bytes(1, secrets.codes);
                f.bytes(3, secrets.hashes);
            }),
            Self::CodeBlock(block) => put(Kind::CodeBlock, &|f| {
                f.number(2, block.start);
                f.number(4, block.end);
            }),
            Self::LinkIdFloor(id) => put(Kind::LinkIdFloor, &|f| f.number(2, *id)),
            Self::Receipt(receipt) => put(Kind::Receipt, &|f| encode_receipt(receipt, f)),
            Self::LogStart(segment) => put(Kind::LogStart, &|f| f.number(2, *segment)),
            Self::Seal => put(Kind::Seal, &|_| {}),
            Self::Continued => put(Kind::Continued, &|_| {}),
            Self::Cursor(cursor) => {
                put(Kind::Cursor, &|f| cursor.iter().for_each(|cursor| encode_cursor(cursor, f)));
            }
            Self::Spent(spent) => put(Kind::Spent, &|f| {
                f.number(2, spent.id);
                f.number(4, spent.visits);
            }),
            Self::Note(note) => put(kind_of(note.topic), &|f| encode_note(note, f)),
            Self::DropNote(topic, key) => put(kind_of(*topic), &|f| encode_note_key(*key, f)),
            Self::Ban(ban) => put(Kind::Ban, &|f| encode_ban(ban, f)),
            Self::Unknown { record, .. } => out.extend_from_slice(record),
        }
    }

    /// Reads a [`framed`](super::framed) record. `None` for a link, a tombstone or a bad record.
    pub fn decode(record: &[u8]) -> Option<Self> {
        let f = FieldReader::new(record.get(FRAME_BYTES..)?);
        if record[KIND_AT] >= FIRST_OPTIONAL {
            let name = [&[record[KIND_AT]], f.get(1)?.bytes()].concat();
            return Some(Self::Unknown {
                name,
                is_deletion: f.count() == 1,
                record: record.into(),
            });
        }
        Some(match Kind::of(record)? {
            Kind::Link | Kind::Tombstone => return None,
            Kind::Key => Self::Key(decode_key(&f)?),
            Kind::Domain => Self::Domain(decode_domain(&f)?),
            Kind::Patterns => Self::Patterns(decode_patterns(&f)?),
            Kind::Files => Self::Files(decode_files(&f)?),
            Kind::DefaultDomain => Self::DefaultDomain(f.narrow(2)?),
            Kind::Secrets => Self::Secrets(Secrets { codes: f.array(1)?, hashes: f.array(3)? }),
            Kind::CodeBlock => Self::CodeBlock(f.number(2)?..f.number(4)?),
            Kind::LinkIdFloor => Self::LinkIdFloor(f.number(2)?),
            Kind::Receipt => Self::Receipt(decode_receipt(&f)?),
            Kind::LogStart => Self::LogStart(f.number(2)?),
            Kind::Seal => Self::Seal,
            Kind::Continued => Self::Continued,
            Kind::Cursor => Self::Cursor(decode_cursor(&f)),
            Kind::Spent => Self::Spent(Spent::parse(record)?),
            Kind::History => decode_note(Topic::History, &f)?,
            Kind::Feed => decode_note(Topic::Feed, &f)?,
            Kind::Report => decode_note(Topic::Reports, &f)?,
            Kind::Ban => Self::Ban(decode_ban(&f)?),
        })
    }
}

fn encode_cursor(cursor: &Cursor, f: &mut FieldWriter<'_>) {
    f.bytes(1, cursor.journal);
    f.number(2, cursor.sequence);
    f.bytes(3, cursor.token);
    f.number(4, u64::from(cursor.slots.start));
    f.number(6, u64::from(cursor.slots.end));
    f.number_unless(DATABASE, cursor.database.into(), 0);
}

fn decode_cursor(f: &FieldReader<'_>) -> Option<Cursor> {
    Some(Cursor {
        database: f.narrow(DATABASE).unwrap_or(0),
        journal: f.array(1)?,
        sequence: f.number(2)?,
        token: f.array(3)?,
        slots: f.narrow(4)?..f.narrow(6)?,
    })
}

fn encode_domain(domain: &Domain, f: &mut FieldWriter<'_>) {
    let settings = &domain.settings;
    f.number(2, u64::from(domain.id));
    f.bytes(3, domain.host.as_str());
    f.number(4, domain.version);
    f.each(5, settings.root_url.as_ref().map(Target::as_str));
    f.each(7, settings.not_found_url.as_ref().map(Target::as_str));
    f.each(9, settings.other_hosts.iter().map(Host::as_str));
    f.number_unless(10, domain.deleted.into(), 0);
    f.each(WILDCARD_HOST, settings.wildcard_hosts.iter().map(Host::as_str));
    f.number(CACHE_SECONDS, settings.cache_seconds.map(u64::from));
    f.0.extend_from_slice(&domain.unknown_fields);
}

fn decode_domain(f: &FieldReader<'_>) -> Option<Domain> {
    let target = |tag| f.get(tag).map(FieldValue::bytes).map(Target::from_stored);
    let hosts = |tag| f.all(tag).map(FieldValue::bytes).map(Host::from_stored).collect();
    Some(Domain {
        id: f.narrow(2)?,
        host: Host::from_stored(f.get(3)?.bytes()),
        version: f.number(4)?,
        settings: DomainSettings {
            root_url: target(5),
            not_found_url: target(7),
            other_hosts: hosts(9),
            wildcard_hosts: hosts(WILDCARD_HOST),
            cache_seconds: f.narrow(CACHE_SECONDS),
        },
        deleted: f.get(10).is_some(),
        unknown_fields: f.unknown(&[CACHE_SECONDS]),
    })
}

fn encode_receipt(receipt: &Receipt, f: &mut FieldWriter<'_>) {
    f.bytes(1, receipt.request.key);
    f.bytes(3, receipt.request.fingerprint);
    // A new tag would need format 2, while readers of format 1 pass over a repeated one.
    f.bytes(3, receipt.request.account.0.to_le_bytes());
    f.number(4, receipt.at);
    let mut bytes = Vec::new();
    for row in &receipt.rows {
        bytes.clear();
        encode_row(row, &mut FieldWriter(&mut bytes));
        f.bytes(5, &bytes);
    }
    if !receipt.places.is_empty() {
        let mut places = Vec::new();
        receipt.places.iter().for_each(|&place| varint::put(&mut places, place.into()));
        f.bytes(PLACES, &places);
    }
}

fn decode_receipt(f: &FieldReader<'_>) -> Option<Receipt> {
    let account = f.all(3).nth(1).and_then(|field| field.bytes().try_into().ok());
    let account = account.map(u64::from_le_bytes).map(Account).unwrap_or_default();
    let mut places = f.get(PLACES).map_or(&[][..], |field| field.bytes());
    Some(Receipt {
        places: std::iter::from_fn(|| varint::take(&mut places)).map(|it| it as u32).collect(),
        request: Idempotency { key: f.array(1)?, fingerprint: f.array(3)?, account },
        at: f.number(4)?,
        rows: f.all(5).map(|row| decode_row(row.bytes())).collect::<Option<_>>()?,
    })
}

/// The numbers under which a receipt's rows are stored.
const ROW_OK: u64 = 200;
const ROW_CREATED: u64 = 201;
const ROW_FAILURES: [(ErrorKind, u64); 8] = [
    (ErrorKind::Invalid, 400),
    (ErrorKind::Forbidden, 403),
    (ErrorKind::NotFound, 404),
    (ErrorKind::Conflict, 409),
    (ErrorKind::Stale, 412),
    (ErrorKind::TooLarge, 413),
    (ErrorKind::RateLimited, 429),
    (ErrorKind::Unavailable, 503),
];

fn encode_row(row: &ReceiptRow, f: &mut FieldWriter<'_>) {
    match row {
        ReceiptRow::Link { created, id, domain, code } => {
            f.number(2, if *created { ROW_CREATED } else { ROW_OK });
            f.number(4, *id);
            f.number(6, u64::from(*domain));
            f.bytes(7, code.as_str());
        }
        ReceiptRow::Unchanged => {
            f.number(2, ROW_OK);
            f.bytes(9, "");
        }
        ReceiptRow::Failed { kind, detail } => {
            f.number(2, ROW_FAILURES.iter().find(|it| it.0 == *kind).map(|it| it.1));
            f.bytes(9, detail);
        }
    }
}

fn decode_row(bytes: &[u8]) -> Option<ReceiptRow> {
    let f = FieldReader::new(bytes);
    Some(match (f.number(2)?, f.number(4)) {
        (number, Some(id)) => {
            let code = Code::from_stored(f.get(7)?.bytes());
            ReceiptRow::Link { created: number == ROW_CREATED, id, domain: f.narrow(6)?, code }
        }
        (ROW_OK, None) => ReceiptRow::Unchanged,
        (number, None) => {
            let known = ROW_FAILURES.iter().find(|it| it.1 == number);
            let kind = known.map_or(ErrorKind::Invalid, |it| it.0);
            ReceiptRow::Failed { kind, detail: f.get(9)?.text().into() }
        }
    })
}
