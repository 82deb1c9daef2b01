//! The client of a connection: its address, and the kind of listener that it reached.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

/// The kind of listener that a connection arrived on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ListenerKind {
    pub tls: bool,
    pub admin: bool,
    /// The UDP port that its replies announce for HTTP/3.
    pub http3_port: Option<NonZeroU16>,
}

/// How much a QUIC client has proved. Over TCP, requests come only after the handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Proof {
    /// Its requests may be replays, and its address may be forged.
    Nothing,
    /// It has shown a token that was sent to its address. Its requests may still be replays.
    Address,
    Handshake,
}

type AddressLookup = fn(BorrowedFd<'_>) -> Option<IpAddr>;

#[derive(Debug)]
pub struct Peer {
    listener_kind: ListenerKind,
    pub(super) proof: Proof,
    address: OnceLock<IpAddr>,
    socket: Option<(OwnedFd, AddressLookup)>,
}

impl Peer {
    /// A peer whose address is known.
    pub fn new(address: IpAddr, listener_kind: ListenerKind) -> Self {
        let address = address.to_canonical().into();
        Self { listener_kind, proof: Proof::Handshake, address, socket: None }
    }

    /// A peer that looks its address up on first use, as many connections never need that system
    /// call. It owns the socket, so the descriptor cannot have passed to another client by then.
    pub fn lazy(socket: OwnedFd, look_up: AddressLookup, listener_kind: ListenerKind) -> Self {
        let socket = Some((socket, look_up));
        Self { listener_kind, proof: Proof::Handshake, address: OnceLock::new(), socket }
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
        Self { proof: self.proof, ..Self::new(self.address(), self.listener_kind) }
    }

    /// Whether the handshake is unfinished, so that a request is early data and may be a replay.
    pub fn is_early(&self) -> bool {
        self.proof != Proof::Handshake
    }

    /// Whether the client has shown that it receives what is sent to its address.
    pub fn is_validated(&self) -> bool {
        self.proof != Proof::Nothing
    }

    #[inline]
    pub(super) fn http3_port(&self) -> Option<NonZeroU16> {
        self.listener_kind.http3_port
    }

    pub fn is_tls(&self) -> bool {
        self.listener_kind.tls
    }

    /// Whether the connection came to the admin listener.
    pub fn is_admin(&self) -> bool {
        self.listener_kind.admin
    }
}
