//! `skip_same`: whether a row asks for the link that is there already, so that an import can be run
//! twice.

use crate::access::password;
use crate::api::Call;
use crate::api::call::{domain_named, parse_object};
use crate::api::fields::Fields;
use crate::link::{Code, Link, Spec};
use crate::service::draft::Draft;
use crate::store::View;

/// The first field that differs. Owner, dates of change and clicks are history, and do not count.
pub(crate) fn difference(draft: &Draft, old: &Spec) -> Option<&'static str> {
    let new = &draft.create.spec;
    let same_password = match (&draft.password, &old.password_hash) {
        (Some(password), Some(hash)) => password::verify(password.as_bytes(), hash),
        (Some(_), None) => false,
        (None, hash) => new.password_hash == *hash,
    };
    let fields = [
        ("url", new.target == old.target),
        ("title", new.title == old.title),
        ("tags", new.tags == old.tags),
        ("starts_at", new.limits.starts_at == old.limits.starts_at),
        ("expires_at", new.limits.expires_at == old.limits.expires_at),
        ("max_clicks", new.limits.max_clicks == old.limits.max_clicks),
        ("password", same_password),
        ("active", new.flags.active == old.flags.active),
        ("blocked", new.flags.blocked == old.flags.blocked),
        ("redirect_status", new.flags.status == old.flags.status),
        ("forward_query", new.flags.forward_query == old.flags.forward_query),
        ("forward_path", new.flags.forward_path == old.flags.forward_path),
        ("ignore_case", new.flags.ignore_case == old.flags.ignore_case),
    ];
    fields.into_iter().find_map(|(name, same)| (!same).then_some(name))
}

/// The link that has a row's alias.
pub(crate) fn link_of(call: &Call, view: &View, row: &str) -> Option<Link> {
    let fields: Fields = parse_object(row).ok()?;
    let domain = domain_named(view.catalog(), fields.domain.as_deref()).ok()?;
    let link = call.app.find(view, domain, &Code::parse(&fields.alias?).ok()?).ok()??;
    call.caller.sees(&link.spec.owner).then_some(link)
}
