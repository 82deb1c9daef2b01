//! The writer's decisions, without a server: whose addresses a change takes, and what it may cost.

mod codes;

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use shorthop::limits::{LOOKUPS_PER_TRANSACTION, SIMILAR_FORWARDERS_MAX};
use shorthop::link::fields::IfExists;
use shorthop::link::*;
use shorthop::store::disk::Folder;
use shorthop::store::*;

const NOW: u64 = 1000;

struct Rig {
    engine: StoreEngine,
    _folder: tempfile::TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let disk = Arc::new(Folder::create_and_lock(folder.path()).unwrap());
        let options = StoreOptions::new(Host::parse("s.test").unwrap());
        Self { engine: StoreEngine::open(disk, options).unwrap(), _folder: folder }
    }

    fn commit(&mut self, changes: impl IntoIterator<Item = Change>) -> Vec<Outcome> {
        let transaction = Transaction::new(changes.into_iter().collect(), NOW);
        match self.engine.commit([transaction].into_iter()).remove(0) {
            Ok(Committed::Decided(outcomes)) => outcomes,
            other => panic!("{other:?}"),
        }
    }

    fn change(&mut self, change: impl Into<Change>) -> Outcome {
        self.commit([change.into()]).remove(0)
    }

    fn link(&self, code: &Code) -> Option<Link> {
        self.engine.shared().view().find(0, code.as_bytes()).map(LinkRef::to_link)
    }

    /// The link that a visit to each path finds.
    fn resolve(&self, paths: &[String]) -> Vec<Option<Link>> {
        let (view, mut resolver) = (self.engine.shared().view(), Resolver::default());
        paths
            .iter()
            .map(|path| {
                let (path, query) =
                    path.split_once('?').map_or((&**path, None), |it| (it.0, Some(it.1)));
                Some(
                    resolver
                        .resolve(&shorthop::store::Lookup::blocking(&view), 0, path, query)?
                        .link
                        .to_link(),
                )
            })
            .collect()
    }
}

fn create(owner: &str, alias: Option<&str>) -> Create {
    let target = Target::parse("https://example.com/", &Schemes::default()).unwrap();
    let spec = Spec { key_id: Some(KeyId(1)), ..Spec::new(target, owner, NOW) };
    Create::new(0, alias.map(|alias| Code::parse_any(alias).unwrap()), spec)
}

fn delete(link: Link) -> Change {
    Change::Delete { domain: 0, code: link.code, id: link.id, version: link.version }
}

/// Every spelling of a few words, with each of `endings`.
fn spellings(round: u64, endings: &[&str]) -> Vec<String> {
    let [lower, upper] = [["a", "A"], ["é", "É"], ["a", "A"]][round as usize % 3];
    let words = [lower, upper].map(|word| format!("{round}{word}"));
    let starts =
        words.iter().flat_map(|word| ["", "/b", "/B", "!/b"].map(|it| format!("{word}{it}")));
    starts.flat_map(|start| endings.iter().map(move |end| format!("{start}{end}"))).collect()
}

/// Each round has codes of its own. An admin first stores overlapping links, as could be done before
/// addresses were checked; then owners try anything, while the admin blocks and deletes.
#[test]
fn no_owner_moves_a_foreign_address_or_revives_a_blocked_one() {
    let rounds = std::env::var("ADDRESS_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let (mut rig, mut accepted, mut refused) = (Rig::new(), 0, 0);
    for round in 0..rounds {
        let mut random = Rng::with_seed(round);
        let mut codes = spellings(round, &["", "", "/", "!", "?q"]);
        random.shuffle(&mut codes);
        codes.truncate(8);
        let paths =
            spellings(round, &["", "/", "!", "!/", "/,", ",", "/z", "!/z", "?q", "?Q", "!?q"]);
        let (mut before, mut closed) = (rig.resolve(&paths), HashSet::new());
        let mut history = Vec::new();
        for step in 0..30 {
            let owner = random.choice(["ann", "ann", "bob", "bob", ANONYMOUS]).unwrap();
            let mut new = create(owner, Some(random.choice(&codes).unwrap()));
            (new.spec.flags.forward_path, new.spec.flags.ignore_case) =
                (random.bool() && !new.alias.as_ref().unwrap().has_query(), random.bool());
            let (code, flags) = (new.alias.clone().unwrap(), new.spec.flags);
            let is_early = step < round % 4;
            let (by, change) = match (rig.link(&code), random.u8(..8)) {
                (None, _) => {
                    let by = if is_early { "admin" } else { owner };
                    (by.to_owned(), Create { admin: is_early, ..new }.into())
                }
                (Some(link), _) if link.spec.flags.blocked => ("admin".into(), delete(link)),
                (Some(mut link), 0) if !is_early => {
                    link.spec.flags.blocked = true;
                    ("admin".into(), Change::Replace(link.into()))
                }
                (Some(mut link), 4) => {
                    let trashed_at = &mut link.spec.limits.trashed_at;
                    *trashed_at = trashed_at.xor(Some(NOW));
                    (link.spec.owner.clone(), Change::ReplaceOwn(link.into()))
                }
                (Some(link), 1..4) => (link.spec.owner.clone(), delete(link)),
                (Some(mut link), _) => {
                    link.spec.flags = flags;
                    (link.spec.owner.clone(), Change::ReplaceOwn(link.into()))
                }
            };
            if matches!(rig.change(change), Outcome::Refused(_)) {
                refused += 1;
                continue;
            }
            accepted += 1;
            let now = rig.link(&code).map(|link| {
                let Flags { blocked, forward_path, ignore_case, .. } = link.spec.flags;
                let trashed = link.spec.limits.trashed_at.is_some();
                format!("of {}, {blocked} blocked, {forward_path} below, {ignore_case} any case, {trashed} trashed", link.spec.owner)
            });
            history.push(format!("{by}: {code} {}", now.unwrap_or_default()));
            let after = rig.resolve(&paths);
            for (path, (was, is)) in paths.iter().zip(before.iter().zip(&after)) {
                let is_blocked = |link: &Link| link.spec.flags.blocked;
                if was.as_ref().is_some_and(is_blocked) && is.is_none() {
                    closed.insert(path);
                }
                let is_foreign = |link: &Link| {
                    link.code != code
                        && (is_blocked(link) || link.spec.owner != by || by == ANONYMOUS)
                };
                let moved = by != "admin" && was.as_ref().is_some_and(is_foreign) && was != is;
                let revived = (closed.contains(path) || was.as_ref().is_some_and(is_blocked))
                    && is.as_ref().is_some_and(|link| !is_blocked(link));
                assert!(!moved && !revived, "{path} (moved: {moved}) after {history:#?}");
            }
            before = after;
        }
    }
    assert!(accepted > 10 * rounds && refused > 2 * rounds, "{accepted} and {refused}");
}

#[test]
fn deleting_a_forwarder_does_not_free_the_addresses_of_a_deleted_blocked_one() {
    let mut rig = Rig::new();
    for (owner, code, blocked) in [("ann", "docs/", true), ("bob", "docs", false)] {
        let mut new = Create { admin: true, ..create(owner, Some(code)) };
        (new.spec.flags.forward_path, new.spec.flags.blocked) = (true, blocked);
        let Outcome::Created(link) = rig.change(new) else { panic!() };
        rig.change(delete(*link));
    }
    let outcome = rig.change(create("bob", Some("docs/a")));
    assert!(matches!(outcome, Outcome::Refused(Refusal::AddressBlocked)), "{outcome:?}");
}

#[test]
fn a_link_in_the_trash_does_not_let_a_query_past_a_blocked_forwarder() {
    let mut rig = Rig::new();
    let [mut above, mut page] =
        ["docs", "docs/a"].map(|code| Create { admin: true, ..create("ann", Some(code)) });
    (above.spec.flags.forward_path, above.spec.flags.blocked) = (true, true);
    page.spec.limits.trashed_at = Some(NOW);
    rig.commit([above.into(), page.into()]);
    let outcome = rig.change(create("ann", Some("docs/a?q")));
    assert!(matches!(outcome, Outcome::Refused(Refusal::AddressBlocked)), "{outcome:?}");
}

#[test]
fn a_generated_code_that_would_take_an_address_is_skipped() {
    let mut rig = Rig::new();
    let (_, counter) = rig.engine.next_id_and_counter();
    let permutation = Permutation::new(&rig.engine.secrets().unwrap().codes);
    let mut similar = create("ann", Some(&format!("{}/", permutation.code(counter))));
    similar.spec.flags.forward_path = true;
    rig.change(similar);
    let Outcome::Created(link) = rig.change(create("bob", None)) else { panic!() };
    assert_eq!(link.code, permutation.code(counter + 1));
}

/// More links to one target than a change may look at, each altered by `alter`.
fn crowd(rig: &mut Rig, alter: impl Fn(usize, &mut Spec)) {
    rig.commit((0..LOOKUPS_PER_TRANSACTION + 500).map(|number| {
        let mut new = Create { admin: true, ..create("ann", Some(&format!("c{number}"))) };
        alter(number, &mut new.spec);
        new.into()
    }));
}

fn unless_exists() -> Create {
    Create { if_exists: IfExists::Reject, ..create("ann", Some("only")) }
}

#[test]
fn reject_is_exact_among_any_number_of_dead_links() {
    let kinds: [fn(&mut Spec); 3] = [
        |spec| spec.flags.active = false,
        |spec| spec.limits.expires_at = Some(NOW),
        |spec| (spec.limits.max_clicks, spec.limits.spent) = (Some(1), 1),
    ];
    for kill in kinds {
        let mut rig = Rig::new();
        crowd(&mut rig, |number, spec| match number {
            0 => spec.limits.expires_at = Some(NOW + 1),
            _ => kill(spec),
        });
        let live = rig.link(&Code::parse("c0").unwrap()).unwrap();
        let exists = Refusal::TargetExists(live.code.clone());
        assert_eq!(rig.change(unless_exists()), Outcome::Refused(exists));
        rig.change(delete(live));
        assert!(matches!(rig.change(unless_exists()), Outcome::Created(_)));
    }
}

#[test]
fn a_search_past_its_budget_is_refused_and_spares_the_next_change() {
    let mut rig = Rig::new();
    crowd(&mut rig, |_, spec| spec.limits.starts_at = Some(NOW + 1));
    let outcomes = rig.commit([unless_exists(), create("ann", Some("a/b"))].map(Change::from));
    assert!(matches!(
        outcomes[..],
        [Outcome::Refused(Refusal::TooManyLookups), Outcome::Created(_)]
    ));
}

#[test]
fn an_owner_cannot_store_endless_variants_of_one_forwarder() {
    let outcomes = Rig::new().commit(case_variants(b"forward").into_iter().map(|alias| {
        let mut new = create("ann", Some(str::from_utf8(&alias).unwrap()));
        new.spec.flags.forward_path = true;
        new.into()
    }));
    let made = outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Created(_)));
    assert_eq!(made.count(), SIMILAR_FORWARDERS_MAX + 1);
}
