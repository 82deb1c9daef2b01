//! Deciding changes to links.

use crate::limits::REUSE_CANDIDATES_MAX;
use crate::link::fields::IfExists;
use crate::link::{Code, DomainId, Limits, Link, LinkId, Spec};
use crate::store::stage::Stage;
use crate::store::{Create, LinkRef, Outcome, Overwrite, Refusal};
use crate::sys::clock::UnixSecs;

pub fn create(stage: &mut Stage<'_>, create: Create, now: UnixSecs) -> Result<Outcome, Refusal> {
    stage.catalog().domain(create.domain).ok_or(Refusal::UnknownDomain)?;
    if let Some(link) = existing(stage, &create, now)? {
        return Ok(Outcome::Reused(Box::new(link)));
    }
    let code = match &create.alias {
        Some(alias) => match claim(stage, alias, &create)? {
            Some((old, how)) => return overwrite(stage, old, create.spec, how),
            None => alias.clone(),
        },
        None => free_code(stage, &create),
    };
    if has_case_conflict(stage, create.domain, &code, &create.spec) {
        return Err(Refusal::CaseConflict);
    }
    let Create { domain, spec, .. } = create;
    let link = Link { id: stage.next_link_id(), version: 1, domain, code, spec };
    stage.put_new_link(&link);
    Ok(Outcome::Created(Box::new(link)))
}

pub fn replace(stage: &mut Stage<'_>, new: Link) -> Result<Outcome, Refusal> {
    let old = current(stage, new.domain, &new.code, new.id)?;
    if old.version != new.version {
        return Err(Refusal::Stale);
    }
    put_next_version(stage, old, new.spec)
}

pub fn delete(
    stage: &mut Stage<'_>,
    domain: DomainId,
    code: &Code,
    id: LinkId,
    version: u64,
) -> Result<Outcome, Refusal> {
    let link = current(stage, domain, code, id)?;
    if link.version != version {
        return Err(Refusal::Stale);
    }
    stage.put_tombstone(&link);
    Ok(Outcome::Done)
}

/// The link is written again with one more visit spent. It is no edit, so the version stays.
pub fn spend(
    stage: &mut Stage<'_>,
    domain: DomainId,
    code: &Code,
    id: LinkId,
    now: UnixSecs,
) -> Result<Outcome, Refusal> {
    let mut link = current(stage, domain, code, id)?;
    if !link.spec.is_live(now) {
        return Err(Refusal::NotFound);
    }
    link.spec.limits.spent += 1;
    stage.rewrite_link(&link);
    Ok(Outcome::Done)
}

fn current(stage: &Stage<'_>, domain: DomainId, code: &Code, id: LinkId) -> Result<Link, Refusal> {
    let link = stage.find(domain, code.as_bytes()).and_then(|record| record.link());
    link.filter(|link| link.id() == id).map(|link| link.to_link()).ok_or(Refusal::NotFound)
}

/// Applies `if_exists`, and gives the link to reuse.
fn existing(stage: &Stage<'_>, create: &Create, now: UnixSecs) -> Result<Option<Link>, Refusal> {
    let same_target = || stage.same_target(create.domain, &create.spec);
    match create.if_exists {
        IfExists::Create => Ok(None),
        IfExists::Reject => match same_target().find(|link| link.is_live(now)) {
            Some(link) => Err(Refusal::TargetExists(Code::from_stored(link.code()))),
            None => Ok(None),
        },
        IfExists::Reuse
            if create.spec.password_hash.is_some() || create.spec.limits.max_clicks.is_some() =>
        {
            Ok(None)
        }
        IfExists::Reuse => {
            let suits =
                |link: &LinkRef<'_>| link.is_live(now) && can_stand_for(*link, &create.spec);
            let found = match &create.alias {
                Some(alias) => stage
                    .find(create.domain, alias.as_bytes())
                    .and_then(|record| record.link())
                    .filter(suits),
                None => same_target().take(REUSE_CANDIDATES_MAX).find(suits),
            };
            Ok(found.map(LinkRef::to_link))
        }
    }
}

/// Whether a stored link does all that a create asks for, so that it can be reused.
fn can_stand_for(link: LinkRef<'_>, asked: &Spec) -> bool {
    // Every field is named, so that a new one cannot be forgotten.
    let Spec {
        target,
        owner,
        title,
        tags,
        limits,
        password_hash,
        flags,
        key_id: _,
        created_at: _,
        updated_at: _,
        imported_clicks: _,
    } = asked;
    let Limits { starts_at, expires_at, max_clicks, spent: _ } = *limits;
    let stored = link.limits();
    link.flags() == *flags
        && link.target() == target.as_bytes()
        && link.owner() == owner
        && title.as_deref().is_none_or(|title| link.title() == Some(title))
        && tags.iter().all(|tag| link.tags().any(|has| has == tag))
        && starts_at.is_none_or(|start| stored.starts_at == Some(start))
        && stored.expires_at.unwrap_or(UnixSecs::MAX) >= expires_at.unwrap_or(UnixSecs::MAX)
        && max_clicks.or(stored.max_clicks).is_none()
        && password_hash.as_deref().or(link.password_hash()).is_none()
}

/// Checks that the caller may have an alias, and gives the link that it would overwrite.
fn claim(
    stage: &Stage<'_>,
    alias: &Code,
    create: &Create,
) -> Result<Option<(Link, Overwrite)>, Refusal> {
    let Some(record) = stage.find(create.domain, alias.as_bytes()) else { return Ok(None) };
    let own = record.owner() == create.spec.owner;
    if own && record.is_blocked() && !create.admin {
        return Err(Refusal::Blocked);
    }
    // Anonymous callers share an owner but are strangers, so only a key can take an alias again.
    let entitled = create.admin || (own && create.spec.key_id.is_some());
    match (record.link(), create.overwrite) {
        (None, _) if entitled => Ok(None),
        (None, _) => Err(Refusal::AliasRetired),
        (Some(link), Some(how)) if entitled => Ok(Some((link.to_link(), how))),
        (Some(_), _) => Err(Refusal::AliasTaken),
    }
}

fn free_code(stage: &mut Stage<'_>, create: &Create) -> Code {
    loop {
        let code = stage.next_code();
        let unused = stage.find(create.domain, code.as_bytes()).is_none();
        if unused && !has_case_conflict(stage, create.domain, &code, &create.spec) {
            return code;
        }
    }
}

/// Whether the link would ignore case, and so clash with another that does.
fn has_case_conflict(stage: &Stage<'_>, domain: DomainId, code: &Code, spec: &Spec) -> bool {
    spec.flags.ignore_case && stage.has_case_twin(domain, code)
}

fn overwrite(
    stage: &mut Stage<'_>,
    old: Link,
    mut spec: Spec,
    how: Overwrite,
) -> Result<Outcome, Refusal> {
    spec.imported_clicks = old.spec.imported_clicks;
    spec.key_id = old.spec.key_id;
    if how.keep_owner {
        spec.owner.clone_from(&old.spec.owner);
    }
    spec.flags.blocked |= how.keep_blocked && old.spec.flags.blocked;
    if how.keep_created_at {
        spec.created_at = old.spec.created_at;
    }
    put_next_version(stage, old, spec)
}

fn put_next_version(stage: &mut Stage<'_>, old: Link, mut spec: Spec) -> Result<Outcome, Refusal> {
    if has_case_conflict(stage, old.domain, &old.code, &spec) {
        return Err(Refusal::CaseConflict);
    }
    // Visits may have been spent since the editor read the link.
    spec.limits.spent = spec.limits.spent.max(old.spec.limits.spent);
    let link = Link { version: old.version + 1, spec, ..old };
    stage.rewrite_link(&link);
    Ok(Outcome::Replaced(Box::new(link)))
}
