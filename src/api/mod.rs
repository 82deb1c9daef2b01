//! Everything that is served over HTTP, put together.
//!
//! Each worker has a [`Front`]. It follows links itself; for any other request it finds the
//! [`Route`], checks the key, and hands a [`Call`] to the pool, where the handler runs.

pub(crate) mod batch;
pub(crate) mod call;
pub(crate) mod compat;
pub(crate) mod fields;
pub(crate) mod openapi;
pub(crate) mod problem;
pub(crate) mod reply;
pub(crate) mod route;
pub(crate) mod router;
pub mod v1;
pub(crate) mod view;

pub use crate::app::front::Front;
pub(crate) use crate::link::fields::JsonTime as Time;
pub use crate::service::filter::Filter;
pub use crate::service::pool::Lane;
pub use crate::service::shortener::{App, Settings};
pub(crate) use crate::wire::LinkView;
pub use call::Call;
pub use problem::{ErrorForm, Problem};
pub use reply::{Answer, Reply};
pub use route::{Allow, Route};

pub(crate) fn routes() -> Vec<Route> {
    let topics = [
        crate::service::create::routes(),
        v1::links::routes(),
        crate::service::edit::routes(),
        batch::routes(),
        v1::stats::routes(),
        v1::qr::routes(),
        v1::export::routes(),
        v1::keys::routes(),
        v1::domains::routes(),
        v1::maintenance::routes(),
        compat::routes(),
        v1::metrics::routes(),
        openapi::routes(),
    ];
    topics.into_iter().flatten().collect()
}
