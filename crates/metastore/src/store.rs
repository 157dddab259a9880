//! The SQLite file: opening, migrating, and reading or writing in one transaction.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};

use crate::{Error, Result};

/// Entry `n` takes a home from format version `n` to `n + 1`. A released entry never changes.
const MIGRATIONS: &[&str] = &[
    concat!(
        include_str!("migrations/001_catalog.sql"),
        include_str!("migrations/001_workspace.sql"),
        include_str!("migrations/001_runs.sql"),
        include_str!("migrations/001_users.sql")
    ),
    include_str!("migrations/002_reuse.sql"),
];

pub const FORMAT_VERSION: usize = MIGRATIONS.len();

/// Writers hold the lock for milliseconds; this long a wait means that one of them is stuck.
const LOCK_WAIT: Duration = Duration::from_secs(60);

/// Each process that finds itself alone reads the whole write-ahead log, so it is kept short.
const LOG_BYTES: u64 = 1 << 20;

const MAX_IDLE_CONNECTIONS: usize = 64;

/// Further writes that commit together with a transaction's, such as a task's success.
pub type Record = Box<dyn FnOnce(&Writer) -> Result<()> + Send>;

/// A home's metastore. Clones share connections; any number of processes may open the same file.
#[derive(Clone)]
pub struct Metastore {
    shared: Arc<Shared>,
}

struct Shared {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    /// SQLite makes writers poll for its lock. Those of one process queue here instead.
    writing: Mutex<()>,
    commits: AtomicU64,
}

/// One consistent snapshot, held until it is dropped.
pub struct Reader {
    connection: Option<Connection>,
    shared: Arc<Shared>,
}

/// The only writer of the moment. It reads its own writes through [`Reader`]'s methods.
pub struct Writer(Reader);

impl Metastore {
    /// Opens the file, creating or migrating it if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let store = Self {
            shared: Arc::new(Shared {
                path: path.to_owned(),
                idle: Mutex::default(),
                writing: Mutex::default(),
                commits: AtomicU64::new(0),
            }),
        };
        // Its first call fixes the time that it counts from.
        crate::cautious_now();
        if store.read()?.format_version()? < FORMAT_VERSION {
            store.migrate()?;
        }
        Ok(store)
    }

    /// How many this process has made. While it stays the same, only other processes can have changed anything.
    pub fn commits(&self) -> u64 {
        self.shared.commits.load(Ordering::SeqCst)
    }

    pub fn read(&self) -> Result<Reader> {
        self.begin("BEGIN")
    }

    /// Runs `work` as one transaction, which is on disk when this returns `Ok`.
    pub fn write<T, E: From<Error>>(&self, work: impl FnOnce(&Writer) -> Result<T, E>) -> Result<T, E> {
        let _turn = self.shared.writing.lock();
        let writer = Writer(self.begin("BEGIN IMMEDIATE")?);
        let outcome = work(&writer)?;
        // SQLite would go on writing to a file that has been deleted.
        if !self.shared.path.exists() {
            return Err(Error::Vanished(self.shared.path.clone()).into());
        }
        writer.sql().execute_batch("COMMIT").map_err(Error::from)?;
        self.shared.commits.fetch_add(1, Ordering::SeqCst);
        // The commit stands whatever becomes of this, and the next one tries again.
        self.shorten_log(writer.sql()).ok();
        Ok(outcome)
    }

    /// Empties the write-ahead log, unless a reader still needs it.
    pub fn checkpoint(&self) -> Result<()> {
        Ok(empty_log(&self.connect()?)?)
    }

    /// SQLite's own checkpoints leave the log to be reused by a later commit of the same process. Under a
    /// series of short processes it would grow without end.
    fn shorten_log(&self, connection: &Connection) -> rusqlite::Result<()> {
        let mut log = self.shared.path.clone().into_os_string();
        log.push("-wal");
        if !std::fs::metadata(log).is_ok_and(|log| log.len() > LOG_BYTES) {
            return Ok(());
        }
        empty_log(connection)
    }

    fn begin(&self, statement: &str) -> Result<Reader> {
        let idle = self.shared.idle.lock().pop();
        let connection = idle.map_or_else(|| self.connect(), Ok)?;
        connection.execute_batch(statement)?;
        Ok(Reader { connection: Some(connection), shared: self.shared.clone() })
    }

    fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(&self.shared.path)?;
        connection.busy_timeout(LOCK_WAIT)?;
        connection.set_prepared_statement_cache_capacity(64);
        // A checkpoint at every exit would cost each short command two more syncs.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection
            .execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA wal_autocheckpoint = 0")?;
        Ok(connection)
    }

    fn migrate(&self) -> Result<()> {
        // SQLite does not wait for the lock that this switch needs, and two first uses may meet here.
        let (connection, started) = (self.connect()?, Instant::now());
        while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || started.elapsed() > LOCK_WAIT {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        self.write(|writer| {
            for migration in &MIGRATIONS[writer.format_version()?..] {
                writer.sql().execute_batch(migration)?;
            }
            Ok(writer.sql().pragma_update(None, "user_version", FORMAT_VERSION as i64)?)
        })
    }
}

fn empty_log(connection: &Connection) -> rusqlite::Result<()> {
    // A reader may hold its snapshot for hours.
    connection.busy_timeout(Duration::ZERO)?;
    let outcome = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
    connection.busy_timeout(LOCK_WAIT).and(outcome)
}

impl Reader {
    pub(crate) fn sql(&self) -> &Connection {
        self.connection.as_ref().unwrap_or_else(|| unreachable!("only drop takes the connection"))
    }

    fn format_version(&self) -> Result<usize> {
        let found = self.sql().pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
        if found > FORMAT_VERSION {
            return Err(Error::TooNew { found, supported: FORMAT_VERSION });
        }
        Ok(found)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take()
            && (connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok())
        {
            let mut idle = self.shared.idle.lock();
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push(connection);
            }
        }
    }
}

impl std::ops::Deref for Writer {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.0
    }
}
