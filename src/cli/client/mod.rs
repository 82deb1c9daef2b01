//! The commands that reach a running server, and the API client that they share.

mod error;
mod http;
pub mod output;

pub use error::Error;
pub use http::{Client, Reply, Request, escape, link_path};
