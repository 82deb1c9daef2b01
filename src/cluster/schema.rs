//! Prepares a new connection: its settings, and the schema at this program's version.

use tokio_postgres::Client;

use super::{Error, Result};

/// A schema of version N has had the first N of these. A released one is never edited.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];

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
const BEGIN_MIGRATION: &str = "begin; select pg_advisory_xact_lock(8316019057410928496)";
const CREATE_SCHEMA: &str = "
    do $$ begin
        if to_regnamespace('shorthop') is null then create schema shorthop; end if;
    end $$;
    create table shorthop.version as select 0 as number";

pub async fn prepare(client: &Client) -> Result<()> {
    let run = async |sql| client.batch_execute(sql).await.map_err(|it| Error::from_connect(&it));
    run(SETTINGS).await?;
    if version(client).await? == Some(MIGRATIONS.len()) {
        return Ok(());
    }
    run(BEGIN_MIGRATION).await?;
    let found = version(client).await?;
    if found.is_none() {
        run(CREATE_SCHEMA).await?;
    }
    for migration in &MIGRATIONS[found.unwrap_or(0)..] {
        run(migration).await?;
        run("update shorthop.version set number = number + 1").await?;
    }
    run("commit").await
}

async fn version(client: &Client) -> Result<Option<usize>> {
    let number = async |sql| {
        let row = client.query_opt(sql, &[]).await.map_err(|it| Error::from_connect(&it))?;
        Ok::<_, Error>(row.and_then(|row| row.try_get::<_, i32>(0).ok()))
    };
    let exists = "select 1 from pg_tables where schemaname = 'shorthop' and tablename = 'version'";
    if number(exists).await?.is_none() {
        return Ok(None);
    }
    match number("select number from shorthop.version").await?.map(|found| found as usize) {
        Some(found) if found > MIGRATIONS.len() => Err(Error::Refused(
            format!("its schema has version {found}, from a newer shorthop (upgrade this one)")
                .into(),
        )),
        found => Ok(found),
    }
}
