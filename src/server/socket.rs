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

    /// Unlike `getpeername`, `SO_PEERNAME` still answers after a reset, so a client cannot shed
    /// its address, and its rate limit, by resetting right behind its request.
    pub fn peer_address(self) -> Option<IpAddr> {
        // The option refuses a length longer than the address, so the longer is tried first.
        let lengths = [size_of::<libc::sockaddr_in6>(), size_of::<libc::sockaddr_in>()];
        let known = net::getpeername(self.descriptor()).ok().flatten();
        let known = known.and_then(|address| SocketAddr::try_from(address).ok());
        let address = known.or_else(|| lengths.into_iter().find_map(|bytes| self.last_peer(bytes)));
        address.map(|address| address.ip())
    }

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
