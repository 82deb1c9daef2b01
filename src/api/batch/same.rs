//! `skip_same`: whether a row asks for the link that is there already, so that an import can be run
//! twice.

use crate::access::password;
use crate::api::Call;
use crate::api::call::{domain_named, parse_object};
use crate::api::draft::Draft;
use crate::api::fields::Fields;
use crate::link::{Code, Link, Spec};
use crate::store::View;

/// The first field that differs. Owner, dates of change and clicks are history, and do not count.
pub(super) fn difference(draft: &Draft, old: &Spec) -> Option<&'static str> {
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
        ("starts_at", new.rules.starts_at == old.rules.starts_at),
        ("expires_at", new.rules.expires_at == old.rules.expires_at),
        ("max_clicks", new.rules.max_clicks == old.rules.max_clicks),
        ("password", same_password),
        ("active", new.options.active == old.options.active),
        ("blocked", new.options.blocked == old.options.blocked),
        ("redirect_status", new.options.status == old.options.status),
        ("forward_query", new.options.forward_query == old.options.forward_query),
        ("forward_path", new.options.forward_path == old.options.forward_path),
        ("ignore_case", new.options.ignore_case == old.options.ignore_case),
    ];
    fields.into_iter().find_map(|(name, same)| (!same).then_some(name))
}

/// The link that has a row's alias.
pub(super) fn link_of(call: &Call, view: &View, row: &str) -> Option<Link> {
    let fields: Fields = parse_object(row).ok()?;
    let domain = domain_named(view.catalog(), fields.domain.as_deref()).ok()?;
    let link = call.app.find(view, domain, &Code::parse(&fields.alias?).ok()?).ok()??;
    call.caller.sees(&link.spec.owner).then_some(link)
}
