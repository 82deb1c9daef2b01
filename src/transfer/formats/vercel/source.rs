//! The sources of Vercel's redirects, which are read as version 6 of path-to-regexp reads them.

use crate::pattern::escape_regex;
use crate::transfer::error::quoted;
use crate::transfer::values::address;

pub struct Source {
    pub regex: String,
    /// The path as in a URL, if it matches only that one.
    pub literal: Option<String>,
    /// The name of each group, which is empty if it has none.
    names: Vec<String>,
}

impl Source {
    pub fn parse(source: &str) -> Result<Self, String> {
        let unread = || format!("the source {} is not understood", quoted(source));
        let (mut regex, mut text, mut names) = (String::from("^"), String::new(), Vec::new());
        let mut rest = source.strip_prefix('/').map(|_| source).ok_or_else(unread)?;
        while let Some(first) = rest.chars().next() {
            let after = &rest[first.len_utf8()..];
            match first {
                '\\' => {
                    let escaped = after.chars().next().ok_or_else(unread)?;
                    text.push(escaped);
                    rest = &after[escaped.len_utf8()..];
                }
                ':' | '(' => {
                    let name = if first == ':' { leading_name(after) } else { "" };
                    rest = if first == ':' { &after[name.len()..] } else { rest };
                    let custom = take_group(&mut rest)
                        .filter(|it| !name.is_empty() || it.is_some())
                        .ok_or_else(unread)?;
                    let modifier = rest.chars().next().filter(|it| "?*+".contains(*it));
                    rest = &rest[modifier.map_or(0, char::len_utf8)..];
                    let prefix = if text.ends_with(['/', '.']) {
                        text.split_off(text.len() - 1)
                    } else {
                        String::new()
                    };
                    regex += &escape_regex(&address::decode(&std::mem::take(&mut text))?);
                    regex += &group(&escape_regex(&prefix), custom.unwrap_or("[^/]+?"), modifier);
                    names.push(name.to_owned());
                }
                '{' | '}' | '*' | '+' | '?' => return Err(unread()),
                _ => {
                    text.push(first);
                    rest = after;
                }
            }
        }
        regex += &escape_regex(&address::decode(&text)?);
        let literal = (names.is_empty() && !text.contains('?')).then(|| text.replace('*', "%2A"));
        Ok(Self { regex: regex + "$", literal, names })
    }

    /// Returns a destination as the target of a pattern with this regex.
    pub fn template(&self, destination: &str) -> Result<String, String> {
        let (mut url, mut rest) = (String::new(), destination);
        while let Some(at) = rest.find([':', '$']) {
            let (name, is_colon) = (leading_name(&rest[at + 1..]), rest[at..].starts_with(':'));
            url += &rest[..at];
            rest = &rest[at + 1..];
            match self.names.iter().position(|known| is_colon && known == name && !name.is_empty())
            {
                Some(group) => {
                    url += &format!("${{{}}}", group + 1);
                    rest = &rest[name.len()..];
                    let is_optional = rest.starts_with('?')
                        && (rest.len() == 1 || rest[1..].starts_with(['/', '?']));
                    rest = &rest[usize::from(is_optional || rest.starts_with(['*', '+']))..];
                }
                None if is_colon && url.ends_with('/') && name.starts_with(char::is_alphabetic) => {
                    return Err(format!("the destination has :{name}, which the source lacks"));
                }
                None if is_colon => url.push(':'),
                None if name.starts_with(|c: char| c.is_ascii_digit()) => url.push('$'),
                None => url += "$$",
            }
        }
        Ok(url + rest)
    }
}

fn leading_name(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())]
}

/// Takes the regex in brackets that `rest` starts with, if it does. Fails if they are not closed.
fn take_group<'a>(rest: &mut &'a str) -> Option<Option<&'a str>> {
    if !rest.starts_with('(') {
        return Some(None);
    }
    let (mut depth, mut is_escaped) = (0, false);
    let end = rest.bytes().position(|byte| {
        depth += i32::from(byte == b'(' && !is_escaped) - i32::from(byte == b')' && !is_escaped);
        is_escaped = byte == b'\\' && !is_escaped;
        depth == 0
    })?;
    let inside = &rest[1..end];
    *rest = &rest[end + 1..];
    Some(Some(inside))
}

/// The slash or dot before a parameter is left out, or repeated, with it.
fn group(prefix: &str, inside: &str, modifier: Option<char>) -> String {
    let optional = if matches!(modifier, Some('?' | '*')) { "?" } else { "" };
    match modifier {
        Some('*' | '+') => format!("(?:{prefix}((?:{inside})(?:{prefix}(?:{inside}))*)){optional}"),
        Some(_) => format!("(?:{prefix}({inside}))?"),
        None => format!("{prefix}({inside})"),
    }
}
