//! How codes are found, also by a cluster of any size. Its databases are played by a list of records.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::json;
use shorthop::cluster::databases_of;
use shorthop::limits::{LOOKUPS_PER_CHANGE, LOOKUPS_PER_TRANSACTION};
use shorthop::link::{AnyServer, Code};
use shorthop::pattern::CompiledPattern;
use shorthop::store::record::records;
use shorthop::store::upstream::{Premises, first_derived_code};
use shorthop::store::{Change, Committed, Create, Outcome, Refusal, Transaction};

use super::{NOW, Rig, create};

struct Cluster {
    rig: Rig,
    databases: usize,
    stored: Vec<Vec<u8>>,
    /// How often the database of a code was asked for.
    tries: Cell<usize>,
}

impl Cluster {
    fn of(databases: usize) -> Self {
        Self { rig: Rig::new(), databases, stored: Vec::new(), tries: Cell::new(0) }
    }

    fn put_patterns(&mut self, regexes: &[&str]) {
        let parse = |regex| {
            let json = serde_json::from_value(json!({"regex": regex, "redirect_status": 410}));
            CompiledPattern::parse(json.unwrap(), &AnyServer).unwrap().pattern
        };
        let version = self.rig.engine.shared().view().catalog().patterns_version(0);
        let patterns = regexes.iter().map(parse).collect();
        assert_eq!(
            self.rig.change(Change::PutPatterns { domain: 0, patterns, version }),
            Outcome::Done
        );
    }

    /// Commits a batch, each row in the database of its first code. Outcomes come by database.
    fn commit(&mut self, rows: Vec<Create>) -> Vec<Outcome> {
        let (secret, mut parts) = (self.rig.engine.shared().hash_secret(), BTreeMap::new());
        for row in rows {
            let first = first_derived_code(&secret, &row);
            let home =
                first.map_or(0, |it| databases_of(0, &it, self.databases)[self.databases - 1]);
            parts.entry(home).or_insert_with(Vec::new).push(row.into());
        }
        parts.into_iter().flat_map(|(database, part)| self.commit_part(database, part)).collect()
    }

    fn commit_part(&mut self, database: u8, part: Vec<Change>) -> Vec<Outcome> {
        let premises = Premises {
            fetched: &self.stored,
            crowded: &Default::default(),
            format: 2,
            history_room: 0,
            database,
            databases_of: &|domain, code| {
                self.tries.update(|tries| tries + 1);
                databases_of(domain, code, self.databases)
            },
        };
        let mut decided = self.rig.engine.speculate(&[Transaction::new(part, NOW)], premises, 0..0);
        self.stored.extend(records(&decided.records).map(|(_, record)| record.into()));
        let Ok(Committed::Decided(outcomes)) = decided.results.remove(0) else { panic!() };
        outcomes
    }

    /// Creates a link for each of 40 import keys, unless it has one. Returns their codes.
    fn import(&mut self, alter: impl Fn(&mut Create)) -> Vec<Code> {
        let mut import = |key| {
            let mut row = keyed(key);
            alter(&mut row);
            match self.commit(vec![row]).remove(0) {
                Outcome::Created(link) | Outcome::Reused(link) => link.code,
                other => panic!("{other:?}"),
            }
        };
        (0..40).map(&mut import).collect()
    }
}

fn keyed(key: usize) -> Create {
    let mut row = create("ann", None);
    row.spec.import_key = Some(format!("row-{key}"));
    row
}

fn trash(row: &mut Create) {
    row.spec.limits.trashed_at = Some(NOW);
}

#[test]
fn an_import_key_finds_its_link_behind_trashed_ones_at_every_later_size() {
    for sizes in [[1, 2, 128], [3, 4, 64], [63, 64, 128]] {
        let mut cluster = Cluster::of(sizes[0]);
        let trashed = [(); 2].map(|()| cluster.import(trash)).concat();
        let codes = cluster.import(|_| ());
        assert!(codes.iter().all(|code| !trashed.contains(code)));
        for size in sizes {
            cluster.databases = size;
            assert_eq!(cluster.import(|_| ()), codes, "{sizes:?}");
        }
    }
}

#[test]
fn an_import_key_finds_its_link_behind_a_pattern_at_every_later_size() {
    for (regex, before, after) in [("^/[^0-9]", 1, 3), ("^/[^0-9]", 5, 20), ("^/[^/]+$", 2, 3)] {
        let mut cluster = Cluster::of(before);
        cluster.put_patterns(&[regex]);
        let codes = cluster.import(|row| row.admin = true);
        cluster.databases = after;
        assert_eq!(cluster.import(|row| row.admin = true), codes, "{regex} {before}");
    }
}

#[test]
fn an_import_key_finds_its_link_among_many_databases_after_its_pattern_has_gone() {
    let mut cluster = Cluster::of(64);
    cluster.put_patterns(&["^/[0-9]"]);
    let secret = cluster.rig.engine.shared().hash_secret();
    let is_matched = |code: Code| code.as_bytes()[0].is_ascii_digit();
    let moved = (0..).map(keyed).filter(|it| is_matched(first_derived_code(&secret, it).unwrap()));
    let rows: Vec<_> = moved.take(40).collect();
    rows.iter().for_each(|row| drop(cluster.commit(vec![row.clone()])));
    cluster.put_patterns(&[]);
    cluster.databases = 70;
    let outcomes = rows.into_iter().flat_map(|row| cluster.commit(vec![row]));
    let found = outcomes.filter(|it| matches!(it, Outcome::Reused(_))).count();
    // The look-ahead misses one such link in 1,500.
    assert!(found >= 36, "{found}");
}

#[test]
fn the_codes_that_a_batch_tries_are_within_its_budget() {
    const ROWS: usize = 300;
    let budget = LOOKUPS_PER_TRANSACTION + ROWS * LOOKUPS_PER_CHANGE;
    let too_many = Outcome::Refused(Refusal::TooManyCodes);

    let mut cluster = Cluster::of(64);
    for _ in 0..40 {
        let mut row = keyed(0);
        trash(&mut row);
        cluster.commit(vec![row]);
    }
    cluster.tries.set(0);
    let outcomes = cluster.commit(vec![keyed(0); ROWS]);
    assert!(matches!(outcomes[0], Outcome::Created(_)) && outcomes[ROWS - 1] == too_many);
    assert!(cluster.tries.take() < 8 * budget);

    // Not even an admin's link takes an address from a pattern that leaves enough codes.
    cluster.put_patterns(&["^/[^0-9a-e]"]);
    let outcomes = cluster.commit(vec![Create { admin: true, ..create("ann", None) }; 2 * ROWS]);
    assert!(outcomes.contains(&too_many));
    let is_matched = |it: &&Outcome| match it {
        Outcome::Created(link) => !b"0123456789abcde".contains(&link.code.as_bytes()[0]),
        _ => false,
    };
    // For one link in 9,000, the samples suggest that it leaves none.
    assert!(outcomes.iter().filter(is_matched).count() < 6);
}

#[test]
fn patterns_that_match_no_code_cost_an_import_key_one_check() {
    for databases in [1, 3] {
        let mut cluster = Cluster::of(databases);
        let regexes = Vec::from_iter((0..100).map(|number| format!("^/old-{number}/")));
        cluster.put_patterns(&Vec::from_iter(regexes.iter().map(String::as_str)));
        let mut rows = Vec::from_iter((0..1000).map(keyed));
        rows.iter_mut().for_each(|row| row.spec.flags.forward_path = true);
        assert!(cluster.commit(rows).iter().all(|it| matches!(it, Outcome::Created(_))));
    }
}

#[test]
fn an_admins_batch_gets_its_codes_where_a_pattern_matches_them_all() {
    const ROWS: usize = 1000;
    for (databases, has_keys) in [(1, false), (1, true), (16, false), (16, true)] {
        let mut cluster = Cluster::of(databases);
        cluster.put_patterns(&["^/[^/]+$"]);
        let row = |key| if has_keys { keyed(key) } else { create("ann", None) };
        let refused = cluster.commit(vec![row(0)]);
        assert_eq!(refused, [Outcome::Refused(Refusal::AddressOfPattern)]);
        let rows = (0..ROWS).map(|key| Create { admin: true, ..row(key) });
        let outcomes = cluster.commit(rows.collect());
        assert!(outcomes.iter().all(|it| matches!(it, Outcome::Created(_))), "{databases}");
    }
}
