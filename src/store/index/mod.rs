//! All that is known from the log, in memory. [`Index::apply`] is the one way in which it changes,
//! for replay, commits and compaction alike.

pub mod bans;
pub mod by_expiry;
pub mod by_id;
pub mod by_owner;
pub mod by_stem;
mod by_target;
pub mod live_bytes;
pub mod notes;
pub mod prepare;
pub mod receipts;
pub mod replay;
pub mod table;
#[cfg(test)]
mod table_tests;
mod tree;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use borsh::{BorshDeserialize, BorshSerialize};
use rustc_hash::FxHashMap;

use self::bans::{Bans, StoredBan};
use self::by_expiry::ByExpiry;
use self::by_id::ById;
use self::by_owner::ByOwner;
use self::by_stem::ByStem;
use self::by_target::ByTarget;
use self::live_bytes::LiveBytes;
use self::notes::{NoteLocation, Notes};
use self::prepare::{PreparedCode, PreparedRecord};
use self::receipts::{ReceiptKey, ReceiptLocation, Receipts};
use self::table::{Seeds, Table};
use super::codes::UsedCodes;
use super::log::{FIRST_SEGMENT, Position, Segments};
use super::read_ahead::{bring_into_memory, start_reading};
use super::receipt::is_unexpired;
use super::record::{CodeRecord, Cursor, Kind, LinkRef, Meta, Secrets, Spent};
use super::{Ban, Catalog, DomainPatterns, Note, Receipt, ReceiptUsage, StoreOptions};
use crate::link::{DomainId, LinkId, Product, fold};
use crate::sys::clock::UnixSecs;

/// How a link leaves its owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    Deleted,
    GivenAway,
}

/// How many records ahead of the current one their table slots are prefetched.
const LOOKAHEAD: usize = 16;

/// A part of the index that may still be loading from a checkpoint. Its first use waits for that.
pub type Lazy<T> = LazyLock<T, Box<dyn FnOnce() -> T + Send>>;

pub struct Index {
    pub seeds: Seeds,
    pub segments: Arc<Segments>,
    pub exact: Table,
    pub folded: Option<Table>,
    /// The latest [`Spent`] record of each link, by its ID, unless the link's own record is newer.
    /// It gives workers the counts that `by_id` has.
    pub spent: Option<Table>,
    pub by_id: Lazy<ById>,
    pub by_owner: Lazy<ByOwner>,
    pub by_stem: Lazy<ByStem>,
    pub by_target: Lazy<ByTarget>,
    /// Kept only if expired links are purged.
    pub by_expiry: Option<Lazy<ByExpiry>>,
    /// The links in the trash, by when they were put there.
    pub trash: ByExpiry,
    /// Whether any code is or was that of a link with `match_query`.
    pub has_queries: bool,
    pub links_by_domain: FxHashMap<DomainId, u64>,
    /// How many links each product's API would hide.
    pub hidden_links: [u64; Product::ALL.len()],
    pub receipts: Lazy<Receipts>,
    pub notes: Lazy<Notes>,
    pub bans: Lazy<Bans>,
    pub receipt_room: ReceiptUsage,
    /// The latest time for which expired receipts were forgotten.
    pub receipts_swept_at: UnixSecs,
    /// The position and size of each record of an optional kind, by its name.
    pub unknown: HashMap<Vec<u8>, (Position, u64)>,
    pub catalog: Arc<Catalog>,
    pub secrets: Option<Secrets>,
    pub used_codes: UsedCodes,
    pub next_link_id: LinkId,
    pub log_start: u64,
    /// Only in a cluster.
    /// By the number of their database.
    pub cursors: Vec<Cursor>,
    /// How many links and tombstones there are.
    pub codes: u64,
    pub live_bytes: LiveBytes,
    pub shard_bits: u32,
}

/// What two indexes of one log must share for the parts of one to fit the other.
#[derive(Clone, Copy, BorshDeserialize, BorshSerialize)]
pub struct IndexLayout {
    pub seeds: Seeds,
    pub shard_bits: u32,
    pub has_expiries: bool,
}

impl IndexLayout {
    fn new(options: &StoreOptions) -> Self {
        let has_expiries = options.purge_expired_after.is_some();
        Self { seeds: Seeds::random(), shard_bits: options.shard_bits, has_expiries }
    }
}

/// The large parts other than the tables.
pub struct SecondaryIndexes {
    pub by_id: ById,
    pub by_owner: ByOwner,
    pub by_stem: ByStem,
    pub by_target: ByTarget,
    pub by_expiry: Option<ByExpiry>,
    pub receipts: Receipts,
    pub notes: Notes,
    pub bans: Bans,
}

/// The index's tables, with the same entries and room for more.
pub struct GrownTables {
    exact: Table,
    folded: Option<Table>,
    spent: Option<Table>,
}

impl Index {
    /// Returns an empty index with room for about `codes`.
    pub fn new(segments: &Arc<Segments>, layout: IndexLayout, codes: usize) -> Self {
        fn empty<T: Default + 'static>() -> Lazy<T> {
            Lazy::new(Box::new(T::default))
        }
        Self {
            seeds: layout.seeds,
            segments: Arc::clone(segments),
            exact: Table::new(layout.shard_bits, codes),
            folded: None,
            spent: None,
            by_id: empty(),
            by_owner: empty(),
            by_stem: empty(),
            by_target: Lazy::new(Box::new(move || ByTarget::with_capacity(codes))),
            by_expiry: layout.has_expiries.then(empty),
            trash: ByExpiry::default(),
            has_queries: false,
            links_by_domain: FxHashMap::default(),
            hidden_links: Default::default(),
            receipts: empty(),
            notes: empty(),
            bans: empty(),
            receipt_room: ReceiptUsage::default(),
            receipts_swept_at: 0,
            unknown: HashMap::new(),
            catalog: Arc::default(),
            secrets: None,
            used_codes: UsedCodes::default(),
            next_link_id: 1,
            log_start: FIRST_SEGMENT,
            cursors: Vec::new(),
            codes: 0,
            live_bytes: LiveBytes::default(),
            shard_bits: layout.shard_bits,
        }
    }

    pub fn layout(&self) -> IndexLayout {
        let has_expiries = self.by_expiry.is_some();
        IndexLayout { seeds: self.seeds, shard_bits: self.shard_bits, has_expiries }
    }

    pub fn tables(&self) -> [Option<&Table>; 3] {
        [Some(&self.exact), self.folded.as_ref(), self.spent.as_ref()]
    }

    /// The clones share nearly all their memory with the index, until that changes.
    pub fn clone_secondary(&self) -> SecondaryIndexes {
        SecondaryIndexes {
            by_id: self.by_id.clone(),
            by_owner: self.by_owner.clone(),
            by_stem: self.by_stem.clone(),
            by_target: self.by_target.clone(),
            by_expiry: self.by_expiry.as_deref().cloned(),
            receipts: self.receipts.clone(),
            notes: self.notes.clone(),
            bans: self.bans.clone(),
        }
    }

    /// Returns once the parts other than the tables are loaded. Call it before asking for the lock
    /// to write, as that would keep everybody waiting meanwhile.
    pub fn wait_for_secondary(&self) {
        let _ = (&*self.by_id, &*self.by_owner, &*self.by_stem, &*self.by_target, &*self.receipts);
        let _ = (self.by_expiry.as_deref(), &*self.notes, &*self.bans);
    }

    /// Applies records that lie in `self.segments`, and reports links that end or change hands.
    /// It reads the records that they replace, so call [`Self::preload`] before locking others out.
    pub fn apply(
        &mut self,
        prepared: Vec<PreparedRecord>,
        mut report: impl FnMut(LinkId, Departure),
    ) {
        let mut placed = Vec::with_capacity(prepared.len());
        for (index, entry) in prepared.iter().enumerate() {
            if let Some(PreparedRecord::Code(ahead)) = prepared.get(index + LOOKAHEAD) {
                self.exact.shard(ahead.code_hash).prefetch_for_insert(ahead.code_hash);
                ahead.link.inspect(|keys| self.by_target.prefetch(keys.target_hash));
            }
            match entry {
                PreparedRecord::Code(entry) => self.apply_code(entry, &mut placed, &mut report),
                PreparedRecord::Spent { at, spent } => {
                    self.by_id.put_all(&placed);
                    placed.clear();
                    self.apply_spent(*spent, *at);
                }
                PreparedRecord::Meta { at, bytes, meta } => self.apply_meta(meta, *at, *bytes),
            }
        }
        if !placed.is_empty() {
            self.by_id.put_all(&placed);
        }
    }

    /// Asks the disk for the records that `prepared` replaces, and does not wait for them.
    pub fn read_ahead(&self, prepared: &[PreparedRecord]) {
        let hashes = prepared.iter().filter_map(|entry| match entry {
            PreparedRecord::Code(new) => Some(new.code_hash),
            _ => None,
        });
        hashes.clone().for_each(|hash| self.exact.shard(hash).prefetch(hash));
        start_reading(&self.segments, hashes.flat_map(|hash| self.exact.candidates(hash)));
    }

    /// Does the slow part of applying `prepared`, which lies in `segments`, while others still read:
    /// brings every record that [`Self::apply`] will read into memory, compiles patterns, and splits
    /// the shards that would fill. Give the result to [`Self::grow`].
    pub fn preload(&self, prepared: &[PreparedRecord], segments: &Segments) -> GrownTables {
        self.wait_for_secondary();
        let mut reads = Vec::new();
        let (mut new_codes, mut new_folded, mut new_spent) = (Vec::new(), Vec::new(), Vec::new());
        for entry in prepared {
            match entry {
                PreparedRecord::Code(new) => {
                    let before = reads.len();
                    reads.extend(self.exact.candidates(new.code_hash));
                    new_codes.extend((reads.len() == before).then_some(new.code_hash));
                    if new.is_folded {
                        new_folded.extend(folded_hash(segments, new.position, self.seeds));
                    }
                }
                PreparedRecord::Spent { spent, .. } => new_spent.push(self.seeds.id(spent.id)),
                PreparedRecord::Meta { meta, .. } => {
                    if let Meta::Patterns(patterns) = &**meta {
                        patterns.set.compile();
                    }
                }
            }
        }
        bring_into_memory(segments, &reads);
        if let Some(spent) = &self.spent {
            let replaced = reads.iter().filter_map(|at| segments.code_record(*at));
            let ids = replaced.map(|old| self.seeds.id(old.id())).chain(new_spent.iter().copied());
            bring_into_memory(
                segments,
                &Vec::from_iter(ids.flat_map(|hash| spent.candidates(hash))),
            );
        }
        let grown = |table: &Table, hashes: &[u64]| {
            let mut table = table.clone();
            table.make_room(hashes);
            table
        };
        GrownTables {
            exact: grown(&self.exact, &new_codes),
            folded: self.folded.as_ref().map(|table| grown(table, &new_folded)),
            spent: self.spent.as_ref().map(|table| grown(table, &new_spent)),
        }
    }

    /// Takes the tables of a [`Self::preload`]. Nothing may have been applied since.
    pub fn grow(&mut self, GrownTables { exact, folded, spent }: GrownTables) {
        (self.exact, self.folded, self.spent) = (exact, folded, spent);
    }

    pub fn link(&self, id: LinkId) -> Option<LinkRef<'_>> {
        self.by_id.link(id, &self.segments)
    }

    /// Returns the link or tombstone that has this code.
    pub fn find(&self, domain: DomainId, code: &[u8]) -> Option<CodeRecord<'_>> {
        let positions = self.exact.candidates(self.seeds.code(domain, code));
        let record = positions
            .filter_map(|at| self.segments.code_record(at))
            .find(|record| record.is(domain, code))?;
        Some(record.with_spent(self.by_id.spent(record.id()).unwrap_or(0)))
    }

    /// Returns where the receipt for an idempotency key lies, unless it has expired.
    pub fn receipt_position(&self, key: [u8; 16], now: UnixSecs) -> Option<Position> {
        Some(self.receipts.get(&key).filter(|kept| is_unexpired(kept.at, now))?.position)
    }

    pub fn forget_receipts(&mut self, keys: &[ReceiptKey]) {
        for old in keys.iter().filter_map(|key| self.receipts.remove(key)) {
            self.live_bytes.remove(old.position, old.bytes.into());
        }
    }

    /// Returns how much smaller compaction would make the log.
    pub fn garbage_bytes(&self) -> u64 {
        let kept = self.live_bytes.total() + self.live_bytes.catalog();
        self.segments.total_bytes().saturating_sub(kept)
    }

    /// Returns records that rebuild the secrets, the catalog, the counters and the cursor.
    pub fn metadata_records(&self) -> impl Iterator<Item = Meta> {
        let keys = self.catalog.keys().cloned().map(Meta::Key);
        let domains = self.catalog.domains_with_deleted().cloned().map(Meta::Domain);
        let secrets = self.secrets.map(Meta::Secrets).into_iter();
        let patterns = self.catalog.all_patterns().cloned().map(Meta::Patterns);
        let files = self.catalog.all_files().cloned().map(Meta::Files);
        secrets
            .chain(keys)
            .chain(domains)
            .chain(patterns)
            .chain(files)
            .chain(self.counter_records())
    }

    /// Returns the records of [`Self::metadata_records`] that follow the keys and domains.
    pub fn counter_records(&self) -> impl Iterator<Item = Meta> {
        [Meta::DefaultDomain(self.catalog.default_domain()), Meta::LinkIdFloor(self.next_link_id)]
            .into_iter()
            .chain(self.used_codes.blocks().map(Meta::CodeBlock))
            .chain(self.cursors.iter().map(|cursor| Meta::Cursor(Some(cursor.clone()))))
    }

    /// Applies a link or tombstone. `placed` collects positions, to go into `by_id` together.
    fn apply_code(
        &mut self,
        new: &PreparedCode,
        placed: &mut Vec<(LinkId, Position)>,
        report: &mut impl FnMut(LinkId, Departure),
    ) {
        let old = self.exact.candidates(new.code_hash).find_map(|position| {
            let (old, new) =
                (self.segments.code_record(position)?, self.segments.code_record(new.position)?);
            old.is(new.domain(), new.code()).then(|| PreparedCode::of(old, position, self.seeds))
        });
        if let Some(old) = &old {
            self.exact.replace(new.code_hash, old.position, Some(new.position));
            self.live_bytes.remove(old.position, old.bytes.into());
        } else {
            self.exact.insert(new.code_hash, new.position);
            self.codes += 1;
        }
        self.live_bytes.add(new.position, new.bytes.into());
        self.next_link_id = self.next_link_id.max(new.id + 1);
        self.has_queries |= new.has_query;

        self.apply_folded(old.as_ref(), new);
        self.apply_stem(old.as_ref(), new);
        let old = old.as_ref().filter(|old| old.link.is_some());
        self.apply_secondary(old, new);
        // A tombstone counts by itself, as compaction may have dropped the link before its notes.
        let replaced = old.map(|old| old.id).filter(|id| *id != new.id);
        for id in replaced.into_iter().chain(new.link.is_none().then_some(new.id)) {
            for note in self.notes.remove_link(id) {
                self.live_bytes.remove(note.position, note.bytes.into());
            }
        }
        if let Some((table, old)) = self.spent.as_mut().zip(old)
            && let Some(position) = find_spent(table, &self.segments, self.seeds, old.id)
        {
            // Only now that the slots lead to the new record, which has the count.
            table.replace(self.seeds.id(old.id), position, None);
        }
        if let Some(old) = old.filter(|old| new.link.is_none() || old.id != new.id) {
            self.by_id.put_all(placed);
            placed.clear();
            self.by_id.remove(old.id);
            report(old.id, Departure::Deleted);
        } else if old
            .and_then(|old| old.link)
            .zip(new.link)
            .is_some_and(|(a, b)| a.owner_hash != b.owner_hash)
        {
            report(new.id, Departure::GivenAway);
        }
        if let Some(keys) = &new.link {
            self.by_owner.insert(keys.owner_hash, new.id);
            placed.push((new.id, new.position));
        }
        let links = self.links_by_domain.entry(new.domain).or_default();
        *links = *links + u64::from(new.link.is_some()) - u64::from(old.is_some());
    }

    /// Raises a link's count. If the link is unknown, it was deleted or its record comes later.
    fn apply_spent(&mut self, Spent { id, visits }: Spent, position: Position) {
        if self.by_id.get(id).is_none() || self.by_id.spent(id) > Some(visits) {
            return;
        }
        self.by_id.set_spent(id, visits);
        let (segments, seeds) = (&self.segments, self.seeds);
        let table = self.spent.get_or_insert_with(|| Table::new(self.shard_bits, 0));
        match find_spent(table, segments, seeds, id) {
            Some(old) => table.replace(seeds.id(id), old, Some(position)),
            None => table.insert(seeds.id(id), position),
        }
    }

    fn apply_folded(&mut self, old: Option<&PreparedCode>, new: &PreparedCode) {
        let if_folded = |entry: &PreparedCode| entry.is_folded.then_some(entry.position);
        let (was, is) = (old.and_then(if_folded), if_folded(new));
        let Some(either) = was.or(is) else { return };
        let Some(hash) = folded_hash(&self.segments, either, self.seeds) else { return };
        let table = self.folded.get_or_insert_with(|| Table::new(self.shard_bits, 0));
        match was {
            Some(was) => table.replace(hash, was, is),
            None => table.insert(hash, either),
        }
    }

    fn apply_stem(&mut self, old: Option<&PreparedCode>, new: &PreparedCode) {
        let with_stem = |entry: &PreparedCode| {
            let position = entry.has_stem_entry.then_some(entry.position)?;
            Some((self.segments.code_record(position)?, position))
        };
        if let Some((record, position)) = old.and_then(with_stem) {
            self.by_stem.remove(record, position, self.seeds);
        }
        if let Some((record, position)) = with_stem(new) {
            self.by_stem.insert(record, position, self.seeds);
        }
    }

    /// Moves a link within the indexes by target, by expiry and of the trash, and the counts of hidden links.
    fn apply_secondary(&mut self, old: Option<&PreparedCode>, new: &PreparedCode) {
        let target = |entry: &PreparedCode| {
            entry.link.map(|keys| (keys.target_hash, entry.id, keys.lifetime))
        };
        let (was, is) = (old.and_then(target), target(new));
        if was != is {
            was.inspect(|&(hash, id, lifetime)| self.by_target.remove(hash, id, lifetime));
            is.inspect(|&(hash, id, lifetime)| self.by_target.insert(hash, id, lifetime));
        }
        let hidden_by = |entry: &PreparedCode| entry.link?.hidden_by;
        old.and_then(hidden_by).inspect(|product| self.hidden_links[*product as usize] -= 1);
        hidden_by(new).inspect(|product| self.hidden_links[*product as usize] += 1);
        let trashed = |entry: &PreparedCode| Some((entry.link?.trashed_at?, entry.id));
        old.and_then(trashed).inspect(|(at, id)| self.trash.remove(*at, *id));
        trashed(new).inspect(|(at, id)| self.trash.insert(*at, *id));
        if let Some(by_expiry) = &mut self.by_expiry {
            let expiry = |entry: &PreparedCode| Some((entry.link?.expiry?, entry.id));
            old.and_then(expiry).inspect(|(at, id)| by_expiry.remove(*at, *id));
            expiry(new).inspect(|(at, id)| by_expiry.insert(*at, *id));
        }
    }

    pub fn apply_meta(&mut self, meta: &Meta, position: Position, bytes: usize) {
        match meta {
            Meta::Key(key) => {
                self.live_bytes.put_catalog_entry(Kind::Key, key.id.0, position, bytes as u64);
                Arc::make_mut(&mut self.catalog).put_key(key.clone());
            }
            Meta::Domain(domain) => {
                self.live_bytes.put_catalog_entry(Kind::Domain, domain.id, position, bytes as u64);
                Arc::make_mut(&mut self.catalog).put_domain(domain.clone());
            }
            Meta::Patterns(patterns) => {
                let DomainPatterns { domain, set, .. } = patterns;
                self.live_bytes.put_catalog_entry(Kind::Patterns, *domain, position, bytes as u64);
                let ends = set.patterns().iter().map(|pattern| pattern.id + 1);
                self.next_link_id = ends.fold(self.next_link_id, u64::max);
                Arc::make_mut(&mut self.catalog).put_patterns(patterns.clone());
            }
            Meta::Files(files) => {
                self.live_bytes.put_catalog_entry(
                    Kind::Files,
                    files.domain,
                    position,
                    bytes as u64,
                );
                Arc::make_mut(&mut self.catalog).put_files(files.clone());
            }
            Meta::DefaultDomain(id) => Arc::make_mut(&mut self.catalog).default_domain = *id,
            Meta::Secrets(secrets) => self.secrets = Some(*secrets),
            Meta::CodeBlock(block) => self.used_codes.add(block.clone()),
            Meta::LinkIdFloor(id) => self.next_link_id = self.next_link_id.max(*id),
            Meta::Receipt(receipt) => {
                let account = receipt.request.account;
                let kept =
                    ReceiptLocation { position, account, at: receipt.at, bytes: bytes as u32 };
                self.live_bytes.add(position, bytes as u64);
                if let Some(old) = self.receipts.insert(receipt.request.key, kept) {
                    self.live_bytes.remove(old.position, old.bytes.into());
                }
            }
            &Meta::Note(Note { topic, key, at, account, .. }) => {
                self.next_link_id = self.next_link_id.max(key.id + 1);
                self.live_bytes.add(position, bytes as u64);
                let kept = NoteLocation { position, at, account, bytes: bytes as u32 };
                let old = self.notes[topic].insert(key, kept);
                old.inspect(|old| self.live_bytes.remove(old.position, old.bytes.into()));
            }
            &Meta::DropNote(topic, key) => {
                let old = self.notes[topic].remove(key);
                old.inspect(|old| self.live_bytes.remove(old.position, old.bytes.into()));
            }
            Meta::Ban(Ban { link, targets }) => {
                let old = self.bans.remove(*link);
                old.inspect(|old| self.live_bytes.remove(old.position, old.bytes.into()));
                if !targets.is_empty() {
                    self.live_bytes.add(position, bytes as u64);
                    let (bytes, targets) = (bytes as u32, targets.clone());
                    self.bans.insert(*link, StoredBan { position, bytes, targets });
                }
            }
            Meta::Unknown { name, is_deletion, .. } => {
                self.unknown
                    .remove(name)
                    .inspect(|(at, bytes)| self.live_bytes.remove(*at, *bytes));
                if !is_deletion {
                    self.unknown.insert(name.clone(), (position, bytes as u64));
                    self.live_bytes.add(position, bytes as u64);
                }
            }
            Meta::LogStart(segment) => self.log_start = *segment,
            Meta::Cursor(None) => self.cursors.clear(),
            Meta::Cursor(Some(cursor)) => {
                match self.cursors.binary_search_by_key(&cursor.database, |it| it.database) {
                    Ok(place) => self.cursors[place] = cursor.clone(),
                    Err(place) => self.cursors.insert(place, cursor.clone()),
                }
            }
            Meta::Seal | Meta::Continued | Meta::Spent(_) => {}
        }
    }
}

/// Returns the receipt at a position that came from an index.
pub fn receipt_at(segments: &Segments, position: Position) -> Option<Receipt> {
    match Meta::decode(segments.record(position)?)? {
        Meta::Receipt(receipt) => Some(receipt),
        _ => None,
    }
}

/// Returns the note at a position that came from an index.
pub fn note_at(segments: &Segments, position: Position) -> Option<Note> {
    match Meta::decode(segments.record(position)?)? {
        Meta::Note(note) => Some(note),
        _ => None,
    }
}

fn folded_hash(segments: &Segments, position: Position, seeds: Seeds) -> Option<u64> {
    segments.code_record(position).map(|record| seeds.code(record.domain(), &fold(record.code())))
}

fn find_spent(table: &Table, segments: &Segments, seeds: Seeds, id: LinkId) -> Option<Position> {
    let spent_at = |position| segments.record(position).and_then(Spent::parse);
    table.candidates(seeds.id(id)).find(|at| spent_at(*at).is_some_and(|spent| spent.id == id))
}
