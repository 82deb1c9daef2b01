//! Which other products' APIs the nodes serve, so that no node makes a link that another would hide.

use std::time::Duration;

use crossbeam::atomic::AtomicCell;

use super::db_client::DbClient;
use crate::link::{Product, Products};

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

/// A product has a row among the nodes', under one of the lowest IDs. Each node that serves it renews that.
const EXCHANGE: &str = "
    with renewed as (
        insert into shorthop.node select own.id, 0, now() from unnest($1::bigint[]) own (id)
        where not exists (select from shorthop.node o where o.id = own.id and o.at > now() - interval '2 seconds')
        on conflict (id) do update set at = excluded.at
    ) select id from shorthop.node where id = any ($2) and at > now() - interval '20 seconds'";

#[derive(Default)]
pub struct ServedProducts {
    /// This node's, from the time that it is sure to serve them.
    pub own: AtomicCell<Products>,
    /// Those of all nodes that have run lately, as of a second ago.
    pub all: AtomicCell<Products>,
}

impl ServedProducts {
    /// Announces `own`, and reads `all`. That stays as it is while the database is away.
    pub(super) fn exchange(&self, db: &DbClient) {
        let id_of = |product: Product| i64::MIN + product as i64;
        let (own, all) =
            (Vec::from_iter(self.own.load().iter().map(id_of)), Product::ALL.map(id_of).to_vec());
        let Ok(rows) = db.query(EXCHANGE, &[&own, &all], QUERY_TIMEOUT) else { return };
        let is_served =
            |product: &Product| rows.iter().any(|row| row.get::<_, i64>(0) == id_of(*product));
        self.all.store(Product::ALL.into_iter().filter(is_served).collect());
    }
}
