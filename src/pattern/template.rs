//! A pattern's target, with holes for what the visitor sent.
//!
//! The scheme, the host and the port are always literal, and are ended before the first hole.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::decoded_path::count_dots;
use super::definition::{Pattern, PatternSource};
use super::matcher::{Matcher, leading_name};
use crate::limits::PLACEHOLDERS_MAX;
use crate::link::{TargetPolicy, host_of, query};

/// What would end the path or the header early. Browsers read a backslash as a slash.
const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'?').add(b'\\');
/// In a query, these would start another parameter or stand for a space.
const ESCAPED_IN_QUERY: &AsciiSet = &ESCAPED_IN_PATH.add(b'&').add(b'+');

/// What fills a hole.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Hole {
    Group(usize),
    WholePath,
    /// The value of the request's parameter with this name.
    Parameter(String),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Template {
    /// The text before the first hole.
    start: Box<[u8]>,
    /// Each hole, and the text that follows it.
    holes: Vec<(Hole, Box<[u8]>)>,
    /// Whether `start` is only a scheme and an authority.
    starts_bare: bool,
    /// How many `..` segments it is written with.
    climbs: usize,
}

impl Template {
    /// An error is worded to follow the field's name.
    pub fn new(
        url: &str,
        pattern: &Pattern,
        matcher: &Matcher,
        policy: &dyn TargetPolicy,
    ) -> Result<Self, String> {
        let (mut texts, holes) = split_at_holes(url.trim(), pattern, matcher)?;
        if holes.len() > PLACEHOLDERS_MAX {
            return Err(format!("has more than {PLACEHOLDERS_MAX} placeholders"));
        }
        let starts_bare = !holes.is_empty() && starts_bare(&texts)?;
        if starts_bare {
            texts[0].push('/');
        }
        // The target is validated and encoded as a whole, with a word in each hole.
        let word = format!("hole{:x}x", xxhash_rust::xxh3::xxh3_64(url.as_bytes()));
        let target = policy.target(&texts.join(&word))?;
        let mut texts: Vec<_> = target.as_str().split(&word).collect();
        if texts.len() != holes.len() + 1 {
            return Err("has a placeholder that its .. takes away".into());
        }
        let start = texts.remove(0);
        let start = &start.as_bytes()[..start.len() - usize::from(starts_bare)];
        let texts = texts.into_iter().map(|text| text.as_bytes().into());
        let (holes, climbs) = (holes.into_iter().zip(texts).collect(), climbs(target.as_bytes()));
        Ok(Self { start: start.into(), holes, starts_bare, climbs })
    }

    /// Whether what filled the holes has made a `..`, and so leads out of the target's path.
    pub fn is_left_by(&self, filled: &[u8]) -> bool {
        !self.holes.is_empty() && climbs(filled) > self.climbs
    }

    pub fn is_constant(&self) -> bool {
        self.holes.is_empty()
    }

    /// Returns the start of every target, which has the host.
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// Sets `out` to the target. `path_part` gives what the path has for a hole, as it was sent.
    pub fn fill<'a>(
        &self,
        path_part: impl Fn(&Hole) -> &'a [u8],
        sent_query: &str,
        out: &mut Vec<u8>,
    ) {
        out.clear();
        out.extend_from_slice(&self.start);
        let mut is_in_query = self.start.contains(&b'?');
        for (hole, text) in &self.holes {
            if let Hole::Parameter(name) = hole {
                let found = query::significant(sent_query).find(|it| query::is(it.name, name));
                query::write_escaped(found.map_or("", |it| it.value), out);
            } else {
                let escaped = if is_in_query { ESCAPED_IN_QUERY } else { ESCAPED_IN_PATH };
                percent_encode(path_part(hole), escaped).for_each(|it| out.extend(it.as_bytes()));
            }
            out.extend_from_slice(text);
            is_in_query |= text.contains(&b'?');
        }
        let next = out.get(self.start.len());
        if self.starts_bare && next.is_some_and(|byte| !b"/?#".contains(byte)) {
            out.insert(self.start.len(), b'/');
        }
    }
}

/// Counts the `..` segments in a URL's path.
fn climbs(url: &[u8]) -> usize {
    let path = &url[..memchr::memchr2(b'?', b'#', url).unwrap_or(url.len())];
    path.split(|byte| *byte == b'/').filter(|segment| count_dots(segment) == Some(2)).count()
}

/// Returns whether the first hole comes right after the host. Fails if it is meant as a part of it.
fn starts_bare(texts: &[String]) -> Result<bool, String> {
    const IN_HOST: &str = "must have its whole host before the first placeholder";
    let start = &texts[0];
    let (scheme, rest) = start.split_once("://").ok_or(IN_HOST)?;
    if scheme.contains([':', '/', '?', '#']) || host_of(start.as_bytes()).is_none_or(str::is_empty)
    {
        return Err(IN_HOST.into());
    }
    if rest.trim_start_matches('/').contains(['/', '?', '#']) {
        return Ok(false);
    }
    let next = texts[1..].iter().find_map(|text| text.chars().next());
    match rest.ends_with(['.', '-', ':', '@']) || next.is_some_and(|it| !"/?#".contains(it)) {
        true => Err(IN_HOST.into()),
        false => Ok(true),
    }
}

/// Returns the texts between the placeholders, and what those stand for.
fn split_at_holes(
    mut rest: &str,
    pattern: &Pattern,
    matcher: &Matcher,
) -> Result<(Vec<String>, Vec<Hole>), String> {
    let is_regex = matches!(pattern.source, PatternSource::Regex(_));
    let named = |name: &str| {
        let parameter = pattern.query.iter().find(|it| it.1.strip_prefix(':') == Some(name));
        let parameter =
            parameter.filter(|_| !name.is_empty()).map(|it| Hole::Parameter(it.0.clone()));
        matcher.group_named(name).map(Hole::Group).or(parameter)
    };
    let (mut texts, mut text, mut holes) = (Vec::new(), String::new(), Vec::new());
    while let Some((before, after)) = rest.split_once(if is_regex { '$' } else { ':' }) {
        text.push_str(before);
        let name = leading_name(after);
        let (hole, length) = match after.as_bytes() {
            _ if !is_regex && name == "splat" => {
                (Some(named(name).ok_or("has :splat, but the path has no *")?), name.len())
            }
            _ if !is_regex => (named(name), name.len()),
            [b'0'..=b'9', ..] => (Some(group(&after[..1], matcher, named)?), 1),
            [b'{', ..] => {
                let (name, _) = after[1..].split_once('}').ok_or("has a ${ that is not closed")?;
                (Some(group(name, matcher, named)?), name.len() + 2)
            }
            _ => (named(name), name.len()),
        };
        if let Some(hole) = hole {
            texts.push(std::mem::take(&mut text));
            holes.push(hole);
            rest = &after[length..];
        } else {
            text.push(if is_regex { '$' } else { ':' });
            rest = after.strip_prefix('$').filter(|_| is_regex).unwrap_or(after);
        }
    }
    texts.push(text + rest);
    Ok((texts, holes))
}

fn group(
    name: &str,
    matcher: &Matcher,
    named: impl Fn(&str) -> Option<Hole>,
) -> Result<Hole, String> {
    let numbered = name.parse().ok().filter(|number| *number < matcher.groups()).map(Hole::Group);
    let found = numbered.or_else(|| named(name)).or((name == "path").then_some(Hole::WholePath));
    found.ok_or_else(|| format!("refers to the group {name}, which the regex does not have"))
}
