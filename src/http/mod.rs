//! HTTP/1.1 as bytes in and bytes out. Nothing here touches a socket or reads a clock.
//!
//! A driver feeds a worker's [`Engine`] what its sockets received, and carries out the [`Step`]s
//! that come back. The engine gives a [`Service`] each [`Request`] with a [`Reply`] to write. The
//! service answers at once, or takes a [`Responder`] and answers later from any thread.

mod ascii;
mod body;
mod buffers;
mod cipher;
mod connection;
mod engine;
mod head;
mod mailbox;
mod peer;
mod reply;
mod request;
mod responder;
mod response;
mod service;
mod target;

pub use cipher::{Cipher, Flow};
pub use connection::{Order, Sequel, Step};
pub use engine::{BUFFER_BUDGET_BYTES, Engine};
pub use head::{Head, Refusal, parse_head};
pub use mailbox::Mailbox;
pub use peer::{Entrance, Peer};
pub use reply::{Handled, Reply, ReplyHead};
pub use request::{Method, OwnedRequest, Request};
pub use responder::{BodyWriter, Responder};
pub use response::{Response, reason};
pub use service::{HINTS_MAX, Service};
