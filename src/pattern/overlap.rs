//! Tells whether a pattern matches any of the endlessly many paths that lead to a link.

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::look::Look;
use regex_automata::util::primitives::StateID;
use rustc_hash::FxHashSet;

use super::matcher::Matcher;
use crate::link::{Flags, TRAILING_PUNCTUATION, split_punctuation};

/// The paths that lead to a link.
pub struct Addresses {
    /// The code, after a slash.
    pub(super) path: Vec<u8>,
    pub(super) flags: Flags,
}

/// How far a path has come.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    /// After so many bytes of the code.
    Code(usize),
    Punctuation,
    Below,
    End,
}

impl Addresses {
    pub fn new(code: &str, flags: Flags) -> Self {
        Self { path: [b"/", code.as_bytes()].concat(), flags }
    }

    /// Whether a path may stop here.
    fn may_end(&self, place: Place) -> bool {
        !matches!(place, Place::Code(at) if at < self.path.len())
    }

    /// Calls `step` with each range of bytes that can come next, and where it leads.
    fn for_each_step(&self, place: Place, mut step: impl FnMut(u8, u8, Place)) {
        let Flags { ignore_case, forward_path, exact_path, .. } = self.flags;
        let is_trimmed = !exact_path && split_punctuation(&self.path).1.is_empty();
        match place {
            Place::Code(at) if at < self.path.len() => {
                let byte = self.path[at];
                let others = [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()];
                let spellings = others.into_iter().filter(|_| ignore_case).chain([byte]);
                spellings.for_each(|byte| step(byte, byte, Place::Code(at + 1)));
                return;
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
