//! The operations on links.

pub mod audit;
pub mod create;
pub mod draft;
pub mod edit;
pub mod filter;
pub mod idempotency;
pub mod lookup;
pub mod loops;
pub mod pool;
pub mod shortener;
