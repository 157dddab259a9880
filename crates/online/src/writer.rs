//! The one thread that changes the store.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use arrow::array::{Array, RecordBatch};
use itertools::Itertools;
use lakemill_metastore::{Metastore, Table};
use tokio::sync::oneshot;

use crate::index::SEQUENCES_PER_MS;
use crate::log::Log;
use crate::store::Shared;
use crate::table::ROWS_AT_ONCE;
use crate::{Error, OnlineTable, Result, Write};

const UPKEEP_EVERY: Duration = Duration::from_secs(30);
const MAX_GROUP: usize = 1024;
pub(crate) const ALL: [i64; 2] = [i64::MIN, i64::MAX];

/// Is told how many rows were inserted.
type Answer = oneshot::Sender<Result<u64>>;

pub(crate) enum Command {
    Write(Box<Write>, Answer),
    Call(Box<dyn FnOnce(&mut Writer) + Send>),
}

pub(crate) struct Writer {
    pub shared: Arc<Shared>,
    pub log: Log,
    pub metastore: Metastore,
    pub memory_limit: usize,
    pub last_sequence: i64,
}

/// A write whose rows have their sequence numbers.
struct Numbered(Write);

pub(crate) fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

impl Writer {
    pub fn serve(mut self, commands: &Receiver<Command>) {
        let (mut next, mut upkeep_at) = (None, Instant::now() + UPKEEP_EVERY);
        loop {
            if Instant::now() >= upkeep_at {
                // Whatever fails here is tried again, and a write that meets the same fault reports it.
                let has_more = self.keep_up().unwrap_or(false);
                upkeep_at = Instant::now() + if has_more { Duration::from_millis(100) } else { UPKEEP_EVERY };
            }
            match next
                .take()
                .map_or_else(|| commands.recv_timeout(upkeep_at.saturating_duration_since(Instant::now())), Ok)
            {
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Command::Call(call)) => call(&mut self),
                Ok(Command::Write(write, answer)) => {
                    let mut group = vec![(*write, answer)];
                    while group.len() < MAX_GROUP
                        && next.is_none()
                        && let Ok(command) = commands.try_recv()
                    {
                        match command {
                            // One that looks for duplicates must see those before it.
                            Command::Write(write, answer) if !write.skips_duplicates => group.push((*write, answer)),
                            other => next = Some(other),
                        }
                    }
                    self.write_group(group);
                }
            }
        }
    }

    fn write_group(&mut self, group: Vec<(Write, Answer)>) {
        let (mut accepted, mut answers, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (write, answer) in group {
            match self.make_room(&write, bytes).and_then(|needed| Ok((needed, self.number(write)?))) {
                Ok((needed, numbered)) => {
                    bytes += needed;
                    answers.push((answer, numbered.0.inserted.iter().map(|rows| rows.num_rows() as u64).sum()));
                    accepted.push(numbered);
                }
                Err(refusal) => drop(answer.send(Err(refusal))),
            }
        }
        let outcome = self.store(&accepted, |_| Ok(()));
        answers.into_iter().for_each(|(answer, rows)| drop(answer.send(outcome.clone().map(|()| rows))));
    }

    /// About how many bytes the write adds, unless that and `promised` would pass the limit.
    pub fn make_room(&mut self, write: &Write, promised: usize) -> Result<usize> {
        let table = self.load(&write.table)?;
        let size = |column: &Arc<dyn Array>| match arrow::array::AsArray::as_string_view_opt(column) {
            Some(texts) => texts.lengths().map(|length| length as usize + 1).sum(),
            None => column.to_data().get_slice_memory_size().unwrap_or(0),
        };
        let needed =
            write.inserted.iter().flat_map(RecordBatch::columns).map(size).sum::<usize>() * table.indexes.len();
        let held = self.shared.bytes() - if write.clears { table.bytes() } else { 0 };
        if needed > 0 && held + promised + needed > self.memory_limit {
            let (held, limit) = (held >> 20, self.memory_limit >> 20);
            return Err(Error(format!(
                "the online store holds {held} MB, and these rows would take it past its {limit} MB; delete rows, shorten TTLs, or raise lakemill.online_memory_limit"
            )));
        }
        Ok(needed)
    }

    fn number(&mut self, mut write: Write) -> Result<Numbered> {
        let table = self.load(&write.table)?;
        self.last_sequence = self.last_sequence.max(now() * SEQUENCES_PER_MS);
        for rows in &mut write.inserted {
            let first = self.last_sequence + 1;
            self.last_sequence += rows.num_rows() as i64;
            *rows = table.numbered(rows.columns(), (first..=self.last_sequence).collect_vec().into())?;
        }
        if write.skips_duplicates {
            write.inserted = vec![table.without_duplicates(&write.table.definition, &write.inserted, now())?];
        }
        Ok(Numbered(write))
    }

    /// To disk, together with what `also` writes, and then to memory.
    fn store(&mut self, writes: &[Numbered], also: impl FnOnce(&Log) -> Result<()>) -> Result<()> {
        let log = &self.log;
        log.transaction(|| {
            for Numbered(write) in writes {
                let id = &write.table.id;
                write.clears.then(|| log.clear(id, ALL)).transpose()?;
                write.deleted.iter().try_for_each(|rows| log.remove(id, rows))?;
                write.inserted.iter().try_for_each(|rows| log.append(id, rows))?;
                write.stream.iter().try_for_each(|progress| log.advance(progress))?;
            }
            also(log)
        })?;
        for Numbered(write) in writes {
            // A later write of the group may have brought a new index or column.
            let Some(table) = self.shared.tables.read().get(&write.table.id).cloned() else { continue };
            let applied =
                write.inserted.iter().map(|rows| table.conform(rows)).try_collect().and_then(|inserted: Vec<_>| {
                    write.deleted.iter().try_for_each(|rows| table.remove(rows))?;
                    if write.clears { table.replace_all(&inserted) } else { table.insert(&inserted) }
                });
            // Memory no longer agrees with the disk, so it is read again.
            applied.inspect_err(|_| self.unload(&write.table.id))?;
        }
        Ok(())
    }

    pub fn write_now(&mut self, writes: Vec<Write>, also: impl FnOnce(&Log) -> Result<()>) -> Result<()> {
        let numbered: Vec<_> = writes.into_iter().map(|write| self.number(write)).try_collect()?;
        self.store(&numbered, also)
    }

    /// Stores what was prepared under this id if the metastore says that it committed, and else forgets it.
    pub fn settle(&mut self, commit: &str) -> Result<()> {
        if !self.metastore.read()?.has_online_commit(commit)? {
            return self.log.forget_prepared(commit);
        }
        self.write_now(self.log.prepared_writes(commit, &self.metastore)?, |log| log.forget_prepared(commit))?;
        Ok(self.metastore.write(|writer| writer.remove_online_commit(commit))?)
    }

    /// Reads from disk whatever this definition needs that is not in memory.
    pub fn load(&mut self, table: &Table) -> Result<Arc<OnlineTable>> {
        let present = self.shared.tables.read().get(&table.id).cloned();
        if let Some(present) = present.as_ref().filter(|present| present.serves(&table.definition)) {
            return Ok(Arc::clone(present));
        }
        let mut fresh = OnlineTable::new(&table.definition);
        let kept = present.filter(|present| present.schema.fields().len() >= fresh.schema.fields().len());
        if let Some(kept) = &kept {
            let missing =
                crate::table::indexes_of(&table.definition).into_iter().filter(|index| kept.index(index).is_err());
            let missing = missing.unique_by(|index| (index.keys.clone(), index.time));
            fresh = OnlineTable {
                indexes: missing.map(|index| Arc::new(crate::OnlineIndex::new(&index, &kept.schema))).collect(),
                ..(**kept).clone()
            };
        }
        let (mut held, mut rows) = (Vec::new(), 0);
        self.log.read(&table.id, ALL, |run| {
            rows += run.num_rows();
            held.push(fresh.conform(&run)?);
            if rows >= ROWS_AT_ONCE {
                rows = 0;
                fresh.insert(&std::mem::take(&mut held))?;
            }
            Ok(())
        })?;
        fresh.insert(&held)?;
        fresh.indexes.extend(kept.iter().flat_map(|kept| kept.indexes.iter().cloned()));
        Ok(self.publish(table, fresh))
    }

    pub fn publish(&self, table: &Table, rows: OnlineTable) -> Arc<OnlineTable> {
        let rows = Arc::new(rows);
        let replaced = self.shared.tables.write().insert(table.id.clone(), Arc::clone(&rows));
        self.shared.generation.fetch_add(replaced.is_some().into(), SeqCst);
        rows
    }

    pub fn unload(&self, table: &lakemill_metastore::TableId) {
        let removed = self.shared.tables.write().remove(table);
        self.shared.generation.fetch_add(removed.is_some().into(), SeqCst);
    }
}
