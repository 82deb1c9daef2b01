//! Numbered client sockets, over io_uring or epoll.

mod epoll;
mod ring;
mod uring;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::args::Io;

/// Takes a socket's number with its next bytes, or with the error that ended it.
pub type Receiver<'a> = dyn FnMut(usize, io::Result<&[u8]>) + 'a;

pub trait Net {
    fn name(&self) -> &'static str;
    /// Starts to connect. Bytes may be sent at once.
    fn connect(&mut self, slot: usize) -> io::Result<()>;
    /// Append to this, then call `flush`.
    fn outgoing(&mut self, slot: usize) -> &mut Vec<u8>;
    /// A failure shows up in `poll`.
    fn flush(&mut self, slot: usize);
    fn close(&mut self, slot: usize);
    fn poll(&mut self, sleep: Duration, receiver: &mut Receiver) -> io::Result<()>;
}

pub fn open(io: Io, address: SocketAddr, slots: usize) -> io::Result<Box<dyn Net>> {
    match io {
        Io::Uring => Ok(Box::new(uring::Uring::new(address, slots)?)),
        Io::Epoll => Ok(Box::new(epoll::Epoll::new(address, slots)?)),
        Io::Auto => open(Io::Uring, address, slots).or_else(|_| open(Io::Epoll, address, slots)),
    }
}

fn start_connecting(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    // Closing by reset leaves no TIME_WAIT, which would use up the local ports within a second.
    socket.set_linger(Some(Duration::ZERO))?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}

fn closed_by_server() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection")
}
