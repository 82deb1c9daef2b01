//! The client of a connection: its address, and the kind of listener that it reached.

use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

/// The kind of listener that a connection arrived on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ListenerKind {
    pub tls: bool,
    pub admin: bool,
}

type AddressLookup = fn(BorrowedFd<'_>) -> Option<IpAddr>;

#[derive(Debug)]
pub struct Peer {
    listener_kind: ListenerKind,
    address: OnceLock<IpAddr>,
    socket: Option<(OwnedFd, AddressLookup)>,
}

impl Peer {
    /// A peer whose address is known.
    pub fn new(address: IpAddr, listener_kind: ListenerKind) -> Self {
        Self { listener_kind, address: address.to_canonical().into(), socket: None }
    }

    /// A peer that looks its address up on first use, as many connections never need that system
    /// call. It owns the socket, so the descriptor cannot have passed to another client by then.
    pub fn lazy(socket: OwnedFd, look_up: AddressLookup, listener_kind: ListenerKind) -> Self {
        Self { listener_kind, address: OnceLock::new(), socket: Some((socket, look_up)) }
    }

    /// The socket that was given to [`Peer::lazy`].
    pub fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.socket.as_ref().map(|(socket, _)| socket.as_fd())
    }

    pub fn into_socket(self) -> Option<OwnedFd> {
        self.socket.map(|(socket, _)| socket)
    }

    /// The address, never in IPv6-mapped form. It is `0.0.0.0` if the system no longer knows it.
    /// After a PROXY header it is the address that the header gave.
    pub fn address(&self) -> IpAddr {
        *self.address.get_or_init(|| {
            let found = self.socket.as_ref().and_then(|(socket, look_up)| look_up(socket.as_fd()));
            found.map_or(Ipv4Addr::UNSPECIFIED.into(), |address| address.to_canonical())
        })
    }

    /// Puts the client that a load balancer has named in the place of the balancer.
    pub(super) fn replace_address(&mut self, address: IpAddr) {
        self.address = address.to_canonical().into();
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
