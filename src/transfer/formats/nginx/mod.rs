//! An nginx configuration or a part of one: its `map`, `return` and `rewrite` directives. A file may
//! also hold only the entries that a map includes.

mod configuration;
mod rules;
mod steps;
mod target;
mod tokens;

use std::borrow::Cow;
use std::collections::HashMap;

pub use self::configuration::Configuration;
use self::configuration::{Directive, MISSING_SEMICOLON, MapSource, MapTracker, is_late};
use self::rules::RuleMaker;
use self::steps::{Redirect, Step, Steps, answers_all, each_internal_use, tested_host};
use super::listed::ListedRule;
use super::virtual_hosts::{self, VirtualHost};
use crate::transfer::dialect::FileDialect;
use crate::transfer::limits::MAP_USES_MAX;
use crate::transfer::raw_row::RowHandler;
use crate::transfer::text::TextFile;
use crate::transfer::values::address::is_path_or_url;
use crate::transfer::{ReadError, ReadOptions};

/// Whether a line can only be a part of a configuration.
pub fn is_directive(line: &str) -> bool {
    let mut words = line.split_whitespace();
    match (words.next(), words.next()) {
        (Some("map"), Some(source)) => source.contains('$'),
        (Some("server" | "http"), Some("{")) | (Some("server{"), _) => true,
        (Some("location"), Some(_)) => line.contains('{'),
        (Some("rewrite" | "return" | "server_name"), Some(_)) => line.contains(';'),
        _ => false,
    }
}

pub fn is_entry(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let (Some(key), Some(value)) = (words.next(), words.next()) else { return false };
    let ends = value.ends_with(';') || words.next().is_some_and(|word| word.starts_with(';'));
    ends && !key.ends_with([';', ',']) && is_path_or_url(value.trim_start_matches(['"', '\'']))
}

pub fn read(
    configuration: &Configuration,
    text: &TextFile,
    options: &ReadOptions,
    handler: &mut dyn RowHandler,
) -> Result<(), ReadError> {
    let (mut hosts, servers): (Vec<_>, Vec<_>) = servers(configuration).into_iter().unzip();
    let steps = || servers.iter().flat_map(|steps| &steps.all).map(|(_, step)| step);
    let used = Vec::from_iter(
        steps().filter_map(|it| if let Step::UseMap(map, _) = it { Some(*map) } else { None }),
    );
    if used.len() > MAP_USES_MAX {
        return Err(ReadError::file(format!(
            "maps are used in more than {MAP_USES_MAX} redirects"
        )));
    }
    let has_rules = steps().any(|step| matches!(step, Step::Redirect(..)));
    // A lone map's links stay on the default domain, which answers for every host that no other has.
    let mut redirecting = hosts.iter_mut().filter(|host| host.has_redirects);
    if let (Some(host), None, false) = (redirecting.next(), redirecting.next(), has_rules) {
        host.names.clear();
    }
    let uses = configuration.other_uses.iter().map(|(variable, name)| (&**variable, &**name));
    let mut other_uses = HashMap::from_iter(uses);
    for server in &configuration.servers {
        each_internal_use(server, &mut |variable, name| _ = other_uses.insert(variable, name));
    }
    let is_ordered = has_rules || used.len() > 1;
    let reader = Reader { configuration, text, options, other_uses, is_ordered };
    reader.read_maps(None, None, |map| !used.contains(&map), handler)?;
    virtual_hosts::for_each(&hosts, handler, |position, domain, handler| {
        servers[position]
            .all
            .iter()
            .try_for_each(|(line, step)| reader.read_step(*line, step, domain, handler))
    })?;
    // Beside servers, what lies outside them is from a file that one of them includes.
    if let [outside, _, ..] = &configuration.servers[..] {
        let cause = "the redirect lies outside any server; put it in place of its include";
        let strays = Steps::refusing(outside, cause).all;
        strays.iter().try_for_each(|(line, step)| reader.read_step(*line, step, None, handler))?;
    }
    configuration.faults.iter().try_for_each(|line| handler.bad(*line, MISSING_SEMICOLON.into()))
}

/// A server's first `if` directives may each answer for one of its hosts. Those count as servers.
fn servers<'a>(configuration: &'a Configuration) -> Vec<(VirtualHost<'a>, Steps<'a>)> {
    let (mut found, maps) = (Vec::new(), &configuration.maps);
    let mut add = |line, is_tls, names, steps: Steps<'a>| {
        let has_redirects = steps.has_redirects();
        found.push((VirtualHost { line, is_tls, has_redirects, names }, steps));
    };
    for Directive { line, block, .. } in
        &configuration.servers[usize::from(configuration.servers.len() > 1)..]
    {
        let arguments =
            |name| block.iter().filter(move |it| it.name() == name).flat_map(Directive::arguments);
        let is_tls = arguments("ssl_certificate").next().is_some()
            || arguments("listen").any(|word| word == "ssl" || word.ends_with("443"));
        let is_setting =
            |it: &Directive| ["server_name", "listen", "ssl_certificate"].contains(&it.name());
        let leading =
            block.iter().take_while(|it| is_setting(it) || tested_host(it).is_some()).count();
        for directive in &block[..leading] {
            let Some(name) = tested_host(directive) else { continue };
            let rest = block[leading..].iter().filter(|_| !answers_all(directive));
            add(
                directive.line,
                is_tls,
                vec![name],
                Steps::of(directive.block.iter().chain(rest), maps),
            );
        }
        add(*line, is_tls, arguments("server_name").collect(), Steps::of(&block[leading..], maps));
    }
    found
}

struct Reader<'a> {
    configuration: &'a Configuration,
    text: &'a TextFile,
    options: &'a ReadOptions,
    /// For the variables that something other than a redirect uses, that directive's name.
    other_uses: HashMap<&'a str, &'a str>,
    /// Whether anything but a map's own regexes can match a map's keys.
    is_ordered: bool,
}

impl Reader<'_> {
    fn read_step(
        &self,
        line: u64,
        step: &Step<'_>,
        domain: Option<&str>,
        handler: &mut dyn RowHandler,
    ) -> Result<(), ReadError> {
        let maker = RuleMaker { line, domain, base: self.options.target_base.as_ref() };
        match step {
            Step::Redirect(paths, redirect) => {
                self.emit(line, maker.direct(*paths, redirect).map(Some), true, handler)?
            }
            Step::UseMap(used, redirect) => {
                self.read_maps(Some(redirect), domain, |map| map == *used, handler)?
            }
            Step::Bad(cause) => handler.bad(line, cause.clone())?,
            Step::LeftOut => {
                handler.warn(Some(line), "what nginx answers without a redirect is left out")
            }
            Step::Include => handler.warn(Some(line), "included files are not read"),
        }
        Ok(())
    }

    /// Reads the entries of some maps, as `redirect` uses them if that is known.
    fn read_maps(
        &self,
        redirect: Option<&Redirect<'_>>,
        domain: Option<&str>,
        is_wanted: impl Fn(usize) -> bool,
        handler: &mut dyn RowHandler,
    ) -> Result<(), ReadError> {
        let maps = &self.configuration.maps;
        let mut read_entry = |number: usize, line, words: &[Cow<'_, str>]| {
            let (map, maker) = (
                &maps[number],
                RuleMaker { line, domain, base: self.options.target_base.as_ref() },
            );
            let other_use = self.other_uses.get(&*map.name).filter(|_| redirect.is_none());
            let has_target =
                redirect.is_some() || words.iter().skip(1).any(|word| is_path_or_url(word));
            let rule = match (map.source, other_use) {
                (MapSource::Other, _) | (_, Some(_)) if !has_target => Ok(None),
                (MapSource::Other, _) => Err("its map does not look at the path alone".into()),
                (_, Some(name)) => Err(format!("its map is used by {name}, and in no redirect")),
                (_, None) => maker.of_entry(map, words, redirect, self.is_ordered),
            };
            if map.source == MapSource::Unknown
                && words.first().is_some_and(|key| key.contains(['%', '?']))
            {
                handler
                    .warn(Some(line), "the key is taken as it would be in a map of $request_uri");
            }
            self.emit(line, rule, self.is_ordered, handler)
        };
        let mut tracker = MapTracker::default();
        tokens::each_statement(self.text, |line, words, end| match tracker.map_of(words, end) {
            Some(number) if is_wanted(number) && !is_late(words) => read_entry(number, line, words),
            _ => Ok(()),
        })?;
        for (number, map) in maps.iter().enumerate().filter(|(number, _)| is_wanted(*number)) {
            for Directive { line, words, .. } in &map.late_entries {
                read_entry(number, *line, &Vec::from_iter(words.iter().map(Cow::from)))?;
            }
        }
        Ok(())
    }

    fn emit(
        &self,
        line: u64,
        rule: Result<Option<ListedRule<'_>>, String>,
        is_ordered: bool,
        handler: &mut dyn RowHandler,
    ) -> Result<(), ReadError> {
        match rule {
            Ok(Some(rule)) => {
                let mut row = rule.row(FileDialect::Nginx);
                row.entry.is_ordered = is_ordered;
                handler.row(&row)
            }
            Ok(None) => Ok(()),
            Err(cause) => handler.bad(line, cause),
        }
    }
}
