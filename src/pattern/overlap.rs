//! Tells whether a pattern matches any of the endlessly many paths that lead to a link.

use std::sync::LazyLock;

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::look::Look;
use regex_automata::util::primitives::StateID;
use rustc_hash::FxHashSet;

use super::matcher::Matcher;
use crate::link::{Flags, TRAILING_PUNCTUATION, fold, split_punctuation};

/// No later character has a case.
const LAST_CASED: char = '\u{1ffff}';

/// Each character outside ASCII that folds to something else: what it folds to, and itself. Sorted.
static UNFOLDED: LazyLock<Vec<(Vec<u8>, String)>> = LazyLock::new(|| {
    let has_case = |it: &char| it.to_lowercase().ne([*it]) || it.to_uppercase().ne([*it]);
    let cased = ('\u{80}'..=LAST_CASED).filter(has_case).map(String::from);
    let mut pairs = Vec::from_iter(cased.map(|it| (fold(it.as_bytes()), it)));
    pairs.retain(|(folded, character)| folded != character.as_bytes());
    pairs.sort_unstable();
    pairs
});

/// The paths that lead to a link.
pub struct Addresses {
    /// The code, after a slash. It is folded if the link ignores case.
    pub(super) path: Vec<u8>,
    pub(super) flags: Flags,
}

/// How far a path has come.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    /// After so many bytes of the code.
    Code(usize),
    /// Inside another spelling of a character: its bytes to come, and the code's bytes after it.
    Unfolded(&'static [u8], usize),
    Punctuation,
    Below,
    End,
}

impl Addresses {
    pub fn new(code: &str, flags: Flags) -> Self {
        let path = [b"/", code.as_bytes()].concat();
        Self { path: if flags.ignore_case { fold(&path) } else { path }, flags }
    }

    /// Whether a path may stop here.
    fn may_end(&self, place: Place) -> bool {
        match place {
            Place::Code(at) => at == self.path.len(),
            Place::Unfolded(..) => false,
            Place::Punctuation | Place::Below | Place::End => true,
        }
    }

    /// Calls `step` with each range of bytes that can come next, and where it leads.
    fn for_each_step(&self, place: Place, mut step: impl FnMut(u8, u8, Place)) {
        let Flags { ignore_case, forward_path, exact_path, .. } = self.flags;
        let is_trimmed = !exact_path && split_punctuation(&self.path).1.is_empty();
        let mut spell = |bytes: &'static [u8], end| match bytes {
            [last] => step(*last, *last, Place::Code(end)),
            _ => step(bytes[0], bytes[0], Place::Unfolded(&bytes[1..], end)),
        };
        match place {
            Place::Unfolded(bytes, end) => return spell(bytes, end),
            Place::Code(at) if at < self.path.len() => {
                let (rest, byte) = (&self.path[at..], self.path[at]);
                if ignore_case {
                    unfolded(rest).for_each(|(length, bytes)| spell(bytes, at + length));
                    let upper = byte.to_ascii_uppercase();
                    step(upper, upper, Place::Code(at + 1));
                }
                return step(byte, byte, Place::Code(at + 1));
            }
            Place::Code(_) if forward_path && self.path.ends_with(b"/") => {
                step(0, 255, Place::Below)
            }
            Place::Code(_) if forward_path => step(b'/', b'/', Place::Below),
            Place::Below => return step(0, 255, Place::Below),
            Place::End => return,
            Place::Code(_) | Place::Punctuation => {}
        }
        let marks = TRAILING_PUNCTUATION.iter().filter(|_| is_trimmed);
        marks.for_each(|mark| step(*mark, *mark, Place::Punctuation));
    }
}

/// Returns the characters outside ASCII that fold to the start of a text, each with that start's length.
fn unfolded(text: &[u8]) -> impl Iterator<Item = (usize, &'static [u8])> {
    let first = UNFOLDED.partition_point(|(folded, _)| folded[0] < text[0]);
    let near = UNFOLDED[first..].iter().take_while(|(folded, _)| folded[0] == text[0]);
    let found = near.filter(|(folded, _)| text.starts_with(folded));
    found.map(|(folded, character)| (folded.len(), character.as_bytes()))
}

impl Matcher {
    /// Whether it matches one of the addresses. A word boundary counts as met. Each state that is
    /// looked at is added to `steps`.
    pub fn overlaps(&self, addresses: &Addresses, steps: &mut usize) -> bool {
        let nfa = self.nfa();
        let (mut waiting, mut seen) =
            (vec![(nfa.start_unanchored(), Place::Code(0))], FxHashSet::default());
        while let Some((id, place)) = waiting.pop() {
            if !seen.insert((id, place)) {
                continue;
            }
            *steps += 1;
            match nfa.state(id) {
                State::Match { .. } => return true,
                State::Look { look: Look::Start | Look::StartLF, .. }
                    if place != Place::Code(0) => {}
                State::Look { look: Look::End | Look::EndLF, next } => {
                    waiting.extend(addresses.may_end(place).then_some((*next, Place::End)));
                }
                State::Look { next, .. } | State::Capture { next, .. } => {
                    waiting.push((*next, place))
                }
                State::Union { alternates } => {
                    waiting.extend(alternates.iter().map(|it| (*it, place)))
                }
                State::BinaryUnion { alt1, alt2 } => {
                    waiting.extend([(*alt1, place), (*alt2, place)])
                }
                State::Fail => {}
                _ => addresses.for_each_step(place, |low, high, next_place| {
                    waiting.extend(successors(nfa, id, low, high).map(|next| (next, next_place)));
                }),
            }
        }
        false
    }
}

/// Returns the states that follow `id` on a byte from `low` to `high`.
fn successors(nfa: &NFA, id: StateID, low: u8, high: u8) -> impl Iterator<Item = StateID> {
    (low..=high).filter_map(move |byte| match nfa.state(id) {
        State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
        State::Sparse(transitions) => transitions.matches_byte(byte),
        State::Dense(transitions) => transitions.matches_byte(byte),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pattern::PatternSource::{Path, Regex};

    #[test]
    fn a_pattern_overlaps_a_link_through_any_of_its_spellings() {
        let plain = Flags::default();
        let (exact, any_case) =
            (Flags { exact_path: true, ..plain }, Flags { ignore_case: true, ..plain });
        let below = Flags { forward_path: true, ..plain };
        for (source, code, flags, overlaps) in [
            (Path("/blog/:slug".into()), "blog/a", plain, true),
            (Path("/blog/:slug".into()), "blog/a/b", below, false),
            (Path("/blog/:slug/edit".into()), "blog", plain, false),
            (Path("/blog/:slug/edit".into()), "blog", below, true),
            (Path("/blog/:slug".into()), "BLOG/a", plain, false),
            (Path("/blog/:slug".into()), "BLOG/a", any_case, true),
            (Path("/docs/*".into()), "docſ", any_case, true),
            (Path("/café/:x".into()), "CAFÉ/x", any_case, true),
            (Path("/Éé/Straße".into()), "éÉ/strasse", any_case, true),
            (Path("/café".into()), "CAFE", any_case, false),
            (Regex("^/old/$".into()), "old", plain, true),
            (Regex("^/old/$".into()), "old", exact, false),
            (Regex("\\.php$".into()), "docs/", below, true),
            (Regex("\\.php$".into()), "a.php5", plain, false),
        ] {
            let found =
                Matcher::new(&source).unwrap().overlaps(&Addresses::new(code, flags), &mut 0);
            assert_eq!(found, overlaps, "{source:?} {code}");
        }
    }
}
