//! The rows on disk, in SQLite.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow::ipc::{CompressionType, MetadataVersion};
use foldhash::HashSet;
use itertools::Itertools;
use lakemill_metastore::{Metastore, TableId};
use rusqlite::{Connection, Params};

use crate::index::sequences;
use crate::{Error, OnlineTable, Result, Write};

const FORMAT_VERSION: u32 = 1;
/// Runs are merged up to this many rows.
const RUN_ROWS: i64 = 1 << 16;
/// Merging fewer is not worth a write.
const LEAST_RUNS_MERGED: usize = 32;
const MAX_REJECTS_KEPT: i64 = 100_000;

/// Of one partition. In a write, the counts are those that it adds.
#[derive(Clone, Debug, Default)]
pub struct StreamPosition {
    pub stream: String,
    pub partition: i32,
    pub next_offset: i64,
    pub rows: i64,
    pub rejected: i64,
}

#[derive(Clone, Debug)]
pub struct Rejected {
    pub partition: i32,
    pub offset: i64,
    pub error: String,
    pub message: Vec<u8>,
}

const STREAM_END: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

pub(crate) fn to_ipc(batch: &RecordBatch) -> Result<Vec<u8>> {
    // A view would bring along the whole of every buffer that it shares.
    let own = batch.columns().iter().map(|column| match (column.as_string_view_opt(), column.as_binary_view_opt()) {
        (Some(texts), _) => Arc::new(texts.gc()) as Arc<dyn Array>,
        (_, Some(bytes)) => Arc::new(bytes.gc()),
        _ => Arc::clone(column),
    });
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?
        .try_with_compression((batch.num_rows() > 1000).then_some(CompressionType::LZ4_FRAME))?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options)?;
    writer.write(&RecordBatch::try_new(batch.schema(), own.collect())?)?;
    let mut bytes = writer.into_inner()?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub(crate) fn from_ipc(bytes: &[u8]) -> Result<RecordBatch> {
    // A run without a checksum ends where its Arrow stream does.
    let is_sound = bytes.ends_with(&STREAM_END)
        || bytes.split_last_chunk().is_some_and(|(stream, sum)| crc32fast::hash(stream).to_le_bytes() == *sum);
    if !is_sound {
        return Err(Error("the online store is damaged: the checksum of some rows is wrong".into()));
    }
    Ok(StreamReader::try_new(bytes, None)?.next().ok_or_else(|| Error("online store: a run is empty".into()))??)
}

pub(crate) struct Log(Connection);

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if !(0..=FORMAT_VERSION).contains(&version) {
            return Err(Error(format!("the online store has format version {version}; upgrade Lakemill")));
        }
        connection.execute_batch(
            "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864",
        )?;
        if version == 0 {
            connection.execute_batch(concat!("BEGIN;", include_str!("log.sql"), "COMMIT"))?;
        }
        Ok(Self(connection))
    }

    pub fn checkpoint(&self) -> Result<()> {
        Ok(self.0.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
    }

    /// Reads all of the file, which another process may have open.
    pub fn check(path: &Path) -> Result<()> {
        let file = lakemill_metastore::Frozen::open(path)?;
        file.faults()?.pop().map_or(Ok(()), |fault| Err(Error(fault)))?;
        let mut runs = file.connection().prepare("SELECT data FROM runs")?;
        runs.query_and_then([], |row| from_ipc(&row.get::<_, Vec<u8>>(0)?))?.try_for_each(|run| run.map(drop))
    }

    /// On disk when it returns.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.0.unchecked_transaction()?;
        let outcome = work()?;
        // SQLite would go on writing to a file that has been deleted.
        if let Some(path) = self.0.path().filter(|path| !Path::new(path).exists()) {
            return Err(Error(format!("{path} has been moved or deleted")));
        }
        Ok(transaction.commit().map(|()| outcome)?)
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        Ok(self.0.prepare_cached(sql)?.execute(params).map(drop)?)
    }

    fn rows<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&rusqlite::Row) -> Result<T>) -> Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }

    pub fn tables(&self) -> Result<Vec<TableId>> {
        self.rows("SELECT DISTINCT table_id FROM runs", [], |row| Ok(TableId::stored(row.get(0)?)))
    }

    pub fn last_sequence(&self) -> Result<i64> {
        let sql =
            "SELECT max(coalesce((SELECT max(last) FROM runs), 0), coalesce((SELECT max(sequence) FROM removed), 0))";
        Ok(self.0.query_one(sql, [], |row| row.get(0))?)
    }

    pub fn append(&self, table: &TableId, rows: &RecordBatch) -> Result<()> {
        for start in (0..rows.num_rows()).step_by(RUN_ROWS as usize) {
            let run = rows.slice(start, (rows.num_rows() - start).min(RUN_ROWS as usize));
            let numbers = sequences(&run);
            let values = (table.as_str(), numbers[0], numbers[numbers.len() - 1], numbers.len() as i64, to_ipc(&run)?);
            self.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", values)?;
        }
        Ok(())
    }

    pub fn remove(&self, table: &TableId, rows: &RecordBatch) -> Result<()> {
        sequences(rows).iter().try_for_each(|sequence| {
            self.execute("INSERT OR IGNORE INTO removed VALUES (?, ?)", (table.as_str(), sequence))
        })
    }

    pub fn clear(&self, table: &TableId, [first, last]: [i64; 2]) -> Result<()> {
        self.execute("DELETE FROM runs WHERE table_id = ? AND first BETWEEN ? AND ?", (table.as_str(), first, last))?;
        self.execute(
            "DELETE FROM removed WHERE table_id = ? AND sequence BETWEEN ? AND ?",
            (table.as_str(), first, last),
        )
    }

    /// The rows that are left of the runs that begin in this range, in order.
    pub fn read(
        &self,
        table: &TableId,
        [first, last]: [i64; 2],
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let (sql, range) = (
            "SELECT sequence FROM removed WHERE table_id = ? AND sequence BETWEEN ? AND ?",
            (table.as_str(), first, last),
        );
        let removed: HashSet<i64> = self.rows(sql, range, |row| Ok(row.get(0)?))?.into_iter().collect();
        let read = |row: &rusqlite::Row| {
            let run = from_ipc(&row.get::<_, Vec<u8>>(0)?)?;
            each(filter_record_batch(
                &run,
                &sequences(&run).iter().map(|own| Some(!removed.contains(own))).collect::<BooleanArray>(),
            )?)
        };
        self.rows("SELECT data FROM runs WHERE table_id = ? AND first BETWEEN ? AND ? ORDER BY first", range, read)
            .map(drop)
    }

    /// Rewrites one stretch of runs that are many and small, or largely removed. False if there is none.
    pub fn compact(&self, table: &TableId, rows: &OnlineTable) -> Result<bool> {
        let sql = "SELECT first, last, rows, (SELECT count(*) FROM removed WHERE table_id = ?1 AND sequence BETWEEN first AND last)
                   FROM runs WHERE table_id = ?1 ORDER BY first";
        let runs: Vec<[i64; 4]> =
            self.rows(sql, [table.as_str()], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))?;
        let mut held = runs.first().map_or(0, |run| run[2]);
        let stretches = runs.chunk_by(|_, next| {
            let fits = held + next[2] <= RUN_ROWS;
            held = if fits { held + next[2] } else { next[2] };
            fits
        });
        let total = |stretch: &[[i64; 4]], field: usize| stretch.iter().map(|run| run[field]).sum::<i64>();
        let is_worth =
            |stretch: &&[[i64; 4]]| stretch.len() >= LEAST_RUNS_MERGED || total(stretch, 3) * 4 >= total(stretch, 2);
        let Some(stretch) = { stretches }.find(is_worth) else {
            return Ok(self.0.execute_batch("PRAGMA incremental_vacuum").map(|()| false)?);
        };
        let (range, mut kept) = ([stretch[0][0], stretch[stretch.len() - 1][1]], Vec::new());
        self.read(table, range, |run| rows.conform(&run).map(|run| kept.push(run)))?;
        self.transaction(|| {
            self.clear(table, range).and_then(|()| self.append(table, &concat_batches(&rows.schema, &kept)?))
        })
        .map(|()| true)
    }

    pub fn prepare(&self, commit: &str, write: &Write) -> Result<()> {
        let put = |clears: bool, deletes: bool, rows: Option<&RecordBatch>| {
            let values = (
                commit,
                write.table.id.as_str(),
                clears,
                write.skips_duplicates,
                deletes,
                rows.map(to_ipc).transpose()?,
            );
            self.execute("INSERT INTO prepared VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
        };
        put(write.clears, false, None)?;
        write.deleted.iter().try_for_each(|rows| put(false, true, Some(rows)))?;
        write.inserted.iter().try_for_each(|rows| put(false, false, Some(rows)))
    }

    pub fn prepared_commits(&self) -> Result<Vec<String>> {
        self.rows("SELECT commit_id FROM prepared GROUP BY 1 ORDER BY min(id)", [], |row| Ok(row.get(0)?))
    }

    pub fn prepared_writes(&self, commit: &str, metastore: &Metastore) -> Result<Vec<Write>> {
        let (sql, mut writes) = (
            "SELECT table_id, clears, skips_duplicates, deletes, data FROM prepared WHERE commit_id = ? ORDER BY id",
            Vec::new(),
        );
        let read = |row: &rusqlite::Row| {
            let Some((table, _)) = metastore.read()?.table_by_id(&TableId::stored(row.get(0)?))? else { return Ok(()) };
            match (row.get::<_, Option<Vec<u8>>>(4)?, writes.last_mut()) {
                (Some(data), Some(Write { deleted, inserted, .. })) => {
                    if row.get(3)? { deleted } else { inserted }.push(from_ipc(&data)?)
                }
                _ => writes.push(Write {
                    clears: row.get(1)?,
                    skips_duplicates: row.get(2)?,
                    ..Write::insert(table, Vec::new())
                }),
            }
            Ok(())
        };
        self.rows(sql, [commit], read).map(|_| writes)
    }

    pub fn forget_prepared(&self, commit: &str) -> Result<()> {
        self.execute("DELETE FROM prepared WHERE commit_id = ?", [commit])
    }

    pub fn advance(&self, (position, rejected): &(StreamPosition, Vec<Rejected>)) -> Result<()> {
        let StreamPosition { stream, partition, next_offset, rows, .. } = position;
        let sql = "INSERT INTO stream_positions VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT DO UPDATE SET next_offset = ?3, rows = rows + ?4, rejected = rejected + ?5";
        self.execute(sql, (stream, partition, next_offset, rows, rejected.len() as i64))?;
        for Rejected { partition, offset, error, message } in rejected {
            self.execute(
                "INSERT OR REPLACE INTO rejected_messages VALUES (?, ?, ?, ?, ?)",
                (stream, partition, offset, error, message),
            )?;
            self.execute("DELETE FROM rejected_messages WHERE rowid <= last_insert_rowid() - ?", [MAX_REJECTS_KEPT])?;
        }
        Ok(())
    }

    pub fn positions(&self, stream: &str) -> Result<Vec<StreamPosition>> {
        self.rows(
            "SELECT partition, next_offset, rows, rejected FROM stream_positions WHERE stream = ?",
            [stream],
            |row| {
                Ok(StreamPosition {
                    stream: stream.to_owned(),
                    partition: row.get(0)?,
                    next_offset: row.get(1)?,
                    rows: row.get(2)?,
                    rejected: row.get(3)?,
                })
            },
        )
    }

    pub fn rejected(&self, stream: &str) -> Result<Vec<Rejected>> {
        self.rows(
            "SELECT partition, offset, error, message FROM rejected_messages WHERE stream = ? ORDER BY 1, 2",
            [stream],
            |row| {
                Ok(Rejected { partition: row.get(0)?, offset: row.get(1)?, error: row.get(2)?, message: row.get(3)? })
            },
        )
    }

    pub fn retain_streams(&self, streams: &[String]) -> Result<()> {
        let known =
            self.rows("SELECT DISTINCT stream FROM stream_positions", [], |row| Ok(row.get::<_, String>(0)?))?;
        for (stream, table) in known
            .iter()
            .filter(|own| !streams.contains(own))
            .cartesian_product(["rejected_messages", "stream_positions"])
        {
            self.execute(&format!("DELETE FROM {table} WHERE stream = ?"), [stream])?;
        }
        Ok(())
    }
}
