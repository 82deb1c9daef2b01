//! The regular expressions of nginx, Apache and WordPress, which are PCRE's.

use regex_syntax::hir::{HirKind, Look};

use super::listed::{LinkForm, escape_path};

/// The ways in which a regex takes all that is left, the query included.
const OPEN_ENDINGS: [&str; 4] = [".*)", ".+)", ".*?)$", ".+?)$"];

/// Returns a regex as a pattern has it. Fails for what PCRE would read in another way.
pub fn translate(regex: &str, ignore_case: bool) -> Result<String, String> {
    let (mut bytes, mut is_in_class) = (regex.bytes().peekable(), false);
    while let Some(byte) = bytes.next() {
        let differs = match (byte, bytes.peek()) {
            (b'\\', _) => matches!(bytes.next(), Some(b'<' | b'>')),
            (b'*' | b'+' | b'?' | b'}', Some(b'+')) => !is_in_class,
            (b'&', Some(b'&')) | (b'-', Some(b'-')) | (b'~', Some(b'~')) => is_in_class,
            (b'[' | b']', _) => {
                is_in_class = byte == b'[';
                false
            }
            _ => false,
        };
        if differs {
            return Err("the regular expression has syntax that only PCRE reads that way".into());
        }
    }
    Ok(if ignore_case { format!("(?i){regex}") } else { regex.into() })
}

/// Returns the link that does what a regex does, if that matches one path, perhaps with a slash after it.
pub fn as_link(regex: &str, target: &str, ignore_case: bool) -> Option<LinkForm<'static>> {
    let without_slash = ["\\/?$", "/?$"].iter().find_map(|ending| regex.strip_suffix(ending));
    let hir =
        regex_syntax::parse(&without_slash.map_or(regex.into(), |it| format!("{it}$"))).ok()?;
    let HirKind::Concat(parts) = hir.kind() else { return None };
    let kinds: Vec<_> = parts.iter().map(|part| part.kind()).collect();
    let [HirKind::Look(Look::Start), HirKind::Literal(path), HirKind::Look(Look::End)] = kinds[..]
    else {
        return None;
    };
    let path =
        str::from_utf8(&path.0).ok().filter(|it| it.starts_with('/') && !target.contains('$'))?;
    Some(LinkForm {
        path: escape_path(path).into_owned().into(),
        target: target.to_owned().into(),
        forward_path: false,
        exact_path: without_slash.is_none(),
        ignore_case: Some(ignore_case),
    })
}

/// For a regex that is held against the path and the query together: returns whether its target
/// gets the query. Fails if a pattern, which sees only the decoded path, cannot do the same.
pub fn passes_query(regex: &str, target: &str) -> Result<bool, String> {
    if regex.contains("\\?") || regex.contains("[?]") || regex.contains('%') {
        return Err(
            "the regular expression looks at the query or at escapes, which a pattern does not see"
                .into(),
        );
    }
    let is_open = |text: &str| OPEN_ENDINGS.iter().any(|ending| text.ends_with(ending));
    // A last segment takes the query in too, though seldom on purpose.
    let ends_in_segment = ["[^/]+)$", "[^/]*)$"].iter().any(|ending| regex.ends_with(ending));
    if !is_open(regex) && !regex.strip_suffix('$').is_some_and(is_open) && !ends_in_segment {
        return Ok(false);
    }
    let groups =
        regex_syntax::parse(regex).map_or(0, |hir| hir.properties().explicit_captures_len());
    let last = regex.rsplit_once('(').map_or("", |(_, last)| last);
    let name =
        last.split_once('<').and_then(|(_, rest)| rest.split_once('>')).map(|(name, _)| name);
    let holes =
        [format!("${groups}"), format!("${{{groups}}}"), format!("${{{}}}", name.unwrap_or(" "))];
    match holes.iter().find(|hole| target.contains(*hole)) {
        None => Ok(false),
        Some(hole) if target.ends_with(hole) && !target.contains(['?', '#']) => Ok(true),
        Some(_) if ends_in_segment => Ok(false),
        Some(_) => Err("the target would get the visitor's query in its middle".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_regex_for_one_path_is_a_link() {
        let form =
            |regex| as_link(regex, "/", false).map(|it| (it.path.into_owned(), it.exact_path));
        assert_eq!(form(r"^/a\.html$"), Some(("/a.html".into(), true)));
        assert_eq!(form(r"^\/100%\/?$"), Some(("/100%25".into(), false)));
        assert_eq!(["^/a.html$", "^/a", "/a$", "^/(a)$"].map(form), [const { None }; 4]);
    }

    #[test]
    fn what_pcre_reads_otherwise_is_refused() {
        assert!(["a++", r"\<a", "[a&&b]"].iter().all(|regex| translate(regex, false).is_err()));
        assert!([r"c\++", "[*+]", "a--b"].iter().all(|regex| translate(regex, false).is_ok()));
    }
}
