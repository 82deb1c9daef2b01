//! HTTP/1.1 as bytes in and bytes out. Nothing here touches a socket or reads a clock.
//!
//! A [`Service`] is given each [`Request`] with a [`Reply`] to write. It answers at once, or
//! takes a [`Responder`] and answers later from any thread.

mod mailbox;
mod peer;
mod reply;
mod request;
mod responder;
mod response;
mod service;

pub use mailbox::Mailbox;
pub use peer::{Entrance, Peer};
pub use reply::{Handled, Reply, ReplyHead};
pub use request::{Method, OwnedRequest, Request};
pub use responder::{BodyWriter, Responder};
pub use response::{Response, reason};
pub use service::{HINTS_MAX, Service, Time};
