//! Makes users' text safe to print on a terminal.

/// Returns true for control characters, and for the marks that reorder or break a line.
pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns `text` with an escape in place of each character that a terminal would act on.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if steers_terminal(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
    out
}
