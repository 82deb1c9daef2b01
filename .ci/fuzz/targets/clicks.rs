//! The clicks reader takes any bytes, and damage never makes it report a total that was not written.

#![no_main]

use std::path::Path;

use shorthop::clicks::format::{self, Encoder};
use shorthop::limits::CLICKS_MAX;

type Totals = Vec<(u64, u64)>;

fn read(file: &[u8]) -> Totals {
    let mut totals = Vec::new();
    // A file that claims a newer format is refused, which is as good as empty here.
    let _ = format::read(file, Path::new("clicks"), |id, total| totals.push((id, total)));
    totals
}

/// A block with a sound checksum around any entries, which a fuzzer could not find by itself.
fn forged_block(entries: &[u8]) -> Vec<u8> {
    let mut sample = Encoder::default();
    sample.push(1, 1);
    let covered = [&(entries.len() as u32).to_le_bytes(), entries].concat();
    let checksum = xxhash_rust::xxh3::xxh3_64(&covered).to_le_bytes();
    [&sample.finish()[..4], &checksum, &covered].concat()
}

type Input<'a> = (Vec<Vec<(u32, u64)>>, Vec<(u16, u8)>, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let (flushes, flips, junk) = input;
    read(junk);
    let forged = read(&[format::header(), forged_block(junk)].concat());
    assert!(forged.iter().all(|&(_, total)| total <= CLICKS_MAX));

    let (mut file, mut written) = (format::header(), Totals::new());
    for flush in flushes {
        let (mut encoder, mut id) = (Encoder::default(), 0);
        for (step, total) in flush {
            id += u64::from(step) + 1;
            encoder.push(id, total & CLICKS_MAX);
            written.push((id, total & CLICKS_MAX));
        }
        file.extend(encoder.finish());
    }
    assert_eq!(read(&file), written);

    for (place, bits) in flips {
        let place = usize::from(place) % file.len();
        file[place] ^= bits;
    }
    let mut rest = written.iter();
    assert!(read(&file).iter().all(|total| rest.any(|wrote| wrote == total)), "an invented total");
});
