//! Domains.

use crate::access::Allow;
use crate::api::call::blame_if_match;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::service::{Error, Lane};
use crate::store::{Domain, ErrorKind};
use crate::wire::{DomainInput, DomainList, DomainView};

const DOMAIN: &str = "/api/v1/domains/{host}";

pub(super) fn routes() -> Vec<Route> {
    let changing = |route: Route| route.domain_in_path().conditional();
    vec![
        Route::new(Method::Get, "/api/v1/domains", Allow::Auditors, Lane::Slow, list)
            .summary("listDomains", "List the domains")
            .returns::<DomainList>(200, "The domains"),
        Route::new(Method::Get, DOMAIN, Allow::Auditors, Lane::Read, show)
            .domain_in_path()
            .summary("getDomain", "Read a domain")
            .returns::<DomainView>(200, "The domain, with its ETag"),
        changing(Route::new(Method::Put, DOMAIN, Allow::Admin, Lane::Change, put))
            .summary("putDomain", "Add a domain, or replace its settings")
            .header("If-None-Match", "With `*`, only if there is no such domain yet")
            .optional_body::<DomainInput>()
            .returns::<DomainView>(201, "The new domain")
            .returns::<DomainView>(200, "The domain, with its ETag")
            .fails(409, "A host belongs to another domain"),
        changing(Route::new(Method::Patch, DOMAIN, Allow::Admin, Lane::Change, edit))
            .summary("editDomain", "Edit a domain; null resets a field")
            .body::<DomainInput>()
            .returns::<DomainView>(200, "The domain, with its ETag")
            .fails(409, "A host belongs to another domain"),
        changing(Route::new(Method::Delete, DOMAIN, Allow::Admin, Lane::Change, delete))
            .summary("deleteDomain", "Delete a domain")
            .returns_nothing(204, "Deleted")
            .fails(409, "It has links, or is the default"),
    ]
}

async fn list(call: Call) -> Answer {
    Ok(ApiReply::json(200, &call.shortener.domains(&call.caller)?))
}

async fn show(call: Call) -> Answer {
    Ok(domain_reply(&call, 200, &call.shortener.domain(&call.caller, &call.segment)?))
}

async fn put(call: Call) -> Answer {
    let input = if call.request.body.is_empty() { DomainInput::default() } else { call.json()? };
    let put = call.shortener.put_domain(&call.caller, &call.segment, input, precondition(&call));
    let (domain, is_new) = put.await.map_err(|error| match call.header("if-none-match") {
        Some(_) if error.kind == ErrorKind::Stale => {
            Error::new(error.kind, "the domain exists already").at("If-None-Match")
        }
        _ => blame_if_match("the domain has")(error),
    })?;
    Ok(domain_reply(&call, if is_new { 201 } else { 200 }, &domain))
}

async fn edit(call: Call) -> Answer {
    let edit =
        call.shortener.edit_domain(&call.caller, &call.segment, call.json()?, precondition(&call));
    Ok(domain_reply(&call, 200, &edit.await.map_err(blame_if_match("the domain has"))?))
}

async fn delete(call: Call) -> Answer {
    let delete = call.shortener.delete_domain(&call.caller, &call.segment, precondition(&call));
    delete.await.map_err(blame_if_match("the domain has"))?;
    Ok(ApiReply::empty(204))
}

fn domain_reply(call: &Call, status: u16, domain: &Domain) -> ApiReply {
    ApiReply::json(status, &call.shortener.show_domain(domain)).header("ETag", etag(domain))
}

fn etag(domain: &Domain) -> String {
    format!("\"d{}-{}\"", domain.id, domain.version)
}

fn precondition(call: &Call) -> impl Fn(Option<&Domain>) -> bool {
    |domain| call.precondition_holds(domain.map(etag).as_deref())
}
