//! Tests that drive the real binaries over sockets, by topic. One binary, so that it links once.

mod analytics;
mod api;
mod client;
mod cluster;
mod console;
mod decisions;
mod durability;
mod http;
mod import;
mod load;
mod operations;
mod support;
