//! Starts a node: moves its log into an empty cluster, or catches up with one that exists.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_postgres::types::ToSql;

use super::follow::{Follower, secrets};
use super::peers::Peers;
use super::progress::Progress;
use super::rebuild::{Former, finish_swap};
use super::rows::Writes;
use super::session::{Connection, Session, start_network};
use super::{Cluster, Error, Settings, Shard, hop, identity};
use crate::store::disk::Disk;
use crate::store::log::Batch;
use crate::store::record::{Cursor, Meta};
use crate::store::{Ledger, Options, Store};
use crate::sys::{metrics, random};

/// How long a node that could serve what it has waits for a database that says nothing.
const FIRST_CONTACT_PATIENCE: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(60);
const MOVE_STEP_BYTES: usize = 2 << 20;

const FOUND: &str = "
    with first_batch as (
        insert into shorthop.batch (seq, first_id, first_code, token) values ($2, $4, $5, $3)
    )
    update shorthop.head set journal = $1, seq = $2, token = $3, next_link_id = $4, next_code = $5,
        origin = shorthop.origin()";

/// Returns once the node can serve, or with `None` if `stop`, which waits at most as long as it is
/// told, says to give up.
pub fn join(
    settings: &Settings,
    disk: Arc<dyn Disk>,
    options: Options,
    stop: &dyn Fn(Duration) -> bool,
) -> Result<Option<(Store, Arc<Cluster>)>, Error> {
    let network = start_network()?;
    let session = || Session::start(&network, &settings.database);
    let (journal, reads, reports) = (session()?, session()?, session()?);
    let peers = Peers::new(network.clone(), settings.shard, &settings.peers)?;
    finish_swap(disk.path(), Former::Kept)?;
    let mut ledger = Ledger::open_as_it_is(disk.clone(), options.clone())?;
    let (progress, held) = (Progress::start()?, settings.shard.slots());
    let mut follower = Follower {
        session: journal,
        dependants: [reads.clone(), reports.clone()],
        progress: progress.clone(),
        disk: disk.clone(),
        options,
        slots: held.clone(),
        counters: 0..0,
        hop_key: Arc::new(hop::key(&random::bytes()).into()),
        rebuild: None,
        rewinds: metrics::counter(
            "cluster_rewinds_total",
            "Times that the journal went back.",
            &[],
        ),
        default_unnamed: true,
        next_poll: Instant::now(),
        trouble: None,
    };
    follower.session.await_first_attempt(FIRST_CONTACT_PATIENCE);
    if !get_ready(&mut follower, &mut ledger, stop)? {
        return Ok(None);
    }
    if progress.is_following() {
        follower.name_default_domain(&mut ledger);
        warn_if_asynchronous(&follower.session);
        [&reads, &reports].iter().for_each(|it| it.await_first_attempt(FIRST_CONTACT_PATIENCE));
    }
    let node = identity::resume(disk.path(), &held)?;
    let hop_key = follower.hop_key.clone();
    hop_key.store(hop::key(&ledger.shared().hash_secret()));
    let cluster = Arc::new(Cluster { node, held, progress, peers, reads, reports, hop_key });
    Ok(Some((Store::start(ledger, disk, Some(Box::new(follower)))?, cluster)))
}

/// False if told to stop.
fn get_ready(
    follower: &mut Follower,
    ledger: &mut Ledger,
    stop: &dyn Fn(Duration) -> bool,
) -> Result<bool, Error> {
    let mut logged = None;
    loop {
        let can_serve = ledger.cursor().is_some_and(|cursor| cursor.slots == follower.slots);
        let stepped = match can_serve || follower.rebuild.is_some() {
            true => follower.step(ledger),
            false => take_up_slots(follower, ledger).map(|()| false),
        };
        let pause = match stepped {
            Ok(true) => return Ok(true),
            Ok(false) => Duration::ZERO,
            Err(_) if can_serve => return Ok(true),
            Err(error) if error.may_pass() => {
                if logged.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(%error, "waiting to join the cluster");
                }
                RETRY_PAUSE
            }
            Err(error) => return Err(error),
        };
        if stop(pause) {
            return Ok(false);
        }
    }
}

/// For a log that does not follow the slots that it is to hold.
fn take_up_slots(follower: &mut Follower, ledger: &mut Ledger) -> Result<(), Error> {
    let connection = follower.session.connection()?;
    if let Some(cursor) = ledger.cursor() {
        let known = "select from shorthop.batch where token = $1";
        let rewound = connection.query(known, &[&&cursor.token[..]], PATIENCE)?.is_empty();
        follower.begin_rebuild(if rewound { Former::Kept } else { Former::Removed });
        return Ok(());
    }
    let data = follower.disk.path().to_owned();
    let Some(secrets) = secrets(&follower.session)? else {
        if ledger.has_codes() && follower.slots != Shard::WHOLE.slots() {
            return Err(Error::MovingAsShard(data));
        }
        ledger.set_up()?;
        return move_in(&connection, ledger, &data).inspect_err(|_| connection.close());
    };
    // With the cluster's secrets, it is a former node, its backup, or a move that was cut short.
    match (ledger.has_codes(), ledger.secrets() == Some(secrets)) {
        (false, _) => follower.begin_rebuild(Former::Removed),
        (true, true) => follower.begin_rebuild(Former::Kept),
        (true, false) => return Err(Error::Occupied(data)),
    }
    Ok(())
}

/// Makes the log the journal, in one transaction. Does nothing if another node came first.
fn move_in(
    connection: &Connection,
    ledger: &mut Ledger,
    data: &std::path::Path,
) -> Result<(), Error> {
    let run = |sql, parameters: &[&(dyn ToSql + Sync)]| connection.query(sql, parameters, PATIENCE);
    run("begin", &[])?;
    if run("select from shorthop.head where journal is null for update", &[])?.is_empty() {
        return run("rollback", &[]).map(drop);
    }
    // A former cluster's nodes may have reported here before they found it empty.
    run("with nodes as (delete from shorthop.node) delete from shorthop.figure", &[])?;
    ledger.skip_torn_past()?;
    let (link_id, counter) = ledger.next_numbers();
    let (link_id, counter, mut sequence) = (link_id as i64, counter as i64, 0);
    let mut put = |writes: Writes| {
        let numbers: [&(dyn ToSql + Sync); _] = [&sequence, &link_id];
        let parameters = [&numbers[..], &writes.columns()].concat();
        run("select shorthop.put($1, $2, $3, $4, $5, $6, $7, $8)", &parameters)?;
        sequence += writes.len();
        Ok::<(), Error>(())
    };
    let mut writes = Writes::default();
    ledger.visit_live(|record| {
        writes.push(record);
        if writes.bytes < MOVE_STEP_BYTES { Ok(()) } else { put(std::mem::take(&mut writes)) }
    })?;
    put(writes)?;
    let (journal, token, slots) =
        (random::bytes::<16>(), random::bytes::<16>(), Shard::WHOLE.slots());
    run(FOUND, &[&&journal[..], &sequence, &&token[..], &link_id, &counter])?;
    identity::renew(data, &slots)?;
    run("commit", &[])?;
    tracing::info!(
        links = ledger.shared().status().links,
        "founded the cluster with this node's links"
    );
    let cursor = Cursor { journal, sequence: sequence as u64, token, slots };
    Ok(ledger.append(Batch::of([Meta::Cursor(Some(cursor))]))?)
}

fn warn_if_asynchronous(session: &Session) {
    let sql = "select where current_setting('synchronous_standby_names') = ''";
    if session.query(sql, &[], FIRST_CONTACT_PATIENCE).is_ok_and(|rows| !rows.is_empty()) {
        tracing::warn!(
            "the database's replication is asynchronous, or it has no standby: a failover can \
             lose acknowledged changes (set synchronous_standby_names)"
        );
    }
}
