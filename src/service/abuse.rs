//! What lets the public protect itself: previews of links, and a queue of reports about them.

use std::collections::HashSet;

use aws_lc_rs::hmac;
use url::{Position, Url};

use super::explain::ExplainQuery;
use super::list::wrong_cursor;
use super::shortener::only_outcome;
use super::{Action, Caller, Error, Lane, Shortener, Subject};
use crate::access::{Allow, BucketKey};
use crate::limits::{
    PAGE_MAX_BYTES, PAGE_MAX_LINKS, PREVIEWED_URL_MAX_BYTES, PREVIEWS_PER_MINUTE,
    REPORT_TEXT_MAX_CHARS, REPORTS_PER_MINUTE,
};
use crate::link::fields::JsonTime;
use crate::link::{Link, LinkState, after_host};
use crate::redirect::{Absence, Cause, Explained};
use crate::store::{Change, Note, NoteKey, Outcome, Topic};
use crate::sys::tagged::{FieldReader, FieldWriter};
use crate::wire::{ReportPage, ReportView};

/// The fields in a report's note.
const REASON: u8 = 1;
const VERSION: u8 = 2;
const SHORT_URL: u8 = 3;

/// A live link, or what a visitor would be told in its place.
pub type Preview = Result<PreviewedLink, Absence>;

pub struct PreviewedLink {
    pub short_url: String,
    /// Every place that it can lead to. `None` if it has a password or counts its visits.
    pub targets: Option<Vec<String>>,
}

/// What a visitor of some address would reach.
struct Reached {
    link: Link,
    /// With the path and query that the link forwards.
    short_url: String,
    locations: Vec<String>,
}

impl Shortener {
    /// Fails unless the server has the public pages.
    pub fn require_abuse_pages(&self) -> Result<(), Error> {
        let off = || Error::not_found("nothing is served at this path");
        self.settings.abuse_pages.then_some(()).ok_or_else(off)
    }

    /// `address` is a short URL, or a path on `own_host`, which is the one that the visitor has reached.
    pub async fn preview(
        &self,
        caller: &Caller,
        own_host: &str,
        address: &str,
    ) -> Result<Preview, Error> {
        self.require_abuse_pages()?;
        self.page_quota(caller, "previews", PREVIEWS_PER_MINUTE)?;
        let show = |Reached { link: Link { spec, .. }, short_url, mut locations }| {
            let (blocklist, mut seen) = (self.blocklist.load(), HashSet::new());
            locations.retain(|it| !blocklist.blocks(it.as_bytes()) && seen.insert(it.clone()));
            let is_guarded = spec.password_hash.is_some() || spec.limits.counts_visits();
            PreviewedLink { short_url, targets: (!is_guarded).then_some(locations) }
        };
        Ok(self.live_link(caller, own_host, address).await?.map(show))
    }

    /// Stores a report in place of the sender's earlier one of that link, if the link is live.
    pub async fn report_abuse(
        &self,
        caller: &Caller,
        (own_host, address): (&str, &str),
        reason: &str,
    ) -> Result<Result<(), Absence>, Error> {
        self.require_abuse_pages()?;
        self.page_quota(caller, "reports", REPORTS_PER_MINUTE)?;
        let reason = reason.trim().replace("\r\n", "\n");
        if reason.chars().count() > REPORT_TEXT_MAX_CHARS {
            return Err(Error::invalid(format_args!(
                "the reason can have at most {REPORT_TEXT_MAX_CHARS} characters"
            )));
        }
        let Reached { link, short_url, .. } =
            match self.live_link(caller, own_host, address).await? {
                Ok(reached) => reached,
                Err(absence) => return Ok(Err(absence)),
            };
        let (mut body, sender) = (Vec::new(), self.sender_of(caller));
        FieldWriter(&mut body).bytes(REASON, reason);
        FieldWriter(&mut body).number(VERSION, link.version);
        FieldWriter(&mut body).bytes(SHORT_URL, short_url);
        let report = Note {
            topic: Topic::Reports,
            key: NoteKey { id: link.id, number: sender },
            at: caller.now(),
            account: sender,
            link: Some((link.domain, link.code)),
            body,
        };
        Ok(self.put_report(caller, report).await?.then_some(()).ok_or(Absence::Unknown))
    }

    /// Returns up to `limit` open reports that follow `cursor`.
    pub async fn abuse_reports(
        &self,
        caller: &Caller,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<ReportPage, Error> {
        caller.require(Allow::Moderators)?;
        self.enter(Lane::Slow, caller).await?;
        let mut open = Vec::new();
        self.scan_notes(caller, Topic::Reports, None, |it| {
            open.extend((!it.body.is_empty()).then_some(it))
        })
        .await?;
        open.sort_unstable_by_key(|note| (note.at, note.key));
        let parse = |text: &str| {
            text.split_once('-').and_then(|(at, id)| at.parse().ok().zip(parse_id(id)))
        };
        let after = cursor.map(|text| parse(text).ok_or_else(wrong_cursor)).transpose()?;
        let (mut page, mut bytes) =
            (ReportPage { reports: Vec::new(), total: open.len(), next_cursor: None }, 0);
        for note in open.iter().filter(|note| after < Some((note.at, note.key))) {
            if page.reports.len() == limit.min(PAGE_MAX_LINKS) || bytes >= PAGE_MAX_BYTES {
                page.next_cursor =
                    page.reports.last().map(|last| format!("{}-{}", last.at.0, last.id));
                break;
            }
            let link =
                self.find_by_id(note.key.id)?.inspect(|link| bytes += link.spec.text_bytes());
            page.reports.extend(link.map(|link| self.show_report(note, link)));
            self.give_way(caller).await?;
        }
        Ok(page)
    }

    /// Takes a report out of the queue. An empty note takes its place, which tells the other nodes.
    pub async fn close_report(&self, caller: &Caller, id: &str) -> Result<(), Error> {
        caller.require(Allow::Moderators)?;
        self.enter(Lane::Slow, caller).await?;
        let no_report = || Error::not_found("there is no open report with this id");
        let key = parse_id(id).ok_or_else(no_report)?;
        let (link, mut found) = (self.find_by_id(key.id)?.ok_or_else(no_report)?, None);
        let find = |note: Note| {
            found = found.take().or((note.key == key && !note.body.is_empty()).then_some(note))
        };
        self.scan_notes(caller, Topic::Reports, Some(&link), find).await?;
        if !self
            .put_report(caller, Note { body: Vec::new(), ..found.ok_or_else(no_report)? })
            .await?
        {
            return Err(no_report());
        }
        self.emit(caller, Action::Delete, Subject::Report(id));
        Ok(())
    }

    /// Returns whether the link was still there.
    async fn put_report(&self, caller: &Caller, report: Note) -> Result<bool, Error> {
        let put = caller.transaction(vec![Change::PutReport(Box::new(report))]);
        Ok(only_outcome(self.commit(caller, put).await?) == Outcome::Done)
    }

    /// Finds the link that a visitor of the address would reach. Anything else counts as a miss.
    async fn live_link(
        &self,
        caller: &Caller,
        own_host: &str,
        address: &str,
    ) -> Result<Result<Reached, Absence>, Error> {
        let client = BucketKey::address(caller.address);
        let too_many =
            |wait| Error::rate_limited("too many addresses that you tried led nowhere", wait);
        self.check_misses(client, caller.time).map_err(too_many)?;
        if address.len() > PREVIEWED_URL_MAX_BYTES {
            return Err(Error::invalid(format_args!(
                "the address can have at most {PREVIEWED_URL_MAX_BYTES} bytes"
            )));
        }
        let url = self.own_url(own_host, address)?;
        self.catch_up(caller.address, caller.held_bytes).await;
        self.enter(Lane::Pages, caller).await?;
        let visitor = self.supposed_visitor(caller, &ExplainQuery::default())?;
        let view = self.store.view();
        let Explained { cause, locations, .. } = self.suppose_visit(&view, &url, &visitor)?;
        let is_listed =
            locations.first().is_some_and(|it| self.blocklist.load().blocks(it.as_bytes()));
        let absence = match cause {
            Cause::Link(..) if is_listed => Absence::TakenDown,
            Cause::Link(link, _) if link.spec.is_live(caller.now()) => {
                let mut short_url = self.short_url(view.catalog(), link.domain, &link.code);
                if !link.spec.targets().eq(locations.iter().map(String::as_bytes)) {
                    let origin = short_url.len() - after_host(short_url.as_bytes()).len();
                    short_url
                        .replace_range(origin.., &url[Position::BeforePath..Position::AfterQuery]);
                }
                return Ok(Ok(Reached { link: *link, short_url, locations }));
            }
            Cause::Link(link, _) => {
                Absence::of(LinkState::of(link.spec.flags, link.spec.limits, caller.now()))
            }
            _ => Absence::Unknown,
        };
        self.count_miss(client, caller.time);
        Ok(Err(absence))
    }

    /// Reads a short URL as people paste it: whole, without its scheme, or only its code.
    fn own_url(&self, own_host: &str, address: &str) -> Result<Url, Error> {
        let (address, view) = (address.trim(), self.store.view());
        let on_own_host = self
            .visited_url(&format!("{own_host}/{}", address.strip_prefix('/').unwrap_or(address)));
        let is_ours = |url: &Url| {
            let host = url.host_str().unwrap_or_default().trim_end_matches('.');
            view.catalog().domain_serving(host.as_bytes()).is_some()
                || on_own_host.as_ref().is_ok_and(|own| own.host() == url.host())
        };
        match self.visited_url(address).ok().filter(|it| !address.starts_with('/') && is_ours(it)) {
            Some(url) => Ok(url),
            None if address.is_empty() => Err(Error::invalid("give the short link's address")),
            None if address.split('/').next().is_some_and(|first| first.ends_with(':')) => {
                Err(Error::invalid("that is not one of this server's short links"))
            }
            None => on_own_host,
        }
    }

    /// Returns a keyed hash of the caller's network, so that no address is stored.
    fn sender_of(&self, caller: &Caller) -> u64 {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, &self.store.hash_secret());
        let tag = hmac::sign(&secret, &BucketKey::address(caller.address).to_bytes());
        u64::from_le_bytes(std::array::from_fn(|index| tag.as_ref()[index]))
    }

    fn show_report(&self, note: &Note, link: Link) -> ReportView {
        let fields = FieldReader::new(&note.body);
        let version = fields.number(VERSION).unwrap_or(1);
        let edited_since = link.version != version;
        let link = self.show(self.store.view().catalog(), link);
        ReportView {
            id: format!("{}-{:x}", note.key.id, note.key.number),
            at: JsonTime(note.at),
            reason: fields.text(REASON).unwrap_or_default().into(),
            url: fields.text(SHORT_URL).unwrap_or(&link.short_url).into(),
            domain: link.domain.clone(),
            code: link.code.clone(),
            version,
            edited_since,
            link,
        }
    }
}

fn parse_id(text: &str) -> Option<NoteKey> {
    let (id, number) = text.split_once('-')?;
    Some(NoteKey { id: id.parse().ok()?, number: u64::from_str_radix(number, 16).ok()? })
}
