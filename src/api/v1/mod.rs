//! Shorthop's own API, under `/api/v1/`, and its metrics.

mod batch;
mod domains;
mod explain;
mod keys;
mod links;
mod list;
mod maintenance;
pub(super) mod qr;
mod retry;
mod site;
mod stats;

use super::route::Route;

pub(super) fn routes() -> Vec<Route> {
    let topics = [
        links::routes(),
        list::routes(),
        batch::routes(),
        stats::routes(),
        qr::routes(),
        keys::routes(),
        domains::routes(),
        site::routes(),
        explain::routes(),
        maintenance::routes(),
    ];
    topics.into_iter().flatten().collect()
}
