//! A workspace's state: the database, the logs and the locks.

mod approvals;
mod checked;
mod columns;
mod executions;
mod folder;
mod locks;
mod log;
mod memories;
mod mirror;
mod outbox;
mod pipelines;
mod retention;
mod slots;
mod spending;
mod tasks;
mod troubles;

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OptionalExtension};
use rusqlite_migration::{M, Migrations};
use serde::{Deserialize, Serialize};

use self::columns::Json;
pub(crate) use self::executions::HistoryFilter;
pub(crate) use self::folder::StateFolder;
pub(crate) use self::locks::Lock;
pub(crate) use self::log::{LogReader, LogWriter};
pub(crate) use self::outbox::Wanted;
pub(crate) use self::spending::Spending;
pub(crate) use self::tasks::AppliedTask;
pub(crate) use self::troubles::OpenAlert;
use crate::error::{Context, Error, Result};
use crate::process::Environment;
use crate::workspace::{Cluster, Manifest, Prices, SchedulerKind, Workspace};
use crate::{calendar, paths};

/// Released steps are never edited: add the next one.
const MIGRATIONS: &[M] = &[
    M::up(include_str!("schema_1.sql")),
    M::up(include_str!("schema_2.sql")),
    M::up(include_str!("schema_3.sql")),
    M::up(include_str!("schema_4.sql")),
    M::up(include_str!("schema_5.sql")),
];

const DAMAGED: &str = "runner.db is damaged: restore it from a backup, or move it and runner.db-wal away and apply again, which loses the history";

pub(crate) struct Store {
    db: Connection,
    pub folder: StateFolder,
}

/// What the last apply settled for the whole workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Installation {
    pub scheduler: Option<SchedulerKind>,
    /// Whether `auto` chose it.
    pub automatic: bool,
    /// Schedulers that may hold entries which an interrupted apply did not get to remove.
    pub former_schedulers: Vec<SchedulerKind>,
    pub program: std::path::PathBuf,
    pub environment: Environment,
    /// The applied version of every file that is not a task.
    pub shared: Manifest,
    /// The files that hold secrets, as the definitions name them.
    pub secret_files: Vec<String>,
    pub command_words: Vec<String>,
    pub prices: Prices,
    /// The zone whose midnight starts a budget's day.
    pub timezone: Option<String>,
    /// 0 keeps everything.
    pub log_retention_days: u16,
    pub has_heartbeat: bool,
    /// The zone of the tasks that name none.
    pub machine_zone: Option<String>,
    /// Where git was at the last apply of everything.
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub pull: Option<jiff::SignedDuration>,
    /// Where its entries on Kubernetes are, or were.
    pub cluster: Cluster,
    /// A mark of those entries as the last apply from here left them.
    pub cluster_digest: String,
    /// In a pod: its part of the daily budgets.
    pub budget_share: Option<f64>,
}

impl Installation {
    /// Then slots are claimed and runs are made in pods, not here.
    pub(crate) fn is_on_cluster(&self) -> bool {
        self.scheduler == Some(SchedulerKind::Kubernetes)
    }

    pub(crate) fn zone(&self) -> TimeZone {
        let named = self.timezone.as_deref().and_then(|name| calendar::zone(name).ok());
        named.unwrap_or_else(calendar::system_zone)
    }

    pub(crate) fn day(&self, time: Timestamp) -> Date {
        self.zone().to_datetime(time).date()
    }
}

impl Store {
    pub(crate) fn open(folder: StateFolder) -> Result<Self> {
        let path = folder.database();
        if !folder.has_database() {
            let _lock = Lock::wait(&folder.lock_path("migrate"))?;
            if !folder.has_database() {
                return Self::create(folder);
            }
        }
        let failed = |error: Error| error.during(format!("cannot open {}", path.display()));
        let mut db = connect(Connection::open(&path)).map_err(failed)?;
        if version(&db).map_err(failed)? != MIGRATIONS.len() {
            // Two first runs at once would both try to make the tables.
            let _lock = Lock::wait(&folder.lock_path("migrate"))?;
            if version(&db).map_err(failed)? == 0 && folder.owner()?.is_some() {
                return Err(failed(Error::new("it has lost its content").hint(DAMAGED)));
            }
            migrate(&mut db).map_err(failed)?;
        }
        Ok(Self { db, folder })
    }

    /// None unless there is a sound state that needs no migration.
    pub(crate) fn open_as_it_is(folder: StateFolder) -> Option<Self> {
        let db =
            connect(folder.has_database().then(|| Connection::open(folder.database()))?).ok()?;
        (version(&db).ok()? == MIGRATIONS.len()).then_some(Self { db, folder })
    }

    fn create(folder: StateFolder) -> Result<Self> {
        folder.create()?;
        let mut db = connect(Connection::open(folder.database()))?;
        migrate(&mut db).map(|()| Self { db, folder })
    }

    /// For reading: where nothing was ever stored, an empty state that leaves no trace.
    pub(crate) fn open_or_empty(folder: StateFolder) -> Result<Self> {
        if folder.has_database() { Self::open(folder) } else { Self::in_memory(folder) }
    }

    pub(crate) fn in_memory(folder: StateFolder) -> Result<Self> {
        let mut db = connect(Connection::open_in_memory())?;
        migrate(&mut db)?;
        Ok(Self { db, folder })
    }

    /// Do `work` in one transaction that is on the disk when this returns. Calls may nest.
    pub(crate) fn durably<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.db.is_autocommit() {
            return work();
        }
        self.db.execute_batch("PRAGMA synchronous = FULL")?;
        let result = self.atomically(work);
        self.db.execute_batch("PRAGMA synchronous = NORMAL")?;
        result
    }

    /// Do `work` in one transaction, which survives a crash of the process but not of the machine.
    pub(crate) fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.db.is_autocommit() {
            return work();
        }
        // rusqlite's own transactions compile these statements anew each time.
        self.execute("BEGIN IMMEDIATE", [])?;
        let _unless_committed = RollBack(&self.db);
        let value = work()?;
        self.execute("COMMIT", []).map(|_| value)
    }

    /// Do many reads under one lock, and on one state of the database. `work` must not write.
    pub(crate) fn reading<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _transaction =
            self.db.is_autocommit().then(|| self.db.unchecked_transaction()).transpose()?;
        work()
    }

    /// After a large write: else each wake-up would read all of it again, until the next write.
    pub(crate) fn empty_journal(&self) -> Result<()> {
        Ok(self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    pub(crate) fn installation(&self) -> Result<Installation> {
        Ok(self.setting("installation")?.unwrap_or_default())
    }

    /// The applied version of everything but the tasks.
    pub(crate) fn load_shared(&self) -> Result<Workspace> {
        Ok(Workspace::load(self.sources(&self.installation()?.shared)?, None)?)
    }

    pub(crate) fn set_installation(&self, installation: &Installation) -> Result<()> {
        if !installation.is_on_cluster() {
            self.close_mirrored()?;
        }
        self.set_setting("installation", installation)
    }

    /// Whether scheduler entries are known to lag behind the applied tasks.
    pub(crate) fn entries_lag(&self) -> Result<bool> {
        Ok(self.setting("entries_lag")?.unwrap_or_default())
    }

    pub(crate) fn set_entries_lag(&self, lag: bool) -> Result<()> {
        if lag == self.entries_lag()? { Ok(()) } else { self.set_setting("entries_lag", &lag) }
    }

    /// The latest commit of the upstream that is known to be applied.
    pub(crate) fn last_upstream(&self) -> Result<Option<String>> {
        self.setting("upstream")
    }

    pub(crate) fn set_last_upstream(&self, commit: &str) -> Result<()> {
        if self.last_upstream()?.as_deref() == Some(commit) {
            Ok(())
        } else {
            self.set_setting("upstream", &commit)
        }
    }

    fn setting<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let mut query = self.db.prepare_cached("SELECT value FROM settings WHERE key = ?")?;
        Ok(query.query_row([key], |row| row.get::<_, Json<T>>(0)).optional()?.map(|json| json.0))
    }

    fn set_setting(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.execute("REPLACE INTO settings VALUES (?, ?)", (key, Json(value))).map(drop)
    }

    fn execute(&self, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(params)?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    /// The first column of the first row, if there is one and it is not null.
    fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
    ) -> Result<Option<T>> {
        Ok(self.db.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional()?.flatten())
    }
}

struct RollBack<'a>(&'a Connection);

impl Drop for RollBack<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            self.0.execute_batch("ROLLBACK").ok();
        }
    }
}

fn connect(db: rusqlite::Result<Connection>) -> Result<Connection> {
    let db = db?;
    db.busy_timeout(Duration::from_secs(60))?;
    db.set_prepared_statement_cache_capacity(64);
    // A checkpoint on every close would cost each run an extra sync; small automatic ones do instead.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // Else a statement that a partial index might serve is compiled again for each value bound.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 128; PRAGMA journal_size_limit = 1048576")?;
    // Most pages are read once, and fresh memory for each costs more than reading a few again.
    db.execute_batch("PRAGMA cache_size = 64; PRAGMA cache_spill = 500")?;
    if cfg!(target_os = "macos") {
        // There a plain sync ends in the drive's cache.
        db.execute_batch("PRAGMA fullfsync = ON")?;
    }
    Ok(db)
}

fn version(db: &Connection) -> Result<usize> {
    Ok(db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

fn migrate(db: &mut Connection) -> Result<()> {
    if version(db)? > MIGRATIONS.len() {
        return Err(Error::new("it was written by a newer runner").hint("upgrade this runner"));
    }
    db.pragma_update(None, "journal_mode", "WAL")?;
    Migrations::from_slice(MIGRATIONS).to_latest(db).context(|| "cannot bring it up to date")
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let failure = Self::new(format!("database error: {error}"));
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => failure.hint(DAMAGED),
            Some(ErrorCode::DiskFull) => failure.hint("free some disk space"),
            _ => failure,
        }
    }
}

impl StateFolder {
    fn create(&self) -> Result<()> {
        paths::create_private_dir(&self.logs())?;
        paths::create_private_dir(&self.path().join("locks"))?;
        // SQLite gives its side files the mode of this one.
        paths::open_private(&self.database()).map(drop)
    }
}
