//! Making, listing and revoking keys, and asking what one's own may do.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::{Grant, Role, issue_key, role_name};
use crate::api::call::domain_named;
use crate::api::{Allow, Answer, Call, Lane, Problem, Reply, Route, Time};
use crate::http::Method;
use crate::link::{ANONYMOUS, DomainId, KeyId, check_owner};
use crate::service::audit;
use crate::service::draft::blame;
use crate::service::shortener::host_name;
use crate::store::{Catalog, Change, Key, Outcome};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewKey {
    /// Keys of one owner share their links.
    owner: String,
    /// `writer` if absent.
    #[schemars(extend("enum" = ["admin", "writer", "reader", "auditor", "metrics", null]))]
    role: Option<String>,
    /// Links a minute; unlimited if absent.
    rate: Option<NonZeroU32>,
    /// Where it may create links; anywhere if absent.
    domains: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Key")]
struct KeyView<'a> {
    id: KeyId,
    /// Shown only when the key is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    owner: &'a str,
    role: &'a str,
    rate: Option<u32>,
    domains: Option<Vec<&'a str>>,
    created_at: Time,
}

#[derive(Serialize, JsonSchema)]
struct Keys<'a> {
    keys: Vec<KeyView<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Me<'a> {
    /// A key's role, or `anonymous`.
    role: &'a str,
    owner: &'a str,
    key_id: Option<KeyId>,
    /// The domains that this caller is not barred from.
    domains: Vec<&'a str>,
    default_domain: &'a str,
    /// Whether links can be made without a key.
    anonymous: bool,
}

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Get, "/api/v1/me", Allow::AnyKey, Lane::Read, me)
            .summary("getMe", "What the caller may do")
            .returns::<Me>(200, "The caller"),
        Route::new(Method::Post, "/api/v1/keys", Allow::Admin, Lane::Change, create)
            .summary("createKey", "Make a key")
            .body::<NewKey>()
            .returns::<KeyView>(201, "The key, shown this once"),
        Route::new(Method::Get, "/api/v1/keys", Allow::Auditors, Lane::Read, list)
            .summary("listKeys", "List the keys that are not revoked")
            .returns::<Keys>(200, "The keys, without their secrets"),
        Route::new(Method::Delete, "/api/v1/keys/{id}", Allow::Admin, Lane::Change, revoke)
            .summary("revokeKey", "Revoke a key; its links stay live")
            .parameter::<KeyId>("path", "id", true, "The key's id")
            .returns_nothing(204, "Revoked")
            .fails(404, "There is no such key"),
    ]
}

fn me(call: &Call) -> Answer {
    let (view, caller) = (call.app.store.view(), &call.caller);
    let catalog = view.catalog();
    let usable = |id| {
        if caller.key.is_some() { caller.may_create_in(id) } else { id == catalog.default_domain() }
    };
    let me = Me {
        role: caller.role().map_or(ANONYMOUS, role_name),
        owner: caller.owner(),
        key_id: caller.key_id(),
        domains: catalog
            .domains()
            .filter(|domain| usable(domain.id))
            .map(|domain| domain.host.as_str())
            .collect(),
        default_domain: host_name(catalog, catalog.default_domain()),
        anonymous: call.app.settings.anonymous_rate.is_some(),
    };
    Ok(Reply::json(200, &me))
}

fn create(call: &Call) -> Answer {
    let NewKey { owner, role, rate, domains } = call.json()?;
    check_owner(&owner).map_err(blame("owner"))?;
    let view = call.app.store.view();
    let grant = Grant {
        owner,
        role: role.as_deref().map_or(Ok(Role::Writer), role_named)?,
        rate: rate.map(NonZeroU32::get),
        domains: domains.map(|names| domains_named(view.catalog(), &names)).transpose()?,
    };
    let (key, token) = issue_key(&call.app.store, &grant, call.now)?;
    audit::key(call, "create", key.id);
    Ok(Reply::json(201, &KeyView { key: Some(token), ..key_view(view.catalog(), &key) }))
}

fn role_named(name: &str) -> Result<Role, Problem> {
    let unknown = || {
        Problem::field(
            "role",
            format_args!("must be one of {}", Role::ALL.map(role_name).join(", ")),
        )
    };
    Role::ALL.into_iter().find(|&role| role_name(role) == name).ok_or_else(unknown)
}

fn domains_named(catalog: &Catalog, names: &[String]) -> Result<Vec<DomainId>, Problem> {
    let unknown = |name| Problem::field("domains", format_args!("{name:?} is not a known domain"));
    let ids = names.iter().map(|name| domain_named(catalog, Some(name)).map_err(|_| unknown(name)));
    let mut ids = ids.collect::<Result<Vec<_>, _>>()?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

fn list(call: &Call) -> Answer {
    let view = call.app.store.view();
    let working = view.catalog().keys().filter(|key| key.revoked_at.is_none());
    Ok(Reply::json(200, &Keys { keys: working.map(|key| key_view(view.catalog(), key)).collect() }))
}

fn revoke(call: &Call) -> Answer {
    let view = call.app.store.view();
    let key = call.segment().parse().ok().and_then(|id| view.catalog().key(id));
    match key.filter(|key| key.revoked_at.is_none()) {
        Some(key) if call.change(Change::RevokeKey(key.id))? == Outcome::Done => {
            audit::key(call, "revoke", key.id);
            Ok(Reply::empty(204))
        }
        _ => Err(Problem::not_found("there is no key with this id")),
    }
}

fn key_view<'a>(catalog: &'a Catalog, key: &'a Key) -> KeyView<'a> {
    let hosts = |ids: &Vec<DomainId>| {
        ids.iter().filter_map(|&id| Some(catalog.domain(id)?.host.as_str())).collect()
    };
    KeyView {
        id: key.id,
        key: None,
        owner: &key.owner,
        role: role_name(key.role),
        rate: key.rate,
        domains: key.domains.as_ref().map(hosts),
        created_at: Time(key.created_at),
    }
}
