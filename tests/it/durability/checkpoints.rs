//! A start from a checkpoint serves exactly what a replay of the whole log does.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use shorthop::link::fields::IfExists;
use shorthop::link::{Code, Host, Link, Spec, fold};
use shorthop::store::checkpoint::{CheckpointState, FILE_NAME};
use shorthop::store::disk::{Disk, read_whole};
use shorthop::store::*;

use super::disk::SimulatedDisk;
use super::find;
use super::model::{options, spec};

const NOW: u64 = 1_800_000_000;
const DAY: u64 = 86_400;
const CODES: usize = 150;

struct Rig {
    disk: SimulatedDisk,
    options: StoreOptions,
    engine: StoreEngine,
    random: Rng,
    now: u64,
}

/// Some differ from another only in case or in trailing punctuation.
fn code(number: usize) -> String {
    format!("{}{}{}", ["c", "C"][number % 2], number / 3, ["", "", "", "", "!"][number % 5])
}

impl Rig {
    fn new(seed: u64) -> Self {
        let (disk, purge_expired_after) = (SimulatedDisk::new(seed), Some(Duration::ZERO));
        let options = StoreOptions {
            segment_bytes: 8000,
            history_bytes: 100_000,
            purge_expired_after,
            ..options()
        };
        let engine = StoreEngine::open(Arc::new(disk.clone()), options.clone()).unwrap();
        Self { disk, options, engine, random: Rng::with_seed(seed), now: NOW }
    }

    fn reopen(&mut self) {
        self.engine = StoreEngine::open(Arc::new(self.disk.clone()), self.options.clone()).unwrap();
    }

    fn has_resumed(&self) -> bool {
        self.engine.tail_bytes() < self.engine.log_bytes()
    }

    fn commit(&mut self, changes: Vec<Change>) -> Result<Committed, Unavailable> {
        let key = self.random.bool().then(|| [self.random.u8(..40); 16]);
        let account = Account::new(1, false);
        let idempotency = key.map(|key| Idempotency { key, fingerprint: [0; 16], account });
        let author = self.random.bool().then_some(Author::Anonymous);
        let transaction =
            Transaction { idempotency, author, ..Transaction::new(changes, self.now) };
        self.engine.commit([transaction].into_iter()).remove(0)
    }

    fn find(&self, code: &str) -> Option<Link> {
        self.engine.shared().view().find(0, code.as_bytes()).map(LinkRef::to_link)
    }

    fn any_spec(&mut self) -> Spec {
        let random = &mut self.random;
        let mut spec = spec(&format!("https://secret.example/{}", random.u8(..4)));
        spec.owner = ["ann", "bob"][usize::from(random.u8(..9) == 0)].into();
        (spec.title, spec.tags) = (Some("secret title".into()), vec!["secret-tag".into()]);
        (spec.flags.ignore_case, spec.flags.forward_path) = (random.bool(), random.u8(..4) == 0);
        spec.flags.blocked = random.u8(..40) == 0;
        spec.flags.ban_target = spec.flags.blocked;
        spec.limits.max_clicks = random.bool().then_some(4);
        spec.limits.expires_at = (random.u8(..4) == 0).then(|| NOW + random.u64(..90) * DAY);
        spec
    }

    /// Makes changes of every kind, some of which are refused.
    fn work(&mut self, steps: usize) {
        for _ in 0..steps {
            let (code, spec) = (code(self.random.usize(..CODES)), self.any_spec());
            let changes = match (self.find(&code), self.random.u8(..40)) {
                (_, 0) => vec![Create::new(0, None, spec).into(); 70],
                (_, 1) => {
                    let host = Host::parse(&format!("d{}.example", self.random.u8(..3))).unwrap();
                    let settings = DomainSettings { root_url: Some(spec.target), ..<_>::default() };
                    vec![Change::PutDomain { host, settings, version: None }]
                }
                (None, _) => vec![Create::new(0, Code::parse(&code).ok(), spec).into()],
                (Some(Link { code, id, version, .. }), ..12) => {
                    vec![Change::Delete { domain: 0, code, id, version }]
                }
                (Some(Link { code, id, .. }), ..24) => vec![Change::Spend { domain: 0, code, id }],
                (Some(link), _) => vec![Change::Replace(Box::new(Link { spec, ..link }))],
            };
            self.commit(changes).unwrap();
            if self.random.u8(..20) == 0 {
                self.engine.drop_notes(&self.engine.due_notes(self.now), self.now);
            }
        }
    }

    /// Writes a checkpoint, with so many changes while it is under way.
    fn checkpoint(&mut self, steps: usize) {
        let pending = self.engine.begin_checkpoint().unwrap();
        self.work(steps);
        pending.write(&false.into()).unwrap();
        self.engine.checkpoint_written();
    }

    fn compact(&mut self) {
        self.engine.begin_compaction(self.now).unwrap();
        while self.engine.is_compacting() {
            self.engine.compact_step().unwrap();
        }
    }

    fn check(&self) -> CheckpointState {
        inspect(&self.disk, &StoreOptions::default()).unwrap().unwrap().checkpoint
    }

    fn replace_checkpoint(&self, bytes: &[u8]) {
        self.disk.create(FILE_NAME).unwrap().write_at(bytes, 0).unwrap();
    }

    /// Returns what each of the indexes answers.
    fn answers(&self) -> String {
        let (shared, view) = (self.engine.shared(), self.engine.shared().view());
        let by_id = Vec::from_iter(shared.snapshot().links().map(LinkRef::to_link));
        let by_code = Vec::from_iter((0..CODES).map(code).map(|code| {
            (self.find(&code), view.find_folded(0, &fold(code.as_bytes())).map(LinkRef::id))
        }));
        let mut by_owner = Vec::new();
        shared.scan_for(Some("bob"), None, |link| {
            by_owner.extend((link.owner() == "bob").then(|| link.id()));
            std::ops::ControlFlow::Continue(())
        });
        let due = self.engine.next_purge(NOW + 45 * DAY).map(|purge| purge.changes.len());
        let receipts = Vec::from_iter((0..40).map(|key| shared.receipt([key; 16], self.now)));
        let reuse = |number| {
            let create = Create::new(0, None, spec(&format!("https://secret.example/{number}")));
            Change::from(Create { if_exists: IfExists::Reject, ..create })
        };
        let mut dry_run = DryRun::new((0..4).map(reuse).collect(), NOW);
        let outcomes = std::iter::repeat_with(|| dry_run.step(shared)).flatten().next().unwrap();
        let exists = Vec::from_iter(outcomes.iter().map(|it| matches!(it, Outcome::Refused(_))));
        let domains = Vec::from_iter(view.catalog().domains());
        let notes =
            Topic::ALL.map(|topic| shared.with_notes(topic, .., |notes| Vec::from_iter(notes)));
        let counters = (self.engine.next_id_and_counter(), shared.status().links, notes);
        format!("{:?}", (by_id, by_code, by_owner, due, receipts, exists, domains, counters))
    }
}

#[test]
fn a_checkpoint_and_its_tail_give_what_the_running_store_had() {
    for seed in 0..4 {
        let mut rig = Rig::new(seed);
        for round in 0..5 {
            rig.work(120);
            if round == 2 {
                // It also forgets the receipts that have expired.
                rig.now += 2 * DAY;
                rig.compact();
                assert_eq!(rig.check(), CheckpointState::Absent);
            }
            rig.checkpoint([0, 60][round % 2]);
            rig.work([0, 0, 40][round % 3]);
            assert_eq!(rig.check(), CheckpointState::Sound, "seed {seed}, round {round}");
            let before = rig.answers();
            rig.reopen();
            assert!(rig.has_resumed());
            assert_eq!(rig.answers(), before, "seed {seed}, round {round}");
        }
    }
}

#[test]
fn a_checkpoint_holds_no_target_title_or_tag() {
    let mut rig = Rig::new(1);
    rig.work(300);
    assert!(rig.answers().contains("root_url: Some"));
    rig.checkpoint(0);
    assert_eq!(find(&read_whole(&rig.disk, FILE_NAME).unwrap(), "secret"), None);
}

#[test]
fn damage_anywhere_in_a_checkpoint_is_reported_and_changes_no_answer() {
    let mut rig = Rig::new(2);
    rig.work(100);
    rig.checkpoint(20);
    let (sound, answers) = (read_whole(&rig.disk, FILE_NAME).unwrap(), rig.answers());
    // Most of the file is one sketch, so the places are closer together towards both ends.
    let steps = std::iter::successors(Some(4), |at| Some(at + 9 + at / 2));
    let places = steps.take_while(|at| *at < sound.len()).flat_map(|at| [at, sound.len() - at]);
    let mut found_late = 0;
    for (at, is_cut) in places.zip([false, false, false, false, true].into_iter().cycle()) {
        let mut bytes = sound.clone();
        bytes[at] ^= 1;
        bytes.truncate(if is_cut { at } else { sound.len() });
        rig.replace_checkpoint(&bytes);
        assert!(matches!(rig.check(), CheckpointState::Faulty(_)), "at {at}");
        rig.reopen();
        assert_eq!(rig.answers(), answers, "at {at}");
        found_late += usize::from(rig.disk.open(FILE_NAME).is_ok());
        // The next one is made of the parts that stood in.
        rig.checkpoint(0);
        assert_eq!(rig.check(), CheckpointState::Sound, "at {at}");
    }
    assert!(found_late > 10, "{found_late}");
}

#[test]
fn a_checkpoint_of_another_history_of_the_same_log_is_ignored() {
    let (mut one, mut other) = (Rig::new(3), Rig::new(3));
    one.work(30);
    other.disk = SimulatedDisk::new(0);
    for name in one.disk.list().unwrap() {
        let bytes = read_whole(&one.disk, &name).unwrap();
        other.disk.create(&name).unwrap().write_at(&bytes, 0).unwrap();
    }
    other.reopen();
    // As after a restore. Both logs then have the same salt, sizes and sequence numbers.
    for (rig, alias) in [(&mut one, "left"), (&mut other, "else")] {
        let create = Create::new(0, Code::parse(alias).ok(), spec("https://example.com/"));
        rig.engine.commit([Transaction::new(vec![create.into()], NOW)].into_iter());
    }
    assert_eq!(one.engine.log_bytes(), other.engine.log_bytes());
    one.checkpoint(0);
    other.replace_checkpoint(&read_whole(&one.disk, FILE_NAME).unwrap());
    assert_eq!(other.check(), CheckpointState::Absent);
    other.reopen();
    assert!(!other.has_resumed() && other.find("else").is_some());
}

#[test]
fn a_start_replays_all_if_asked_to_or_if_the_log_is_small_or_an_index_is_missing() {
    let changes: [fn(&mut StoreOptions); 3] = [
        |options| options.rebuild = true,
        |options| options.checkpoint_min_log_bytes = 1 << 20,
        |options| options.purge_expired_after = Some(Duration::ZERO),
    ];
    for change in changes {
        let mut rig = Rig::new(4);
        rig.options.purge_expired_after = None;
        rig.reopen();
        rig.work(30);
        rig.checkpoint(0);
        rig.reopen();
        assert!(rig.has_resumed());
        change(&mut rig.options);
        rig.reopen();
        assert!(!rig.has_resumed() && rig.check() == CheckpointState::Absent);
    }
}

#[test]
fn no_change_is_decided_on_a_damaged_record_that_a_start_did_not_read() {
    let mut rig = Rig::new(5);
    let create = |alias, url| vec![Create::new(0, Code::parse(alias).ok(), spec(url)).into()];
    rig.commit(create("taken", "https://example.com/original")).unwrap();
    rig.work(30);
    rig.checkpoint(0);
    let holds_it =
        |name: String| Some((find(&read_whole(&rig.disk, &name).ok()?, "original")?, name));
    let (at, name) =
        (1..3).map(shorthop::store::log::segment::file_name).find_map(holds_it).unwrap();
    rig.disk.open(&name).unwrap().write_at(b"#", at as u64).unwrap();
    rig.reopen();
    rig.now += 2 * DAY;
    assert!(unless_damaged(|| rig.find("taken")).is_err());
    let group =
        ["free", "taken"].map(|it| Transaction::new(create(it, "https://example.com/"), NOW));
    let results = rig.engine.commit(group.into_iter());
    assert!(matches!(results[..], [Ok(_), Err(Unavailable::Damaged)]), "{results:?}");
    assert!(rig.find("free").is_some() && rig.find("taken").is_none());
}
