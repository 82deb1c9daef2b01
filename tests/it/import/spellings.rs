//! A file as people save or type it gives the same links as a clean one.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use shorthop::transfer::ReadOptions;

use super::reading::{read, try_read};

const CLEAN: &str = "code,url,title,clicks,created\n\
                     007,https://example.com/a,Café €5,1234,2024-08-15T19:03:00Z\n\
                     b,\"https://example.com/?p=1,2\",,0,\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn with_separator(separator: &str) -> String {
    CLEAN.replace(',', separator).replace(&format!("p=1{separator}2"), "p=1,2")
}

#[test]
fn every_spelling_gives_the_same_links() {
    let links = [
        json!({"url": "https://example.com/a", "alias": "007", "title": "Café €5", "clicks": 1234,
               "created_at": "2024-08-15T19:03:00Z"}),
        json!({"url": "https://example.com/?p=1,2", "alias": "b"}),
    ];
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,,\n  \n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.trim_end().to_owned(),
        format!(
            "Links\nExported from https://example.com, in May\nURL,https://example.com/\n\n{CLEAN}"
        ),
        format!("sep=;\n{}", with_separator(";")),
        with_separator("\t"),
        with_separator("|"),
        with_separator(", "),
        CLEAN.replace(
            "code,url,title,clicks,created",
            "Short Code , LONG_URL,Title,Clicks (all),createdAt",
        ),
        CLEAN.replace("1234", "\"1,234\""),
        CLEAN.replace("2024-08-15T19:03:00Z", "15.08.2024 19:03"),
        CLEAN.replace("2024-08-15T19:03:00Z", "\"Aug 15, 2024, 7:03 PM\""),
        CLEAN.replace("\nb,", "\ncode,url,title,clicks,created\nb,"),
    ];
    let encoded = [
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        encoding_rs::WINDOWS_1252.encode(CLEAN).0.into_owned(),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let read = read(&file);
        assert_eq!(
            (&read.links[..], &read.bad[..]),
            (&links[..], &[][..]),
            "{}",
            file.escape_ascii()
        );
    }
}

#[test]
fn an_accent_far_into_the_file_still_decides_its_encoding() {
    let file =
        format!("code,url\n{}é,https://example.com/\n", "e,https://example.com/é\n".repeat(12_000));
    assert_eq!(read(&file).links[12_000]["alias"], "é");
    let file = file.replace("/é", "/");
    assert_eq!(read(encoding_rs::WINDOWS_1252.encode(&file).0).links[12_000]["alias"], "é");
}

const SAMPLES: [&str; 11] = [
    include_str!("samples/bitly.csv"),
    include_str!("samples/cloudflare.csv"),
    include_str!("samples/kutt.json"),
    include_str!("samples/nginx.map"),
    include_str!("samples/_redirects"),
    include_str!("samples/vercel.json"),
    include_str!("samples/netlify.toml"),
    include_str!("samples/site.nginx"),
    include_str!("samples/site.apache"),
    include_str!("samples/site_redirects"),
    CLEAN,
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_is_reported_on_a_line_that_exists(
        sample in prop::sample::select(&SAMPLES[..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), "[\",;{}\\\\/:#$*%()<>=~?^ \t\né0T-]{0,2}"), 1..6),
    ) {
        let mut pieces: Vec<String> = sample.chars().map(String::from).collect();
        for (at, text) in edits {
            *at.get_mut(&mut pieces) = text;
        }
        let file = pieces.concat();
        for (line, _) in try_read(&file, ReadOptions::default()).map_or(Vec::new(), |read| read.bad) {
            prop_assert!((1..=file.lines().count() as u64).contains(&line), "line {line} of {file}");
        }
    }
}
