//! What an nginx configuration says about redirects: its servers, and its maps without their plain
//! entries, of which there may be millions.

use std::borrow::Cow;
use std::collections::HashMap;

use super::target::variables;
use super::tokens::each_statement;
use crate::transfer::ReadError;
use crate::transfer::limits::{CONFIGURATION_MAX_BYTES, DEPTH_MAX, size};
use crate::transfer::text::TextFile;
use crate::transfer::values::address;

/// The directives that are kept, besides all that open a block.
const KEPT: [&str; 8] = [
    "return",
    "rewrite",
    "break",
    "internal",
    "server_name",
    "listen",
    "ssl_certificate",
    "include",
];
pub const MISSING_SEMICOLON: &str = "a semicolon is missing";

#[derive(Default)]
pub struct Directive {
    pub line: u64,
    pub words: Vec<String>,
    pub block: Vec<Directive>,
}

impl Directive {
    pub fn name(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub fn arguments(&self) -> Vec<&str> {
        self.words.iter().skip(1).map(String::as_str).collect()
    }
}

/// What a map's keys are compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum MapSource {
    /// The decoded path.
    Path,
    /// The path and the query, as they were sent.
    RequestUri,
    /// The file has only the entries.
    Unknown,
    Other,
}

pub struct Map {
    pub source: MapSource,
    /// The name of its variable.
    pub name: String,
    /// The entries whose keys are regular expressions, and then the default.
    pub late_entries: Vec<Directive>,
}

pub struct Configuration {
    /// The first holds the entries that are outside any block.
    pub maps: Vec<Map>,
    /// The first holds the directives that are outside any server.
    pub servers: Vec<Directive>,
    /// For the variables that a directive other than a redirect or an `if` uses, its name.
    pub other_uses: HashMap<String, String>,
    /// Lines with a fault of syntax.
    pub faults: Vec<u64>,
}

/// Follows the blocks of a file, to tell which map a statement is an entry of.
#[derive(Default)]
pub struct MapTracker {
    depth: usize,
    /// The number of the latest map, and whether it is open.
    latest: (usize, bool),
    has_blocks: bool,
}

impl MapTracker {
    /// Takes each statement in turn.
    pub fn map_of(&mut self, words: &[Cow<'_, str>], end: u8) -> Option<usize> {
        match end {
            b'{' => {
                (self.depth, self.has_blocks) = (self.depth + 1, true);
                let opens_map = words.len() == 3 && words[0] == "map";
                self.latest = (self.latest.0 + usize::from(opens_map), opens_map);
            }
            b'}' => (self.depth, self.latest.1) = (self.depth.saturating_sub(1), false),
            _ if self.latest.1 => return Some(self.latest.0),
            _ if !self.has_blocks && is_bare_entry(words) => return Some(0),
            _ => {}
        }
        None
    }
}

/// Whether an entry is tried only once no plain key has matched.
pub fn is_late(words: &[Cow<'_, str>]) -> bool {
    matches!(words, [key, _] if key.starts_with('~') || key == "default")
}

/// Tells a map's entry from a directive such as `map_hash_max_size 4096`, outside any block.
fn is_bare_entry(words: &[Cow<'_, str>]) -> bool {
    let Some(key) = words.first().filter(|key| !matches!(&***key, "return" | "rewrite")) else {
        return false;
    };
    key.contains(['/', '~'])
        || key == "include"
        || key == "default"
        || words.get(1).is_some_and(|it| address::is_url(it))
}

impl Configuration {
    pub fn parse(text: &TextFile) -> Result<Self, ReadError> {
        let bare =
            Map { source: MapSource::Unknown, name: String::new(), late_entries: Vec::new() };
        let (servers, other_uses, faults) = Default::default();
        let mut this = Self { maps: vec![bare], servers, other_uses, faults };
        let (mut open, mut tracker, mut held_bytes) =
            (vec![Directive::default()], MapTracker::default(), 0);
        let unfinished = each_statement(text, |line, words, end| {
            let map = tracker.map_of(words, end);
            if map.is_some() && !is_late(words) {
                return Ok(());
            }
            held_bytes += 128 + words.iter().map(|word| 48 + word.len()).sum::<usize>();
            if held_bytes > CONFIGURATION_MAX_BYTES {
                let cause = format!(
                    "the configuration takes more than {}",
                    size(CONFIGURATION_MAX_BYTES as u64)
                );
                return Err(ReadError::line(line, cause));
            }
            let words = words.iter().map(ToString::to_string).collect();
            this.add(Directive { line, words, block: Vec::new() }, end, map, &mut open)
        })?;
        this.faults.extend(unfinished);
        match open.pop() {
            Some(outside) if open.is_empty() => this.servers.insert(0, outside),
            _ => return Err(ReadError::file("a { is never closed; is the file cut short?")),
        }
        this.maps
            .iter_mut()
            .for_each(|map| map.late_entries.sort_by_key(|it| it.name() == "default"));
        Ok(this)
    }

    pub fn name(&self) -> &'static str {
        let has_more =
            self.servers.len() > 1 || self.servers[0].block.iter().any(|it| it.name() != "map");
        if has_more { "an nginx configuration" } else { "an nginx map" }
    }

    fn add(
        &mut self,
        directive: Directive,
        end: u8,
        map: Option<usize>,
        open: &mut Vec<Directive>,
    ) -> Result<(), ReadError> {
        if let Some(map) = map {
            self.maps[map].late_entries.push(directive);
        } else if end == b'{' {
            if open.len() > DEPTH_MAX {
                return Err(ReadError::line(
                    directive.line,
                    format!("blocks are nested more than {DEPTH_MAX} deep"),
                ));
            }
            if let ("map", [source, variable]) = (directive.name(), &directive.arguments()[..]) {
                let name = variables(variable).next().unwrap_or_default().into();
                self.maps.push(Map { source: map_source(source), name, late_entries: Vec::new() });
            }
            open.push(directive);
        } else if end == b'}' {
            self.faults.extend((!directive.words.is_empty()).then_some(directive.line));
            let Some(closed) = (open.len() > 1).then(|| open.pop()).flatten() else {
                return Ok(());
            };
            let parent = &mut open.last_mut().expect("the outermost is never closed").block;
            match closed.name() {
                "server" => self.servers.push(closed),
                "http" => parent.extend(closed.block),
                _ => parent.push(closed),
            }
        } else if KEPT.contains(&directive.name()) {
            open.last_mut().expect("the outermost is never closed").block.push(directive);
        } else {
            for variable in directive.words.iter().flat_map(|word| variables(word)) {
                self.other_uses.insert(variable.into(), directive.name().into());
            }
        }
        Ok(())
    }
}

fn map_source(written: &str) -> MapSource {
    let source = written.replace(['{', '}'], "");
    let hosts = ["$host", "$http_host", "$server_name"];
    match hosts.iter().find_map(|host| source.strip_prefix(host)).unwrap_or(&source) {
        "$uri" | "$document_uri" => MapSource::Path,
        "$request_uri" => MapSource::RequestUri,
        _ => MapSource::Other,
    }
}
