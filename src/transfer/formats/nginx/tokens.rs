//! Splits an nginx configuration into statements.

use std::borrow::Cow;

use crate::transfer::ReadError;
use crate::transfer::text::TextFile;

/// More than a domain may have of other hosts. Further words of a statement are dropped.
const WORDS_MAX: usize = 128;

/// Calls `take` with each statement: its first line, its words, and the `;`, `{` or `}` that ends
/// it. Returns the line of a last statement that nothing ends.
pub fn each_statement(
    text: &TextFile,
    mut take: impl FnMut(u64, &[Cow<'_, str>], u8) -> Result<(), ReadError>,
) -> Result<Option<u64>, ReadError> {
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
                    take(start, &words, terminator)?;
                    words.clear();
                    start = line;
                }
            }
        }
        unfinished = (words.into_iter().map(Cow::into_owned).collect(), start);
        Ok(())
    })?;
    Ok((!unfinished.0.is_empty()).then_some(unfinished.1))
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
