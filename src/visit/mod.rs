//! One visit to a link, from its request to its reply.

pub mod deferred;
pub mod relay;
pub mod worker;
