//! Starts a node: founds a cluster from its log, or catches up with an existing cluster.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::catch_up::CatchUp;
use super::db_client::{DbClient, DbConnection, Param, start_runtime};
use super::follower::Follower;
use super::health::Health;
use super::hop::HopSigner;
use super::peers::Peers;
use super::poll::read_secrets;
use super::rebuild::{OldLog, finish_swap};
use super::rows::WriteSet;
use super::scan_client::ScanClient;
use super::upgrade::{FormatGate, UPGRADE, has_old_nodes};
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
    let connect = || DbClient::start(&runtime, &config.database);
    let (db, read_db, report_db) = (connect()?, connect()?, connect()?);
    [&db, &read_db, &report_db].iter().for_each(|db| db.open());
    let scan_db = connect()?;
    let hop_signer = Arc::new(HopSigner::new(&random::bytes()));
    let peers =
        Arc::new(Peers::new(runtime.clone(), config.shard, &config.peers, hop_signer.clone()));
    finish_swap(disk.path(), OldLog::Keep)?;
    let mut engine = StoreEngine::open_without_setup(disk.clone(), options.clone())?;
    let (catch_up, slots) = (CatchUp::start()?, config.shard.slots());
    let health = Health::new();
    let help = "Times that the journal went back.";
    let mut follower = Follower {
        db,
        other_clients: [read_db.clone(), report_db.clone(), scan_db.clone()],
        catch_up: catch_up.clone(),
        health: health.clone(),
        disk: disk.clone(),
        unsaved_default_host: options.default_host.clone(),
        options,
        slots: slots.clone(),
        counters: 0..0,
        hop_signer: hop_signer.clone(),
        formats: FormatGate::default(),
        rebuild: None,
        rewinds: metrics::counter("cluster_rewinds_total", help, &[]),
        next_poll: Instant::now(),
        last_error: None,
    };
    follower.db.wait_for_first_attempt(STARTUP_TIMEOUT);
    if !wait_until_ready(&mut follower, &mut engine, wait_for_stop)? {
        return Ok(None);
    }
    if catch_up.is_following() {
        follower.name_default_domain(&mut engine);
        warn_if_asynchronous(&follower.db);
        hop_signer.set_has_old_nodes(has_old_nodes(&follower.db) == Ok(true));
        [&read_db, &report_db].iter().for_each(|db| db.wait_for_first_attempt(STARTUP_TIMEOUT));
    }
    let node_id = node_id::load_or_create(disk.path(), &slots)?;
    hop_signer.set_secret(&engine.shared().hash_secret());
    runtime.spawn(peers.clone().watch(health.clone()));
    let scan_db = Arc::new(ScanClient::new(scan_db));
    let cluster = Arc::new(Cluster {
        node_id,
        slots,
        catch_up,
        health,
        peers,
        read_db,
        scan_db,
        report_db,
        hop_signer,
        products: Arc::default(),
        database: config.database.clone(),
    });
    if cluster.slots != Shard::WHOLE.slots() {
        super::backfill::start(cluster.clone(), engine.shared().snapshot());
    }
    Ok(Some((Store::start(engine, disk, Some(Box::new(follower)))?, cluster)))
}

/// Polls until the node can serve. Returns false if it was told to stop first.
fn wait_until_ready(
    follower: &mut Follower,
    engine: &mut StoreEngine,
    wait_for_stop: &dyn Fn(Duration) -> bool,
) -> Result<bool> {
    let mut logged = None;
    loop {
        let can_serve = engine.cursor().is_some_and(|cursor| cursor.slots == follower.slots);
        let result = match can_serve || follower.rebuild.is_some() {
            true => follower.step(engine),
            false => found_or_rebuild(follower, engine).map(|()| false),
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

/// Handles a log that is no replica of this node's slots: founds the cluster, or starts a rebuild.
fn found_or_rebuild(follower: &mut Follower, engine: &mut StoreEngine) -> Result<()> {
    let connection = follower.db.connection()?;
    if let Some(cursor) = engine.cursor() {
        let known = "select from shorthop.batch where token = $1";
        let rewound = connection.query(known, &[&&cursor.token[..]], QUERY_TIMEOUT)?.is_empty();
        follower.begin_rebuild(if rewound { OldLog::Keep } else { OldLog::Delete });
        return Ok(());
    }
    let data = follower.disk.path().to_owned();
    let Some(secrets) = read_secrets(&follower.db)? else {
        if engine.has_codes() && follower.slots != Shard::WHOLE.slots() {
            return Err(Error::FounderIsShard(data));
        }
        engine.set_up()?;
        return found_cluster(&connection, engine, &data).inspect_err(|_| connection.close());
    };
    // A log with the cluster's secrets is a former node's, a backup, or an interrupted founder's.
    match (engine.has_codes(), engine.secrets() == Some(secrets)) {
        (false, _) => follower.begin_rebuild(OldLog::Delete),
        (true, true) => follower.begin_rebuild(OldLog::Keep),
        (true, false) => return Err(Error::FolderHasLinks(data)),
    }
    Ok(())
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
    let cursor = Cursor { journal, sequence: sequence as u64, token, slots };
    Ok(engine.append(Batch::of([Meta::Cursor(Some(cursor))]))?)
}

fn warn_if_asynchronous(db: &DbClient) {
    let sql = "select where current_setting('synchronous_standby_names') = ''";
    if db.query(sql, &[], STARTUP_TIMEOUT).is_ok_and(|rows| !rows.is_empty()) {
        tracing::warn!(
            "the database's replication is asynchronous, or it has no standby: a failover can \
             lose acknowledged changes (set synchronous_standby_names)"
        );
    }
}
