//! Shorthop's own API.

pub mod domains;
pub mod export;
pub mod keys;
pub mod links;
pub mod maintenance;
pub mod metrics;
pub mod qr;
pub mod stats;
