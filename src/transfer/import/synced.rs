//! The links that a synced list has on the server, and which of them the file still has.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::thread;

use anyhow::ensure;
use serde_json::{Value, json};

use super::destination::{Destination, target_of};
use super::report::{Action, Difference, Reporter};
use crate::client::{ClientError, link_path};
use crate::link::fields::{LinkInput, StoredFields};
use crate::link::{Spec, Target, fold};
use crate::transfer::BadAddress;
use crate::transfer::limits::SYNCED_LINKS_MAX;
use crate::wire::LinkView;

/// Links are removed this many at a time, so that they share the server's syncs.
const REMOVERS: usize = 8;

struct ListedLink {
    domain: String,
    code: String,
    /// Its stored fields as JSON, without those that have their default.
    fields: Box<str>,
    is_trashed: bool,
    is_blocked: bool,
    /// It is inactive, or has a password or a limit.
    is_restricted: bool,
    is_in_file: bool,
}

/// The ways in which a row can name a link.
#[derive(PartialEq, Eq, Hash)]
enum Name {
    Code(Box<[u8]>),
    /// Of a link that ignores case.
    Folded(Box<[u8]>),
    ImportKey(Box<str>),
}

pub struct SyncedLinks {
    links: Vec<ListedLink>,
    /// Positions in `links`, by domain.
    positions: HashMap<String, HashMap<Name, usize>>,
    defaults: Value,
    /// The first bad row whose address could not be read.
    pub unreadable_line: Option<u64>,
    /// The first bad row that is none of the list's links, and so may be any of its patterns.
    pub unmatched_line: Option<u64>,
}

impl SyncedLinks {
    pub fn fetch(from: &Destination, name: &str) -> anyhow::Result<Self> {
        let defaults = json!(StoredFields::from(Spec::new(Target::none(), "", 0)));
        let (links, positions, unreadable_line, unmatched_line) = Default::default();
        let mut this = Self { links, positions, defaults, unreadable_line, unmatched_line };
        // The later one wins, so a live link's import key comes before that of a trashed one.
        for state in [Some("trashed"), None] {
            let export =
                from.client.get("/api/v1/export").query("sync", name).query("owner", &from.owner);
            let body = export.query_if("state", state).without_read_timeout().send()?;
            for line in BufReader::new(body.into_reader()).lines() {
                ensure!(
                    this.links.len() < SYNCED_LINKS_MAX,
                    "the list has more than {SYNCED_LINKS_MAX} links"
                );
                this.add(serde_json::from_str(&line?)?);
            }
        }
        Ok(this)
    }

    fn add(&mut self, LinkView { domain, code, fields, has_password, .. }: LinkView) {
        let has_times = fields.starts_at.or(fields.expires_at).is_some();
        let is_restricted =
            has_password || has_times || !fields.active || fields.max_clicks.is_some();
        let names = [
            Some(Name::Code(code.as_bytes().into())),
            fields.ignore_case.then(|| Name::Folded(fold(code.as_bytes()).into())),
            fields.import_key.as_deref().map(|key| Name::ImportKey(key.into())),
        ];
        let positions = self.positions.entry(domain.clone()).or_default();
        positions.extend(names.into_iter().flatten().map(|name| (name, self.links.len())));
        let (is_trashed, is_blocked, mut fields) =
            (fields.trashed_at.is_some(), fields.blocked, json!(fields));
        let is_kept = |name: &String, value: &mut Value| {
            self.defaults[name] != *value && !name.ends_with("ated_at")
        };
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(is_kept));
        let fields = fields.to_string().into();
        self.links.push(ListedLink {
            domain,
            code,
            fields,
            is_trashed,
            is_blocked,
            is_restricted,
            is_in_file: false,
        });
    }

    /// Notes that the file has a link. Returns it under the code that it has on the server, and what
    /// would change.
    pub fn claim(
        &mut self,
        to: &Destination,
        link: &LinkInput,
    ) -> anyhow::Result<(LinkInput, Difference)> {
        let (domain, code) = (to.domain_of(link), link.alias.as_deref().map(str::as_bytes));
        let names = [
            code.map(|code| Name::Code(code.into())),
            code.filter(|_| link.ignore_case.value() == Some(&true))
                .map(|code| Name::Folded(fold(code).into())),
            link.import_key
                .value()
                .filter(|_| code.is_none())
                .map(|key| Name::ImportKey(key.as_str().into())),
        ];
        let position =
            names.iter().flatten().find_map(|name| self.positions.get(domain)?.get(name));
        let Some(listed) = position.map(|at| &mut self.links[*at]) else {
            let address = format!("{domain}/{}", link.alias.as_deref().unwrap_or("(a new code)"));
            return Ok((
                link.clone(),
                Difference { action: Action::Add, address, detail: target_of(link).into() },
            ));
        };
        listed.is_in_file = true;
        let (mut old, address) = (self.defaults.clone(), format!("{domain}/{}", listed.code));
        let stored: serde_json::Map<_, _> = serde_json::from_str(&listed.fields)?;
        stored.into_iter().for_each(|(name, value)| old[name] = value);
        let settings =
            LinkInput { created_at: None, updated_at: None, key_id: None.into(), ..link.clone() };
        let mut difference =
            Difference::of_fields(address, [&old, &json!(settings), &self.defaults]);
        if listed.is_trashed {
            (difference.action, difference.detail) =
                (Action::Add, format!("{} (from the trash)", target_of(link)));
        } else if difference.detail.is_empty() {
            difference.detail = "password".into();
        }
        Ok((
            LinkInput { alias: Some(listed.code.clone()), code_length: None, ..link.clone() },
            difference,
        ))
    }

    /// Keeps the link of a bad row from being removed.
    pub fn keep(&mut self, to: &Destination, line: u64, address: BadAddress<'_>) {
        match address {
            BadAddress::Link { domain, code } => match self.position(to.name_of(domain), code) {
                Some(at) => self.links[at].is_in_file = true,
                None => self.note_unmatched(line),
            },
            BadAddress::Unknown => self.unreadable_line = self.unreadable_line.or(Some(line)),
            BadAddress::None => {}
        }
    }

    pub fn note_unmatched(&mut self, line: u64) {
        self.unmatched_line = self.unmatched_line.or(Some(line));
    }

    /// Whether the sync would remove the link with this code.
    pub fn would_remove(&self, domain: &str, code: &str) -> bool {
        self.position(domain, code).is_some_and(|at| !self.links[at].is_in_file)
    }

    /// Whether a pattern in place of the link with this code would let more visitors through.
    pub fn would_open(&self, domain: &str, code: &str) -> bool {
        self.would_remove(domain, code)
            && self.position(domain, code).is_some_and(|at| self.links[at].is_restricted)
    }

    /// Finds a link that is not in the trash.
    fn position(&self, domain: &str, code: &str) -> Option<usize> {
        let at = *self.positions.get(domain)?.get(&Name::Code(code.as_bytes().into()))?;
        (!self.links[at].is_trashed).then_some(at)
    }

    /// Returns how many links the file no longer has, and how many the list has outside the trash.
    pub fn removals(&self) -> (usize, usize) {
        (self.missing().count(), self.links.iter().filter(|link| !link.is_trashed).count())
    }

    pub fn report_removals(&self, to: &Destination, reporter: &mut dyn Reporter) {
        for link in self.missing() {
            let address = format!("{}/{}", link.domain, link.code);
            if link.is_blocked && !to.is_admin {
                reporter.warn(None, &format!("{address} was blocked by an admin, and so stays"));
                continue;
            }
            let url = serde_json::from_str::<Value>(&link.fields)
                .ok()
                .and_then(|it| it["url"].as_str().map(String::from));
            reporter.difference(Difference {
                action: Action::Remove,
                address,
                detail: url.unwrap_or("gone".into()),
            });
            reporter.removed();
        }
    }

    pub fn remove(&self, to: &Destination, reporter: &mut dyn Reporter) -> anyhow::Result<()> {
        let links = Vec::from_iter(self.missing().filter(|link| !link.is_blocked || to.is_admin));
        let trash = |link: &&ListedLink| {
            let request =
                to.client.request("DELETE", &link_path(&link.code)).query("domain", &link.domain);
            match request.query("trash", "true").send() {
                Err(error) if error.status() != Some(404) => Err(error),
                _ => Ok(()),
            }
        };
        thread::scope(|scope| {
            let parts = links.chunks(links.len().div_ceil(REMOVERS).max(1));
            let removers =
                Vec::from_iter(parts.map(|part| scope.spawn(|| part.iter().try_for_each(trash))));
            removers.into_iter().try_for_each(|it| -> Result<(), ClientError> {
                it.join().expect("a panic ends the process")
            })
        })?;
        links.iter().for_each(|_| reporter.removed());
        Ok(())
    }

    fn missing(&self) -> impl Iterator<Item = &ListedLink> {
        self.links.iter().filter(|link| !link.is_in_file && !link.is_trashed)
    }
}
