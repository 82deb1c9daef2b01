//! From fields to a valid link. Every create, batch row, dialect and edit comes through here.

use std::fmt::Display;

use super::shortener::host_name;
use crate::access::{Caller, password};
use crate::api::fields::{Field, Fields};
use crate::api::{App, Call, Problem, Time};
use crate::limits::{CLICKS_MAX, PASSWORD_MAX_BYTES};
use crate::link::{
    Code, DomainId, Flags, Limits, Link, RedirectStatus, Spec, Target, check_owner, check_tags,
    check_title,
};
use crate::store::{Catalog, Create};
use crate::sys::clock::UnixSecs;

const DAY_SECS: u64 = 86_400;

/// A link that is ready to be stored, once its password has been hashed.
pub(crate) struct Draft {
    pub create: Create,
    pub password: Option<String>,
}

impl Draft {
    pub fn new(
        call: &Call,
        domain: DomainId,
        mut fields: Fields,
        now: UnixSecs,
    ) -> Result<Self, Problem> {
        let caller = &call.caller;
        check_rights(caller, &fields)?;
        let url = fields.url.value().ok_or_else(|| Problem::field("url", "is required"))?;
        let mut spec = Spec::new(target(&call.app, "url", url)?, caller.owner(), now);
        spec.key_id = caller.key_id();
        let alias = fields.alias.as_deref().map(Code::parse).transpose().map_err(blame("alias"))?;
        let if_exists = fields.if_exists.unwrap_or_default();
        let password = take_password(&mut fields)?;
        fields.updated_at = fields.updated_at.or(fields.created_at);
        apply(fields, &mut spec, 0, caller, now)?;
        let create =
            Create { if_exists, admin: caller.is_admin(), ..Create::new(domain, alias, spec) };
        Ok(Self { create, password })
    }

    /// Slow if there is a password.
    pub fn hashed(mut self) -> Result<Create, Problem> {
        if let Some(password) = self.password {
            self.create.spec.password_hash = Some(hash(&password)?);
        }
        Ok(self.create)
    }
}

/// `link` after an edit, whose password has been taken out with [`take_password`].
pub(crate) fn edited(call: &Call, mut link: Link, fields: Fields) -> Result<Link, Problem> {
    match &fields.url {
        Field::Absent => {}
        Field::Null => return Err(Problem::field("url", "cannot be removed")),
        Field::Set(url) => link.spec.target = target(&call.app, "url", url)?,
    }
    let counted = call.app.clicks.counted_on_all_nodes(link.id);
    apply(fields, &mut link.spec, counted, &call.caller, call.now)?;
    Ok(link)
}

pub(crate) fn check_rights(caller: &Caller, fields: &Fields) -> Result<(), Problem> {
    if let Some(name) = fields.first_needing_an_admin().filter(|_| !caller.is_admin()) {
        return Err(Problem::forbidden("can be set only by an admin").at(name));
    }
    match caller.key.is_none().then(|| fields.first_needing_a_key()).flatten() {
        Some(name) => Err(Problem::forbidden("cannot be set without a key").at(name)),
        None => Ok(()),
    }
}

pub(crate) fn check_domain(
    caller: &Caller,
    catalog: &Catalog,
    domain: DomainId,
) -> Result<DomainId, Problem> {
    if caller.may_create_in(domain) {
        return Ok(domain);
    }
    let host = host_name(catalog, domain);
    Err(Problem::forbidden(format_args!("this key may not create links on {host}")).at("domain"))
}

pub(crate) fn target(app: &App, field: &'static str, url: &str) -> Result<Target, Problem> {
    let target = Target::parse(url, &app.settings.schemes).map_err(blame(field))?;
    if app.blocklist.load().blocks(target.as_bytes()) {
        return Err(Problem::field(field, "has a host that is on this server's blocklist"));
    }
    Ok(target)
}

/// Takes out a new password, which the caller must have hashed in a fitting lane.
pub(crate) fn take_password(fields: &mut Fields) -> Result<Option<String>, Problem> {
    match std::mem::take(&mut fields.password) {
        Field::Null if !fields.password_hash.is_given() => fields.password_hash = Field::Null,
        Field::Absent | Field::Null => {}
        Field::Set(_) if fields.password_hash.value().is_some() => {
            return Err(Problem::field("password", "cannot be given with password_hash"));
        }
        Field::Set(password) if (1..=PASSWORD_MAX_BYTES).contains(&password.len()) => {
            return Ok(Some(password));
        }
        Field::Set(_) => {
            return Err(Problem::field(
                "password",
                format_args!("must have 1 to {PASSWORD_MAX_BYTES} bytes"),
            ));
        }
    }
    Ok(None)
}

pub(crate) fn hash(password: &str) -> Result<String, Problem> {
    password::hash(password)
        .map_err(|cause| Problem::unavailable(format_args!("cannot hash the password: {cause}")))
}

/// `counted` is how many clicks have been counted for the link.
fn apply(
    fields: Fields,
    spec: &mut Spec,
    counted: u64,
    caller: &Caller,
    now: UnixSecs,
) -> Result<(), Problem> {
    check_parts(&fields)?;
    let was_limited = spec.limits.max_clicks.is_some();
    apply_flags(&fields, &mut spec.flags)?;
    apply_limits(&fields, &mut spec.limits, caller, now)?;
    if let Some(total) = fields.clicks {
        spec.imported_clicks = total.saturating_sub(counted);
    }
    // The limit covers all of a link's clicks, also those from before it was set.
    if spec.limits.max_clicks.is_some() && (!was_limited || fields.clicks.is_some()) {
        spec.limits.spent = spec.imported_clicks + counted;
    }
    fields.title.apply(&mut spec.title);
    spec.title.take_if(|title| title.is_empty());
    fields.tags.apply_or(Vec::new(), &mut spec.tags);
    fields.password_hash.apply(&mut spec.password_hash);
    fields.key_id.apply(&mut spec.key_id);
    if let Some(owner) = fields.owner {
        spec.owner = owner;
    }
    spec.created_at = fields.created_at.map_or(spec.created_at, |time| time.0);
    spec.updated_at = fields.updated_at.map_or(now, |time| time.0);
    Ok(())
}

fn check_parts(fields: &Fields) -> Result<(), Problem> {
    fields.title.value().map_or(Ok(()), |title| check_title(title)).map_err(blame("title"))?;
    fields.tags.value().map_or(Ok(()), |tags| check_tags(tags)).map_err(blame("tags"))?;
    fields.owner.as_deref().map_or(Ok(()), check_owner).map_err(blame("owner"))?;
    let hash = fields.password_hash.value();
    hash.map_or(Ok(()), |hash| password::check_hash(hash)).map_err(blame("password_hash"))?;
    check_count("max_clicks", fields.max_clicks.value().copied(), 1)?;
    check_count("clicks", fields.clicks, 0)
}

fn check_count(name: &str, count: Option<u64>, least: u64) -> Result<(), Problem> {
    if count.is_some_and(|count| !(least..=CLICKS_MAX).contains(&count)) {
        return Err(Problem::field(name, format_args!("must be from {least} to {CLICKS_MAX}")));
    }
    Ok(())
}

fn apply_flags(fields: &Fields, flags: &mut Flags) -> Result<(), Problem> {
    let default = Flags::default();
    let known = |number| RedirectStatus::from_number(number).ok_or("must be 301, 302, 307 or 308");
    let status = fields.redirect_status.clone().try_map(known).map_err(blame("redirect_status"))?;
    status.apply_or(default.status, &mut flags.status);
    fields.active.clone().apply_or(default.active, &mut flags.active);
    fields.blocked.clone().apply_or(default.blocked, &mut flags.blocked);
    fields.forward_query.clone().apply_or(default.forward_query, &mut flags.forward_query);
    fields.forward_path.clone().apply_or(default.forward_path, &mut flags.forward_path);
    fields.ignore_case.clone().apply_or(default.ignore_case, &mut flags.ignore_case);
    Ok(())
}

fn apply_limits(
    fields: &Fields,
    limits: &mut Limits,
    caller: &Caller,
    now: UnixSecs,
) -> Result<(), Problem> {
    let expiry = expiry(fields, now)?;
    let in_the_past = expiry.value().is_some_and(|&end| end <= now);
    if in_the_past && !caller.is_admin() {
        return Err(Problem::field("expires_at", "is in the past"));
    }
    let times_change = expiry.is_given() || fields.starts_at.is_given();
    expiry.apply(&mut limits.expires_at);
    fields.starts_at.clone().map(|time| time.0).apply(&mut limits.starts_at);
    fields.max_clicks.clone().apply(&mut limits.max_clicks);
    match (limits.starts_at, limits.expires_at) {
        (Some(start), Some(end)) if times_change && end <= start => {
            Err(Problem::field("expires_at", "must be after starts_at"))
        }
        _ => Ok(()),
    }
}

fn expiry(fields: &Fields, now: UnixSecs) -> Result<Field<UnixSecs>, Problem> {
    let (name, secs) = match (fields.expires_at.value(), fields.ttl_days, fields.ttl_seconds) {
        (_, None, None) => return Ok(fields.expires_at.clone().map(|time| time.0)),
        (None, Some(days), None) => ("ttl_days", days.saturating_mul(DAY_SECS)),
        (None, None, Some(secs)) => ("ttl_seconds", secs),
        _ => {
            return Err(Problem::field(
                "expires_at",
                "give only one of expires_at, ttl_days and ttl_seconds",
            ));
        }
    };
    match now.saturating_add(secs) {
        _ if secs == 0 => Err(Problem::field(name, "must be at least 1")),
        end if end > Time::latest() => Err(Problem::field(name, "reaches past the year 9999")),
        end => Ok(Field::Set(end)),
    }
}

pub(crate) fn blame<E: Display>(field: &'static str) -> impl Fn(E) -> Problem {
    move |cause| Problem::field(field, cause)
}
