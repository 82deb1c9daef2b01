//! Deciding changes to links.

use std::collections::HashSet;

use super::addresses::{Claim, tombstone_would_overreach};
use super::generate::{Generated, generate};
use crate::limits::{CODE_LENGTHS, REUSE_CANDIDATES_MAX};
use crate::link::fields::IfExists;
use crate::link::{ANONYMOUS, Code, DomainId, Link, LinkId, LinkState, Spec};
use crate::store::overlay::Overlay;
use crate::store::record::Meta;
use crate::store::{Ban, ChangeResult, Create, LinkRef, Note, Outcome, Overwrite, Refusal};
use crate::sys::clock::UnixSecs;

pub fn create(overlay: &mut Overlay, create: Create, now: UnixSecs) -> ChangeResult {
    overlay.catalog().domain(create.domain).ok_or(Refusal::UnknownDomain)?;
    // An overwrite may keep a banned target, so that is judged once its link is known.
    if create.overwrite.is_none() {
        check_bans(overlay, create.spec.targets(), create.admin)?;
    }
    if let Some(link) = link_to_reuse(overlay, &create, now)? {
        return Ok(Outcome::Reused(Box::new(link)));
    }
    let code = match &create.alias {
        Some(alias) => match claim_alias(overlay, alias, &create)? {
            Some((old, how)) => return overwrite(overlay, old, create.spec, how, create.admin),
            None if create.overwrite.is_some_and(|how| how.based_on.is_some()) => {
                return Err(Refusal::Stale);
            }
            None => {
                let claim = Claim::new(create.domain, alias, &create.spec);
                check_claim(overlay, claim, create.admin)?;
                alias.clone()
            }
        },
        None => match generate(overlay, &create)? {
            Generated::Free(code) => code,
            Generated::Existing(link) => return Ok(Outcome::Reused(link)),
        },
    };
    if create.overwrite.is_some() {
        check_bans(overlay, create.spec.targets(), create.admin)?;
    }
    let Create { domain, mut spec, .. } = create;
    spec.changed_by.take_if(|author| Some(*author) == spec.key_id);
    let link = Link { id: overlay.next_link_id(), version: 1, domain, code, spec };
    overlay.put_new_link(&link);
    update_ban(overlay, (domain, &link.code), None, Some(&link.spec));
    Ok(Outcome::Created(Box::new(link)))
}

pub fn replace(overlay: &mut Overlay, new: Link, admin: bool) -> ChangeResult {
    let old = current(overlay, new.domain, &new.code, new.id)?;
    if old.version != new.version {
        return Err(Refusal::Stale);
    }
    put_next_version(overlay, old, new.spec, admin)
}

pub fn delete(
    overlay: &mut Overlay,
    domain: DomainId,
    code: &Code,
    id: LinkId,
    version: u64,
) -> ChangeResult {
    let mut link = current(overlay, domain, code, id)?;
    if link.version != version {
        return Err(Refusal::Stale);
    }
    if tombstone_would_overreach(overlay, Claim::new(domain, code, &link.spec)) {
        link.spec.flags.forward_path = false;
    }
    overlay.put_tombstone(&link);
    update_ban(overlay, (domain, code), Some(&link.spec), None);
    Ok(Outcome::Done)
}

pub fn put_report(overlay: &mut Overlay, report: Note) -> ChangeResult {
    let (domain, code) = report.link.as_ref().ok_or(Refusal::NotFound)?;
    current(overlay, *domain, code, report.key.id)?;
    overlay.put(Meta::Note(report));
    Ok(Outcome::Done)
}

fn check_bans<'a>(
    overlay: &Overlay,
    mut targets: impl Iterator<Item = &'a [u8]>,
    admin: bool,
) -> Result<(), Refusal> {
    if admin || !targets.any(|it| overlay.is_banned(it)) {
        Ok(())
    } else {
        Err(Refusal::TargetBanned)
    }
}

/// Begins or ends a link's ban. It holds the targets that the link has when it begins.
fn update_ban(
    overlay: &mut Overlay,
    (domain, code): (DomainId, &Code),
    old: Option<&Spec>,
    new: Option<&Spec>,
) {
    let [old, new] = [old, new].map(|spec| spec.filter(|spec| spec.flags.ban_target));
    if old.is_some() != new.is_some() {
        // A link that answers 410 may still have a URL.
        let url =
            new.filter(|spec| spec.targets().next().is_none()).map(|spec| spec.target.as_bytes());
        let targets =
            new.into_iter().flat_map(Spec::targets).chain(url.filter(|it| !it.is_empty()));
        overlay.put(Meta::Ban(Ban::new(domain, code, targets)));
    }
}

fn current(overlay: &Overlay, domain: DomainId, code: &Code, id: LinkId) -> Result<Link, Refusal> {
    let link = overlay.find(domain, code.as_bytes()).and_then(|record| record.link());
    link.filter(|link| link.id() == id).map(|link| link.to_link()).ok_or(Refusal::NotFound)
}

/// Applies `if_exists`, and returns the link to reuse.
fn link_to_reuse(
    overlay: &Overlay,
    create: &Create,
    now: UnixSecs,
) -> Result<Option<Link>, Refusal> {
    let Create { domain, ref spec, .. } = *create;
    match create.if_exists {
        IfExists::Create => Ok(None),
        IfExists::Reject => match overlay.find_by_target(domain, spec, now, 1, |_| true)? {
            Some(link) => Err(Refusal::TargetExists(Code::from_stored(link.code()))),
            None => Ok(None),
        },
        IfExists::Reuse if spec.password_hash.is_some() || spec.limits.counts_visits() => Ok(None),
        IfExists::Reuse => {
            // A short code must not stand in for one that is to be hard to guess.
            let is_long = create.alias.is_none() && create.code_length > *CODE_LENGTHS.start();
            let shortest = if is_long { create.code_length.into() } else { 0 };
            let suits =
                |link: LinkRef<'_>| link.code().len() >= shortest && can_be_reused(link, spec);
            let found = match &create.alias {
                Some(alias) => overlay
                    .find(domain, alias.as_bytes())
                    .and_then(|record| record.link())
                    .filter(|link| link.is_live(now) && suits(*link)),
                None => overlay.find_by_target(domain, spec, now, REUSE_CANDIDATES_MAX, suits)?,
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
        rules,
        sync,
        import_key,
        owner,
        title,
        tags,
        limits,
        password_hash,
        flags,
        key_id: _,
        changed_by: _,
        created_at: _,
        updated_at: _,
        imported_clicks: _,
    } = asked;
    link.flags() == *flags
        && link.target() == target.as_bytes()
        && link.rules_are(rules)
        && sync.as_deref().is_none_or(|name| link.sync() == Some(name))
        && import_key.as_deref().is_none_or(|key| link.import_key() == Some(key))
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
    if let Some((link, how)) = record.link().zip(create.overwrite).filter(|_| create.overwrites_any)
    {
        return Ok(Some((link.to_link(), how)));
    }
    if record.is_blocked() && !create.admin {
        return Err(if own { Refusal::Blocked } else { Refusal::AddressBlocked });
    }
    // Anonymous callers share an owner but are strangers, even to a key that has that owner.
    let entitled =
        create.admin || (own && create.spec.key_id.is_some() && create.spec.owner != ANONYMOUS);
    match (record.link(), create.overwrite) {
        (None, _) if entitled => Ok(None),
        (None, _) => Err(Refusal::AliasRetired),
        (Some(link), Some(how)) if entitled => Ok(Some((link.to_link(), how))),
        (Some(link), _) if entitled && link.is_trashed() => Err(Refusal::AliasTrashed),
        (Some(_), _) => Err(Refusal::AliasTaken),
    }
}

/// Checks that a link may have the addresses that it matches. With `may_take`, any link's will do.
fn check_claim(overlay: &Overlay, claim: Claim<'_>, may_take: bool) -> Result<(), Refusal> {
    match if may_take { Ok(()) } else { claim.check(overlay) } {
        Ok(()) | Err(Refusal::AddressTaken) if claim.has_case_conflict(overlay) => {
            Err(Refusal::CaseConflict)
        }
        verdict => verdict,
    }
}

fn overwrite(
    overlay: &mut Overlay,
    old: Link,
    mut spec: Spec,
    how: Overwrite,
    admin: bool,
) -> ChangeResult {
    if how.based_on.is_some_and(|base| base != (old.id, old.version)) {
        return Err(Refusal::Stale);
    }
    spec.imported_clicks = old.spec.imported_clicks;
    spec.key_id = old.spec.key_id;
    if how.keep_owner {
        spec.owner.clone_from(&old.spec.owner);
    }
    if how.keep_blocked && old.spec.flags.blocked {
        spec.flags.ban_target |= !spec.flags.blocked && old.spec.flags.ban_target;
        spec.flags.blocked = true;
    }
    if how.keep_created_at {
        spec.created_at = old.spec.created_at;
    }
    put_next_version(overlay, old, spec, admin)
}

fn put_next_version(overlay: &mut Overlay, old: Link, mut spec: Spec, admin: bool) -> ChangeResult {
    let (was, is) = (old.spec.flags, spec.flags);
    let claim = Claim::new(old.domain, &old.code, &spec);
    if (is.forward_path && !was.forward_path) || (is.ignore_case && !was.ignore_case) {
        check_claim(overlay, claim, admin)?;
    } else if was.exact_path && !is.exact_path && !admin {
        claim.check_site(overlay)?;
    }
    let leaves_trash = old.spec.limits.trashed_at.is_some() && spec.limits.trashed_at.is_none();
    if leaves_trash && !admin {
        claim.check_restored(overlay)?;
    }
    // A link keeps the targets that it serves, or served until it was blocked.
    if !admin {
        let is_stopped = |it: &Spec| {
            let state = LinkState::of(it.flags, it.limits, spec.updated_at);
            !matches!(state, LinkState::Live | LinkState::Scheduled)
        };
        let wakes = !was.blocked && (leaves_trash || (is_stopped(&old.spec) && !is_stopped(&spec)));
        let kept: HashSet<_> = old.spec.targets().filter(|_| !wakes).collect();
        check_bans(overlay, spec.targets().filter(|target| !kept.contains(target)), admin)?;
    }
    // Visits may have been spent since the editor read the link.
    spec.limits.spent = spec.limits.spent.max(old.spec.limits.spent);
    let fields = spec.changed_fields(&old.spec);
    update_ban(overlay, (old.domain, &old.code), Some(&old.spec), Some(&spec));
    let link = Link { version: old.version + 1, spec, ..old };
    overlay.rewrite_link(&link);
    Ok(Outcome::Replaced(Box::new(link), fields))
}
