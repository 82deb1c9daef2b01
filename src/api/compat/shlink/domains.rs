//! Domains, and where their visitors go who find no link.

use serde_json::{Value, json};

use super::input::Input;
use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call};
use crate::link::fields::Patch;
use crate::service::Error;
use crate::store::ErrorKind;
use crate::wire::{DomainInput, DomainView};

/// Shlink tells a path that could be a short URL's from one that could not. Both go to our `not_found_url`.
const NOT_FOUND_FIELDS: [&str; 2] = ["invalidShortUrlRedirect", "regular404Redirect"];

fn redirects(domain: Option<&DomainView>) -> Value {
    let not_found_url = domain.map(|it| &it.not_found_url);
    json!({
        "baseUrlRedirect": domain.map(|it| &it.root_url),
        NOT_FOUND_FIELDS[0]: not_found_url,
        NOT_FOUND_FIELDS[1]: not_found_url,
    })
}

/// A key that may not read a domain's settings gets only the names of those that it can use.
pub(super) async fn list(call: &Call) -> Answer {
    let Call { shortener, caller, .. } = call;
    let me = shortener.me(caller).await?;
    let show = |host: &String, settings| json!({"domain": host, "isDefault": *host == me.default_domain, "redirects": redirects(settings)});
    let data: Vec<_> = match caller.require(Allow::Auditors) {
        Ok(()) => {
            shortener.domains(caller)?.domains.iter().map(|it| show(&it.host, Some(it))).collect()
        }
        Err(_) => me.domains.iter().map(|host| show(host, None)).collect(),
    };
    Ok(ApiReply::json(
        200,
        &json!({"domains": {"data": data, "defaultRedirects": redirects(None)}}),
    ))
}

pub(super) async fn set_redirects(call: &Call) -> Answer {
    let Call { shortener, caller, .. } = call;
    caller.require(Allow::Admin)?;
    let mut body = Input::of_body(call)?;
    let host = body.domain()?.ok_or_else(|| Error::field("domain", "is required"))?;
    let mut url = |name| match body.patch::<String>(name)? {
        Patch::Set(url) if ["{DOMAIN}", "{ORIGINAL_PATH}"].iter().any(|it| url.contains(it)) => {
            Err(Error::field(
                name,
                "has a placeholder, which has no counterpart here: use a pattern",
            ))
        }
        url => Ok(url),
    };
    let not_found_url = match (url(NOT_FOUND_FIELDS[0])?, url(NOT_FOUND_FIELDS[1])?) {
        (url, Patch::Absent) | (Patch::Absent, url) => url,
        (one, other) if one == other => one,
        _ => {
            let cause =
                format!("must equal {}: a domain has one URL for both", NOT_FOUND_FIELDS[0]);
            return Err(Error::field(NOT_FOUND_FIELDS[1], cause).into());
        }
    };
    let input =
        DomainInput { root_url: url("baseUrlRedirect")?, not_found_url, ..DomainInput::default() };
    body.finish(&[])?;
    let changed = match shortener.edit_domain(caller, &host, input.clone(), |_| true).await {
        Err(error) if error.kind == ErrorKind::NotFound => shortener
            .put_domain(caller, &host, input, |old| old.is_none())
            .await
            .map(|(domain, _)| domain),
        edited => edited,
    };
    let renamed = |error: Error| {
        error
            .renamed("root_url", "baseUrlRedirect")
            .renamed("not_found_url", NOT_FOUND_FIELDS[0])
            .renamed("host", "domain")
    };
    Ok(ApiReply::json(200, &redirects(Some(&shortener.show_domain(&changed.map_err(renamed)?)))))
}
