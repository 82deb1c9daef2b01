//! One connection to whichever host is the primary, renewed in the background. While there is
//! none, a query fails at once.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time::{sleep, timeout};
use tokio_postgres::config::LoadBalanceHosts;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Address, Error, schema, tls};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
const PREPARE_PATIENCE: Duration = Duration::from_secs(20);

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Starts the thread on which the sockets to the database and to peers live.
pub fn start_network() -> Result<Handle, Error> {
    let start = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("cluster-network".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
    };
    start().map_err(|cause| crate::store::OpenError::Thread(cause).into())
}

pub struct Session {
    /// `None` until the first attempt has ended.
    state: Mutex<Option<Result<Arc<Connection>, Error>>>,
    changed: Condvar,
    withheld: Mutex<Option<Error>>,
}

pub struct Connection {
    network: Handle,
    client: Client,
    statements: Mutex<HashMap<&'static str, Statement>>,
    warnings: Arc<AtomicU64>,
    driver: AbortHandle,
    failure: Mutex<Option<Arc<str>>>,
}

impl Session {
    pub fn start(network: &Handle, address: &Address) -> Result<Arc<Self>, Error> {
        let session = Arc::new(Self {
            state: Mutex::default(),
            changed: Condvar::new(),
            withheld: Mutex::default(),
        });
        let tls = MakeRustlsConnect::new(tls::client_config(&address.trust)?);
        network.spawn(session.clone().keep(address.clone(), tls));
        Ok(session)
    }

    /// Makes every query fail with `cause`, until that is `None`.
    pub fn withhold(&self, cause: Option<Error>) {
        *self.withheld.lock() = cause;
    }

    pub fn connection(&self) -> Result<Arc<Connection>, Error> {
        self.withheld.lock().clone().map_or(Ok(()), Err)?;
        let connection = self.state.lock().clone();
        let connection = connection.unwrap_or_else(|| Err(Error::Down("no answer yet".into())))?;
        connection.loss().map_or(Ok(connection), Err)
    }

    /// Waits, at most for `patience`, until the first attempt to connect has ended.
    pub fn await_first_attempt(&self, patience: Duration) {
        self.changed.wait_while_for(&mut self.state.lock(), |state| state.is_none(), patience);
    }

    /// See [`Connection::query`].
    pub fn query(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
        patience: Duration,
    ) -> Result<Vec<Row>, Error> {
        self.connection()?.query(sql, parameters, patience)
    }

    async fn keep(self: Arc<Self>, mut address: Address, tls: MakeRustlsConnect) {
        loop {
            match connect(&mut address, tls.clone()).await {
                Ok((connection, driver)) => {
                    self.set(Ok(connection));
                    let _ = driver.await;
                }
                Err(error) => self.set(Err(error)),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    fn set(&self, state: Result<Arc<Connection>, Error>) {
        *self.state.lock() = Some(state);
        self.changed.notify_all();
    }
}

impl Connection {
    /// Runs one statement. Any failure closes the connection. The server is never asked to cancel,
    /// since a cancelled synchronous commit succeeds without having been replicated.
    pub fn query(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
        patience: Duration,
    ) -> Result<Vec<Row>, Error> {
        let warnings = self.warnings.load(SeqCst);
        let answer =
            self.network.block_on(async { timeout(patience, self.run(sql, parameters)).await });
        let failure = match answer {
            Ok(Ok(rows)) if self.warnings.load(SeqCst) == warnings => return Ok(rows),
            // That is all that tells of a commit that someone else cancelled.
            Ok(Ok(_)) => Error::Failed("it answered with a warning".into()),
            Ok(Err(error)) => Error::of_query(&error),
            Err(_) => Error::Failed(format!("no answer in {} s", patience.as_secs()).into()),
        };
        if let Error::Failed(cause) = &failure {
            self.failure.lock().get_or_insert_with(|| cause.clone());
        }
        self.close();
        Err(failure)
    }

    /// An open transaction is rolled back.
    pub fn close(&self) {
        self.driver.abort();
    }

    async fn run(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let prepared = self.statements.lock().get(sql).cloned();
        let statement = match prepared {
            Some(statement) => statement,
            None => {
                let statement = self.client.prepare(sql).await?;
                self.statements.lock().insert(sql, statement.clone());
                statement
            }
        };
        self.client.query(&statement, parameters).await
    }

    fn loss(&self) -> Option<Error> {
        let closed = || self.client.is_closed().then(|| "the connection was closed".into());
        self.failure.lock().clone().or_else(closed).map(Error::Down)
    }
}

async fn connect(
    address: &mut Address,
    tls: MakeRustlsConnect,
) -> Result<(Arc<Connection>, JoinHandle<()>), Error> {
    let no_answer = || Error::Down("no answer".into());
    let Ok(connected) = timeout(address.patience(), address.config.connect(tls)).await else {
        // A host that accepts and then says nothing must not hide those after it.
        address.config.load_balance_hosts(LoadBalanceHosts::Random);
        return Err(no_answer());
    };
    let (client, mut socket) = connected.map_err(|error| Error::of_connecting(&error))?;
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
    let prepared = timeout(PREPARE_PATIENCE, schema::prepare(&client)).await;
    prepared.unwrap_or_else(|_| Err(no_answer())).inspect_err(|_| driver.abort())?;
    let connection = Connection {
        network: Handle::current(),
        client,
        statements: Mutex::default(),
        warnings,
        driver: driver.abort_handle(),
        failure: Mutex::default(),
    };
    Ok((Arc::new(connection), driver))
}
