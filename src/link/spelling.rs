//! How codes that can match the same address resemble each other.

use super::code::fold;

/// Punctuation that ends up in a URL when it is copied out of a sentence.
pub const TRAILING_PUNCTUATION: &[u8] = b"/.,;:!)]>'\"";
/// As many as a generated code can have.
const LISTED_LETTERS_MAX: usize = 7;

/// Splits a code before its trailing punctuation.
#[inline]
pub fn split_punctuation(code: &[u8]) -> (&[u8], &[u8]) {
    let trailing = code.iter().rev().take_while(|byte| TRAILING_PUNCTUATION.contains(byte));
    code.split_at(code.len() - trailing.count())
}

/// Returns a code folded, and without its trailing punctuation.
pub fn stem(code: &[u8]) -> Vec<u8> {
    fold(split_punctuation(code).0)
}

/// Returns a folded code in every mix of cases if it has few letters, and otherwise only as it is.
pub fn case_variants(folded: &[u8]) -> Vec<Vec<u8>> {
    let mut variants = vec![folded.to_vec()];
    if has_few_letters(folded) {
        for place in (0..folded.len()).filter(|place| folded[*place].is_ascii_alphabetic()) {
            let mut upper = variants.clone();
            upper.iter_mut().for_each(|variant| variant[place].make_ascii_uppercase());
            variants.append(&mut upper);
        }
    }
    variants
}

/// Whether a code is missing from the [`case_variants`] of its folded form.
#[inline]
pub fn has_irregular_case(code: &[u8]) -> bool {
    match code.is_ascii() {
        true => !has_few_letters(code) && code.iter().any(u8::is_ascii_uppercase),
        false => fold(code) != code,
    }
}

#[inline]
fn has_few_letters(code: &[u8]) -> bool {
    let letters = || code.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
    code.is_ascii() && (code.len() <= LISTED_LETTERS_MAX || letters() <= LISTED_LETTERS_MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_irregular_exactly_if_it_is_not_listed() {
        for code in ["aB3dEfg", "Ab-2024-Cd", "lowercaseonly", "MixedLetters", "café", "CAFÉ", "ß"]
        {
            let code = code.as_bytes();
            let is_listed = case_variants(&fold(code)).contains(&code.to_vec());
            assert_ne!(is_listed, has_irregular_case(code));
        }
    }
}
