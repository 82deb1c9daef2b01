//! The header with which one node tells another whose visit it is passing on.
//!
//! It is signed with the cluster's secret, so peers need not be trusted proxies, and a visitor
//! cannot claim another address with it.

use std::net::IpAddr;

use ring::hmac;

use super::Cluster;
use crate::http::Request;

pub const HEADER: &str = "shorthop-hop";

/// Who made a request, as the first node saw it.
#[derive(Clone, Copy, Debug)]
pub struct Visitor {
    pub address: IpAddr,
    /// It came through a trusted proxy, whose country header counts.
    pub proxied: bool,
}

impl Cluster {
    /// `None` unless the request was passed on by a node of this cluster.
    #[inline]
    pub fn visitor_of(&self, request: &Request<'_>) -> Option<Visitor> {
        let (claim, signature) = request.header_text(HEADER)?.rsplit_once(' ')?;
        let mut tag = [0; 32];
        hex::decode_to_slice(signature, &mut tag).ok()?;
        hmac::verify(&self.hop_key.load(), claim.as_bytes(), &tag).ok()?;
        let (address, way) = claim.split_once(' ')?;
        Some(Visitor { address: address.parse().ok()?, proxied: way == "proxied" })
    }

    pub(super) fn hop_header(&self, visitor: Visitor) -> String {
        let claim =
            format!("{} {}", visitor.address, if visitor.proxied { "proxied" } else { "direct" });
        let signature = hex::encode(hmac::sign(&self.hop_key.load(), claim.as_bytes()));
        format!("{HEADER}: {claim} {signature}\r\n")
    }
}

/// A key of its own, so that no other hash that the store's secret keys can pass for a signature.
pub fn key(secret: &[u8; 32]) -> std::sync::Arc<hmac::Key> {
    let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), HEADER.as_bytes());
    hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref()).into()
}
