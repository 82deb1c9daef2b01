//! Domains.

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::service::Lane;
use crate::wire::{DomainInput, DomainList, DomainView};

const DOMAIN: &str = "/api/v1/domains/{host}";

pub(super) fn routes() -> Vec<Route> {
    let named = |route: Route| {
        route
            .parameter::<String>("path", "host", true, "The domain's name, in Unicode or punycode")
            .fails(404, "There is no such domain")
    };
    vec![
        Route::new(Method::Get, "/api/v1/domains", Allow::Auditors, Lane::Slow, list)
            .summary("listDomains", "List the domains")
            .returns::<DomainList>(200, "The domains"),
        named(Route::new(Method::Get, DOMAIN, Allow::Auditors, Lane::Read, show))
            .summary("getDomain", "Read a domain")
            .returns::<DomainView>(200, "The domain"),
        named(Route::new(Method::Put, DOMAIN, Allow::Admin, Lane::Change, put))
            .summary("putDomain", "Add a domain, or replace its settings")
            .optional_body::<DomainInput>()
            .returns::<DomainView>(201, "The new domain")
            .returns::<DomainView>(200, "The domain")
            .fails(409, "A host belongs to another domain"),
        named(Route::new(Method::Patch, DOMAIN, Allow::Admin, Lane::Change, edit))
            .summary("editDomain", "Edit a domain; null resets a field")
            .body::<DomainInput>()
            .returns::<DomainView>(200, "The domain")
            .fails(409, "A host belongs to another domain"),
        named(Route::new(Method::Delete, DOMAIN, Allow::Admin, Lane::Change, delete))
            .summary("deleteDomain", "Delete a domain")
            .returns_nothing(204, "Deleted")
            .fails(409, "It has links, or is the default"),
    ]
}

async fn list(call: Call) -> Answer {
    Ok(ApiReply::json(200, &call.shortener.domains(&call.caller)?))
}

async fn show(call: Call) -> Answer {
    Ok(ApiReply::json(200, &call.shortener.domain(&call.caller, &call.segment)?))
}

async fn put(call: Call) -> Answer {
    let input = if call.request.body.is_empty() { DomainInput::default() } else { call.json()? };
    let (domain, is_new) = call.shortener.put_domain(&call.caller, &call.segment, input).await?;
    Ok(ApiReply::json(if is_new { 201 } else { 200 }, &domain))
}

async fn edit(call: Call) -> Answer {
    let domain = call.shortener.edit_domain(&call.caller, &call.segment, call.json()?).await?;
    Ok(ApiReply::json(200, &domain))
}

async fn delete(call: Call) -> Answer {
    call.shortener.delete_domain(&call.caller, &call.segment).await?;
    Ok(ApiReply::empty(204))
}
