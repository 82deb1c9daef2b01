//! Apache's `Redirect` and `RedirectMatch`, in an `.htaccess` or a server's configuration.

use super::listed::{LinkForm, ListedRule, escape_path, guarded_by};
use super::pcre;
use super::virtual_hosts::{self, VirtualHost};
use crate::pattern::{PatternJson, escape_regex};
use crate::transfer::ReadError;
use crate::transfer::dialect::FileDialect;
use crate::transfer::error::quoted;
use crate::transfer::limits::{CONFIGURATION_MAX_BYTES, DEPTH_MAX, LINE_MAX_BYTES, size};
use crate::transfer::raw_row::RowHandler;
use crate::transfer::text::TextFile;
use crate::transfer::values::address::is_url;

const REDIRECTS: [&str; 4] = ["redirect", "redirectmatch", "redirectpermanent", "redirecttemp"];
const OTHER_MARKS: [&str; 4] = ["rewriteengine", "rewriterule", "<virtualhost", "<ifmodule"];
const STATUS_WORDS: [(&str, &str); 4] =
    [("permanent", "301"), ("temp", "302"), ("seeother", "303"), ("gone", "410")];
const FORBIDDEN_LEFT_OUT: &str = "what Apache forbids is left out, so a redirect may now answer it";

pub fn is_directive(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let name = words.next().unwrap_or_default().to_ascii_lowercase();
    let has_source =
        words.take(2).any(|word| word.trim_start_matches(['"', '\'']).starts_with(['/', '^', '(']));
    OTHER_MARKS.contains(&&*name) || (REDIRECTS.contains(&&*name) && has_source)
}

/// The main server, or a virtual host.
#[derive(Default)]
struct Server {
    line: u64,
    is_tls: bool,
    names: Vec<String>,
    /// Each with its line, as text.
    redirects: Vec<(u64, String)>,
    /// The line of an `.htaccess` that keeps some visitors from all of its redirects.
    guard: Option<u64>,
}

pub fn read(text: &TextFile, handler: &mut dyn RowHandler) -> Result<(), ReadError> {
    let mut servers = parse(text, handler)?;
    let main = servers.remove(0);
    if servers.is_empty() {
        servers.push(Server::default());
    }
    // The main server's redirects hold in every virtual host, after its own.
    let hosts = servers.iter().map(|Server { line, is_tls, names, redirects, .. }| VirtualHost {
        line: *line,
        is_tls: *is_tls,
        has_redirects: !redirects.is_empty() || !main.redirects.is_empty(),
        names: names.iter().map(String::as_str).collect(),
    });
    virtual_hosts::for_each(&hosts.collect::<Vec<_>>(), handler, |position, domain, handler| {
        for (line, directive) in servers[position].redirects.iter().chain(&main.redirects) {
            match main.guard.map_or_else(|| rule(&words(directive)), |line| Err(guarded_by(line))) {
                Ok(rule) => {
                    let rule = ListedRule { line: *line, host: domain.map(Into::into), ..rule };
                    handler.row(&rule.row(FileDialect::Apache))?;
                }
                Err(cause) => handler.bad(*line, cause)?,
            }
        }
        Ok(())
    })
}

/// Returns the main server and then the virtual hosts, and reports the lines that cannot be kept.
fn parse(text: &TextFile, handler: &mut dyn RowHandler) -> Result<Vec<Server>, ReadError> {
    let (mut servers, mut sections) = (vec![Server::default()], Vec::<Vec<String>>::new());
    let (mut directive, mut first_line, mut held_bytes) = (String::new(), 0, 0);
    text.each_line(|line, part| {
        first_line = if directive.is_empty() { line } else { first_line };
        directive.push_str(part.strip_suffix('\\').unwrap_or(part));
        if part.ends_with('\\') && directive.len() < LINE_MAX_BYTES {
            return Ok(());
        }
        let directive = std::mem::take(&mut directive);
        let mut words = words(directive.strip_suffix('>').unwrap_or(&directive));
        let Some(name) = words.first_mut() else { return Ok(()) };
        name.make_ascii_lowercase();
        let in_host = sections.iter().any(|section| section[0] == "<virtualhost");
        let current = if in_host { servers.len() - 1 } else { 0 };
        let limiting = sections.iter().find(|section| !holds_everywhere(section));
        match (words[0].as_str(), limiting) {
            (name, _) if name.starts_with("</") => drop(sections.pop()),
            (name, _) if name.starts_with('<') => {
                let is_tls = words.iter().any(|address| address.ends_with(":443"));
                servers.extend((name == "<virtualhost").then(|| Server {
                    line,
                    is_tls,
                    ..Server::default()
                }));
                sections.push(words);
            }
            ("servername" | "serveralias", _) => {
                let names =
                    words[1..].iter().filter_map(|it| it.rsplit("://").next()?.split(':').next());
                let at = if words[0] == "servername" { 0 } else { servers[current].names.len() };
                servers[current].names.splice(at..at, names.map(String::from));
            }
            (name, Some(section)) if REDIRECTS.contains(&name) => {
                handler.bad(
                    first_line,
                    format!("a redirect inside {}> is not read", quoted(&section[0])),
                )?;
            }
            (name, None) if REDIRECTS.contains(&name) => {
                servers[current].redirects.push((first_line, directive.clone()));
            }
            ("rewriterule", _) if rewrite_redirects(&words) => {
                handler
                    .bad(first_line, "RewriteRule is not read; write it as RedirectMatch".into())?;
            }
            ("require" | "deny", _) if !grants_all(&words) => {
                // Such a line is at the top only in an .htaccess, whose redirects come after it.
                if sections.iter().all(|section| is_about_access(&section[0])) {
                    servers[0].guard.get_or_insert(first_line);
                } else if sections.iter().any(|section| section[0].starts_with("<files")) {
                    handler.warn(Some(first_line), FORBIDDEN_LEFT_OUT);
                }
            }
            ("rewriterule", _) if has_flag(&words, &["f", "forbidden"]) => {
                handler.warn(Some(first_line), FORBIDDEN_LEFT_OUT)
            }
            ("include" | "includeoptional", _) => {
                handler.warn(Some(line), "included files are not read")
            }
            _ => return Ok(()),
        }
        held_bytes += size_of::<Server>() + 16 * directive.len().min(64) + directive.len();
        if held_bytes > CONFIGURATION_MAX_BYTES || sections.len() > DEPTH_MAX {
            let most = size(CONFIGURATION_MAX_BYTES as u64);
            let cause = format!(
                "the configuration takes more than {most}, or nests more than {DEPTH_MAX} deep"
            );
            return Err(ReadError::line(line, cause));
        }
        Ok(())
    })?;
    match sections.first() {
        Some(open) => Err(ReadError::file(format!(
            "{} is never closed; is the file cut short?",
            quoted(&open[0])
        ))),
        None => Ok(servers),
    }
}

/// Whether the directives in a section hold for all of its server's requests.
fn holds_everywhere(section: &[String]) -> bool {
    let is_negated = section.get(1).is_some_and(|module| module.starts_with('!'));
    section[0] == "<virtualhost" || (section[0] == "<ifmodule" && !is_negated)
}

fn is_about_access(section: &str) -> bool {
    ["<ifmodule", "<require", "<limit"].iter().any(|start| section.starts_with(start))
}

fn grants_all(words: &[String]) -> bool {
    words.join(" ").eq_ignore_ascii_case("require all granted")
}

fn rewrite_redirects(words: &[String]) -> bool {
    words.get(2).is_some_and(|target| is_url(target))
        || has_flag(words, &["r", "redirect", "g", "gone"])
}

/// Whether a `RewriteRule` has one of these flags.
fn has_flag(words: &[String], wanted: &[&str]) -> bool {
    let flags = words.get(3).map_or("", |flags| flags.trim_matches(['[', ']'])).split(',');
    let mut names =
        flags.map(|flag| flag.split('=').next().unwrap_or(flag).trim().to_ascii_lowercase());
    names.any(|name| wanted.contains(&&*name))
}

/// Splits a directive as Apache does. It is empty for a comment.
fn words(mut rest: &str) -> Vec<String> {
    /// More than a redirect has, and more than a domain may have of other hosts.
    const WORDS_MAX: usize = 128;
    let mut words = Vec::new();
    rest = if rest.starts_with('#') { "" } else { rest };
    while let Some(first) = rest.trim_start().chars().next().filter(|_| words.len() < WORDS_MAX) {
        let quote = Some(first).filter(|it| matches!(it, '"' | '\''));
        let (mut word, mut characters) =
            (String::new(), rest.trim_start()[quote.map_or(0, |_| 1)..].chars());
        while let Some(character) = characters.next() {
            let next = characters.clone().next();
            match character {
                '\\' if next == Some('\\') || (next.is_some() && next == quote) => {
                    word.extend(characters.next())
                }
                _ if quote.map_or(character.is_whitespace(), |quote| character == quote) => break,
                _ => word.push(character),
            }
        }
        words.push(word);
        rest = characters.as_str();
    }
    words
}

fn rule(words: &[String]) -> Result<ListedRule<'static>, String> {
    let (name, mut rest) = (words[0].to_ascii_lowercase(), &words[1..]);
    let first = rest.first().map_or("", String::as_str);
    let named =
        STATUS_WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(first)).map(|it| it.1);
    let given = named.or(Some(first).filter(|it| it.starts_with(|c: char| c.is_ascii_digit())));
    let status = match (&*name, given) {
        ("redirectpermanent", _) => "301",
        ("redirect" | "redirectmatch", Some(status)) => {
            rest = &rest[1..];
            status
        }
        _ => "302",
    };
    let (source, target) = match rest {
        [source] if !status.starts_with('3') => (source, None),
        [source, target] => (source, Some(target.as_str())),
        _ => return Err("not a status, a source and a target".into()),
    };
    if rest.iter().any(|word| word.contains("${")) {
        return Err("a variable in ${…} cannot be kept".into());
    }
    let mut rule = match name == "redirectmatch" {
        true => matching_rule(source, target)?,
        false if source.starts_with('/') => prefix_rule(source, target),
        false => return Err(format!("the source {} does not start with a slash", quoted(source))),
    };
    // After a fragment, the query that Apache appends reaches no server.
    rule.forward_query = target.is_some_and(|target| !target.contains(['?', '#']));
    Ok(ListedRule { status: Some(status.to_owned().into()), ..rule })
}

/// `Redirect` matches whole segments, and appends the rest of the path to the target as it stands.
fn prefix_rule(source: &str, target: Option<&str>) -> ListedRule<'static> {
    let rest = if source.ends_with('/') { "(.*)" } else { "(/.*)?" };
    let regex = Some(format!("(?s)^{}{rest}$", escape_regex(source)));
    let url = target.map(|target| target.replace('$', "$$") + "$1");
    let joins_at_slash =
        |it: &str| !it.contains(['?', '#']) && (it.ends_with('/') || !source.ends_with('/'));
    let link = (source != "/" && target.is_none_or(joins_at_slash)).then(|| LinkForm {
        path: escape_path(source).into_owned().into(),
        target: target.unwrap_or_default().to_owned().into(),
        forward_path: true,
        exact_path: true,
        ignore_case: None,
    });
    ListedRule {
        link,
        pattern: Some(PatternJson { regex, url, ..PatternJson::default() }),
        ..ListedRule::default()
    }
}

fn matching_rule(regex: &str, target: Option<&str>) -> Result<ListedRule<'static>, String> {
    let url = target.map(|target| {
        // Apache escapes the whole path of the target, even what is escaped already.
        let (path, rest) = target.split_at(target.find(['?', '#']).unwrap_or(target.len()));
        let written = path.replace('%', "%25") + rest;
        let pieces = written.split("\\$").map(|piece| {
            let dollars =
                piece.split('$').enumerate().map(|(at, text)| match text.bytes().next() {
                    _ if at == 0 => text.into(),
                    Some(b'0'..=b'9') => format!("${text}"),
                    _ => format!("$${text}"),
                });
            dollars.collect::<String>()
        });
        pieces.collect::<Vec<_>>().join("$$")
    });
    let any_case = regex.strip_prefix("(?i)");
    let link = pcre::as_link(
        any_case.unwrap_or(regex),
        url.as_deref().unwrap_or_default(),
        any_case.is_some(),
    );
    let pattern =
        PatternJson { regex: Some(pcre::translate(regex, false)?), url, ..PatternJson::default() };
    Ok(ListedRule { link, pattern: Some(pattern), ..ListedRule::default() })
}
