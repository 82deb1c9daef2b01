//! Who may do what, and how often: keys and roles, passwords, token buckets, trusted proxies and
//! the blocklist.

mod admin_key;
mod blocklist;
mod bucket;
mod keys;
pub mod password;
mod principal;
mod proxy;

pub use admin_key::{AdminKeyError, ensure_admin_key};
pub use blocklist::{Blocklist, BlocklistError, CachedBlocklist, SharedBlocklist};
pub use bucket::{BucketKey, Buckets, Rate, Wait};
pub use keys::{Grant, authenticate, issue_key};
pub use principal::{Allow, Principal, role_name};
pub use proxy::TrustedProxies;

pub use crate::store::Role;
