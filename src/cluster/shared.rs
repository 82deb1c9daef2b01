//! What the nodes share for HTTPS. It is kept beside the journal, in tables that the first node to
//! need them creates. Older nodes ignore those, so the schema's version stays as it is.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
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
        if to_regclass('shorthop.acme_file') is not null then return; end if;
        perform pg_advisory_xact_lock(8316019057410928496);
        create unlogged table if not exists shorthop.ticket_key (
            period bigint primary key, key bytea not null
        );
        create unlogged table if not exists shorthop.acme_challenge (
            token text primary key, proof text not null, expires timestamptz not null
        );
        create table if not exists shorthop.acme_head (
            authority text primary key, seq bigint not null default 0,
            holder bigint, expires timestamptz not null default '-infinity'
        );
        create table if not exists shorthop.acme_file (
            authority text, name text, seq bigint not null, digest bigint not null, body bytea not null,
            primary key (authority, name), unique (authority, seq)
        );
        for node_role in
            select grantee from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
            where oid = 'shorthop.head'::regclass and privilege_type = 'UPDATE' and grantee <> 0
        loop
            execute format('grant select, insert, update, delete on shorthop.ticket_key,
                shorthop.acme_challenge, shorthop.acme_head, shorthop.acme_file to %s', node_role);
        end loop;
    end $$";

/// Spares one period after the live ones, for a node whose clock is a little ahead.
const OFFER_KEYS: &str = "
    with expired as (delete from shorthop.ticket_key where period < $3 or period > $4::bigint + 1)
    insert into shorthop.ticket_key select * from unnest($1::bigint[], $2::bytea[])
    on conflict do nothing";
const READ_KEYS: &str =
    "select period, key from shorthop.ticket_key where period between $1 and $2";

const OPEN_CHALLENGE: &str = "
    insert into shorthop.acme_challenge values ($1, $2, now() + interval '10 minutes')
    on conflict (token) do update set proof = excluded.proof, expires = excluded.expires";
const CLOSE_CHALLENGE: &str =
    "delete from shorthop.acme_challenge where token = $1 or expires < now()";
const READ_CHALLENGES: &str = "
    select token, proof from shorthop.acme_challenge where expires > now()
    order by expires desc limit 256";

const REQUEST_LEASE: &str = "
    insert into shorthop.acme_head as h (authority, holder, expires)
    values ($1, $2, now() + make_interval(secs => $3))
    on conflict (authority) do update set holder = excluded.holder, expires = excluded.expires
    where h.holder = excluded.holder or h.expires < now() returning true";

/// The lock on the head's row makes the order of sequence numbers the order of commits.
const WRITE_FILE: &str = "
    with head as (
        insert into shorthop.acme_head as h (authority, seq) values ($1, 1)
        on conflict (authority) do update set seq = h.seq + 1 returning seq
    )
    insert into shorthop.acme_file select $1, $2::text, seq, $3::bigint, $4::bytea from head
    on conflict (authority, name)
    do update set seq = excluded.seq, digest = excluded.digest, body = excluded.body";
const DELETE_FILES: &str = "delete from shorthop.acme_file where authority = $1 and name = any($2)";
const READ_FILE: &str = "select body from shorthop.acme_file where authority = $1 and name = $2";
const LIST_FILES: &str = "
    select origin, f.name, f.seq, f.digest from shorthop.origin() origin left join lateral (
        select name, seq, digest from shorthop.acme_file
        where authority = $1 and seq > case when origin = $2 then $3::bigint else 0 end
        order by seq limit $4
    ) f on true order by f.seq";
const FILES_PER_PAGE: usize = 1000;

/// A place in the changes to an authority's ACME files.
#[derive(Default)]
pub struct FileCursor {
    /// Changes whenever the database may have gone back in time. The list then starts over.
    pub origin: String,
    pub sequence: i64,
}

pub struct FilePage {
    pub origin: String,
    pub files: Vec<ListedFile>,
    pub is_last: bool,
}

pub struct ListedFile {
    pub name: String,
    pub sequence: i64,
    pub digest: u64,
}

/// A connection to those tables. Every call blocks, for some seconds at worst.
pub struct SharedTables {
    cluster: Arc<Cluster>,
    db: Arc<DbClient>,
    /// The connection that has seen the tables. A restore can remove them, which ends it.
    prepared: Mutex<Weak<DbConnection>>,
    is_failing: AtomicBool,
}

impl SharedTables {
    pub fn connect(cluster: &Arc<Cluster>) -> Result<Arc<Self>> {
        let db = DbClient::start(&start_runtime()?, &cluster.database)?;
        db.open();
        if cluster.is_following() {
            db.wait_for_first_attempt(QUERY_TIMEOUT);
        }
        let (prepared, is_failing) = Default::default();
        Ok(Arc::new(Self { cluster: cluster.clone(), db, prepared, is_failing }))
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

    /// Publishes the answer to an ACME challenge, for ten minutes at most.
    pub fn open_challenge(&self, token: &str, proof: &str) -> Result<()> {
        self.query(OPEN_CHALLENGE, &[&token, &proof]).map(drop)
    }

    pub fn close_challenge(&self, token: &str) -> Result<()> {
        self.query(CLOSE_CHALLENGE, &[&token]).map(drop)
    }

    /// Returns the proof for each open challenge's token.
    pub fn read_challenges(&self) -> Result<HashMap<String, String>> {
        Ok(self.query(READ_CHALLENGES, &[])?.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    /// Takes or extends the right to order from an authority. Returns false if another node has it.
    pub fn request_lease(&self, authority: &str, length: Duration) -> Result<bool> {
        let params: [Param; _] = [&authority, &self.cluster.node_id, &length.as_secs_f64()];
        Ok(!self.query(REQUEST_LEASE, &params)?.is_empty())
    }

    pub fn write_file(&self, authority: &str, name: &str, digest: u64, body: &[u8]) -> Result<()> {
        self.query(WRITE_FILE, &[&authority, &name, &digest.cast_signed(), &body]).map(drop)
    }

    /// Deletes files from the database alone: no other node is told.
    pub fn delete_files(&self, authority: &str, names: &[String]) -> Result<()> {
        self.query(DELETE_FILES, &[&authority, &names]).map(drop)
    }

    pub fn read_file(&self, authority: &str, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.query(READ_FILE, &[&authority, &name])?.first().map(|row| row.get(0)))
    }

    /// Returns the next files that were written after `cursor`, oldest first.
    pub fn list_files(&self, authority: &str, cursor: &FileCursor) -> Result<FilePage> {
        let limit = FILES_PER_PAGE as i64;
        let rows =
            self.query(LIST_FILES, &[&authority, &cursor.origin, &cursor.sequence, &limit])?;
        let file = |row: &Row| {
            let name = row.get::<_, Option<_>>(1)?;
            Some(ListedFile {
                name,
                sequence: row.get(2),
                digest: row.get::<_, i64>(3).cast_unsigned(),
            })
        };
        Ok(FilePage {
            origin: rows.first().map(|row| row.get(0)).unwrap_or_default(),
            files: rows.iter().filter_map(file).collect(),
            is_last: rows.len() < FILES_PER_PAGE,
        })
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
        let rows = run();
        let was_failing = self.is_failing.swap(rows.is_err(), Relaxed);
        if let Some(error) = rows.as_ref().err().filter(|_| !was_failing) {
            tracing::warn!(%error, "cannot share HTTPS state with other nodes");
        }
        rows
    }
}
