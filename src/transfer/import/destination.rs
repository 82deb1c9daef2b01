//! The server that an import writes to, with its domains and their root URLs.

use crate::client::{Client, ClientError, domain_path};
use crate::link::fields::LinkInput;
use crate::link::{Schemes, Target};
use crate::transfer::ReadOptions;
use crate::wire::{DomainInput, DomainList, DomainView, Me};

/// Returns the target of a link that was read from a file, or nothing if it is gone.
pub(super) fn target_of(link: &LinkInput) -> &str {
    link.url.value().map_or("", String::as_str)
}

/// What became of a row or, in the check, what would become of it.
#[derive(Clone)]
pub enum RowResult {
    Created,
    Updated,
    Unchanged,
    /// The link is as an earlier version imported the row, and is left so.
    AsBefore,
    /// The row cannot be imported, for this reason.
    Bad(String),
    /// As `Bad`, because of a link that is in its way.
    Taken(String),
    /// The write left the row out, because the check had reported it as bad.
    Skipped,
}

impl RowResult {
    /// Returns why the row is bad, if that has not been reported yet.
    pub fn cause(&self) -> Option<&str> {
        if let Self::Bad(cause) | Self::Taken(cause) = self { Some(cause) } else { None }
    }
}

pub struct Destination {
    pub client: Client,
    pub overwrite: bool,
    pub is_admin: bool,
    pub owner: String,
    /// The name of the synced list that the file is to equal.
    pub sync: Option<String>,
    /// The value of `--status`.
    pub status: Option<u16>,
    pub default_domain: String,
    domains: Vec<DomainView>,
}

impl Destination {
    pub fn fetch(
        client: Client,
        overwrite: bool,
        options: &ReadOptions,
    ) -> Result<Self, ClientError> {
        let me: Me = client.get("/api/v1/me").read_json()?;
        let domains = match client.get("/api/v1/domains").read_json::<DomainList>() {
            Err(error) if matches!(error.status(), Some(401 | 403)) => Vec::new(),
            reply => reply?.domains,
        };
        let is_admin = me.role == "admin";
        let (Me { owner, default_domain, .. }, sync, status) =
            (me, options.sync.clone(), options.status);
        Ok(Self { client, overwrite, is_admin, owner, sync, status, default_domain, domains })
    }

    /// Returns the main host name of the domain that the link will be on.
    pub fn domain_of<'a>(&'a self, link: &'a LinkInput) -> &'a str {
        self.name_of(link.domain.as_deref())
    }

    /// Returns the main host name of the domain that has a host, or of the default one.
    pub fn name_of<'a>(&'a self, host: Option<&'a str>) -> &'a str {
        let Some(host) = host else { return &self.default_domain };
        let owner = self.domains.iter().find(|known| known.other_hosts.iter().any(|h| h == host));
        owner.map_or(host, |domain| &domain.host)
    }

    /// Returns the domains as they were at the start, if the key may see them.
    pub fn domains(&self) -> &[DomainView] {
        &self.domains
    }

    pub fn domain(&self, name: &str) -> Option<&DomainView> {
        self.domains.iter().find(|known| known.host == name)
    }

    /// Changes some of a domain's settings, and adds the domain if it is new.
    pub fn edit_domain(&self, name: &str, settings: &DomainInput) -> Result<(), ClientError> {
        let send = |method| self.client.request(method, &domain_path(name)).json(settings).send();
        match send("PATCH") {
            Err(error) if error.status() == Some(404) => send("PUT").map(drop),
            patched => patched.map(drop),
        }
    }

    /// Returns what making the link's target its domain's root URL would do.
    pub fn root_result(&self, link: &LinkInput) -> RowResult {
        let (host, url) = (self.domain_of(link), target_of(link));
        let target = match Target::parse(url, &Schemes::any()) {
            Ok(target) => target,
            Err(cause) => return RowResult::Bad(format!("url {cause}")),
        };
        match self.domain(host).and_then(|domain| domain.root_url.as_deref()) {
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
        let settings = DomainInput { root_url: link.url.clone(), ..DomainInput::default() };
        self.edit_domain(self.domain_of(link), &settings)?;
        Ok(self.root_result(link))
    }
}
