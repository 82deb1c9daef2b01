//! Shorthop's own API, under `/api/v1/`, and its metrics.

mod batch;
mod domains;
mod explain;
mod history;
mod keys;
mod links;
mod list;
mod maintenance;
pub(super) mod qr;
mod reports;
mod retry;
mod sessions;
mod site;
mod stats;

use super::route::Route;

pub(super) fn routes() -> Vec<Route> {
    let topics = [
        links::routes(),
        list::routes(),
        history::routes(),
        reports::routes(),
        batch::routes(),
        stats::routes(),
        qr::routes(),
        keys::routes(),
        sessions::routes(),
        domains::routes(),
        site::routes(),
        explain::routes(),
        maintenance::routes(),
    ];
    topics.into_iter().flatten().collect()
}
