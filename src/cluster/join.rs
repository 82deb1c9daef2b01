//! Starts a node: founds a cluster from its log, or catches up with an existing cluster.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::catch_up::CatchUp;
use super::databases::{Database, Databases};
use super::db_client::{DbConnection, Param, start_runtime};
use super::follower::Follower;
use super::health::Health;
use super::hop::HopSigner;
use super::journal::Journal;
use super::lanes::Lanes;
use super::peers::Peers;
use super::poll::read_secrets;
use super::rebuild::{OldLog, finish_swap};
use super::rows::WriteSet;
use super::turns::Turns;
use super::upgrade::{UPGRADE, has_old_nodes};
use super::{Cluster, DatabaseUrl, Error, PeerUrl, Result, Shard, node_id};
use crate::store::disk::Disk;
use crate::store::log::Batch;
use crate::store::record::{Cursor, Meta};
use crate::store::{Store, StoreEngine, StoreOptions};
use crate::sys::{metrics, random};

/// How long a node that could serve what it has waits for the database to answer.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_millis(200);
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
const UPLOAD_CHUNK_BYTES: usize = 2 << 20;

const INITIALIZE_HEAD: &str = "
    with first_batch as (
        insert into shorthop.batch (seq, first_id, first_code, token) values ($2, $4, $5, $3)
    )
    update shorthop.head set journal = $1, seq = $2, token = $3, next_link_id = $4, next_code = $5,
        origin = shorthop.origin()";

const IS_FURTHER: &str = "select from shorthop.head h where to_jsonb(h) ? 'number'";

pub struct ClusterConfig {
    pub database: DatabaseUrl,
    pub shard: Shard,
    pub peers: Vec<PeerUrl>,
}

/// Joins the cluster, and returns once the node can serve. Between attempts it calls `wait_for_stop`
/// with a time to wait, and returns `None` if that reports a request to stop.
pub fn join(
    config: &ClusterConfig,
    disk: Arc<dyn Disk>,
    options: StoreOptions,
    wait_for_stop: &dyn Fn(Duration) -> bool,
) -> Result<Option<(Store, Arc<Cluster>)>> {
    let runtime = start_runtime()?;
    let databases = Databases::connect(runtime.clone(), &config.database, config.shard.slots())?;
    let hop_signer = Arc::new(HopSigner::new(&random::bytes()));
    let peers =
        Arc::new(Peers::new(runtime.clone(), config.shard, &config.peers, hop_signer.clone()));
    finish_swap(disk.path(), OldLog::Keep)?;
    let engine = StoreEngine::open_without_setup(disk.clone(), options.clone())?;
    let (catch_up, health) = (CatchUp::start(databases.clone())?, Health::new());
    let journal = Arc::new(Journal {
        databases: databases.clone(),
        store: engine.shared().clone(),
        engine: Arc::new(engine.into()),
        disk: disk.clone(),
        options,
        health: health.clone(),
        hop_signer: hop_signer.clone(),
        turns: Turns::new(),
        rebuild: None.into(),
        rewinds: metrics::counter(
            "cluster_rewinds_total",
            "Times that the journal went back.",
            &[],
        ),
        is_stopping: false.into(),
    });
    let (first, lanes) = (databases.first.clone(), Lanes::new(journal.clone()));
    let mut follower = Follower::new(journal.clone(), first.clone());
    first.db.wait_for_first_attempt(STARTUP_TIMEOUT);
    if !wait_until_ready(&mut follower, wait_for_stop)? {
        return Ok(None);
    }
    if first.progress.is_following() {
        [&first.read_db, &first.report_db]
            .iter()
            .for_each(|db| db.wait_for_first_attempt(STARTUP_TIMEOUT));
        follower.name_default_domain();
        databases.layout().all.iter().for_each(|database| warn_if_asynchronous(database));
        hop_signer.set_has_old_nodes(has_old_nodes(&first.db) == Ok(true));
    }
    let slots = config.shard.slots();
    let node_id = node_id::load_or_create(disk.path(), &slots)?;
    hop_signer.set_secret(&journal.store.hash_secret());
    lanes.start_further()?;
    lanes.start(follower)?;
    let store = Store::start(journal.engine.clone(), disk, Some(lanes))?;
    if !wait_for_further(&databases, wait_for_stop) {
        return Ok(None);
    }
    runtime.spawn(peers.clone().watch(health.clone(), databases.clone()));
    let cluster = Arc::new(Cluster {
        node_id,
        slots,
        databases,
        catch_up,
        health,
        peers,
        hop_signer,
        products: Arc::default(),
        database: config.database.clone(),
    });
    if !cluster.holds_all() {
        super::backfill::start(cluster.clone(), journal.store.snapshot());
    }
    Ok(Some((store, cluster)))
}

/// Polls the first database until the node can serve. Returns false if it was told to stop first.
fn wait_until_ready(
    follower: &mut Follower,
    wait_for_stop: &dyn Fn(Duration) -> bool,
) -> Result<bool> {
    let (journal, mut logged) = (follower.journal.clone(), None);
    loop {
        let cursor = journal.engine.lock().cursors().into_iter().next();
        let can_serve = cursor.as_ref().is_some_and(|it| it.slots == journal.databases.held);
        let result = match can_serve || journal.is_rebuilding() {
            true => follower.step(),
            false => found_or_rebuild(&journal, cursor).map(|()| false),
        };
        let pause = match result {
            Ok(true) => return Ok(true),
            Ok(false) => Duration::ZERO,
            Err(_) if can_serve => return Ok(true),
            Err(error) if error.is_transient() => {
                if logged.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(%error, "waiting to join the cluster");
                }
                RETRY_DELAY
            }
            Err(error) => return Err(error),
        };
        if wait_for_stop(pause) {
            return Ok(false);
        }
    }
}

/// Waits until the node has caught up with each further database, or has found it down. Returns false
/// if it was told to stop first.
fn wait_for_further(databases: &Databases, wait_for_stop: &dyn Fn(Duration) -> bool) -> bool {
    let is_settled =
        |it: &Database| it.progress.lag().caught_up_at.is_some() || it.last_error.lock().is_some();
    while !databases.layout().followed().skip(1).all(is_settled) {
        if wait_for_stop(RETRY_DELAY / 10) {
            return false;
        }
    }
    true
}

/// Handles a log that is no replica of this node's slots: founds the cluster, or starts a rebuild.
fn found_or_rebuild(journal: &Journal, cursor: Option<Cursor>) -> Result<()> {
    let (db, engine) = (&journal.databases.first.db, &mut *journal.engine.lock());
    let connection = db.connection()?;
    let rebuild = |old_log| {
        *journal.rebuild.lock() = Some(old_log);
        Ok(())
    };
    if let Some(cursor) = cursor {
        let known = "select from shorthop.batch where token = $1";
        let rewound = connection.query(known, &[&&cursor.token[..]], QUERY_TIMEOUT)?.is_empty();
        // Whether a further database has gone back in time is not known here.
        return rebuild(if rewound || engine.cursors().len() > 1 {
            OldLog::Keep
        } else {
            OldLog::Delete
        });
    }
    let data = journal.disk.path().to_owned();
    let Some(secrets) = read_secrets(db)? else {
        if !connection.query(IS_FURTHER, &[], QUERY_TIMEOUT)?.is_empty() {
            return Err(Error::NotFirst);
        }
        if engine.has_codes() && journal.databases.held != Shard::WHOLE.slots() {
            return Err(Error::FounderIsShard(data));
        }
        engine.set_up()?;
        return found_cluster(&connection, engine, &data).inspect_err(|_| connection.close());
    };
    // A log with the cluster's secrets is a former node's, a backup, or an interrupted founder's.
    match (engine.has_codes(), engine.secrets() == Some(secrets)) {
        (false, _) => rebuild(OldLog::Delete),
        (true, true) => rebuild(OldLog::Keep),
        (true, false) => Err(Error::FolderHasLinks(data)),
    }
}

/// Copies the log into the empty journal in one transaction. Does nothing if another node came first.
fn found_cluster(connection: &DbConnection, engine: &mut StoreEngine, data: &Path) -> Result<()> {
    let run = |sql, params: &[Param]| connection.query(sql, params, QUERY_TIMEOUT);
    run("begin", &[])?;
    if run("select from shorthop.head where journal is null for update", &[])?.is_empty() {
        return run("rollback", &[]).map(drop);
    }
    // A former cluster's nodes may have reported here before they found it empty.
    run("with nodes as (delete from shorthop.node) delete from shorthop.figure", &[])?;
    engine.advance_counters_if_torn()?;
    let (link_id, counter) = engine.next_id_and_counter();
    let (link_id, counter, mut sequence) = (link_id as i64, counter as i64, 0);
    let mut put = |writes: WriteSet| {
        // An empty cluster has no old node to wait for.
        if writes.format > 1 {
            run(UPGRADE, &[])?;
        }
        let numbers: [Param; _] = [&sequence, &link_id];
        let params = [&numbers[..], &writes.columns()].concat();
        run("select shorthop.put($1, $2, $3, $4, $5, $6, $7, $8)", &params)?;
        sequence += writes.len();
        Ok::<(), Error>(())
    };
    let mut writes = WriteSet::default();
    engine.visit_live(|record| {
        writes.push(record);
        if writes.bytes < UPLOAD_CHUNK_BYTES { Ok(()) } else { put(std::mem::take(&mut writes)) }
    })?;
    put(writes)?;
    let (journal, token, slots) =
        (random::bytes::<16>(), random::bytes::<16>(), Shard::WHOLE.slots());
    run(INITIALIZE_HEAD, &[&&journal[..], &sequence, &&token[..], &link_id, &counter])?;
    node_id::create(data, &slots)?;
    run("commit", &[])?;
    let links = engine.shared().status().links;
    tracing::info!(links, "founded the cluster with this node's links");
    let cursor = Cursor { database: 0, journal, sequence: sequence as u64, token, slots };
    Ok(engine.append(Batch::of([Meta::Cursor(Some(cursor))]))?)
}

fn warn_if_asynchronous(database: &Database) {
    let sql = "select where current_setting('synchronous_standby_names') = ''";
    if database.db.query(sql, &[], STARTUP_TIMEOUT).is_ok_and(|rows| !rows.is_empty()) {
        tracing::warn!(
            database = database.number,
            "the database's replication is asynchronous, or it has no standby: a failover can \
             lose acknowledged changes (set synchronous_standby_names)"
        );
    }
}
