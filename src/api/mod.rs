//! Everything that is served over HTTP, put together.
//!
//! Each worker has a [`Front`]. It follows links itself; for any other request it finds the
//! [`Route`], checks the key, and hands a [`Call`] to the pool, where the handler runs.

mod app;
mod audit;
mod batch;
mod call;
mod create;
mod dialects;
mod domains;
mod draft;
mod edit;
mod export;
mod fields;
mod filter;
mod front;
mod gate;
mod guarded;
mod idempotency;
mod keys;
mod links;
mod loops;
mod maintenance;
mod metrics;
mod openapi;
mod pool;
mod problem;
pub mod qr;
mod reach;
mod relay;
mod reply;
mod route;
mod stats;
mod view;
mod visit;

use crate::link::fields::JsonTime as Time;
use crate::wire::LinkView;
pub use app::{App, Settings};
pub use call::Call;
pub use filter::Filter;
pub use front::Front;
pub use pool::Lane;
pub use problem::{ErrorForm, Problem};
pub use reply::{Answer, Reply};
pub use route::{Allow, Route};

fn routes() -> Vec<Route> {
    let topics = [
        create::routes(),
        links::routes(),
        edit::routes(),
        batch::routes(),
        stats::routes(),
        qr::routes(),
        export::routes(),
        keys::routes(),
        domains::routes(),
        maintenance::routes(),
        dialects::routes(),
        metrics::routes(),
        openapi::routes(),
    ];
    topics.into_iter().flatten().collect()
}
