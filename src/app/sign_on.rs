//! The settings of single sign-on.

use std::time::Duration;

use openidconnect::IssuerUrl;
use url::Host;

use super::{UsageError, duration};
use crate::access::oidc::{Provider, ProviderSettings, RoleRule};
use crate::service::SignOnSettings;

#[derive(clap::Args)]
pub struct OidcSettings {
    /// Let people sign in to the console through this OpenID Connect provider
    #[arg(long, value_name = "URL", value_parser = issuer)]
    oidc_issuer: Option<IssuerUrl>,
    /// This server's client ID at the provider
    #[arg(long, value_name = "ID")]
    oidc_client_id: Option<String>,
    /// Its secret, unless it is a public client
    #[arg(long, value_name = "SECRET")]
    oidc_client_secret: Option<String>,
    /// The role, and perhaps the owner, of a group's members; repeatable; the first that matches counts
    #[arg(long, value_name = "GROUP=ROLE[:OWNER]")]
    oidc_role: Vec<RoleRule>,
    /// The claim that lists a person's groups; dots lead into an object
    #[arg(long, value_name = "NAME", default_value = "groups")]
    oidc_groups_claim: String,
    /// A scope to ask for; repeatable [default: profile, email, and groups if the provider has it]
    #[arg(long, value_name = "NAME")]
    oidc_scope: Vec<String>,
    /// How long a session lasts
    #[arg(long, value_name = "TIME", default_value = "12h", value_parser = duration)]
    oidc_session: Duration,
}

impl OidcSettings {
    /// Returns `None` if single sign-on is off.
    pub fn sign_on(&self) -> Result<Option<SignOnSettings>, UsageError> {
        let has_others = self.oidc_client_secret.is_some() || !self.oidc_role.is_empty();
        let mistake = match (self.oidc_issuer.clone(), self.oidc_client_id.clone()) {
            (None, None) if !has_others => return Ok(None),
            (None, _) => "the other --oidc flags need --oidc-issuer",
            (_, None) => "--oidc-issuer needs --oidc-client-id",
            _ if self.oidc_role.is_empty() => {
                "--oidc-issuer needs an --oidc-role, such as staff=writer, or nobody could sign in"
            }
            _ if self.oidc_session.is_zero() => "--oidc-session must be at least 1s",
            (Some(issuer), Some(client_id)) => {
                let rules = self.oidc_role.iter().map(|rule| format!("\n{rule}"));
                let mut policy =
                    format!("{}\n{client_id}\n{}", issuer.as_str(), self.oidc_groups_claim);
                policy.extend(rules);
                let provider = Provider::new(ProviderSettings {
                    issuer,
                    client_id,
                    client_secret: self.oidc_client_secret.clone(),
                    scopes: self.oidc_scope.clone(),
                    groups_claim: self.oidc_groups_claim.clone(),
                });
                let (roles, session_life) = (self.oidc_role.clone(), self.oidc_session);
                return Ok(Some(SignOnSettings { provider, roles, session_life, policy }));
            }
        };
        Err(UsageError(mistake.into()))
    }
}

/// The text is kept as it is, since the provider's own must equal it to the last slash.
fn issuer(text: &str) -> Result<IssuerUrl, &'static str> {
    let text = text.strip_suffix("/.well-known/openid-configuration").unwrap_or(text);
    let issuer =
        IssuerUrl::new(text.into()).map_err(|_| "give a URL, such as https://login.example")?;
    let is_loopback = match issuer.url().host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    match issuer.url().scheme() {
        "https" => Ok(issuer),
        "http" if is_loopback => Ok(issuer),
        _ => Err("it must start with https://, unless it is on this machine"),
    }
}
