//! Recovery and replay take any log. Records with sound checksums but any content never crash
//! them, and a damaged log is either refused or read as it stood after some whole batch.

#![no_main]

use std::sync::LazyLock;

use shorthop::link::{Code, Host, Link, Schemes, Spec, Target};
use shorthop::store::disk::{Disk, Folder};
use shorthop::store::log::{Batch, SegmentHeader, segment};
use shorthop::store::record::{self, FRAME_BYTES, Meta, Spent, encode_link, encode_tombstone};
use shorthop::store::{FORMAT_VERSION, StoreOptions, inspect};

const SALT: u64 = 0x5eed_5a17_0f1e_55ed;
/// The IDs of the live links before the first batch of [`history`], and after each.
const STATES: [&[u64]; 5] = [&[], &[1], &[1, 2], &[2], &[2, 3]];

/// Places in some bytes, each with the bits to flip there.
type Flips = Vec<(u16, u8)>;

fn link(id: u64) -> Link {
    let target = Target::parse("https://example.com/", &Schemes::any()).unwrap();
    let mut spec = Spec::new(target, "owner", 1);
    spec.title = Some("title".to_owned());
    spec.limits.max_clicks = Some(9);
    spec.tags = vec!["tag".to_owned()];
    Link { id, version: 1, domain: 0, code: Code::parse(&format!("code{id}")).unwrap(), spec }
}

/// The records of each batch.
fn history() -> [Vec<u8>; 4] {
    let mut records = [const { Vec::new() }; 4];
    encode_link(&link(1), None, &mut records[0]);
    encode_link(&link(2), None, &mut records[1]);
    encode_tombstone(&link(1), &mut records[2]);
    encode_link(&link(3), None, &mut records[3]);
    // For a link that is deleted later, one that is gone, one that is live and one that never was.
    for (batch, id) in [(1, 1), (3, 1), (3, 3), (3, 4)] {
        Meta::Spent(Spent { id, visits: 2 }).encode(&mut records[batch]);
    }
    records
}

fn log_of(batches: &[Vec<u8>], format: u32) -> Vec<u8> {
    let mut log =
        SegmentHeader { format, number: 1, first_sequence: 1, salt: SALT, codes: 0 }.encode();
    for (records, sequence) in batches.iter().zip(1..) {
        let mut batch = Batch::default();
        batch.out().extend_from_slice(records);
        log.extend_from_slice(batch.finish(SALT, sequence));
    }
    log
}

fn flip(bytes: &mut [u8], flips: &Flips) {
    for &(place, bits) in flips {
        bytes[usize::from(place) % bytes.len()] ^= bits;
    }
}

/// Replays `log` and decodes every link. `None` if it is refused.
fn live_ids(log: &[u8]) -> Option<Vec<u64>> {
    static FOLDER: LazyLock<Folder> = LazyLock::new(|| {
        let path = std::env::temp_dir().join(format!("shorthop-fuzz-{}", std::process::id()));
        Folder::create_and_lock(&path).unwrap()
    });
    let name = segment::file_name(1);
    FOLDER.create(&name).unwrap().write_at(log, 0).unwrap();
    let options =
        StoreOptions { shard_bits: 6, ..StoreOptions::new(Host::parse("localhost").unwrap()) };
    let found = inspect(&*FOLDER, &options).ok().flatten();
    let ids = found.map(|found| found.snapshot.links().map(|link| link.to_link().id).collect());
    FOLDER.remove(&name).unwrap();
    ids
}

libfuzzer_sys::fuzz_target!(|input: (Flips, u16, Vec<(u8, &[u8])>)| {
    let (flips, cut_bytes, forged) = input;
    let mut batches = history();
    let mut log = log_of(&batches, FORMAT_VERSION);
    let is_whole = flips.is_empty() && cut_bytes == 0;
    flip(&mut log, &flips);
    log.truncate(log.len() - usize::from(cut_bytes) % log.len());
    let ids = live_ids(&log);
    assert!(!is_whole || ids.as_deref() == STATES.last().copied(), "a sound log was misread");
    assert!(ids.is_none_or(|ids| STATES.contains(&&ids[..])), "a state that never was");

    // This time the damage comes before the checksums.
    flip(&mut batches[3], &flips);
    for (kind, body) in forged {
        let start = batches[3].len();
        record::frame(record::Kind::Link, &mut batches[3], |out| out.extend_from_slice(body));
        // Known, unknown and optional kinds.
        batches[3][start + FRAME_BYTES - 1] = kind & 0x8f;
    }
    for format in 1..=FORMAT_VERSION {
        live_ids(&log_of(&batches, format));
    }
});
