//! The server that links go to: its domains, and where each bare domain leads.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::batch::Outcome;
use crate::client::{Client, ClientError, escape};
use crate::link::{Host, Schemes, Target};

pub struct Destination {
    pub client: Client,
    pub overwrite: bool,
    pub is_admin: bool,
    /// The server is known to have no links.
    pub is_empty: bool,
    default_domain: String,
    domains: Vec<Domain>,
}

#[derive(Deserialize)]
struct Domain {
    host: String,
    root_url: Option<String>,
    #[serde(default)]
    other_hosts: Vec<String>,
}

impl Destination {
    pub fn ask(client: Client, overwrite: bool) -> Result<Self, ClientError> {
        #[derive(Deserialize)]
        struct Me {
            role: String,
            default_domain: String,
        }
        #[derive(Deserialize)]
        struct Listed {
            domains: Vec<Domain>,
        }
        #[derive(Deserialize)]
        struct Page {
            links: Vec<IgnoredAny>,
        }
        let me: Me = client.get("/api/v1/me").send()?.json()?;
        let domains = match client.get("/api/v1/domains").send() {
            Err(error) if matches!(error.status(), Some(401 | 403)) => Vec::new(),
            reply => reply?.json::<Listed>()?.domains,
        };
        let is_admin = me.role == "admin";
        let newest = || client.get("/api/v1/links").query("limit", "1").send()?.json::<Page>();
        let is_empty = is_admin && newest()?.links.is_empty();
        Ok(Self {
            client,
            overwrite,
            is_admin,
            is_empty,
            default_domain: me.default_domain,
            domains,
        })
    }

    /// The main name of the domain that a row with this host ends up on.
    pub fn domain_of<'a>(&'a self, host: Option<&'a Host>) -> &'a str {
        let Some(host) = host.map(Host::as_str) else { return &self.default_domain };
        let owner = self.domains.iter().find(|known| known.other_hosts.iter().any(|h| h == host));
        owner.map_or(host, |domain| &domain.host)
    }

    /// Whether a target on this host may be one of the server's own links.
    pub fn is_own_host(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.');
        // An address has many spellings, and none ends in a letter but the hexadecimal ones.
        let is_address = host.ends_with(|c: char| c.is_ascii_digit())
            || host.starts_with("0x")
            || host.contains(".0x");
        let mut names =
            self.domains.iter().flat_map(|known| known.other_hosts.iter().chain([&known.host]));
        is_address || host == "localhost" || names.any(|name| name == host)
    }

    /// What setting a domain's root would do.
    pub fn judge_root(&self, host: &str, url: &str) -> Outcome {
        let target = match Target::parse(url, &Schemes::any()) {
            Ok(target) => target,
            Err(cause) => return Outcome::Bad(format!("url {cause}")),
        };
        let domain = self.domains.iter().find(|known| known.host == host);
        match domain.and_then(|domain| domain.root_url.as_deref()) {
            Some(present) if present == target.as_str() => Outcome::Unchanged,
            _ if !self.is_admin => Outcome::Bad("a domain's root_url needs an admin's key".into()),
            None => Outcome::Created,
            Some(_) if self.overwrite => Outcome::Updated,
            Some(_) => {
                Outcome::Bad(format!("{host} has another root_url; --overwrite replaces it"))
            }
        }
    }

    pub fn set_root(&self, host: &str, url: &str) -> Result<(), ClientError> {
        let path = format!("/api/v1/domains/{}", escape(host));
        let send =
            |method| self.client.request(method, &path).json(&json!({"root_url": url})).send();
        match send("PATCH") {
            Err(error) if error.status() == Some(404) => send("PUT"),
            patched => patched,
        }
        .map(drop)
    }
}
