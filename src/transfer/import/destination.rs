//! The server that an import writes to, with its domains and their root URLs.

use crate::client::{Client, ClientError, domain_path};
use crate::link::fields::LinkInput;
use crate::link::{Schemes, Target};
use crate::wire::{DomainInput, DomainList, DomainView, Me};

/// Returns the target of a link that was read from a file, which always has one.
pub(super) fn target_of(link: &LinkInput) -> &str {
    link.url.value().map_or("", String::as_str)
}

/// What became of a row or, in the check, what would become of it.
pub enum RowResult {
    Created,
    Updated,
    Unchanged,
    /// The row cannot be imported, for this reason.
    Bad(String),
    /// The write left the row out, because the check had reported it as bad.
    Skipped,
}

pub struct Destination {
    pub client: Client,
    pub overwrite: bool,
    pub is_admin: bool,
    default_domain: String,
    domains: Vec<DomainView>,
}

impl Destination {
    pub fn fetch(client: Client, overwrite: bool) -> Result<Self, ClientError> {
        let me: Me = client.get("/api/v1/me").read_json()?;
        let domains = match client.get("/api/v1/domains").read_json::<DomainList>() {
            Err(error) if matches!(error.status(), Some(401 | 403)) => Vec::new(),
            reply => reply?.domains,
        };
        let is_admin = me.role == "admin";
        Ok(Self { client, overwrite, is_admin, default_domain: me.default_domain, domains })
    }

    /// Returns the main host name of the domain that the link will be on.
    pub fn domain_of<'a>(&'a self, link: &'a LinkInput) -> &'a str {
        let Some(host) = link.domain.as_deref() else { return &self.default_domain };
        let owner = self.domains.iter().find(|known| known.other_hosts.iter().any(|h| h == host));
        owner.map_or(host, |domain| &domain.host)
    }

    /// Returns what making the link's target its domain's root URL would do.
    pub fn root_result(&self, link: &LinkInput) -> RowResult {
        let (host, url) = (self.domain_of(link), target_of(link));
        let target = match Target::parse(url, &Schemes::any()) {
            Ok(target) => target,
            Err(cause) => return RowResult::Bad(format!("url {cause}")),
        };
        let domain = self.domains.iter().find(|known| known.host == host);
        match domain.and_then(|domain| domain.root_url.as_deref()) {
            Some(present) if present == target.as_str() => RowResult::Unchanged,
            _ if !self.is_admin => {
                RowResult::Bad("a domain's root_url needs an admin's key".into())
            }
            None => RowResult::Created,
            Some(_) if self.overwrite => RowResult::Updated,
            Some(_) => {
                RowResult::Bad(format!("{host} has another root_url; --overwrite replaces it"))
            }
        }
    }

    /// Makes the link's target its domain's root URL, and adds the domain if it is new.
    pub fn set_root(&self, link: &LinkInput) -> Result<RowResult, ClientError> {
        let path = domain_path(self.domain_of(link));
        let settings = DomainInput { root_url: link.url.clone(), ..DomainInput::default() };
        let send = |method| self.client.request(method, &path).json(&settings).send();
        match send("PATCH") {
            Err(error) if error.status() == Some(404) => send("PUT")?,
            patched => patched?,
        };
        Ok(self.root_result(link))
    }
}
