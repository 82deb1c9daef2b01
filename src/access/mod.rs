//! Who may do what, and how often: keys and roles, single sign-on, passwords, token buckets, trusted
//! proxies and the blocklist.

mod admin_key;
mod blocklist;
mod bucket;
mod keys;
pub mod oidc;
pub mod password;
mod prefixes;
mod principal;
mod proxy;

pub use admin_key::{AdminKeyError, ensure_admin_key};
pub use blocklist::{Blocklist, BlocklistError, CachedBlocklist, SharedBlocklist};
pub use bucket::{BucketKey, Buckets, Rate, Wait};
pub use keys::{authenticate, authenticate_session, has_expired, issue_key, new_session_token};
pub use principal::{Allow, Principal, parse_role, role_name};
pub use proxy::TrustedProxies;

pub use crate::store::Role;
