//! The header that carries a visitor's address when one node forwards a visit to another.
//!
//! It is signed with the cluster's secret, so peers need not be trusted proxies, and a visitor
//! cannot claim another address with it.

use std::net::IpAddr;

use arc_swap::ArcSwap;
use aws_lc_rs::hmac;

use crate::http::Request;

pub const HEADER: &str = "shorthop-hop";

/// Who made a request, as the first node saw it.
#[derive(Clone, Copy, Debug)]
pub struct ForwardedFor {
    pub address: IpAddr,
    /// Whether it came through a trusted proxy, whose country header is then believed.
    pub proxied: bool,
}

/// Signs and verifies the header. Its key can be replaced, as a rebuild can bring other secrets.
pub struct HopSigner(ArcSwap<hmac::Key>);

impl HopSigner {
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(ArcSwap::from_pointee(derive_key(secret)))
    }

    pub fn set_secret(&self, secret: &[u8; 32]) {
        self.0.store(derive_key(secret).into());
    }

    #[inline]
    pub fn verify(&self, request: &Request<'_>) -> Option<ForwardedFor> {
        let (claim, signature) = request.header_text(HEADER)?.rsplit_once(' ')?;
        let mut tag = [0; 32];
        hex::decode_to_slice(signature, &mut tag).ok()?;
        hmac::verify(&self.0.load(), claim.as_bytes(), &tag).ok()?;
        let (address, route) = claim.split_once(' ')?;
        Some(ForwardedFor { address: address.parse().ok()?, proxied: route == "proxied" })
    }

    /// Returns the value of the header.
    pub fn sign(&self, visitor: ForwardedFor) -> String {
        let claim =
            format!("{} {}", visitor.address, if visitor.proxied { "proxied" } else { "direct" });
        let signature = hex::encode(hmac::sign(&self.0.load(), claim.as_bytes()));
        format!("{claim} {signature}")
    }
}

/// Derives a separate key, so that no other hash made with the store's secret is a valid signature.
fn derive_key(secret: &[u8; 32]) -> hmac::Key {
    let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), HEADER.as_bytes());
    hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref())
}
