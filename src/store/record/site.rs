//! The records of a domain's patterns and of its files.

use std::sync::Arc;

use crate::link::rules::Conditions;
use crate::link::{QueryMerge, RedirectStatus};
use crate::pattern::{Pattern, PatternSet, PatternSource};
use crate::store::{DomainFile, DomainFiles, DomainPatterns, FileType};
use crate::sys::tagged::{FieldReader, FieldValue, FieldWriter};

const DOMAIN: u8 = 2;
const VERSION: u8 = 4;
/// Repeated: one pattern or one file, itself made of fields.
pub(super) const ITEM: u8 = 5;

// A pattern's fields.
const ID: u8 = 2;
const PATH: u8 = 3;
const REGEX: u8 = 5;
const URL: u8 = 7;
const STATUS: u8 = 8;
const FORWARD_QUERY: u8 = 10;
const QUERY_MERGE: u8 = 12;
const CONDITIONS: u8 = 13;
/// Both are repeated, in the same order.
const QUERY_NAME: u8 = 15;
const QUERY_VALUE: u8 = 17;
const SYNC: u8 = 19;

// A file's fields, besides `PATH`.
const FILE_TYPE: u8 = 4;
const BODY: u8 = 5;

pub(super) fn encode_patterns(patterns: &DomainPatterns, f: &mut FieldWriter<'_>) {
    f.number(DOMAIN, u64::from(patterns.domain));
    f.number(VERSION, patterns.version);
    patterns.set.patterns().iter().for_each(|it| f.nested(ITEM, |f| encode_pattern(it, f)));
}

fn encode_pattern(pattern: &Pattern, f: &mut FieldWriter<'_>) {
    let Pattern { id, source, query, conditions, url, status, forward_query, query_merge, sync } =
        pattern;
    f.number(ID, *id);
    match source {
        PatternSource::Path(path) => f.bytes(PATH, path),
        PatternSource::Regex(regex) => f.bytes(REGEX, regex),
    }
    f.each(URL, url);
    f.number(STATUS, u64::from(status.number()));
    f.number_unless(FORWARD_QUERY, (*forward_query).into(), 0);
    f.number_unless(QUERY_MERGE, *query_merge as u64, 0);
    f.each(CONDITIONS, Some(conditions).filter(|it| !it.is_empty()));
    f.each(QUERY_NAME, query.keys());
    f.each(QUERY_VALUE, query.values());
    f.each(SYNC, sync);
}

pub(super) fn decode_patterns(f: &FieldReader<'_>) -> Option<DomainPatterns> {
    let patterns = f.all(ITEM).map(decode_pattern).collect::<Option<_>>()?;
    let set = Arc::new(PatternSet::new(patterns));
    Some(DomainPatterns { domain: f.narrow(DOMAIN)?, version: f.number(VERSION)?, set })
}

/// Returns `None` if the pattern has anything that this version does not know.
pub(super) fn decode_pattern(item: FieldValue<'_>) -> Option<Pattern> {
    let f = item.nested();
    let (text, texts) =
        (|tag| f.text(tag).map(String::from), |tag| f.all(tag).map(|it| it.text().into()));
    let conditions = Conditions(f.get(CONDITIONS).map_or(&[], FieldValue::bytes));
    let known = [
        ID,
        PATH,
        REGEX,
        URL,
        STATUS,
        FORWARD_QUERY,
        QUERY_MERGE,
        CONDITIONS,
        QUERY_NAME,
        QUERY_VALUE,
        SYNC,
    ];
    (f.all_fields(|tag, _| known.contains(&tag)) && conditions.are_known()).then_some(Pattern {
        id: f.number(ID)?,
        source: text(PATH).map(PatternSource::Path).or(text(REGEX).map(PatternSource::Regex))?,
        query: texts(QUERY_NAME).zip(texts(QUERY_VALUE)).collect(),
        conditions: conditions.0.into(),
        url: text(URL),
        status: RedirectStatus::from_number(f.narrow(STATUS)?)?,
        forward_query: f.get(FORWARD_QUERY).is_some(),
        query_merge: *QueryMerge::ALL.get(f.narrow(QUERY_MERGE).unwrap_or(0_usize))?,
        sync: text(SYNC),
    })
}

pub(super) fn encode_files(files: &DomainFiles, f: &mut FieldWriter<'_>) {
    f.number(DOMAIN, u64::from(files.domain));
    for (path, DomainFile { file_type, body }) in &files.by_path {
        f.nested(ITEM, |f| {
            f.bytes(PATH, path);
            f.number(FILE_TYPE, *file_type as u64);
            f.bytes(BODY, body);
        });
    }
}

pub(super) fn decode_files(f: &FieldReader<'_>) -> Option<DomainFiles> {
    let by_path = f.all(ITEM).map(decode_file).collect::<Option<_>>()?;
    Some(DomainFiles { domain: f.narrow(DOMAIN)?, by_path })
}

/// Returns `None` if the file has anything that this version does not know.
pub(super) fn decode_file(item: FieldValue<'_>) -> Option<(String, DomainFile)> {
    let f = Some(item.nested()).filter(|f| f.all_fields(|tag, _| (PATH..=BODY).contains(&tag)))?;
    let file_type = *FileType::ALL.get(f.narrow::<usize>(FILE_TYPE)?)?;
    Some((f.text(PATH)?.into(), DomainFile { file_type, body: f.get(BODY)?.bytes().into() }))
}
