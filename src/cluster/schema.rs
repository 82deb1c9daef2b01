//! Prepares a new connection: applies its settings, and creates or checks the schema.

use tokio_postgres::Client;

use super::{Error, Result};
use crate::store::FORMAT_VERSION;

/// A new database has this schema until `upgrade` moves it on. A released schema is never edited.
const FIRST_SCHEMA: &str = include_str!("schema-1.sql");

/// Forces index scans, as a plan made while a table was small is kept while it grows. Lock waits time
/// out before the node's own timeout, or each retry behind a stuck commit would leave a server
/// process waiting. That does not limit a commit's wait for a standby.
const SETTINGS: &str = "
    set jit = off;
    set enable_seqscan = off;
    set plan_cache_mode = force_generic_plan;
    set statement_timeout = 0;
    set lock_timeout = '4s';
    set client_min_messages = warning;
    set default_transaction_isolation = 'read committed';
    set idle_in_transaction_session_timeout = '60s';
    select set_config('synchronous_commit', 'on', false)
        where current_setting('synchronous_commit') in ('off', 'local')";

/// The lock's number is `shorthop` in ASCII.
const BEGIN_CREATION: &str = "begin; select pg_advisory_xact_lock(8316019057410928496)";
const CREATE_SCHEMA: &str = "
    do $$ begin
        if to_regnamespace('shorthop') is null then create schema shorthop; end if;
    end $$;
    create table shorthop.version as select 1 as number";

pub async fn prepare(client: &Client) -> Result<()> {
    let run =
        async |sql: &str| client.batch_execute(sql).await.map_err(|it| Error::from_connect(&it));
    run(SETTINGS).await?;
    // `schema-2.sql` reads the setting, and `upgrade-blockers.sql` looks for the lock.
    let declare = format!(
        "set shorthop.format = {FORMAT_VERSION};
        select pg_advisory_lock_shared(1936224114, {FORMAT_VERSION})"
    );
    run(&declare).await?;
    if version(client).await?.is_some() {
        return Ok(());
    }
    run(BEGIN_CREATION).await?;
    if version(client).await?.is_none() {
        run(CREATE_SCHEMA).await?;
        run(FIRST_SCHEMA).await?;
    }
    run("commit").await
}

/// Returns the schema's version, or `None` if there is no schema. A newer version is an error.
async fn version(client: &Client) -> Result<Option<u32>> {
    let number = async |sql| {
        let row = client.query_opt(sql, &[]).await.map_err(|it| Error::from_connect(&it))?;
        Ok::<_, Error>(row.and_then(|row| row.try_get::<_, i32>(0).ok()))
    };
    let exists = "select 1 from pg_tables where schemaname = 'shorthop' and tablename = 'version'";
    if number(exists).await?.is_none() {
        return Ok(None);
    }
    match number("select number from shorthop.version").await?.map(|found| found as u32) {
        Some(found) if found > FORMAT_VERSION => Err(Error::NewerSchema(found)),
        found => Ok(found),
    }
}
