//! Requests, replies and the service that answers them, the same for every version of HTTP.
//! Nothing here reads or writes a socket.
//!
//! A protocol engine, such as [`h1::Engine`], gives a [`Service`] each [`Request`] with a [`Reply`]
//! to write. The service answers at once, or takes a [`Responder`] and answers later from any thread.

mod abandoned;
mod client_id;
pub mod h1;
mod headers;
mod mailbox;
mod peer;
mod proxy_header;
mod reply;
mod request;
mod responder;
mod response;
mod service;

pub use abandoned::Abandoned;
pub use client_id::ClientId;
pub use headers::{Headers, OwnedHeaders};
pub use mailbox::Mailbox;
pub use peer::{ListenerKind, Peer};
pub use reply::{Handled, Reply, ReplyHead};
pub use request::{Method, OwnedRequest, Request};
pub use responder::{BodyWriter, Responder};
pub use response::{Response, reason};
pub use service::{HINTS_MAX, ReplyLog, Service};
