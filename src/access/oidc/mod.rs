//! Single sign-on: OpenID Connect's code flow with PKCE, and the roles that groups give.
//!
//! The server keeps nothing between a flow's two steps, so each may reach another node. Its state,
//! nonce and verifier are all derived from one secret, which the browser holds in a cookie.

mod provider;
mod roles;

pub use self::provider::{Flow, Identity, Provider, ProviderSettings, SignOnError};
pub use self::roles::{RoleRule, grant_for};
