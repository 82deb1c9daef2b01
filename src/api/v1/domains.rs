//! Domains: their other hosts, and where their root and their misses lead.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::fields::Field;
use crate::api::{Allow, Answer, Call, Lane, Problem, Reply, Route};
use crate::http::Method;
use crate::link::{DomainId, Host, Target};
use crate::service::draft::{blame, target};
use crate::service::{audit, loops};
use crate::store::{Change, Domain, DomainSettings, Outcome, Refusal};

const OTHER_HOSTS_MAX: usize = 100;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct DomainFields {
    /// Where `/` leads.
    root_url: Field<String>,
    /// Where a path leads that is no live link.
    not_found_url: Field<String>,
    /// More hosts that serve the same links.
    other_hosts: Field<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Domain")]
struct DomainView<'a> {
    host: &'a str,
    /// Whether this is the base URL's domain.
    default: bool,
    root_url: Option<&'a str>,
    not_found_url: Option<&'a str>,
    other_hosts: Vec<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Domains<'a> {
    domains: Vec<DomainView<'a>>,
}

pub(crate) fn routes() -> Vec<Route> {
    let one = |method, allow, lane, handler: fn(&Call) -> Answer| {
        Route::new(method, "/api/v1/domains/{host}", allow, lane, handler)
            .parameter::<String>("path", "host", true, "The domain's name, in Unicode or punycode")
            .fails(404, "There is no such domain")
    };
    vec![
        Route::new(Method::Get, "/api/v1/domains", Allow::Auditors, Lane::Read, list)
            .summary("listDomains", "List the domains")
            .returns::<Domains>(200, "The domains"),
        one(Method::Get, Allow::Auditors, Lane::Read, |call| Ok(reply(call, 200, &named(call)?)))
            .summary("getDomain", "Read a domain")
            .returns::<DomainView>(200, "The domain"),
        one(Method::Put, Allow::Admin, Lane::Change, put)
            .summary("putDomain", "Add a domain, or replace its settings")
            .optional_body::<DomainFields>()
            .returns::<DomainView>(201, "The new domain")
            .returns::<DomainView>(200, "The domain")
            .fails(409, "A host belongs to another domain"),
        one(Method::Patch, Allow::Admin, Lane::Change, patch)
            .summary("editDomain", "Edit a domain; null resets a field")
            .body::<DomainFields>()
            .returns::<DomainView>(200, "The domain")
            .fails(409, "A host belongs to another domain"),
        one(Method::Delete, Allow::Admin, Lane::Change, delete)
            .summary("deleteDomain", "Delete a domain")
            .returns_nothing(204, "Deleted")
            .fails(409, "It has links, or is the default"),
    ]
}

fn list(call: &Call) -> Answer {
    let view = call.app.store.view();
    let domains =
        view.catalog().domains().map(|domain| domain_view(domain, view.catalog().default_domain()));
    Ok(Reply::json(200, &Domains { domains: domains.collect() }))
}

fn put(call: &Call) -> Answer {
    let host = Host::parse(call.segment()).map_err(blame("host"))?;
    let fields = if call.request.body.is_empty() { DomainFields::default() } else { call.json()? };
    let settings = applied(call, &host, fields, DomainSettings::default())?;
    let (domain, created) = store(call, host, settings, None)?;
    Ok(reply(call, if created { 201 } else { 200 }, &domain))
}

fn patch(call: &Call) -> Answer {
    loop {
        let Domain { host, settings, version, .. } = named(call)?;
        let settings = applied(call, &host, call.json()?, settings)?;
        match store(call, host, settings, Some(version)) {
            // Another admin's change came between, and is built on in the next round.
            Err(Problem { status: 412, .. }) => {}
            stored => return Ok(reply(call, 200, &stored?.0)),
        }
    }
}

fn delete(call: &Call) -> Answer {
    let domain = named(call)?;
    if let Outcome::Refused(refusal) = call.change(Change::DeleteDomain(domain.id))? {
        return Err(refusal.into());
    }
    audit::domain(call, "delete", &domain.host);
    Ok(Reply::empty(204))
}

/// The domain that has this host, which is added if there is none.
pub(crate) fn ensure(call: &Call, host: Host) -> Result<DomainId, Problem> {
    match call.app.store.view().catalog().domain_of(host.as_str().as_bytes()) {
        Some(domain) => Ok(domain),
        None => Ok(store(call, host, DomainSettings::default(), None)?.0.id),
    }
}

fn store(
    call: &Call,
    host: Host,
    settings: DomainSettings,
    version: Option<u64>,
) -> Result<(Domain, bool), Problem> {
    let view = call.app.store.view();
    let holder =
        view.catalog().domain_of(host.as_str().as_bytes()).and_then(|id| view.catalog().domain(id));
    if holder.is_some_and(|holder| holder.host != host) {
        return Err(Refusal::HostTaken(host).into());
    }
    let _alone = loops::check_domain(&call.app, &host, &settings)?;
    match call.change(Change::PutDomain { host, settings, version })? {
        Outcome::Domain { domain, created } => {
            audit::domain(call, if created { "create" } else { "edit" }, &domain.host);
            Ok((domain, created))
        }
        Outcome::Refused(refusal) => Err(refusal.into()),
        _ => unreachable!("a domain is stored or refused"),
    }
}

fn named(call: &Call) -> Result<Domain, Problem> {
    let (view, host) = (call.app.store.view(), Host::parse(call.segment()).ok());
    let domain = view.catalog().domains().find(|domain| Some(&domain.host) == host.as_ref());
    domain.cloned().ok_or_else(|| Problem::not_found("there is no domain with this name"))
}

fn applied(
    call: &Call,
    host: &Host,
    fields: DomainFields,
    mut settings: DomainSettings,
) -> Result<DomainSettings, Problem> {
    fields
        .root_url
        .try_map(|url| target(&call.app, "root_url", &url))?
        .apply(&mut settings.root_url);
    fields
        .not_found_url
        .try_map(|url| target(&call.app, "not_found_url", &url))?
        .apply(&mut settings.not_found_url);
    fields
        .other_hosts
        .try_map(|names| other_hosts(host, &names))?
        .apply_or(Vec::new(), &mut settings.other_hosts);
    Ok(settings)
}

fn other_hosts(own: &Host, names: &[String]) -> Result<Vec<Host>, Problem> {
    if names.len() > OTHER_HOSTS_MAX {
        return Err(Problem::field(
            "other_hosts",
            format_args!("can be at most {OTHER_HOSTS_MAX}"),
        ));
    }
    let mut hosts = Vec::new();
    for name in names {
        let host = Host::parse(name)
            .map_err(|cause| Problem::field("other_hosts", format_args!("{name:?} {cause}")))?;
        if host != *own && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    Ok(hosts)
}

fn reply(call: &Call, status: u16, domain: &Domain) -> Reply {
    Reply::json(status, &domain_view(domain, call.app.store.view().catalog().default_domain()))
}

fn domain_view(domain: &Domain, default: DomainId) -> DomainView<'_> {
    DomainView {
        host: domain.host.as_str(),
        default: domain.id == default,
        root_url: domain.settings.root_url.as_ref().map(Target::as_str),
        not_found_url: domain.settings.not_found_url.as_ref().map(Target::as_str),
        other_hosts: domain.settings.other_hosts.iter().map(Host::as_str).collect(),
    }
}
