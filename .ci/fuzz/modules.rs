//! The modules that are fuzzed, built alone. Instrumenting the whole package, with TLS and SQLite,
//! would take many times longer.

#[path = "../../src/clicks/mod.rs"]
pub mod clicks;
#[path = "../../src/http/mod.rs"]
pub mod http;
#[path = "../../src/link/mod.rs"]
pub mod link;
#[path = "../../src/store/mod.rs"]
pub mod store;
#[path = "../../src/limits.rs"]
pub mod limits;
#[path = "../../src/sys"]
pub mod sys {
    pub mod clock;
    pub mod memory;
    pub mod metrics;
    pub mod random;
    pub mod varint;
}
