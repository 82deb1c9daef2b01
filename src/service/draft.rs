//! From a caller's input to a valid link. Every create, batch row and edit comes through here.

use std::mem;

use super::{Caller, Error, Shortener};
use crate::access::{Principal, password};
use crate::limits::{CLICKS_MAX, CODE_LENGTHS, PASSWORD_MAX_BYTES};
use crate::link::fields::{Given, InputOnlyFields, JsonTime, LinkInput, Patch, SetBy};
use crate::link::{Code, DomainId, Link, RedirectStatus, Spec, Target};
use crate::store::{Catalog, Create};
use crate::sys::clock::{DAY_SECS, UnixSecs};

/// A new link that is ready to be stored, once its password has been hashed.
pub(super) struct Draft {
    pub create: Create,
    pub password: Option<String>,
}

impl Draft {
    /// Hashes the password, if there is one, which takes tens of milliseconds.
    pub fn hashed(mut self) -> Result<Create, Error> {
        if let Some(password) = self.password {
            self.create.spec.password_hash = Some(hash(&password)?);
        }
        Ok(self.create)
    }

    /// Stands an empty hash in for the password, for a link that is only shown and never stored.
    pub fn unhashed(mut self) -> Create {
        if self.password.is_some() {
            self.create.spec.password_hash = Some(String::new());
        }
        self.create
    }
}

impl Shortener {
    /// Validates the input of a create, as of `now`.
    pub(super) fn draft(
        &self,
        principal: &Principal,
        domain: DomainId,
        mut input: LinkInput,
        now: UnixSecs,
    ) -> Result<Draft, Error> {
        check_rights(principal, &input)?;
        let password = take_password(&mut input)?;
        let (alias, if_exists) = (parse_alias(&input), input.if_exists.unwrap_or_default());
        let code_length = input.code_length;
        let (has_key_id, checks) =
            (!input.key_id.is_absent(), FinalChecks::new(principal, &input, now));
        input.updated_at = input.updated_at.or(input.created_at);
        let (mut spec, rest) = input.create(principal.owner(), now, self)?;
        if !has_key_id {
            spec.key_id = principal.key_id();
        }
        checks.apply(rest, &mut spec)?;
        let (alias, admin) = (alias?, principal.is_admin());
        check_placement(alias.as_ref(), &spec)?;
        alias.iter().try_for_each(|alias| self.check_not_hidden(alias, &spec))?;
        let code_length = match code_length {
            Some(_) if alias.is_some() => {
                return Err(Error::field("code_length", "cannot be given with alias"));
            }
            Some(length) if !CODE_LENGTHS.contains(&length) => {
                let (least, most) = CODE_LENGTHS.into_inner();
                return Err(Error::field("code_length", format!("must be from {least} to {most}")));
            }
            length => length.unwrap_or(*CODE_LENGTHS.start()),
        };
        Ok(Draft {
            create: Create {
                if_exists,
                admin,
                overwrites_any: principal.is_moderator(),
                code_length,
                ..Create::new(domain, alias, spec)
            },
            password,
        })
    }

    /// Returns `link` after an edit. The input's password must have been replaced by its hash.
    pub(super) fn edited(
        &self,
        caller: &Caller,
        mut link: Link,
        input: LinkInput,
    ) -> Result<Link, Error> {
        let mut checks = FinalChecks {
            was_limited: link.spec.limits.counts_visits(),
            ..FinalChecks::new(&caller.principal, &input, caller.now())
        };
        link.spec.updated_at = caller.now();
        // A list belongs to one owner, and the new owner may have another of the same name.
        if input.owner.as_ref().is_some_and(|owner| *owner != link.spec.owner) {
            link.spec.sync = None;
        }
        let was_forwarding = link.spec.flags.forward_path;
        let rest = input.apply(&mut link.spec, self)?;
        check_placement(Some(&link.code), &link.spec)?;
        if link.spec.flags.forward_path && !was_forwarding {
            self.check_not_hidden(&link.code, &link.spec)?;
        }
        if rest.clicks.is_some() || (link.spec.limits.counts_visits() && !checks.was_limited) {
            checks.counted = self.clicks.counted_on_all_nodes(link.id)?;
        }
        checks.apply(rest, &mut link.spec).map(|()| link)
    }

    /// Fails if an edit would be refused whichever link it is made to.
    pub(super) fn check_edit_alone(&self, caller: &Caller, input: &LinkInput) -> Result<(), Error> {
        let mut any = Spec::new(Target::from_stored(b"https://example.com/"), "", caller.now());
        any.flags.blocked = true;
        // A link that answers 410 may lose its target.
        if input.url == Patch::Null && input.rules.value().is_none_or(Vec::is_empty) {
            any.flags.status = RedirectStatus::Gone;
        }
        let checks = FinalChecks::new(&caller.principal, input, caller.now());
        checks.apply(input.clone().apply(&mut any, self)?, &mut any)
    }
}

pub(super) fn parse_alias(input: &LinkInput) -> Result<Option<Code>, Error> {
    let parsed = match (input.alias.as_deref(), input.match_query) {
        (None, Some(true)) => return Err(Error::field("match_query", "needs an alias")),
        (alias, Some(true)) => alias.map(Code::parse_with_query),
        (alias, _) => alias.map(Code::parse),
    };
    parsed.transpose().map_err(|cause| Error::field("alias", cause))
}

fn check_placement(code: Option<&Code>, spec: &Spec) -> Result<(), Error> {
    match spec.flags.forward_path && code.is_some_and(Code::has_query) {
        true => Err(Error::field("forward_path", "cannot be set with match_query")),
        false => Ok(()),
    }
}

/// Fails if the input gives a field that the principal may not set.
pub(super) fn check_rights(principal: &Principal, input: &LinkInput) -> Result<(), Error> {
    if principal.is_admin() {
        return Ok(());
    }
    let refusals = input.given().filter_map(|(field, given)| match (field.set_by, given) {
        (SetBy::Admin, _) => Some(("can be set only by an admin", field.name)),
        (SetBy::Moderator, Given::Other) if !principal.is_moderator() => {
            Some(("can be set only by an admin or an editor", field.name))
        }
        (SetBy::KeyHolder, Given::Default | Given::Other) if principal.role().is_none() => {
            Some(("cannot be set without a key", field.name))
        }
        _ => None,
    });
    refusals.take(1).try_for_each(|(cause, name)| Err(Error::forbidden(cause).at(name)))
}

/// Fails if the principal may not create links on the domain.
pub(super) fn check_domain(
    principal: &Principal,
    catalog: &Catalog,
    domain: DomainId,
) -> Result<(), Error> {
    if principal.may_create_in(domain) {
        return Ok(());
    }
    let host = catalog.host_name(domain);
    Err(Error::forbidden(format_args!("this key may not create links on {host}")).at("domain"))
}

/// Takes a new password out of the input, so that it can be hashed in the lane for that.
pub(super) fn take_password(input: &mut LinkInput) -> Result<Option<String>, Error> {
    match mem::take(&mut input.password) {
        Patch::Null if input.password_hash.is_absent() => input.password_hash = Patch::Null,
        Patch::Absent | Patch::Null => {}
        Patch::Set(_) if input.password_hash.value().is_some() => {
            return Err(Error::field("password", "cannot be given with password_hash"));
        }
        Patch::Set(password) if (1..=PASSWORD_MAX_BYTES).contains(&password.len()) => {
            return Ok(Some(password));
        }
        Patch::Set(_) => {
            let cause = format!("must have 1 to {PASSWORD_MAX_BYTES} bytes");
            return Err(Error::field("password", cause));
        }
    }
    Ok(None)
}

pub(super) fn hash(password: &str) -> Result<String, Error> {
    password::hash(password)
        .map_err(|cause| Error::unavailable(format_args!("cannot hash the password: {cause}")))
}

/// What follows once the stored fields are in place: the input-only fields, and the checks that
/// span several fields.
struct FinalChecks {
    is_admin: bool,
    now: UnixSecs,
    /// Only times that the input gives are checked, so that a link that has expired can be edited.
    gives_start: bool,
    gives_ban: bool,
    given_end: Patch<JsonTime>,
    /// The clicks that have been counted for the link. Read only if the input needs them.
    counted: u64,
    was_limited: bool,
}

impl FinalChecks {
    /// Returns the checks for a new link.
    fn new(principal: &Principal, input: &LinkInput, now: UnixSecs) -> Self {
        let (gives_start, given_end) = (!input.starts_at.is_absent(), input.expires_at);
        Self {
            is_admin: principal.is_admin(),
            now,
            gives_start,
            gives_ban: input.ban_target == Patch::Set(true),
            given_end,
            counted: 0,
            was_limited: false,
        }
    }

    fn apply(self, rest: InputOnlyFields, spec: &mut Spec) -> Result<(), Error> {
        // The fields marked `_` have been dealt with beforehand.
        let InputOnlyFields {
            alias: _,
            domain: _,
            if_exists: _,
            match_query: _,
            code_length: _,
            password: _,
            ttl_days,
            ttl_seconds,
            password_hash,
            clicks,
        } = rest;
        match spec.flags.status {
            RedirectStatus::Gone if !spec.rules.is_empty() => {
                return Err(Error::field("rules", "cannot be given with redirect_status 410"));
            }
            RedirectStatus::Gone => {}
            _ if spec.target.is_none() => return Err(Error::field("url", "is required")),
            _ => {}
        }
        if self.gives_ban && !spec.flags.blocked {
            return Err(Error::field("ban_target", "can be set only with blocked"));
        }
        spec.flags.ban_target &= spec.flags.blocked;
        password_hash.apply(&mut spec.password_hash, |hash| match password::check_hash(&hash) {
            Ok(()) => Ok(Some(hash)),
            Err(cause) => Err(Error::field("password_hash", cause)),
        })?;
        if let Some(total) = clicks {
            if total > CLICKS_MAX {
                return Err(Error::field("clicks", format_args!("must be from 0 to {CLICKS_MAX}")));
            }
            spec.imported_clicks = total.saturating_sub(self.counted);
        }
        // The limit covers all of a link's clicks, also those from before it was set.
        if spec.limits.counts_visits() && (!self.was_limited || clicks.is_some()) {
            spec.limits.spent = spec.imported_clicks + self.counted;
        }
        let end_by_ttl = self.end_by_ttl(ttl_days, ttl_seconds)?;
        spec.limits.expires_at = end_by_ttl.or(spec.limits.expires_at);
        if self.given_end.value().is_some_and(|end| end.0 <= self.now) && !self.is_admin {
            return Err(Error::field("expires_at", "is in the past"));
        }
        let times_change = self.gives_start || !self.given_end.is_absent() || end_by_ttl.is_some();
        if times_change && spec.limits.ends_before_start() {
            return Err(Error::field("expires_at", "must be after starts_at"));
        }
        Ok(())
    }

    fn end_by_ttl(&self, days: Option<u64>, secs: Option<u64>) -> Result<Option<UnixSecs>, Error> {
        let (name, secs) = match (self.given_end.value(), days, secs) {
            (_, None, None) => return Ok(None),
            (None, Some(days), None) => ("ttl_days", days.saturating_mul(DAY_SECS)),
            (None, None, Some(secs)) => ("ttl_seconds", secs),
            _ => {
                let cause = "give only one of expires_at, ttl_days and ttl_seconds";
                return Err(Error::field("expires_at", cause));
            }
        };
        match self.now.saturating_add(secs) {
            _ if secs == 0 => Err(Error::field(name, "must be at least 1")),
            end if end > JsonTime::latest() => {
                Err(Error::field(name, "reaches past the year 9999"))
            }
            end => Ok(Some(end)),
        }
    }
}
