//! Keeps users' text from running as a formula when a CSV file is opened in a spreadsheet.

use std::borrow::Cow;

/// Whether our CSV puts an apostrophe before this text: a spreadsheet would run it, or a reader
/// would drop its first character.
fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    bare.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || bare.starts_with(char::is_whitespace)
}

/// A cell that a spreadsheet shows as text, and never runs.
pub fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// Undoes [`guard`].
pub fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_apostrophe_that_guards_is_taken_off() {
        assert_eq!(unguard("'=1+1"), "=1+1");
        assert_eq!(unguard("''=1+1"), "'=1+1");
        assert_eq!(unguard("'tis the season"), "'tis the season");
    }
}
