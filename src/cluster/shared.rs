//! What the nodes share for HTTPS. It is kept beside the journal, in tables that the first node to
//! need them creates. Older nodes ignore those, so the schema's version stays as it is.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_postgres::Row;

use super::db_client::{DbClient, DbConnection, Param, start_runtime};
use super::{Cluster, Error, Result};

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

/// An unlogged table stays out of the WAL, and so out of standbys, archives and base backups. The
/// tables hold secrets, so only the roles that may change the journal get access.
const CREATE_TABLES: &str = "
    do $$ declare node_role regrole; begin
        if to_regclass('shorthop.ticket_key') is not null then return; end if;
        perform pg_advisory_xact_lock(8316019057410928496);
        create unlogged table if not exists shorthop.ticket_key (
            period bigint primary key, key bytea not null
        );
        for node_role in
            select grantee from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
            where oid = 'shorthop.head'::regclass and privilege_type = 'UPDATE' and grantee <> 0
        loop
            execute format('grant select, insert, update, delete on shorthop.ticket_key to %s', node_role);
        end loop;
    end $$";

/// Spares one period after the live ones, for a node whose clock is a little ahead.
const OFFER_KEYS: &str = "
    with expired as (delete from shorthop.ticket_key where period < $3 or period > $4::bigint + 1)
    insert into shorthop.ticket_key select * from unnest($1::bigint[], $2::bytea[])
    on conflict do nothing";
const READ_KEYS: &str =
    "select period, key from shorthop.ticket_key where period between $1 and $2";

/// A connection to those tables. Every call blocks, for some seconds at worst.
pub struct SharedTables {
    cluster: Arc<Cluster>,
    db: Arc<DbClient>,
    /// The connection that has seen the tables. A restore can remove them, which ends it.
    prepared: Mutex<Weak<DbConnection>>,
}

impl SharedTables {
    pub fn connect(cluster: &Arc<Cluster>) -> Result<Arc<Self>> {
        let db = DbClient::start(&start_runtime()?, &cluster.database)?;
        db.open();
        if cluster.is_following() {
            db.wait_for_first_attempt(QUERY_TIMEOUT);
        }
        Ok(Arc::new(Self { cluster: cluster.clone(), db, prepared: Mutex::default() }))
    }

    /// Returns the cluster's ticket key for each `live` period, and deletes the others. The first
    /// key that any node offers for a period is the cluster's.
    pub fn agree_on_keys<const N: usize>(
        &self,
        offered: &BTreeMap<u32, [u8; N]>,
        live: RangeInclusive<u32>,
    ) -> Result<BTreeMap<u32, [u8; N]>> {
        let (periods, keys): (Vec<_>, Vec<_>) =
            offered.iter().map(|(&period, key)| (i64::from(period), &key[..])).unzip();
        let (first, last) = (i64::from(*live.start()), i64::from(*live.end()));
        self.query(OFFER_KEYS, &[&periods, &keys, &first, &last])?;
        let entry = |row: &Row| {
            Some((row.get::<_, i64>(0) as u32, row.get::<_, &[u8]>(1).try_into().ok()?))
        };
        Ok(self.query(READ_KEYS, &[&first, &last])?.iter().filter_map(entry).collect())
    }

    fn query(&self, sql: &'static str, params: &[Param]) -> Result<Vec<Row>> {
        // Secrets must not go to a database that is empty or another cluster's.
        if !self.cluster.is_following() {
            return Err(Error::Down("this node is not following the journal".into()));
        }
        let connection = self.db.connection()?;
        let run = || {
            if self.prepared.lock().as_ptr() != Arc::as_ptr(&connection) {
                connection.query(CREATE_TABLES, &[], QUERY_TIMEOUT)?;
                *self.prepared.lock() = Arc::downgrade(&connection);
            }
            connection.query(sql, params, QUERY_TIMEOUT)
        };
        run().inspect_err(
            |error| tracing::warn!(%error, "cannot share HTTPS state with other nodes"),
        )
    }
}
