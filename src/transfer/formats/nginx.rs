//! An nginx `map` from paths to URLs, or a file of its entries that a map includes.

use std::borrow::Cow;

use crate::transfer::ReadError;
use crate::transfer::error::quoted;
use crate::transfer::limits::DEPTH_MAX;
use crate::transfer::raw_row::{Column, FileDialect, RawRow, RowHandler};
use crate::transfer::text::TextFile;
use crate::transfer::values::address::{self, is_path_or_url};

/// No statement that we read has more words than this, so further words are dropped.
const WORDS_MAX: usize = 8;

pub fn opens_a_map(line: &str) -> bool {
    let mut words = line.split_whitespace();
    words.next() == Some("map") && words.next().is_some_and(|word| word.contains('$'))
}

pub fn is_entry(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let (Some(key), Some(value)) = (words.next(), words.next()) else { return false };
    let ends = value.ends_with(';') || words.next().is_some_and(|word| word.starts_with(';'));
    ends && !key.ends_with([';', ',']) && is_path_or_url(value.trim_start_matches(['"', '\'']))
}

pub fn read(text: &TextFile, handler: &mut dyn RowHandler) -> Result<(), ReadError> {
    let mut parser = MapParser { handler, blocks: Vec::new(), is_config: false };
    // The words of a statement that began on an earlier line, and that line.
    let mut unfinished: (Vec<String>, u64) = (Vec::new(), 0);
    text.each_line(|line, mut rest| {
        let mut start = if unfinished.0.is_empty() { line } else { unfinished.1 };
        let mut words: Vec<Cow<'_, str>> = unfinished.0.drain(..).map(Cow::Owned).collect();
        while let Some(token) =
            next_token(&mut rest).map_err(|cause| ReadError::line(line, cause))?
        {
            match token {
                NginxToken::Word(word) if words.len() < WORDS_MAX => words.push(word),
                NginxToken::Word(_) => {}
                NginxToken::End(terminator) => {
                    parser.statement(start, &words, terminator)?;
                    words.clear();
                    start = line;
                }
            }
        }
        unfinished = (words.into_iter().map(Cow::into_owned).collect(), start);
        Ok(())
    })?;
    if !unfinished.0.is_empty() {
        parser.handler.bad(unfinished.1, "a semicolon is missing".into())?;
    }
    if !parser.blocks.is_empty() {
        return Err(ReadError::file("a { is never closed; is the file cut short?"));
    }
    Ok(())
}

enum NginxToken<'a> {
    Word(Cow<'a, str>),
    /// `;`, `{` or `}`.
    End(u8),
}

fn next_token<'a>(rest: &mut &'a str) -> Result<Option<NginxToken<'a>>, &'static str> {
    let text = rest.trim_ascii_start();
    let bytes = text.as_bytes();
    let (word, end) = match bytes.first() {
        None | Some(b'#') => return Ok(None),
        Some(&terminator @ (b';' | b'{' | b'}')) => {
            *rest = &text[1..];
            return Ok(Some(NginxToken::End(terminator)));
        }
        Some(&quote @ (b'"' | b'\'')) => {
            let plain = memchr::memchr2(quote, b'\\', &bytes[1..]).map_or(bytes.len(), |at| at + 1);
            let close = find_unescaped(bytes, plain, |at| bytes[at] == quote)
                .ok_or("a quote is not closed")?;
            (&text[1..close], close + 1)
        }
        Some(_) => {
            let opens_block = |at: usize| bytes[at] == b'{' && bytes[at - 1] != b'$';
            let is_end = |at: usize| matches!(bytes[at], b' ' | b'\t' | b';') || opens_block(at);
            // Most words have no brace or backslash, and are passed over many bytes at a time.
            // The search stays near, or a line of words that end in braces would take quadratic time.
            let near = &bytes[..bytes.len().min(512)];
            let word = memchr::memchr3(b' ', b'\t', b';', near).unwrap_or(near.len());
            let plain = memchr::memchr2(b'{', b'\\', &bytes[..word]).unwrap_or(word);
            let end = find_unescaped(bytes, plain, is_end).unwrap_or(bytes.len());
            (&text[..end], end)
        }
    };
    *rest = &text[end..];
    if !word.contains('\\') {
        return Ok(Some(NginxToken::Word(word.into())));
    }
    let plain = word.replace("\\\"", "\"").replace("\\'", "'").replace("\\\\", "\\");
    Ok(Some(NginxToken::Word(plain.into())))
}

fn find_unescaped(bytes: &[u8], mut at: usize, is_end: impl Fn(usize) -> bool) -> Option<usize> {
    while at < bytes.len() {
        if is_end(at) {
            return Some(at);
        }
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    None
}

#[derive(Clone, Copy)]
enum NginxBlock {
    /// `escaped`: the keys are compared with the request as it was sent.
    Map {
        escaped: bool,
    },
    /// A map of something other than the request's path.
    OtherMap,
    Other,
}

struct MapParser<'a> {
    handler: &'a mut dyn RowHandler,
    blocks: Vec<NginxBlock>,
    /// The file has blocks, so a statement outside them is not a map entry.
    is_config: bool,
}

impl MapParser<'_> {
    fn statement(
        &mut self,
        line: u64,
        words: &[Cow<'_, str>],
        terminator: u8,
    ) -> Result<(), ReadError> {
        let cause = match (terminator, self.blocks.last().copied()) {
            (b'{', _) if self.blocks.len() == DEPTH_MAX => {
                let cause = format!("blocks are nested more than {DEPTH_MAX} deep");
                return Err(ReadError::line(line, cause));
            }
            (b'{', _) => {
                self.is_config = true;
                self.blocks.push(block(words));
                None
            }
            (b'}', _) => {
                self.blocks.pop();
                words.first().map(|_| "a semicolon is missing".into())
            }
            (_, Some(NginxBlock::Map { escaped })) => return self.entry(line, words, escaped),
            (_, None) if !self.is_config && is_bare_entry(words) => {
                return self.entry(line, words, false);
            }
            (_, Some(NginxBlock::OtherMap)) if words.iter().skip(1).any(|w| is_path_or_url(w)) => {
                Some("its map does not look at the path alone".into())
            }
            _ => is_redirect(words).then(|| format!("only map entries are read, not {}", words[0])),
        };
        cause.map_or(Ok(()), |cause| self.handler.bad(line, cause))
    }

    fn entry(&mut self, line: u64, words: &[Cow<'_, str>], escaped: bool) -> Result<(), ReadError> {
        let (key, value) = match words {
            [] => return Ok(()),
            [only] if only == "hostnames" || only == "volatile" => return Ok(()),
            [key, value] if key == "default" && !is_path_or_url(value) => return Ok(()),
            [key, value] => (&**key, &**value),
            _ => {
                return self
                    .handler
                    .bad(line, "not a key and a value; is a semicolon missing?".into());
            }
        };
        let with_query =
            value.strip_suffix("$is_args$args").filter(|url| !url.contains(['?', '#']));
        let target = with_query.unwrap_or(value);
        let decoded = check_entry(key, target)
            .and_then(|()| if escaped { address::decode(key) } else { Ok(key.into()) });
        let key = match decoded {
            Ok(key) => key,
            Err(cause) => return self.handler.bad(line, cause),
        };
        let mut raw_row = RawRow::new(line, FileDialect::Nginx);
        raw_row.set(Column::ShortUrl, &key);
        raw_row.set(Column::Url, target);
        raw_row.set(Column::IgnoreCase, "true");
        raw_row.set(Column::ForwardQuery, if with_query.is_some() { "true" } else { "" });
        self.handler.row(&raw_row)
    }
}

/// Returns true for a `return` or `rewrite` that names its target itself, and not through a map.
fn is_redirect(words: &[Cow<'_, str>]) -> bool {
    match words {
        [name, .., target] if name == "return" && address::is_url(target) => true,
        [name, status, target] if name == "return" => {
            status.starts_with("30") && is_path_or_url(target)
        }
        [name, _, target, flags @ ..] if name == "rewrite" => {
            let is_external = flags.iter().any(|flag| flag == "permanent" || flag == "redirect");
            address::is_url(target) || (is_external && is_path_or_url(target))
        }
        _ => false,
    }
}

/// Tells a map entry from a directive such as `map_hash_max_size 4096`, outside any block.
fn is_bare_entry(words: &[Cow<'_, str>]) -> bool {
    words
        .first()
        .is_some_and(|key| key.contains(['/', '~']) || key == "include" || key == "default")
        || words.get(1).is_some_and(|value| address::is_url(value))
}

fn block(words: &[Cow<'_, str>]) -> NginxBlock {
    let [directive, source, _] = words else { return NginxBlock::Other };
    if directive != "map" {
        return NginxBlock::Other;
    }
    let source = source.replace(['{', '}'], "");
    let hosts = ["$host", "$http_host", "$server_name"];
    match hosts.iter().find_map(|host| source.strip_prefix(host)).unwrap_or(&source) {
        "$uri" | "$document_uri" => NginxBlock::Map { escaped: false },
        "$request_uri" => NginxBlock::Map { escaped: true },
        _ => NginxBlock::OtherMap,
    }
}

fn check_entry(key: &str, target: &str) -> Result<(), String> {
    Err(match key {
        "default" => "a default is no link; set it as the domain's not_found_url".into(),
        "include" => format!("{} is not read; import that file by itself", quoted(target)),
        _ if key.starts_with('~') => "a regular expression cannot be a link".into(),
        _ if target.contains('$') => format!("the target {} has a variable", quoted(target)),
        _ if !key.starts_with('/') && address::split_short(key).0.is_none() => {
            format!("the key {} is not a path", quoted(key))
        }
        _ => return Ok(()),
    })
}
