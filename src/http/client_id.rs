//! Whom a worker charges for the memory and the work that a connection causes.

use std::net::{IpAddr, Ipv4Addr};

use super::Peer;

/// One client, among whom a worker's resources are shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ClientId {
    V4(Ipv4Addr),
    /// The /64 around an IPv6 address, since one subscriber has all of that.
    V6Network(u64),
    /// The ID of a key that has been verified.
    Key(u64),
    /// All QUIC clients whose addresses may be forged.
    Unvalidated,
}

impl From<IpAddr> for ClientId {
    fn from(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(v4) => Self::V4(v4),
            IpAddr::V6(v6) => Self::V6Network((v6.to_bits() >> 64) as u64),
        }
    }
}

impl ClientId {
    /// Whom to charge for a connection whose requests have named nobody else.
    pub(super) fn of_peer(peer: &Peer) -> Self {
        if peer.is_validated() { peer.address().into() } else { Self::Unvalidated }
    }
}
