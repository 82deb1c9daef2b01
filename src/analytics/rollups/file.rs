//! Opens, copies and checks the rollups' file, and sets it aside when it is damaged.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::verified;
use crate::analytics::{Error, Result};

/// Where the rollups are, inside the data folder.
pub const ROLLUPS_FILE: &str = "analytics/rollups.sqlite";
/// The swept marker. It exists only while the server is stopped and the rollups hold no deleted
/// link.
const SWEPT_FILE: &str = "analytics/swept";
/// The marker holds this if no link is under a former owner either. Version 0.1.0 leaves it empty.
const SWEPT_TEXT: &[u8] = b"owners\n";
const FORMAT_VERSION: u32 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Opens the rollups, and makes them if there are none.
pub fn open_for_writing(data: &Path) -> Result<Connection> {
    let path = data.join(ROLLUPS_FILE);
    let folder = path.parent().unwrap_or(data);
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(Error::file(folder))?;
    let (database, version) = open(&path, OpenFlags::SQLITE_OPEN_CREATE)?;
    // With these settings, a power cut may lose the last transactions but does not damage the file.
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 33554432;",
    )?;
    if version == 0 {
        let schema = include_str!("schema.sql");
        database.execute_batch(&format!(
            "BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
        ))?;
    }
    if !database.table_exists(None, "misses")? {
        database.execute_batch(&format!("BEGIN; {} COMMIT;", include_str!("additions.sql")))?;
    }
    // Version 0.1.0 leaves these behind.
    database.execute("DELETE FROM section WHERE run NOT IN (SELECT id FROM run)", [])?;
    database.set_prepared_statement_cache_capacity(48);
    Ok(database)
}

pub fn open_existing(data: &Path) -> Result<Connection> {
    Ok(open(&data.join(ROLLUPS_FILE), OpenFlags::empty())?.0)
}

fn open(path: &Path, flags: OpenFlags) -> Result<(Connection, u32)> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // A relative path could begin with `file:`, which SQLite reads as a URI.
    let absolute = std::path::absolute(path).map_err(Error::file(path))?;
    let database = Connection::open_with_flags(absolute, flags)?;
    database.busy_timeout(BUSY_TIMEOUT)?;
    let found: i64 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    // Versions fit in a byte, so garbage here is treated as damage and not as a newer format.
    let garbage = |_| Error::Damaged(format!("{found} is no format version"));
    let found = u32::from(u8::try_from(found).map_err(garbage)?);
    if found > FORMAT_VERSION {
        // Closing would otherwise move a newer program's write-ahead log into its file.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        return Err(Error::Newer { path: path.to_owned(), found, known: FORMAT_VERSION });
    }
    Ok((database, found))
}

/// Renames damaged rollups, replacing any set aside before, and returns the new name.
pub fn set_aside(data: &Path) -> Result<PathBuf> {
    let name = |base: &str, suffix: &str| data.join(format!("{ROLLUPS_FILE}{base}{suffix}"));
    for suffix in ["-shm", "-wal", ""] {
        let (from, to) = (name("", suffix), name(".damaged", suffix));
        fs::remove_file(&to).ok();
        if from.exists() {
            fs::rename(&from, to).map_err(Error::file(&from))?;
        }
    }
    Ok(name(".damaged", ""))
}

/// Writes a consistent copy of the rollups to a new or empty file.
pub fn copy(data: &Path, to: &Path) -> Result<()> {
    let to = std::path::absolute(to).map_err(Error::file(to))?;
    let name = to.as_os_str().as_encoded_bytes();
    open_existing(data)?.execute("VACUUM INTO CAST(?1 AS TEXT)", [name])?;
    Ok(())
}

/// Reads all of a data folder's rollups, if it has any, and fails on damage or a newer format.
pub fn check(data: &Path) -> Result<()> {
    if !data.join(ROLLUPS_FILE).exists() {
        return Ok(());
    }
    let database = open_existing(data)?;
    let verdict: String = database.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Error::Damaged(verdict));
    }
    for table in ["total", "page", "leaders", "section", "misses"] {
        // A first start that met a full disk leaves a file without tables.
        if !database.table_exists(None, table)? {
            continue;
        }
        let mut statement = database.prepare(&format!("SELECT data FROM {table}"))?;
        for blob in statement.query_map([], |row| row.get(0))? {
            verified(blob?)?;
        }
    }
    Ok(())
}

/// Moves a write-ahead log left by a crash into the main file. Call it at a start with analytics
/// off, since a backup then copies the main file alone.
pub fn checkpoint_wal(data: &Path) -> Result<()> {
    if data.join(format!("{ROLLUPS_FILE}-wal")).exists() {
        open_existing(data)?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(())
}

/// Removes the swept marker, as links may now change without the rollups being told: just
/// before a crash, or with analytics off. Returns true if there was none, so a sweep is needed.
pub fn remove_swept_marker(data: &Path) -> bool {
    let marker = data.join(SWEPT_FILE);
    let is_swept = fs::read(&marker).is_ok_and(|text| text == SWEPT_TEXT);
    let removed = fs::remove_file(&marker)
        .and_then(|()| fs::File::open(marker.parent().unwrap_or(data))?.sync_all());
    removed.is_err() || !is_swept
}

/// Lets the next start skip its sweep. If this fails, that start merely sweeps.
pub fn write_swept_marker(data: &Path) {
    fs::write(data.join(SWEPT_FILE), SWEPT_TEXT).ok();
}
