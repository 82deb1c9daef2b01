//! Who is at the other end of a connection, and which way they came in.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::OnceLock;

/// The kind of listener that a connection arrived on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ListenerKind {
    pub tls: bool,
    pub admin: bool,
}

/// The other end of a connection.
#[derive(Debug)]
pub struct Peer {
    listener_kind: ListenerKind,
    address: OnceLock<IpAddr>,
    handle: i32,
    look_up: fn(i32) -> Option<IpAddr>,
}

impl Peer {
    /// A peer whose address is known.
    pub fn new(address: IpAddr, listener_kind: ListenerKind) -> Self {
        let address = OnceLock::from(address.to_canonical());
        Self { listener_kind, address, handle: -1, look_up: |_| None }
    }

    /// A peer whose address is `look_up(handle)`. That costs a system call, which many
    /// connections never need.
    pub fn lazy(
        handle: i32,
        look_up: fn(i32) -> Option<IpAddr>,
        listener_kind: ListenerKind,
    ) -> Self {
        Self { listener_kind, address: OnceLock::new(), handle, look_up }
    }

    /// The address, with IPv4 never in its IPv6-mapped form. It is `0.0.0.0` if the system no
    /// longer knows it.
    pub fn address(&self) -> IpAddr {
        *self.address.get_or_init(|| {
            (self.look_up)(self.handle).map_or(Ipv4Addr::UNSPECIFIED.into(), |ip| ip.to_canonical())
        })
    }

    /// A copy that may outlive the connection, as its address has been looked up.
    pub fn detached(&self) -> Self {
        Self::new(self.address(), self.listener_kind)
    }

    pub fn is_tls(&self) -> bool {
        self.listener_kind.tls
    }

    /// Whether the connection came to the admin listener.
    pub fn is_admin(&self) -> bool {
        self.listener_kind.admin
    }
}
