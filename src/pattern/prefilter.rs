//! Finds the few patterns that can match a path, in one pass over it.
//!
//! Nearly every pattern needs some literal text. Each is filed under the one that the fewest others
//! share, and a path's candidates are the patterns whose text it holds.

use std::collections::HashMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::link::split_punctuation;

/// A longer text is cut into pieces, each of which is needed too.
const LITERAL_MAX_BYTES: usize = 48;

/// Texts of which a matching path holds at least one. They are in lower case and end in no
/// punctuation, so a code holds one whenever any of the paths that lead to it does.
pub(super) type Literals = Vec<Vec<u8>>;

/// Returns every choice of [`Literals`] that a regex offers.
pub(super) fn required_literals(hir: &Hir) -> Vec<Literals> {
    let (mut found, mut run) = (Vec::new(), Vec::new());
    collect(hir, &mut run, &mut found);
    end_run(&mut run, &mut found);
    found
}

/// `run` is the literal text just before `hir`.
fn collect(hir: &Hir, run: &mut Vec<u8>, found: &mut Vec<Literals>) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => run.extend(literal.0.to_ascii_lowercase()),
        HirKind::Class(class) => match letter_in_either_case(class) {
            Some(letter) => run.push(letter),
            None => end_run(run, found),
        },
        HirKind::Capture(group) => collect(&group.sub, run, found),
        HirKind::Concat(parts) => parts.iter().for_each(|part| collect(part, run, found)),
        HirKind::Repetition(repeated) => {
            end_run(run, found);
            found.extend(
                (repeated.min > 0).then(|| required_literals(&repeated.sub)).into_iter().flatten(),
            );
        }
        HirKind::Alternation(branches) => {
            end_run(run, found);
            let best = |branch| required_literals(branch).into_iter().max_by_key(shortest);
            found.extend(
                branches.iter().map(best).collect::<Option<Vec<_>>>().map(|it| it.concat()),
            );
        }
    }
}

fn end_run(run: &mut Vec<u8>, found: &mut Vec<Literals>) {
    let pieces = run.chunks(LITERAL_MAX_BYTES).map(|piece| split_punctuation(piece).0);
    found.extend(pieces.filter(|piece| !piece.is_empty()).map(|piece| vec![piece.to_vec()]));
    run.clear();
}

fn letter_in_either_case(class: &Class) -> Option<u8> {
    let Class::Bytes(class) = class else { return None };
    let [upper, lower] = class.ranges() else { return None };
    let is_pair =
        upper.len() + lower.len() == 2 && upper.start().eq_ignore_ascii_case(&lower.start());
    is_pair.then_some(lower.start())
}

fn shortest(literals: &Literals) -> usize {
    literals.iter().map(Vec::len).min().unwrap_or(0)
}

#[derive(Debug)]
pub(super) struct Prefilter {
    searcher: AhoCorasick,
    /// For each of the searcher's texts, the patterns that are filed under it.
    filed: Vec<Vec<u32>>,
    /// The patterns that need no text.
    always: Vec<u32>,
    /// The patterns that are filed under a text whose other cases the searcher does not know.
    pub outside_ascii: Vec<u32>,
}

impl Prefilter {
    /// Takes each pattern's choices, in order.
    pub fn new<'a>(patterns: impl Iterator<Item = &'a [Literals]> + Clone) -> Self {
        let mut users: HashMap<&[u8], usize> = HashMap::new();
        patterns.clone().flatten().flatten().for_each(|text| *users.entry(text).or_default() += 1);
        let (mut filed, mut always) = (HashMap::<&[u8], Vec<u32>>::new(), Vec::new());
        for (choices, number) in patterns.zip(0..) {
            let cost = |it: &&Literals| {
                let sharers = it.iter().map(|text| users[&text[..]]).max();
                (sharers, std::cmp::Reverse(shortest(it)))
            };
            match choices.iter().min_by_key(cost) {
                Some(texts) => {
                    texts.iter().for_each(|it| filed.entry(it).or_default().push(number))
                }
                None => always.push(number),
            }
        }
        let outside_ascii = filed.iter().filter(|(text, _)| !text.is_ascii());
        let outside_ascii = outside_ascii.flat_map(|(_, numbers)| numbers).copied().collect();
        let (texts, filed): (Vec<_>, _) = filed.into_iter().unzip();
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::ContiguousNFA));
        let searcher = builder.build(texts).expect("a domain's patterns are far too small to fail");
        Self { searcher, filed, always, outside_ascii }
    }

    /// Sets `out` to the patterns that may match a decoded path, in order.
    pub fn candidates(&self, path: &[u8], out: &mut Vec<u32>) {
        out.clear();
        out.extend(self.searcher.find_overlapping_iter(path).map(|it| it.pattern().as_u32()));
        out.sort_unstable();
        out.dedup();
        let texts = out.len();
        for at in 0..texts {
            let patterns = &self.filed[out[at] as usize];
            out.extend(patterns);
        }
        out.drain(..texts);
        out.extend(&self.always);
        out.sort_unstable();
        out.dedup();
    }
}
