//! A random workload on the store and the clicks file, beside a plain model of what they must hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use shorthop::clicks::file::ClicksFile;
use shorthop::clicks::totals::ClickTotals;
use shorthop::link::{Code, Host, KeyId, Link, Schemes, Spec, Target, fold};
use shorthop::store::checkpoint::{CheckpointState, PendingCheckpoint};
use shorthop::store::*;

use super::disk::SimulatedDisk;

const NOW: u64 = 1_800_000_000;

/// Links are known by their titles, which are never used twice.
#[derive(Clone, Debug, Default, PartialEq)]
struct Contents {
    /// Target, version and spent visits.
    links: BTreeMap<String, (String, u64, u64)>,
    /// Whether each is revoked.
    keys: BTreeMap<u32, bool>,
    receipts: BTreeSet<u8>,
}

pub struct Model {
    random: Rng,
    acknowledged: Contents,
    /// What the store may hold instead, after a change whose fate it could not tell.
    in_doubt: Option<Contents>,
    /// Every link that was ever seen.
    seen: BTreeMap<String, Link>,
    /// By link ID: the clicks that were flushed, and those that were counted.
    clicks: BTreeMap<u64, (u64, u64)>,
    names: u32,
    /// How many recoveries replayed only a tail.
    pub resumptions: usize,
}

pub struct Running {
    pub engine: StoreEngine,
    file: ClicksFile,
    totals: Mutex<ClickTotals>,
    disk: SimulatedDisk,
    checkpoint: Option<PendingCheckpoint>,
}

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

pub fn options() -> StoreOptions {
    StoreOptions {
        segment_bytes: 700,
        shard_bits: 3,
        checkpoint_min_log_bytes: 0,
        ..StoreOptions::new(Host::parse("s.example").unwrap())
    }
}

pub fn spec(target: &str) -> Spec {
    Spec {
        key_id: Some(KeyId(1)),
        ..Spec::new(Target::parse(target, &Schemes::default()).unwrap(), "ann", NOW)
    }
}

impl Running {
    /// Begins a checkpoint, or writes the one that was begun some steps ago.
    fn advance_checkpoint(&mut self) {
        match self.checkpoint.take().map(|pending| pending.write(&false.into())) {
            None => self.checkpoint = self.engine.begin_checkpoint().ok(),
            Some(Ok(())) => self.engine.checkpoint_written(),
            Some(Err(_)) => {}
        }
    }
}

impl Model {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            acknowledged: Contents::default(),
            in_doubt: None,
            seen: BTreeMap::new(),
            clicks: BTreeMap::new(),
            names: 0,
            resumptions: 0,
        }
    }

    /// Opens the store and compares it with the model. `None` if a planned fault stopped that.
    pub fn recover(&mut self, disk: &SimulatedDisk) -> Result<Option<Running>, String> {
        if let Ok(Some(Inspection { checkpoint: CheckpointState::Faulty(cause), .. })) =
            inspect(disk, &options())
        {
            return Err(format!("the checkpoint is faulty: {cause}"));
        }
        let engine = match StoreEngine::open(Arc::new(disk.clone()), options()) {
            Ok(engine) => engine,
            Err(OpenError::Io { .. } | OpenError::Setup(_)) => return Ok(None),
            Err(error) => return Err(error.to_string()),
        };
        self.resumptions += usize::from(engine.tail_bytes() < engine.log_bytes());
        let found = self.contents(&engine)?;
        require!(
            found == self.acknowledged || Some(&found) == self.in_doubt.as_ref(),
            "found {found:?}, not {:?}",
            self.acknowledged
        );
        // Until the store has synced what it found, a power cut can still decide otherwise.
        let settled = engine.shared().status().disk == DiskState::Writable;
        if !settled {
            return Ok(None);
        }
        let snapshot = engine.shared().snapshot();
        let needs_format_2 = snapshot.catalog().keys().any(|key| !key.unknown_fields.is_empty());
        require!(!needs_format_2 || snapshot.format() == 2, "a format 1 log holds format 2");
        (self.acknowledged, self.in_doubt) = (found, None);
        snapshot.links().try_for_each(|link| self.see(link.to_link()))?;

        let shared = engine.shared();
        let (mut file, totals) =
            ClicksFile::open(Arc::new(disk.clone()), |id| shared.contains(id)).unwrap();
        file.rewrite_min_bytes = 0;
        for (id, (flushed, counted)) in self.clicks.iter().filter(|(id, _)| shared.contains(**id)) {
            let total = totals.get(*id);
            require!(
                (*flushed..=*counted).contains(&total),
                "link {id} has {total} clicks, not {flushed} to {counted}"
            );
        }
        Ok(Some(Running {
            engine,
            file,
            totals: Mutex::new(totals),
            disk: disk.clone(),
            checkpoint: None,
        }))
    }

    pub fn work(&mut self, running: &mut Running, steps: usize) -> Result<(), String> {
        for _ in 0..steps {
            match self.random.u8(..20) {
                _ if running.disk.is_stopped() => return Ok(()),
                0 => drop(running.engine.begin_compaction(NOW)),
                1..=4 if running.engine.is_compacting() => {
                    (0..3).for_each(|_| drop(running.engine.compact_step()))
                }
                5..=7 => self.click(running),
                8 if self.random.bool() => drop(running.engine.seal()),
                16.. => running.advance_checkpoint(),
                _ => self.commit(running)?,
            }
        }
        let shown = self.contents(&running.engine)?;
        require!(
            shown == self.acknowledged,
            "the running store shows {shown:?}, not {:?}",
            self.acknowledged
        );
        Ok(())
    }

    fn click(&mut self, running: &mut Running) {
        for _ in 0..4 {
            if let Some(link) = self.any_link(&self.acknowledged.clone()) {
                running.totals.lock().add(link.id, 1);
                let counted = &mut self.clicks.entry(link.id).or_default().1;
                *counted = running.totals.lock().get(link.id).max(*counted);
            }
        }
        if running.file.flush(&running.totals).is_ok() && !self.acknowledged.links.is_empty() {
            self.clicks
                .iter_mut()
                .for_each(|(id, clicks)| clicks.0 = running.totals.lock().get(*id));
        }
    }

    fn commit(&mut self, running: &mut Running) -> Result<(), String> {
        let mut next = self.acknowledged.clone();
        let mut aliases: BTreeSet<_> =
            next.links.keys().map(|title| self.seen[title].code.clone()).collect();
        let group: Vec<_> = (0..self.random.usize(1..4))
            .map(|_| self.transaction(&mut next, &mut aliases))
            .collect();
        let results =
            running.engine.commit(group.iter().map(|(transaction, _)| transaction.clone()));
        for (result, (_, takes_effect)) in results.into_iter().zip(group) {
            let outcome = match result {
                Ok(Committed::Decided(mut outcomes)) => outcomes.remove(0),
                Ok(Committed::Replayed(_)) => Outcome::Refused(Refusal::Stale),
                Err(cause) => {
                    if running.disk.is_stopped() || matches!(cause, Unavailable::ReadOnly(_)) {
                        self.in_doubt.get_or_insert(next);
                    }
                    return Ok(());
                }
            };
            require!(
                matches!(outcome, Outcome::Refused(_)) != takes_effect,
                "unexpected {outcome:?}"
            );
            if let Outcome::Created(link) = outcome {
                self.see(*link)?;
            }
        }
        self.acknowledged = next;
        Ok(())
    }

    /// A random change, already made in `next`, and whether it should take effect.
    fn transaction(
        &mut self,
        next: &mut Contents,
        aliases: &mut BTreeSet<Code>,
    ) -> (Transaction, bool) {
        self.names += 1;
        let target =
            format!("https://example.com/{}/{}", self.names, "x".repeat(self.random.usize(..90)));
        let change = match (self.random.u8(..12), self.any_link(next)) {
            (0..=1, Some(link)) => {
                next.links.insert(
                    title(&link),
                    (target.clone(), link.version + 1, link.spec.limits.spent),
                );
                let mut spec = Spec { target: spec(&target).target, ..link.spec.clone() };
                // As if the editor had read the link before its visits.
                spec.limits.spent = 0;
                Change::Replace(Box::new(Link { spec, ..link }))
            }
            (2..=3, Some(link)) => {
                next.links.remove(&title(&link));
                aliases.remove(&link.code);
                Change::Delete { domain: 0, code: link.code, id: link.id, version: link.version }
            }
            (4 | 10 | 11, Some(link)) => {
                next.links.get_mut(&title(&link)).unwrap().2 += 1;
                Change::Spend { domain: 0, code: link.code, id: link.id }
            }
            (5, _) => self.key_change(next),
            _ => return self.create(&target, next, aliases),
        };
        let author = matches!(&change, Change::Replace(link) if has_history(link))
            .then_some(Author::Anonymous);
        (Transaction { author, ..Transaction::new(vec![change], NOW) }, true)
    }

    fn key_change(&mut self, next: &mut Contents) -> Change {
        if let Some((id, revoked)) = next.keys.iter_mut().find(|(_, revoked)| !**revoked) {
            *revoked = true;
            return Change::RevokeKey(KeyId(*id));
        }
        next.keys.insert(self.names, false);
        Change::AddKey(Key {
            // Now and then a key needs format 2, so that crashes also hit the change of format.
            unknown_fields: if self.names.is_multiple_of(3) { Vec::new() } else { vec![200, 7] },
            ..Key::new(KeyId(self.names), "ann".into(), Role::Writer, NOW)
        })
    }

    fn create(
        &mut self,
        target: &str,
        next: &mut Contents,
        aliases: &mut BTreeSet<Code>,
    ) -> (Transaction, bool) {
        let alias = self
            .random
            .bool()
            .then(|| Code::parse(&format!("Alias{}", self.random.u8(..6))).unwrap());
        let receipt = (self.random.u8(..4) == 0).then(|| self.random.u8(..8));
        let mut spec = Spec { title: Some(format!("link {}", self.names)), ..spec(target) };
        spec.limits.max_clicks = Some(1000);
        spec.flags.ignore_case = self.random.bool();
        let takes_effect = receipt.is_none_or(|key| !next.receipts.contains(&key))
            && alias.clone().is_none_or(|alias| aliases.insert(alias));
        if takes_effect {
            next.links.insert(spec.title.clone().unwrap(), (target.into(), 1, 0));
            next.receipts.extend(receipt);
        }
        let idempotency = receipt.map(|key| Idempotency {
            key: [key; 16],
            fingerprint: [0; 16],
            account: Account::new(1, false),
        });
        (
            Transaction {
                idempotency,
                ..Transaction::new(vec![Create::new(0, alias, spec).into()], NOW)
            },
            takes_effect,
        )
    }

    fn any_link(&mut self, contents: &Contents) -> Option<Link> {
        let known: Vec<_> =
            contents.links.iter().filter(|(title, _)| self.seen.contains_key(*title)).collect();
        let (title, (_, version, spent)) = self.random.choice(known)?;
        let mut link = Link { version: *version, ..self.seen[title].clone() };
        link.spec.limits.spent = *spent;
        Some(link)
    }

    fn see(&mut self, link: Link) -> Result<(), String> {
        let generated = !link.code.as_str().starts_with("Alias");
        for (other_title, other) in &self.seen {
            let (same_id, same_code) = (other.id == link.id, other.code == link.code);
            if *other_title == title(&link) {
                require!(same_id && same_code, "{other:?} became {link:?}");
            } else {
                require!(
                    !(same_id || (same_code && generated)),
                    "issued twice: {other:?} and {link:?}"
                );
            }
        }
        self.seen.entry(title(&link)).or_insert(link);
        Ok(())
    }

    /// Reads by ID, and requires look-ups by code to agree.
    fn contents(&self, engine: &StoreEngine) -> Result<Contents, String> {
        let (snapshot, view) = (engine.shared().snapshot(), engine.shared().view());
        let links: Vec<Link> = snapshot.links().map(|link| link.to_link()).collect();
        for code in self.seen.values().chain(&links).map(|link| &link.code) {
            let listed = links.iter().find(|link| link.code == *code);
            let found = view.find(0, code.as_bytes()).map(|link| link.to_link());
            let folded = view.find_folded(0, &fold(code.as_bytes())).map(|link| link.id());
            require!(
                found.as_ref() == listed,
                "{code} leads to {found:?}, but {listed:?} is listed"
            );
            require!(
                folded == listed.filter(|link| link.spec.flags.ignore_case).map(|link| link.id),
                "{code} folded leads to {folded:?}"
            );
        }
        let kept: Vec<_> = engine.shared().with_notes(Topic::History, .., |notes| {
            notes.filter_map(|note| note.version()).map(|old| (old.id, old.version)).collect()
        });
        let recorded = links.iter().filter(|link| has_history(link));
        let replaced =
            Vec::from_iter(recorded.flat_map(|link| (1..link.version).map(|it| (link.id, it))));
        require!(kept == replaced, "the history has {kept:?}, not {replaced:?}");
        Ok(Contents {
            links: links
                .iter()
                .map(|link| {
                    (
                        title(link),
                        (link.spec.target.to_string(), link.version, link.spec.limits.spent),
                    )
                })
                .collect(),
            keys: snapshot
                .catalog()
                .keys()
                .map(|key| (key.id.0, key.revoked_at.is_some()))
                .collect(),
            receipts: (0..8)
                .filter(|key| engine.shared().receipt([*key; 16], NOW).is_some())
                .collect(),
        })
    }
}

fn title(link: &Link) -> String {
    link.spec.title.clone().unwrap()
}

/// Only some links' edits are recorded, so that a log still spends a while in format 1.
fn has_history(link: &Link) -> bool {
    title(link).ends_with(['0', '3', '6', '9'])
}
