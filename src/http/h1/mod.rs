//! HTTP/1.1 as bytes in and bytes out.
//!
//! A driver feeds a worker's [`Engine`] what its sockets received, and carries out the [`Step`]s
//! that come back.

mod ascii;
mod body;
mod buffers;
mod connection;
mod engine;
mod error;
mod handshakes;
mod head;
mod outstanding;
mod reply;
mod target;
mod tls;

pub use connection::{AfterSend, SocketAction, Step};
pub use engine::{BUFFER_BUDGET_BYTES, Engine};
pub use error::RequestError;
pub use handshakes::HANDSHAKES_PER_ROUND;
pub use head::{Head, parse_head};
pub use outstanding::DEFERRED_BUDGET_BYTES;
pub use tls::{TlsConfig, TlsSession};
