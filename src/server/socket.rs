//! System calls on sockets that the standard library and monoio do not offer.

#![allow(unsafe_code)]

use std::any::Any;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::rc::Rc;

use monoio::io::Splitable;
use monoio::net::TcpStream;
use monoio::net::tcp::{TcpOwnedReadHalf, TcpOwnedWriteHalf};
use rustix::net::{self, Shutdown};

/// A socket that a monoio stream owns. It keeps the stream alive, so it can lend the descriptor.
pub(super) struct SharedSocket {
    descriptor: RawFd,
    _stream: Rc<dyn Any>,
}

impl SharedSocket {
    /// Gives `socket` to monoio, and returns it with the two halves of its stream.
    pub fn split(socket: OwnedFd) -> io::Result<(Self, TcpOwnedReadHalf, TcpOwnedWriteHalf)> {
        let descriptor = socket.as_raw_fd();
        let (reading, writing) = TcpStream::from_std(socket.into())?.into_split();
        Ok((Self { descriptor, _stream: reading.0.clone() }, reading, writing))
    }
}

impl AsFd for SharedSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream closes the descriptor only when dropped, and `self` holds the stream.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }
}

/// The client's address. After a reset `getpeername` fails but `SO_PEERNAME` still answers, so a
/// client cannot escape its rate limit by resetting the connection right after its request.
pub(super) fn peer_address(socket: BorrowedFd<'_>) -> Option<IpAddr> {
    let live = net::getpeername(socket).ok().flatten();
    live.and_then(|address| SocketAddr::try_from(address).ok())
        .or_else(|| so_peername(socket, size_of::<libc::sockaddr_in6>()))
        .or_else(|| so_peername(socket, size_of::<libc::sockaddr_in>()))
        .map(|address| address.ip())
}

/// Fails if `bytes` is more than the size of the peer's address.
fn so_peername(socket: BorrowedFd<'_>, bytes: usize) -> Option<SocketAddr> {
    let fill = |storage: *mut socket2::SockAddrStorage, length: *mut libc::socklen_t| {
        let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERNAME);
        // SAFETY: `try_init` passes valid pointers, and the storage holds any address.
        let failed = unsafe {
            *length = bytes as libc::socklen_t;
            libc::getsockopt(socket.as_raw_fd(), level, option, storage.cast(), length)
        };
        if failed == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // SAFETY: on success the kernel has written an address of the length that `fill` set.
    unsafe { socket2::SockAddr::try_init(fill) }.ok()?.1.as_socket()
}

/// Makes the kernel keep a new connection to itself until its first bytes arrive, so that one wake-up
/// serves both. A client that stays silent is accepted after a second, and then times out as usual.
pub(super) fn defer_accept(listener: BorrowedFd<'_>) -> io::Result<()> {
    let (level, option, secs) = (libc::IPPROTO_TCP, libc::TCP_DEFER_ACCEPT, 1 as libc::c_int);
    let (value, length) = ((&raw const secs).cast(), size_of_val(&secs) as libc::socklen_t);
    // SAFETY: the kernel only reads `length` bytes at `value`, which is a live integer of that size.
    let failed = unsafe { libc::setsockopt(listener.as_raw_fd(), level, option, value, length) };
    if failed == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Ignores errors: one means that the connection is dead already, which its next read reports.
pub(super) fn shut_down(socket: impl AsFd, side: Shutdown) {
    let _ = net::shutdown(socket, side);
}

/// Sends a TCP reset now, and fails every operation that waits on the socket.
pub(super) fn reset(socket: impl AsFd) {
    if net::connect_unspec(&socket).is_err() {
        shut_down(socket, Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_deferred_connection_is_accepted_once_it_speaks_or_has_long_been_silent() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        defer_accept(listener.as_fd()).unwrap();
        let connect = || TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (silent, mut speaking) = (connect(), connect());
        speaking.write_all(b"x").unwrap();
        for client in [&speaking, &silent] {
            assert_eq!(listener.accept().unwrap().1, client.local_addr().unwrap());
        }
    }

    #[test]
    fn a_peer_keeps_its_address_after_a_reset() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut accepted, peer) = listener.accept().unwrap();
        reset(&client);
        assert!(accepted.read(&mut [0]).is_err() && accepted.peer_addr().is_err());
        assert_eq!(peer_address(accepted.as_fd()), Some(peer.ip()));
    }
}
