//! The API over HTTP. A handler decodes its [`Call`], calls the service, and encodes the result.
//!
//! The [`Router`] runs on the workers. It finds the [`Route`], checks the key, and starts the handler
//! in the pool. `v1` is Shorthop's own API, `compat` has the shapes of other products, and `pages`
//! answers browsers.

mod admit;
mod call;
mod compat;
mod cookies;
mod cors;
mod dispatch;
mod import;
mod json;
mod openapi;
mod pages;
mod problem;
mod reply;
mod route;
mod router;
mod v1;

pub use self::admit::RouterSettings;
pub use self::call::Call;
pub use self::compat::routes_of_product;
pub use self::problem::Problem;
pub use self::reply::{Answer, ApiReply};
pub use self::route::Route;
pub use self::router::{Router, wrong_method};
pub use self::v1::qr::QrImage;

/// Returns every route of the API.
pub fn routes() -> Vec<Route> {
    let mut routes = v1::routes();
    routes.extend(compat::routes());
    routes.extend(pages::routes());
    routes.push(import::route(v1::routes));
    routes.push(openapi::route(self::routes));
    routes
}
