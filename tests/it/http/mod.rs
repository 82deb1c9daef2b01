//! HTTP, from the engine in memory through each driver to the real binary.

mod binary;
mod drivers;
mod framing;
mod handshakes;
mod limits;
mod memory;
mod proxy_header;
mod rig;
mod splits;
mod streams;
mod tls;

use std::io::Cursor;

use crate::support::{Connection, Reply};

/// The replies in a connection's output.
fn parse_replies(bytes: &[u8]) -> Vec<Reply> {
    let mut connection = Connection::over(Cursor::new(bytes.to_vec()));
    std::iter::from_fn(|| connection.read_reply().ok()).collect()
}

fn get(target: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: h\r\n\r\n")
}

/// The head of a `POST`.
fn post(target: &str, length: usize) -> String {
    format!("POST {target} HTTP/1.1\r\nHost: h\r\nContent-Length: {length}\r\n\r\n")
}
