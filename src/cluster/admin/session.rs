//! One connection of a command. It never reconnects: after a failure, the command is run again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio_postgres::Row;

use crate::cluster::db_client::{DbClient, DbConnection, Param};
use crate::cluster::members::{MEMBERS, Member};
use crate::cluster::{DatabaseUrl, Error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

/// Has the server notice soon that the command is gone, even in a long statement, and so free its locks.
/// By default it takes hours after a power cut. Not every version and system has the last setting.
const WATCH_CLIENT: &str = "do $$ begin
    set tcp_keepalives_idle = '5s';
    set tcp_keepalives_interval = '1s';
    set tcp_user_timeout = '20s';
    begin
        set client_connection_check_interval = '1s';
    exception when undefined_object or invalid_parameter_value then null;
    end;
end $$";

/// The columns after the first are missing until a second database is added.
const HEAD: &str = "
    select journal, more ? 'databases', decode(substr(more ->> 'cluster', 3), 'hex'),
        coalesce((more ->> 'number')::integer, 0), coalesce((more ->> 'databases')::integer, 0),
        coalesce((more ->> 'fence')::integer, 0), more ->> 'leaving' is not null,
        decode(substr(more ->> 'incoming', 3), 'hex')
    from shorthop.head, to_jsonb(head) as more";

pub struct Session {
    pub connection: Arc<DbConnection>,
    /// How errors call it.
    name: String,
}

/// See `divided.sql`.
pub struct Head {
    pub journal: Option<Vec<u8>>,
    pub is_divided: bool,
    pub cluster: Option<Vec<u8>>,
    pub number: usize,
    pub databases: usize,
    pub fence: usize,
    pub has_leaving_slots: bool,
    pub incoming: Option<Vec<u8>>,
}

impl Session {
    pub fn open(runtime: &Handle, url: &DatabaseUrl) -> Result<Self> {
        let name = url.address();
        let connect = || {
            let db = DbClient::start(runtime, url)?;
            db.open();
            db.wait_for_first_attempt(CONNECT_TIMEOUT);
            db.connection()
        };
        let session = Self { connection: connect().context(name.clone())?, name };
        session.query(WATCH_CLIENT, &[]).map(|_| session)
    }

    /// Opens the database that `--cluster` names.
    pub fn open_first(runtime: &Handle, url: &DatabaseUrl) -> Result<(Self, Head)> {
        let first = Self::open(runtime, url)?;
        match first.head()? {
            Head { number: 1.., .. } => Err(Error::NotFirst).context(first.name),
            Head { journal: None, .. } => {
                anyhow::bail!("{} holds no cluster yet: start a node on it first", first.name)
            }
            head => Ok((first, head)),
        }
    }

    pub fn query(&self, sql: &'static str, params: &[Param]) -> Result<Vec<Row>> {
        self.query_within(QUERY_TIMEOUT, sql, params)
    }

    pub fn query_within(
        &self,
        timeout: Duration,
        sql: &'static str,
        params: &[Param],
    ) -> Result<Vec<Row>> {
        self.connection.query(sql, params, timeout).with_context(|| self.name.clone())
    }

    pub fn one(&self, sql: &'static str, params: &[Param]) -> Result<Row> {
        self.query(sql, params)?
            .pop()
            .with_context(|| format!("{}: its schema is damaged", self.name))
    }

    /// Runs `work` in one transaction. If it fails, the transaction ends with the connection.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.query("begin", &[])?;
        let result = work().inspect_err(|_| self.connection.close())?;
        self.query("commit", &[]).map(|_| result)
    }

    pub fn head(&self) -> Result<Head> {
        let row = self.one(HEAD, &[])?;
        let number = |column| row.get::<_, i32>(column) as usize;
        Ok(Head {
            journal: row.get(0),
            is_divided: row.get(1),
            cluster: row.get(2),
            number: number(3),
            databases: number(4),
            fence: number(5),
            has_leaving_slots: row.get(6),
            incoming: row.get(7),
        })
    }

    pub fn members(&self) -> Result<Vec<Member>> {
        let rows = if self.head()?.is_divided { self.query(MEMBERS, &[])? } else { Vec::new() };
        Ok(Member::all_of(&rows)?)
    }
}
