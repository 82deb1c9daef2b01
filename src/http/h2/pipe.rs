//! The socket that the `h2` crate sees: a connection's two buffers, lent for one step.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

#[derive(Default)]
pub(super) struct Buffers {
    pub input: Vec<u8>,
    /// How much of the input has been read.
    pub read_bytes: usize,
    pub output: Vec<u8>,
}

/// Writing never waits. The output is bounded by giving no input while it is long.
#[derive(Clone, Default)]
pub(super) struct Pipe(pub Rc<RefCell<Buffers>>);

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Buffers { input, read_bytes, .. } = &mut *self.0.borrow_mut();
        let unread = &input[*read_bytes..];
        if unread.is_empty() {
            return Poll::Pending;
        }
        let taken = unread.len().min(into.remaining());
        into.put_slice(&unread[..taken]);
        *read_bytes += taken;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.borrow_mut().output.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
