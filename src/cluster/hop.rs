//! The header that carries a visitor's address when one node forwards a visit to another.
//!
//! It is signed with the cluster's secret, so peers need not be trusted proxies, and a visitor
//! cannot claim another address with it. Its value is `ADDRESS ROUTE EXPIRY DIGEST SIGNATURE`, where
//! the digest is that of the request, so a header that leaks is good for nothing else.
//!
//! Version 0.1.0 sends `ADDRESS ROUTE SIGNATURE`, which is good for ever. That form is sent too, and
//! believed, only while such a node runs.

use std::net::IpAddr;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwap;
use aws_lc_rs::{digest, hmac};

use crate::http::Request;
use crate::sys::clock::{UnixSecs, unix_now};

pub const HEADER: &str = "shorthop-hop";

/// Covers a visit's waits at the peer, and the difference between two clocks.
const LIFETIME_SECS: u64 = 60;

/// Who made a request, as the first node saw it.
#[derive(Clone, Copy, Debug)]
pub struct ForwardedFor {
    pub address: IpAddr,
    /// Whether it came through a trusted proxy, whose country header is then believed.
    pub proxied: bool,
}

/// The parts of a request that a signature covers, as they are on the wire.
#[derive(Clone, Copy)]
pub struct SignedParts<'a> {
    pub method: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    pub query: Option<&'a str>,
}

impl SignedParts<'_> {
    fn digest(self) -> String {
        let Self { method, host, path, query } = self;
        let mark = if query.is_some() { "?" } else { "" };
        let text = [method, "\n", host, "\n", path, mark, query.unwrap_or_default()].concat();
        hex::encode(digest::digest(&digest::SHA256, text.as_bytes()))
    }
}

/// Signs and verifies the header.
pub struct HopSigner {
    /// It can be replaced, as a rebuild can bring other secrets.
    key: ArcSwap<hmac::Key>,
    has_old_nodes: AtomicBool,
}

impl HopSigner {
    pub fn new(secret: &[u8; 32]) -> Self {
        Self { key: ArcSwap::from_pointee(derive_key(secret)), has_old_nodes: false.into() }
    }

    pub fn set_secret(&self, secret: &[u8; 32]) {
        self.key.store(derive_key(secret).into());
    }

    pub fn has_old_nodes(&self) -> bool {
        self.has_old_nodes.load(Relaxed)
    }

    /// Says whether the cluster has a node of version 0.1.0.
    pub fn set_has_old_nodes(&self, has_old_nodes: bool) {
        self.has_old_nodes.store(has_old_nodes, Relaxed);
    }

    #[inline]
    pub fn verify(&self, request: &Request<'_>) -> Option<ForwardedFor> {
        let value = str::from_utf8(request.headers(HEADER).next_back()?).ok()?;
        let Request { host, path, query, .. } = *request;
        let parts = SignedParts { method: request.method.as_str(), host, path, query };
        self.verify_value(value, parts, unix_now())
    }

    /// Returns the values of the header, in order. An old node reads the first, and others the last.
    pub fn sign(
        &self,
        visitor: ForwardedFor,
        parts: SignedParts<'_>,
        now: UnixSecs,
    ) -> Vec<String> {
        let route = if visitor.proxied { "proxied" } else { "direct" };
        let old = format!("{} {route}", visitor.address);
        let new = format!("{old} {} {}", now + LIFETIME_SECS, parts.digest());
        let claims = self.has_old_nodes().then_some(old).into_iter().chain([new]);
        claims.map(|claim| format!("{claim} {}", self.signature(&claim))).collect()
    }

    /// Returns a name that all nodes of this cluster share. It is no secret.
    pub fn cluster_name(&self) -> String {
        self.signature("name")[..16].into()
    }

    fn signature(&self, claim: &str) -> String {
        hex::encode(hmac::sign(&self.key.load(), claim.as_bytes()))
    }

    fn verify_value(
        &self,
        value: &str,
        parts: SignedParts<'_>,
        now: UnixSecs,
    ) -> Option<ForwardedFor> {
        let (claim, signature) = value.rsplit_once(' ')?;
        let mut tag = [0; 32];
        hex::decode_to_slice(signature, &mut tag).ok()?;
        hmac::verify(&self.key.load(), claim.as_bytes(), &tag).ok()?;
        let (address, route) = match claim.split(' ').collect::<Vec<_>>()[..] {
            [address, route] if self.has_old_nodes() => (address, route),
            [address, route, expiry, digest] if digest == parts.digest() => {
                if expiry.parse::<UnixSecs>().ok()? < now {
                    static WARNING: Once = Once::new();
                    WARNING.call_once(|| {
                        tracing::warn!(
                            "a forwarded visit's signature has expired: compare the nodes' clocks"
                        );
                    });
                    return None;
                }
                (address, route)
            }
            _ => return None,
        };
        Some(ForwardedFor { address: address.parse().ok()?, proxied: route == "proxied" })
    }
}

/// Derives a separate key, so that no other hash made with the store's secret is a valid signature.
fn derive_key(secret: &[u8; 32]) -> hmac::Key {
    let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), HEADER.as_bytes());
    hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_expires_and_fits_only_its_request() {
        let signer = HopSigner::new(&[7; 32]);
        let visitor = ForwardedFor { address: "192.0.2.1".parse().unwrap(), proxied: true };
        let parts = SignedParts { method: "GET", host: "s.test", path: "/a", query: None };
        let [value] = signer.sign(visitor, parts, 1000).try_into().unwrap();
        let believed = signer.verify_value(&value, parts, 1000 + LIFETIME_SECS).unwrap();
        assert_eq!((believed.address, believed.proxied), (visitor.address, true));
        assert!(signer.verify_value(&value, parts, 1001 + LIFETIME_SECS).is_none());
        assert!(signer.verify_value(&value.replace(" 1060 ", " 9060 "), parts, 1000).is_none());
        for other in [
            SignedParts { method: "POST", ..parts },
            SignedParts { host: "t.test", ..parts },
            SignedParts { path: "/b", ..parts },
            SignedParts { query: Some(""), ..parts },
        ] {
            assert!(signer.verify_value(&value, other, 1000).is_none());
        }
    }
}
