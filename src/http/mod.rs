//! Requests, replies and the service that answers them, the same for every version of HTTP.
//! Nothing here reads or writes a socket.
//!
//! A driver feeds a worker's [`Engine`] what its sockets received, and carries out the [`Step`]s that
//! come back. The engine gives a [`Service`] each [`Request`] with a [`Reply`] to write. The service
//! answers at once, or takes a [`Responder`] and answers later from any thread.

mod abandoned;
mod ascii;
mod awaited;
mod client_id;
mod context;
mod engine;
mod error;
pub mod h1;
mod h2;
mod h3;
mod header_value;
mod headers;
mod holding;
mod known_headers;
mod mailbox;
mod peer;
mod quic;
mod reply;
mod request;
mod responder;
mod response;
mod service;
mod streams;
mod target;
mod tcp;
mod timeouts;

pub use abandoned::Abandoned;
pub use client_id::ClientId;
pub use context::{DEFERRED_BUDGET_BYTES, HANDSHAKES_PER_ROUND};
pub use engine::{BUFFER_BUDGET_BYTES, Engine};
pub use error::RequestError;
pub use headers::{Headers, OwnedHeaders};
pub use mailbox::Mailbox;
pub use peer::{ListenerKind, Peer};
pub use quic::{Datagram, DatagramSockets, QuicConfig, UNVALIDATED_HANDSHAKES_MAX};
pub use reply::{Handled, Reply, ReplyHead};
pub use request::{Method, OwnedRequest, Request};
pub use responder::{BodyWriter, Responder};
pub use response::{Response, reason};
pub use service::{HINTS_MAX, ReplyLog, Service, TOO_EARLY};
pub use streams::{RESETS_MAX, STREAMS_MAX};
pub use tcp::{AfterSend, SocketAction, Step, TlsConfig, TlsSession};
