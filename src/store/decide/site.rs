//! Deciding changes to a domain's patterns and files.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::limits::{FILES_MAX, FILES_MAX_BYTES};
use crate::link::DomainId;
use crate::pattern::{Pattern, PatternSet};
use crate::store::overlay::Overlay;
use crate::store::record::Meta;
use crate::store::{ChangeResult, DomainFile, DomainFiles, DomainPatterns, Outcome, Refusal};

pub fn put_patterns(
    overlay: &mut Overlay,
    domain: DomainId,
    mut patterns: Vec<Pattern>,
    version: u64,
) -> ChangeResult {
    let catalog = overlay.catalog();
    catalog.domain(domain).ok_or(Refusal::NotFound)?;
    if catalog.patterns_version(domain) != version {
        return Err(Refusal::Stale);
    }
    let old = catalog.patterns(domain).into_iter().flat_map(PatternSet::patterns);
    let mut ids: HashMap<_, _> = old.rev().map(|old| (old.identity(), old.id)).collect();
    let kept: Vec<_> = patterns.iter().map(|new| ids.remove(&new.identity())).collect();
    drop(ids);
    for (pattern, id) in patterns.iter_mut().zip(kept) {
        pattern.id = id.unwrap_or_else(|| overlay.next_link_id());
    }
    let set = Arc::new(PatternSet::new(patterns));
    overlay.put(Meta::Patterns(DomainPatterns { domain, version: version + 1, set }));
    Ok(Outcome::Done)
}

pub fn put_file(
    overlay: &mut Overlay,
    domain: DomainId,
    path: String,
    file: Option<DomainFile>,
) -> ChangeResult {
    overlay.catalog().domain(domain).ok_or(Refusal::NotFound)?;
    let files = overlay.catalog().files(domain);
    let mut by_path: BTreeMap<_, _> =
        files.map(|(path, file)| (path.clone(), file.clone())).collect();
    let created = match file {
        Some(file) => by_path.insert(path, file).is_none(),
        None => by_path.remove(&path).map(|_| false).ok_or(Refusal::NotFound)?,
    };
    let bytes: usize = by_path.values().map(|file| file.body.len()).sum();
    if by_path.len() > FILES_MAX || bytes > FILES_MAX_BYTES {
        return Err(Refusal::TooManyFiles);
    }
    overlay.put(Meta::Files(DomainFiles { domain, by_path }));
    Ok(Outcome::File { created })
}

/// Removes the patterns and files of a domain that is being deleted.
pub fn clear(overlay: &mut Overlay, domain: DomainId) {
    if overlay.catalog().patterns(domain).is_some() {
        let version = overlay.catalog().patterns_version(domain) + 1;
        overlay.put(Meta::Patterns(DomainPatterns { domain, version, set: Arc::default() }));
    }
    if overlay.catalog().files(domain).next().is_some() {
        overlay.put(Meta::Files(DomainFiles { domain, by_path: BTreeMap::new() }));
    }
}
