//! The shapes of other products' APIs, on the same links, keys and limits. Their clients often send
//! more fields than are read here, so unknown ones are ignored.

mod shorten;
mod urls;

use super::route::Route;

pub(super) fn routes() -> Vec<Route> {
    [urls::routes(), shorten::routes()].into_iter().flatten().collect()
}
