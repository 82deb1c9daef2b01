//! Deciding changes to links.

use crate::limits::REUSE_CANDIDATES_MAX;
use crate::link::fields::IfExists;
use crate::link::{Code, DomainId, Link, LinkId, Spec};
use crate::store::overlay::Overlay;
use crate::store::{ChangeResult, Create, LinkRef, Outcome, Overwrite, Refusal};
use crate::sys::clock::UnixSecs;

pub fn create(overlay: &mut Overlay, create: Create, now: UnixSecs) -> ChangeResult {
    overlay.catalog().domain(create.domain).ok_or(Refusal::UnknownDomain)?;
    if let Some(link) = link_to_reuse(overlay, &create, now)? {
        return Ok(Outcome::Reused(Box::new(link)));
    }
    let code = match &create.alias {
        Some(alias) => match claim_alias(overlay, alias, &create)? {
            Some((old, how)) => return overwrite(overlay, old, create.spec, how),
            None => alias.clone(),
        },
        None => generate_unused_code(overlay, &create),
    };
    if has_case_conflict(overlay, create.domain, &code, &create.spec) {
        return Err(Refusal::CaseConflict);
    }
    let Create { domain, spec, .. } = create;
    let link = Link { id: overlay.next_link_id(), version: 1, domain, code, spec };
    overlay.put_new_link(&link);
    Ok(Outcome::Created(Box::new(link)))
}

pub fn replace(overlay: &mut Overlay, new: Link) -> ChangeResult {
    let old = current(overlay, new.domain, &new.code, new.id)?;
    if old.version != new.version {
        return Err(Refusal::Stale);
    }
    put_next_version(overlay, old, new.spec)
}

pub fn delete(
    overlay: &mut Overlay,
    domain: DomainId,
    code: &Code,
    id: LinkId,
    version: u64,
) -> ChangeResult {
    let link = current(overlay, domain, code, id)?;
    if link.version != version {
        return Err(Refusal::Stale);
    }
    overlay.put_tombstone(&link);
    Ok(Outcome::Done)
}

pub fn current(
    overlay: &Overlay,
    domain: DomainId,
    code: &Code,
    id: LinkId,
) -> Result<Link, Refusal> {
    let link = overlay.find(domain, code.as_bytes()).and_then(|record| record.link());
    link.filter(|link| link.id() == id).map(|link| link.to_link()).ok_or(Refusal::NotFound)
}

/// Applies `if_exists`, and returns the link to reuse.
fn link_to_reuse(
    overlay: &Overlay,
    create: &Create,
    now: UnixSecs,
) -> Result<Option<Link>, Refusal> {
    let same_target = || overlay.same_target(create.domain, &create.spec);
    match create.if_exists {
        IfExists::Create => Ok(None),
        IfExists::Reject => match same_target().find(|link| link.is_live(now)) {
            Some(link) => Err(Refusal::TargetExists(Code::from_stored(link.code()))),
            None => Ok(None),
        },
        IfExists::Reuse
            if create.spec.password_hash.is_some() || create.spec.limits.counts_visits() =>
        {
            Ok(None)
        }
        IfExists::Reuse => {
            let suits =
                |link: &LinkRef<'_>| link.is_live(now) && can_be_reused(*link, &create.spec);
            let found = match &create.alias {
                Some(alias) => overlay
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
fn can_be_reused(link: LinkRef<'_>, asked: &Spec) -> bool {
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
    link.flags() == *flags
        && link.target() == target.as_bytes()
        && link.owner() == owner
        && title.as_deref().is_none_or(|title| link.title() == Some(title))
        && tags.iter().all(|tag| link.tags().any(|has| has == tag))
        && link.limits().can_stand_for(limits)
        && password_hash.as_deref().or(link.password_hash()).is_none()
}

/// Checks that the caller may have an alias, and returns the link that it would overwrite.
fn claim_alias(
    overlay: &Overlay,
    alias: &Code,
    create: &Create,
) -> Result<Option<(Link, Overwrite)>, Refusal> {
    let Some(record) = overlay.find(create.domain, alias.as_bytes()) else { return Ok(None) };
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

fn generate_unused_code(overlay: &mut Overlay, create: &Create) -> Code {
    loop {
        let code = overlay.next_code();
        let unused = overlay.find(create.domain, code.as_bytes()).is_none();
        if unused && !has_case_conflict(overlay, create.domain, &code, &create.spec) {
            return code;
        }
    }
}

/// Whether the link would ignore case, and so clash with another that does.
fn has_case_conflict(overlay: &Overlay, domain: DomainId, code: &Code, spec: &Spec) -> bool {
    spec.flags.ignore_case && overlay.has_case_variant(domain, code)
}

fn overwrite(overlay: &mut Overlay, old: Link, mut spec: Spec, how: Overwrite) -> ChangeResult {
    spec.imported_clicks = old.spec.imported_clicks;
    spec.key_id = old.spec.key_id;
    if how.keep_owner {
        spec.owner.clone_from(&old.spec.owner);
    }
    spec.flags.blocked |= how.keep_blocked && old.spec.flags.blocked;
    if how.keep_created_at {
        spec.created_at = old.spec.created_at;
    }
    put_next_version(overlay, old, spec)
}

fn put_next_version(overlay: &mut Overlay, old: Link, mut spec: Spec) -> ChangeResult {
    if has_case_conflict(overlay, old.domain, &old.code, &spec) {
        return Err(Refusal::CaseConflict);
    }
    // Visits may have been spent since the editor read the link.
    spec.limits.spent = spec.limits.spent.max(old.spec.limits.spent);
    let link = Link { version: old.version + 1, spec, ..old };
    overlay.rewrite_link(&link);
    Ok(Outcome::Replaced(Box::new(link)))
}
