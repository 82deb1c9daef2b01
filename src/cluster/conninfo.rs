//! The syntax of libpq's connection strings: a URI, or `keyword=value` pairs.

use percent_encoding::percent_decode_str;

/// A keyword and its decoded value.
pub type Pair = (String, String);

/// Returns the string's settings in order. An error quotes no value, since one may be a password.
pub fn parse(text: &str) -> Result<Vec<Pair>, String> {
    match text.strip_prefix("postgresql://").or(text.strip_prefix("postgres://")) {
        Some(rest) => parse_uri(rest),
        None => parse_pairs(text),
    }
}

fn parse_pairs(text: &str) -> Result<Vec<Pair>, String> {
    let (mut pairs, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let (keyword, after) = rest
            .split_once('=')
            .filter(|(keyword, _)| !keyword.trim_end().contains(char::is_whitespace))
            .ok_or("it is neither a postgres:// URL nor a list of keyword=value")?;
        let after = after.trim_start();
        let is_quoted = after.starts_with('\'');
        let (mut value, mut chars) = (String::new(), after[usize::from(is_quoted)..].chars());
        loop {
            match chars.next() {
                Some('\\') => value.extend(chars.next()),
                Some('\'') if is_quoted => break,
                Some(next) if is_quoted || !next.is_whitespace() => value.push(next),
                None if is_quoted => return Err("a quote is never closed".into()),
                _ => break,
            }
        }
        pairs.push((keyword.trim_end().into(), value));
        rest = chars.as_str().trim_start();
    }
    Ok(pairs)
}

fn parse_uri(text: &str) -> Result<Vec<Pair>, String> {
    // A password may hold a slash or a question mark. An `@` after both is in the query.
    let ends_credentials = |(head, _): &(&str, &str)| match head.split_once('?') {
        Some((before_query, _)) => before_query.contains(':') && !before_query.contains('/'),
        None => true,
    };
    let (credentials, rest) = text.split_once('@').filter(ends_credentials).unwrap_or(("", text));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));

    let mut pairs = vec![("user", user), ("password", password), ("dbname", database)];
    pairs.retain(|(_, value)| !value.is_empty());
    for address in authority.split(',').filter(|_| !authority.is_empty()) {
        let (host, port) = match address.strip_prefix('[') {
            Some(ipv6) => (ipv6.split_once("]:").or(ipv6.strip_suffix(']').map(|host| (host, ""))))
                .ok_or("an IPv6 address does not end in ]")?,
            None => address.split_once(':').unwrap_or((address, "")),
        };
        pairs.extend((!host.is_empty()).then_some(("host", host)));
        pairs.push(("port", port));
    }
    for parameter in query.split_terminator('&') {
        pairs.push(match parameter.split_once('=').ok_or("a parameter of the URL has no =")? {
            ("ssl", "true") => ("sslmode", "require"),
            pair => pair,
        });
    }
    pairs.into_iter().map(|(keyword, value)| Ok((decode(keyword)?, decode(value)?))).collect()
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| "a percent escape is not UTF-8".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_are_split_and_decoded() {
        for (text, expected) in [
            (r" a = 'x \' b=c'd=e\ f g=''", "a=x ' b=c|d=e f|g="),
            (
                "postgres://u:p%40@[::1]:1,b/d",
                "user=u|password=p@|dbname=d|host=::1|port=1|host=b|port=",
            ),
            ("postgres://u:a/b@h", "user=u|password=a/b|host=h|port="),
            ("postgres://u:a?b=c@h", "user=u|password=a?b=c|host=h|port="),
            ("postgres://h:1/d?%61=b%26c&user=x@y&", "dbname=d|host=h|port=1|a=b&c|user=x@y"),
            ("postgresql://?ssl=true&user=x@y", "sslmode=require|user=x@y"),
        ] {
            let pairs = parse(text).unwrap().into_iter().map(|(key, value)| key + "=" + &value);
            assert_eq!(pairs.collect::<Vec<_>>().join("|"), expected);
        }
        for text in ["a", "a b=c", "a='b", "postgres://[::1", "postgres://h?a", "postgres://%ff"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
