//! Listening sockets: inherited from systemd or newly bound, and shared out among the workers.
//!
//! An address has one socket for each worker, joined by `SO_REUSEPORT`. The kernel queues
//! connections on every socket of that group, so each one must have a worker accepting from it. A
//! UDP group works alike: the kernel sends all of a client's datagrams to one socket.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::num::NonZeroU16;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use super::systemd;
use crate::http::{ListenerKind, QuicConfig, TlsConfig};

/// The kernel lowers this to `net.core.somaxconn`. Connections wait here during a restart.
const BACKLOG: i32 = 65_535;
/// How long to retry a bind. io_uring or systemd can hold a dead server's socket for a moment.
const BIND_TIMEOUT: Duration = Duration::from_secs(2);
/// Starts the name of a socket that we put in systemd's store. Any other is a socket unit's.
const STORED_PREFIX: &str = "kept.";

/// A listening socket, and how to treat its connections. The worker sets `O_NONBLOCK` and
/// `TCP_NODELAY` on it, and for TLS `TCP_DEFER_ACCEPT`. It closes its descriptor on draining and never
/// shuts the socket down, so a duplicate held elsewhere goes on queueing connections.
pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<TlsConfig>,
    pub admin: bool,
    pub http3_port: Option<NonZeroU16>,
}

impl Listener {
    pub(super) fn kind(&self) -> ListenerKind {
        ListenerKind { tls: self.tls.is_some(), admin: self.admin, http3_port: self.http3_port }
    }
}

pub struct QuicSockets {
    pub config: QuicConfig,
    pub sockets: Vec<UdpSocket>,
}

/// What one worker listens on. Several workers may be given duplicates of one TCP socket.
#[derive(Default)]
pub struct WorkerSockets {
    pub listeners: Vec<Listener>,
    pub quic: Option<QuicSockets>,
}

/// What an address is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Tls,
    Admin,
    /// The UDP port of a TLS address.
    Quic,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {}", advice(cause))]
    Bind { address: SocketAddr, cause: io::Error },
    #[error("cannot listen on UDP {address}, for --http3: {}", advice(cause))]
    BindUdp { address: SocketAddr, cause: io::Error },
    #[error("cannot use the socket {name:?} passed by systemd: {cause}")]
    Inherit { name: String, cause: io::Error },
}

fn advice(cause: &io::Error) -> String {
    match cause.kind() {
        ErrorKind::AddrInUse => "address already in use (is another server running?)".into(),
        ErrorKind::AddrNotAvailable => "this machine has no such address".into(),
        ErrorKind::PermissionDenied => {
            "permission denied (use the systemd unit, or a port above 1023)".into()
        }
        _ => cause.to_string(),
    }
}

/// A listening socket that this process was started with.
pub struct Inherited {
    name: String,
    address: SocketAddr,
    is_udp: bool,
    socket: Socket,
}

impl Inherited {
    /// Takes the sockets that systemd passed. Call it first, before any file is opened.
    pub fn take() -> Result<Vec<Self>, Error> {
        let passed = systemd::inherited();
        let passed = passed.map_err(|cause| Error::Inherit { name: "LISTEN_FDS".into(), cause })?;
        let adopt = |(descriptor, name): (OwnedFd, String)| match adopt(descriptor) {
            Ok((socket, address, is_udp)) => Ok(Self { name, address, is_udp, socket }),
            Err(cause) => Err(Error::Inherit { name, cause }),
        };
        passed.into_iter().map(adopt).collect()
    }

    /// The kind (from `FileDescriptorName=`) and address, if a socket unit passed this socket.
    pub fn activated(&self) -> Option<(Kind, SocketAddr)> {
        let kind = match self.name.as_str() {
            name if name.starts_with(STORED_PREFIX) => return None,
            _ if self.is_udp => Kind::Quic,
            "https" => Kind::Tls,
            "admin" => Kind::Admin,
            _ => Kind::Plain,
        };
        Some((kind, self.address))
    }

    fn serves(&self, kind: Kind, wanted: SocketAddr) -> bool {
        let any_port =
            wanted.port() == 0 && !self.is_udp && self.name.starts_with(&stored_prefix(kind));
        let is_wanted = self.address == wanted || (any_port && self.address.ip() == wanted.ip());
        is_wanted && self.is_udp == (kind == Kind::Quic)
    }
}

/// Returns the socket, its address, and whether it is for UDP.
fn adopt(descriptor: OwnedFd) -> io::Result<(Socket, SocketAddr, bool)> {
    let socket = Socket::from(descriptor);
    let is_udp = socket.r#type()? == Type::DGRAM;
    let is_usable = is_udp || socket.is_listener().unwrap_or(false);
    let address = socket.local_addr()?.as_socket().filter(|_| is_usable);
    let unusable = || io::Error::other("it is not a listening TCP socket or a UDP socket");
    Ok((socket, address.ok_or_else(unusable)?, is_udp))
}

fn stored_prefix(kind: Kind) -> String {
    format!("{STORED_PREFIX}{kind:?}.")
}

/// All the sockets of one address.
struct SocketGroup {
    kind: Kind,
    address: SocketAddr,
    sockets: Vec<Socket>,
    inherited_count: usize,
    /// Whether a socket unit made the socket. All workers then share a TCP socket's single queue, and
    /// the first gets a UDP socket.
    activated: bool,
    /// Whether new IPv6 sockets take IPv4 too.
    is_dual_stack: bool,
}

impl SocketGroup {
    fn claim(kind: Kind, wanted: SocketAddr, inherited: &mut Vec<Inherited>) -> Self {
        let found = inherited.iter().find(|socket| socket.serves(kind, wanted));
        let address = found.map_or(wanted, |socket| socket.address);
        let is_ours =
            |socket: &mut Inherited| socket.address == address && socket.serves(kind, address);
        let ours: Vec<_> = inherited.extract_if(.., is_ours).collect();
        let activated = ours.iter().any(|socket| socket.activated().is_some());
        let sockets: Vec<_> = ours.into_iter().map(|inherited| inherited.socket).collect();
        let is_dual_stack = sockets.iter().any(|socket| socket.only_v6().is_ok_and(|only| !only));
        Self { kind, address, inherited_count: sockets.len(), sockets, activated, is_dual_stack }
    }

    fn grow_to(&mut self, workers: usize) -> Result<(), Error> {
        self.try_grow_to(workers).map_err(|cause| match self.kind {
            Kind::Quic => Error::BindUdp { address: self.address, cause },
            _ => Error::Bind { address: self.address, cause },
        })
    }

    fn try_grow_to(&mut self, workers: usize) -> io::Result<()> {
        if self.sockets.is_empty() {
            self.address = probe_address(self.new_socket()?, self.address)?;
        }
        while self.sockets.len() < workers {
            let socket = match (self.activated, self.kind) {
                // A connection's datagrams must all reach one worker.
                (true, Kind::Quic) => break,
                (true, _) => self.sockets[0].try_clone()?,
                (false, _) => listen(self.new_socket()?, self.kind, self.address)?,
            };
            self.sockets.push(socket);
        }
        Ok(())
    }

    fn new_socket(&self) -> io::Result<Socket> {
        let is_tcp = self.kind != Kind::Quic;
        let socket_type = if is_tcp { Type::STREAM } else { Type::DGRAM };
        let socket = Socket::new(Domain::for_address(self.address), socket_type, None)?;
        // For UDP this would let another program take the port's datagrams.
        socket.set_reuse_address(is_tcp)?;
        if self.address.is_ipv6() {
            // Usually on, as in nginx, so that [::]:80 and 0.0.0.0:80 can both be given.
            socket.set_only_v6(!self.is_dual_stack)?;
        }
        Ok(socket)
    }

    fn store_new_sockets(&self) {
        for socket in self.sockets.iter().skip(self.inherited_count).filter(|_| !self.activated) {
            let inode = rustix::fs::fstat(socket).map_or(0, |status| status.st_ino);
            systemd::store_socket(&format!("{}{inode}", stored_prefix(self.kind)), socket.as_fd());
        }
    }
}

/// Every socket that the server listens on.
pub struct Listeners {
    /// With the real port where 0 was asked for.
    pub addresses: Vec<(Kind, SocketAddr)>,
    /// Each worker's sockets. After a restart with fewer workers, some get extra ones.
    pub by_worker: Vec<WorkerSockets>,
}

/// Listens on each `wanted` address, with inherited sockets where there are any. With `quic`, each TLS
/// address gets its UDP port too.
pub fn open(
    wanted: &[(Kind, SocketAddr)],
    mut inherited: Vec<Inherited>,
    workers: usize,
    (tls, quic): (Option<&TlsConfig>, Option<&QuicConfig>),
) -> Result<Listeners, Error> {
    let claim = |&(kind, address): &(Kind, _)| SocketGroup::claim(kind, address, &mut inherited);
    let mut groups: Vec<_> = wanted.iter().map(claim).collect();
    let has_quic = |group: &&SocketGroup| group.kind == Kind::Tls && quic.is_some();
    let claim = |group: &SocketGroup| SocketGroup::claim(Kind::Quic, group.address, &mut inherited);
    let mut udp_groups: Vec<_> = groups.iter().filter(has_quic).map(claim).collect();
    // Close these first, because one may overlap an address that replaces it.
    for unwanted in inherited {
        tracing::info!(address = %unwanted.address, "closing a socket that is no longer wanted");
        systemd::remove_socket(&unwanted.name);
    }
    groups.iter_mut().try_for_each(|group| group.grow_to(workers))?;
    for (udp_group, group) in udp_groups.iter_mut().zip(groups.iter().filter(has_quic)) {
        // Port 0 has been resolved by now.
        udp_group.address = group.address;
        udp_group.is_dual_stack |= group.is_dual_stack;
        udp_group.grow_to(workers)?;
    }
    groups.append(&mut udp_groups);
    groups.iter().for_each(SocketGroup::store_new_sockets);
    let addresses = groups.iter().map(|group| (group.kind, group.address)).collect();
    let mut by_worker: Vec<_> = (0..workers).map(|_| WorkerSockets::default()).collect();
    for SocketGroup { kind, address, sockets, .. } in groups {
        for (index, socket) in sockets.into_iter().enumerate() {
            let worker = &mut by_worker[index % workers];
            match quic {
                Some(config) if kind == Kind::Quic => {
                    let none_yet = || QuicSockets { config: config.clone(), sockets: Vec::new() };
                    worker.quic.get_or_insert_with(none_yet).sockets.push(socket.into());
                }
                _ => worker.listeners.push(Listener {
                    socket: TcpListener::from(socket),
                    tls: tls.filter(|_| kind == Kind::Tls).cloned(),
                    admin: kind == Kind::Admin,
                    http3_port: NonZeroU16::new(address.port())
                        .filter(|_| kind == Kind::Tls && quic.is_some()),
                }),
            }
        }
    }
    Ok(Listeners { addresses, by_worker })
}

/// Checks that the address is free, and resolves port 0. It binds without `SO_REUSEPORT`, with
/// which we could join another server's port unnoticed.
fn probe_address(probe: Socket, address: SocketAddr) -> io::Result<SocketAddr> {
    let deadline = Instant::now() + BIND_TIMEOUT;
    while let Err(error) = probe.bind(&address.into()) {
        if error.kind() != ErrorKind::AddrInUse || Instant::now() > deadline {
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(probe.local_addr()?.as_socket().unwrap_or(address))
}

fn listen(socket: Socket, kind: Kind, address: SocketAddr) -> io::Result<Socket> {
    socket.set_reuse_port(true)?;
    socket.bind(&address.into())?;
    if kind != Kind::Quic {
        // Set before `listen`, because a connection inherits it when it is queued.
        socket.set_tcp_nodelay(true)?;
        socket.listen(BACKLOG)?;
    }
    Ok(socket)
}
