//! The store as its users see it.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use lakemill_metastore::{Metastore, Table, TableId};
use parking_lot::RwLock;
use tokio::sync::oneshot;

use crate::log::Log;
use crate::writer::{Command, Writer};
use crate::{Error, OnlineTable, Rejected, Result, StreamPosition, Write};

const FILE: &str = "online.db";
/// Tells a store that has been lost from one that was never made.
const MADE: &str = "online.made";
const LOCK_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Shared {
    pub tables: RwLock<HashMap<TableId, Arc<OnlineTable>>>,
    pub generation: AtomicU64,
}

impl Shared {
    pub fn bytes(&self) -> usize {
        self.tables.read().values().map(|table| table.bytes()).sum()
    }
}

/// One process at a time has a home's store open.
pub struct Store {
    shared: Arc<Shared>,
    commands: mpsc::Sender<Command>,
}

fn stopped<T>(_: T) -> Error {
    Error("the online store has stopped".into())
}

impl Store {
    pub fn exists(home: &Path) -> bool {
        home.join(FILE).exists() || home.join(MADE).exists()
    }

    fn require_present(home: &Path) -> Result<()> {
        match home.join(MADE).exists() && !home.join(FILE).metadata().is_ok_and(|file| file.len() > 0) {
            true => Err(Error(format!(
                "{} is missing or empty; put it back, or remove {MADE} to start without online rows",
                home.join(FILE).display()
            ))),
            false => Ok(()),
        }
    }

    /// Fails with the first fault of the home's store.
    pub fn check(home: &Path) -> Result<()> {
        let path = home.join(FILE);
        Self::require_present(home)?;
        path.exists()
            .then(|| Log::check(&path))
            .transpose()
            .map(drop)
            .map_err(|fault| Error(format!("{}: {fault}", path.display())))
    }

    pub async fn checkpoint(&self) -> Result<()> {
        self.call(|writer| writer.log.checkpoint()).await
    }

    /// Blocks while another process has it open, for a time.
    pub fn open(home: &Path, metastore: Metastore, memory_limit: usize) -> Result<Self> {
        let (lock, started) = (File::create(home.join("online.lock"))?, Instant::now());
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock if started.elapsed() < LOCK_WAIT => {
                    std::thread::sleep(Duration::from_millis(10))
                }
                TryLockError::WouldBlock => {
                    return Err(Error(
                        "another process holds the online rows; several can share them through `lakemill serve`".into(),
                    ));
                }
                TryLockError::Error(error) => return Err(error.into()),
            }
        }
        Self::require_present(home)?;
        let (log, shared, (commands, queue)) =
            (Log::open(&home.join(FILE))?, Arc::<Shared>::default(), mpsc::channel());
        File::create(home.join(MADE))?;
        let mut writer =
            Writer { shared: Arc::clone(&shared), last_sequence: log.last_sequence()?, log, metastore, memory_limit };
        writer.log.prepared_commits()?.iter().try_for_each(|commit| writer.settle(commit))?;
        std::thread::Builder::new().name("online store".to_owned()).spawn(move || {
            writer.serve(&queue);
            drop(lock);
        })?;
        Ok(Self { shared, commands })
    }

    pub(crate) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.commands.send(Command::Call(Box::new(|writer| drop(answer.send(work(writer)))))).map_err(stopped)?;
        answered.await.map_err(stopped)?
    }

    /// With this definition's indexes. It follows later writes until [`Self::generation`] changes.
    pub async fn table(&self, table: &Table) -> Result<Arc<OnlineTable>> {
        let (loaded, table) = (
            self.shared.tables.read().get(&table.id).filter(|rows| rows.serves(&table.definition)).cloned(),
            table.clone(),
        );
        match loaded {
            Some(rows) => Ok(rows),
            None => self.call(move |writer| writer.load(&table)).await,
        }
    }

    pub fn generation(&self) -> u64 {
        self.shared.generation.load(SeqCst)
    }

    /// What the rows and their keys take in memory.
    pub fn bytes(&self) -> usize {
        self.shared.bytes()
    }

    /// On disk, and visible to readers, when it returns. Gives the number of rows inserted.
    pub async fn write(&self, write: Write) -> Result<u64> {
        let (answer, answered) = oneshot::channel();
        self.commands.send(Command::Write(Box::new(write), answer)).map_err(stopped)?;
        answered.await.map_err(stopped)?
    }

    /// Puts writes on disk that count only once the metastore has committed this id. [`Self::settle`] must follow;
    /// after a kill, the next opening does it.
    pub async fn prepare(&self, commit: String, writes: Vec<Write>) -> Result<()> {
        self.call(move |writer| {
            writes
                .iter()
                .try_fold(0, |promised, write| writer.make_room(write, promised).map(|needed| promised + needed))?;
            writer.log.transaction(|| writes.iter().try_for_each(|write| writer.log.prepare(&commit, write)))
        })
        .await
    }

    pub async fn settle(&self, commit: String) -> Result<()> {
        self.call(move |writer| writer.settle(&commit)).await
    }

    pub async fn tables_with_rows(&self) -> Result<Vec<TableId>> {
        self.call(|writer| writer.log.tables()).await
    }

    /// Of a table that has no rows, so that its columns may change.
    pub async fn forget(&self, table: TableId) -> Result<()> {
        self.call(move |writer| {
            writer.log.transaction(|| writer.log.clear(&table, crate::writer::ALL)).map(|()| writer.unload(&table))
        })
        .await
    }

    pub async fn stream_positions(&self, stream: String) -> Result<Vec<StreamPosition>> {
        self.call(move |writer| writer.log.positions(&stream)).await
    }

    pub async fn rejected_messages(&self, stream: String) -> Result<Vec<Rejected>> {
        self.call(move |writer| writer.log.rejected(&stream)).await
    }
}
