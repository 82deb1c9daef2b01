//! System calls on a connection whose descriptor a driver or monoio owns.
//!
//! Callers keep the descriptor open for as long as the engine knows the connection.

#![allow(unsafe_code)]

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{BorrowedFd, RawFd};

use rustix::net::{self, Shutdown};

/// An accepted socket, not owned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Socket(pub RawFd);

impl Socket {
    fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: a driver makes a `Socket` only from a descriptor that it has accepted, and
        // forgets it before closing that descriptor.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }

    pub fn peer_address(self) -> Option<IpAddr> {
        let live = net::getpeername(self.descriptor()).ok().flatten();
        live.and_then(|address| SocketAddr::try_from(address).ok())
            .or_else(|| self.last_peer(size_of::<libc::sockaddr_in6>()))
            .or_else(|| self.last_peer(size_of::<libc::sockaddr_in>()))
            .map(|address| address.ip())
    }

    /// Unlike `getpeername`, `SO_PEERNAME` still answers after a reset, so a client cannot shed
    /// its address, and its rate limit, by resetting right behind its request. It refuses a length
    /// greater than the address's.
    fn last_peer(self, bytes: usize) -> Option<SocketAddr> {
        let fill = |storage: *mut socket2::SockAddrStorage, length: *mut libc::socklen_t| {
            // SAFETY: `try_init` passes valid pointers, to storage that holds any address.
            let failed = unsafe {
                *length = bytes as libc::socklen_t;
                libc::getsockopt(
                    self.0,
                    libc::SOL_SOCKET,
                    libc::SO_PEERNAME,
                    storage.cast(),
                    length,
                )
            };
            if failed == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
        };
        // SAFETY: on success the kernel has written an address of the length that `fill` set.
        unsafe { socket2::SockAddr::try_init(fill) }.ok()?.1.as_socket()
    }

    /// An error means that the connection is dead already, which its next read reports.
    pub fn shut(self, side: Shutdown) {
        let _ = net::shutdown(self.descriptor(), side);
    }

    /// Sends a reset now, and fails every operation that waits on the socket.
    pub fn reset(self) {
        if net::connect_unspec(self.descriptor()).is_err() {
            self.shut(Shutdown::Both);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_peer_keeps_its_address_after_a_reset() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut accepted, peer) = listener.accept().unwrap();
        Socket(client.as_raw_fd()).reset();
        assert!(accepted.read(&mut [0]).is_err() && accepted.peer_addr().is_err());
        assert_eq!(Socket(accepted.as_raw_fd()).peer_address(), Some(peer.ip()));
    }
}
