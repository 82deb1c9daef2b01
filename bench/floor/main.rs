//! The floor: the least work with which one thread can answer redirects on this kernel.
//!
//! It never looks at a request. It counts bytes, and sends one fixed 302 for each request's worth,
//! using multishot accept and receive, direct descriptors, provided buffers and silent sends.
#![allow(unsafe_code)]

#[path = "../../tools/load/net/ring.rs"]
mod ring;

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use clap::Parser;
use io_uring::types::{Fd, Fixed};
use io_uring::{cqueue, opcode, squeue};
use socket2::{Domain, Socket, Type};

use ring::{BUFFER_GROUP, Ring};

const CONNECTIONS_MAX: u32 = 1000;
const REPLIES_PER_SEND_MAX: usize = 64;
/// Tags of operations; a receive is tagged with its connection's number.
const ACCEPT: u64 = u64::MAX;
const IGNORED: u64 = u64::MAX - 1;

/// Answers every request with the same redirect.
#[derive(Parser)]
struct Args {
    #[arg(long)]
    listen: SocketAddr,
    /// Where the redirect leads
    #[arg(long)]
    location: String,
    /// The length of every request
    #[arg(long, default_value = "259")]
    request_bytes: std::num::NonZeroUsize,
}

struct Floor {
    ring: Ring,
    listener: Socket,
    request_bytes: usize,
    reply_bytes: usize,
    /// The reply, many times over.
    replies: &'static [u8],
    /// For each connection, how much of its next request has come.
    partial_bytes: Vec<usize>,
}

fn main() -> io::Result<()> {
    let mut floor = Floor::new(&Args::parse())?;
    floor.accept()?;
    loop {
        floor.ring.turn(None)?;
        while let Some(entry) = floor.ring.complete(|_, _| ()) {
            match entry.user_data() {
                IGNORED => {}
                ACCEPT => floor.accepted(&entry)?,
                connection => floor.received(connection as u32, &entry)?,
            }
        }
    }
}

impl Floor {
    fn new(args: &Args) -> io::Result<Self> {
        let listener = Socket::new(Domain::for_address(args.listen), Type::STREAM, None)?;
        listener.set_reuse_address(true)?;
        // Accepted sockets inherit this.
        listener.set_tcp_nodelay(true)?;
        listener.bind(&args.listen.into())?;
        listener.listen(4096)?;
        let ring = Ring::new()?;
        ring.uring.submitter().register_files_sparse(CONNECTIONS_MAX)?;
        let reply = format!(
            "HTTP/1.1 302 Found\r\nLocation: {}\r\nCache-Control: no-store\r\nDate: {}\r\nContent-Length: 0\r\n\r\n",
            args.location,
            httpdate::fmt_http_date(std::time::SystemTime::now())
        );
        Ok(Self {
            ring,
            listener,
            request_bytes: args.request_bytes.get(),
            reply_bytes: reply.len(),
            replies: reply.repeat(REPLIES_PER_SEND_MAX).leak().as_bytes(),
            partial_bytes: vec![0; CONNECTIONS_MAX as usize],
        })
    }

    fn push(&mut self, entry: squeue::Entry, tag: u64) -> io::Result<()> {
        let flags =
            if tag == IGNORED { squeue::Flags::SKIP_SUCCESS } else { squeue::Flags::empty() };
        // SAFETY: the only memory that an operation points to is `replies`, which is never freed.
        unsafe { self.ring.push(&entry.flags(flags).user_data(tag)) }
    }

    fn accept(&mut self) -> io::Result<()> {
        let accept = opcode::AcceptMulti::new(Fd(self.listener.as_raw_fd()));
        self.push(accept.allocate_file_index(true).build(), ACCEPT)
    }

    fn receive(&mut self, connection: u32) -> io::Result<()> {
        self.push(
            opcode::RecvMulti::new(Fixed(connection), BUFFER_GROUP).build(),
            connection.into(),
        )
    }

    fn accepted(&mut self, entry: &cqueue::Entry) -> io::Result<()> {
        if let Ok(connection) = u32::try_from(entry.result()) {
            self.partial_bytes[connection as usize] = 0;
            self.receive(connection)?;
        }
        if cqueue::more(entry.flags()) { Ok(()) } else { self.accept() }
    }

    fn received(&mut self, connection: u32, entry: &cqueue::Entry) -> io::Result<()> {
        match entry.result() {
            bytes @ 1.. => self.reply(connection, bytes as usize)?,
            error if error == -libc::ENOBUFS => {}
            _ => return self.push(opcode::Close::new(Fixed(connection)).build(), IGNORED),
        }
        if cqueue::more(entry.flags()) { Ok(()) } else { self.receive(connection) }
    }

    fn reply(&mut self, connection: u32, received_bytes: usize) -> io::Result<()> {
        let partial = &mut self.partial_bytes[connection as usize];
        let mut owed_bytes = (*partial + received_bytes) / self.request_bytes * self.reply_bytes;
        *partial = (*partial + received_bytes) % self.request_bytes;
        while owed_bytes > 0 {
            let bytes = owed_bytes.min(self.replies.len());
            let send = opcode::Send::new(Fixed(connection), self.replies.as_ptr(), bytes as u32);
            self.push(send.flags(libc::MSG_WAITALL | libc::MSG_NOSIGNAL).build(), IGNORED)?;
            owed_bytes -= bytes;
        }
        Ok(())
    }
}
