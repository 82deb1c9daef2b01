//! A connection to whichever host is the primary, which reconnects in the background. While it is
//! disconnected, a query fails at once.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Error as PgError, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::describe;
use super::{DatabaseUrl, Error, Result, schema, tls};

const RETRY_DELAY: Duration = Duration::from_millis(250);
const PREPARE_TIMEOUT: Duration = Duration::from_secs(20);

/// A parameter of a statement.
pub type Param<'a> = &'a (dyn ToSql + Sync);

/// Starts the thread that runs all connections to the database and to peers.
pub fn start_runtime() -> Result<Handle> {
    let start = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("cluster-network".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
    };
    start().map_err(|cause| crate::store::OpenError::Thread(cause).into())
}

/// A client that keeps one connection open.
#[derive(Default)]
pub struct DbClient {
    /// The connection, or why there is none. `None` until the first attempt has ended.
    state: Mutex<Option<Result<Arc<DbConnection>>>>,
    changed: Condvar,
    forced_error: Mutex<Option<Error>>,
    opened: Notify,
}

/// One connection. A transaction uses it directly, so that it cannot span a reconnect.
pub struct DbConnection {
    runtime: Handle,
    client: Client,
    statements: Mutex<HashMap<&'static str, Statement>>,
    warnings: Arc<AtomicU64>,
    driver: AbortHandle,
    failure: OnceLock<Arc<str>>,
}

impl DbClient {
    /// Returns a client that connects once [`DbClient::open`] is called.
    pub fn start(runtime: &Handle, url: &DatabaseUrl) -> Result<Arc<Self>> {
        let db = Arc::<Self>::default();
        let tls = MakeRustlsConnect::new(tls::client_config(&url.tls)?);
        runtime.spawn(db.clone().keep_connected(url.clone(), tls));
        Ok(db)
    }

    pub fn open(&self) {
        self.opened.notify_one();
    }

    /// Makes every query fail with `cause`, until this is called with `None`.
    pub fn set_error(&self, cause: Option<Error>) {
        *self.forced_error.lock() = cause;
    }

    pub fn connection(&self) -> Result<Arc<DbConnection>> {
        self.forced_error.lock().clone().map_or(Ok(()), Err)?;
        let connection = self.state.lock().clone();
        let connection = connection.unwrap_or_else(|| Err(Error::Down("no answer yet".into())))?;
        connection.closed_error().map_or(Ok(connection), Err)
    }

    /// Waits, at most for `timeout`, until the first attempt to connect has ended.
    pub fn wait_for_first_attempt(&self, timeout: Duration) {
        self.changed.wait_while_for(&mut self.state.lock(), |state| state.is_none(), timeout);
    }

    /// See [`DbConnection::query`].
    pub fn query(
        &self,
        sql: &'static str,
        params: &[Param],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        self.connection()?.query(sql, params, timeout)
    }

    async fn keep_connected(self: Arc<Self>, mut url: DatabaseUrl, tls: MakeRustlsConnect) {
        self.opened.notified().await;
        loop {
            match connect(&mut url, tls.clone()).await {
                Ok((connection, driver)) => {
                    self.set_state(Ok(connection));
                    let _ = driver.await;
                }
                Err(error) => self.set_state(Err(error)),
            }
            time::sleep(RETRY_DELAY).await;
        }
    }

    fn set_state(&self, state: Result<Arc<DbConnection>>) {
        *self.state.lock() = Some(state);
        self.changed.notify_all();
    }
}

impl DbConnection {
    /// Runs one statement. Any failure closes the connection. The server is never asked to cancel,
    /// since a cancelled synchronous commit succeeds without having been replicated.
    pub fn query(
        &self,
        sql: &'static str,
        params: &[Param],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        let warnings = self.warnings.load(SeqCst);
        let answer = async { time::timeout(timeout, self.run(sql, params)).await };
        let cause = match self.runtime.block_on(answer) {
            Ok(Ok(rows)) if self.warnings.load(SeqCst) == warnings => return Ok(rows),
            // A warning is the only sign of a commit that someone else cancelled.
            Ok(Ok(_)) => "it answered with a warning".into(),
            Ok(Err(error)) => describe(&error),
            Err(_) => format!("no answer in {} s", timeout.as_secs()).into(),
        };
        self.failure.get_or_init(|| Arc::clone(&cause));
        self.close();
        Err(Error::Failed(cause))
    }

    /// Closes the connection, which rolls back an open transaction.
    pub fn close(&self) {
        self.driver.abort();
    }

    async fn run(&self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>, PgError> {
        let prepared = self.statements.lock().get(sql).cloned();
        let statement = match prepared {
            Some(statement) => statement,
            None => {
                let statement = self.client.prepare(sql).await?;
                self.statements.lock().insert(sql, statement.clone());
                statement
            }
        };
        self.client.query(&statement, params).await
    }

    fn closed_error(&self) -> Option<Error> {
        let closed = || self.client.is_closed().then(|| "the connection was closed".into());
        self.failure.get().cloned().or_else(closed).map(Error::Down)
    }
}

async fn connect(
    url: &mut DatabaseUrl,
    tls: MakeRustlsConnect,
) -> Result<(Arc<DbConnection>, JoinHandle<()>)> {
    let no_answer = || Error::Down("no answer".into());
    let timeout = url.total_connect_timeout();
    let Ok(connected) = time::timeout(timeout, url.connect(&tls)).await else {
        // A host that accepts and then hangs must not keep the later hosts from being tried.
        url.shuffle_hosts();
        return Err(no_answer());
    };
    let (client, mut socket) = connected.map_err(|error| Error::from_connect(&error))?;
    let warnings = Arc::<AtomicU64>::default();
    let count = warnings.clone();
    let driver = tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
            if let AsyncMessage::Notice(notice) = message {
                tracing::warn!(warning = notice.message(), "the cluster's database warns");
                count.fetch_add(1, SeqCst);
            }
        }
    });
    let prepared = time::timeout(PREPARE_TIMEOUT, schema::prepare(&client)).await;
    prepared.unwrap_or_else(|_| Err(no_answer())).inspect_err(|_| driver.abort())?;
    let connection = DbConnection {
        runtime: Handle::current(),
        client,
        statements: Mutex::default(),
        warnings,
        driver: driver.abort_handle(),
        failure: OnceLock::new(),
    };
    Ok((Arc::new(connection), driver))
}
