//! The single commit point: check for conflicts, then record everything at once.

use lakemill_types::fold;
use rusqlite::{ErrorCode, params};

use crate::catalog::TableRow;
use crate::transaction::Staged;
use crate::{DataFile, Definition, Error, Fate, Result, Table, Transaction, Writer};

/// What a commit did to one table.
#[derive(Debug)]
pub struct Committed {
    /// At its new version.
    pub table: Table,
    pub fate: Fate,
    /// Its definition before; `None` if it is new or was undropped.
    pub previous: Option<Definition>,
    pub operation: String,
    pub added: Vec<DataFile>,
    pub removed: Vec<DataFile>,
    /// False if rows only moved between files.
    pub changes_rows: bool,
}

impl Transaction {
    /// Commits at time `now`, together with whatever `also` writes. A conflict leaves no trace.
    pub fn commit<T, E: From<Error>>(
        mut self,
        now: i64,
        also: impl FnOnce(&Writer, Vec<Committed>) -> Result<T, E>,
    ) -> Result<T, E> {
        let tables: Vec<_> = std::mem::take(&mut self.tables).into_values().collect();
        self.store.clone().write(move |writer| {
            let current = self.check(writer, &tables)?;
            let Self { databases, entries, session, .. } = self;
            // Renames and DROP with CREATE pass names around: free them all before any is taken.
            for staged in tables.iter().filter(|staged| staged.claims_all) {
                writer.execute("UPDATE tables SET dropped_at = ? WHERE id = ?", (now, staged.table.id.as_str()))?;
            }
            let committed = (tables.into_iter().zip(current))
                .map(|(staged, current)| writer.record_table(staged, current, &session, now))
                .collect::<Result<Vec<_>>>()?;
            for (key, database) in databases {
                match database {
                    Some(database) => {
                        let definition = serde_json::to_string(&database).map_err(Error::from)?;
                        writer.execute("INSERT OR REPLACE INTO databases VALUES (?, ?)", (key, definition))?;
                    }
                    None => writer.remove_database(&key)?,
                }
            }
            for ((kind, database, key), record) in entries {
                writer.execute(
                    "DELETE FROM entries WHERE kind = ? AND database_key = ? AND key = ?",
                    (kind, &database, &key),
                )?;
                if let Some(record) = record {
                    writer.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (kind, database, key, record))?;
                }
            }
            for change in committed.iter().filter(|change| change.fate == Fate::Live) {
                let database = &change.table.definition.database;
                writer.database(&fold(database))?.ok_or_else(|| Error::Conflict(format!("database {database}")))?;
            }
            also(writer, committed)
        })
    }

    /// Each table's row as it is now, unless a commit since the snapshot conflicts.
    fn check(&self, writer: &Writer, tables: &[Staged]) -> Result<Vec<Option<TableRow>>> {
        for key in self.databases.keys() {
            if writer.database(key)? != self.snapshot.database(key)? {
                return Err(Error::Conflict(format!("database {key}")));
            }
        }
        for key in self.entries.keys() {
            if writer.entry(key)? != self.snapshot.entry(key)? {
                return Err(Error::Conflict(format!("{} {}", key.0, key.2)));
            }
        }
        let check_table = |staged: &Staged| {
            let Some(base) = &staged.base else { return Ok(None) };
            let (id, version) = (&base.table.id, base.table.version);
            let conflict = || Error::Conflict(base.table.definition.to_string());
            let current = writer.table_row(id)?.ok_or_else(conflict)?;
            if current.table.version == version {
                return Ok(Some(current));
            }
            if staged.claims_all || current.dropped != base.dropped || current.defined_in > version {
                return Err(conflict());
            }
            if current.next_position != base.next_position && staged.has_fixed_positions() {
                return Err(conflict());
            }
            for name in &staged.claimed_partitions {
                if self.snapshot.partition(id, name)? != writer.partition(id, name)? {
                    return Err(conflict());
                }
            }
            for (name, partition) in &staged.partitions {
                let (then, now) = (self.snapshot.partition(id, name)?, writer.partition(id, name)?);
                if then != now && now.is_some_and(|(now, _)| Some(now) != *partition) {
                    return Err(conflict());
                }
            }
            Ok(Some(current))
        };
        tables.iter().map(check_table).collect()
    }
}

impl Writer {
    pub(crate) fn execute(&self, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
        Ok(self.sql().prepare_cached(sql)?.execute(params)?)
    }

    fn remove_database(&self, key: &str) -> Result<()> {
        if !self.table_rows("database_key = ? AND dropped_at IS NULL AND session = ''", [key])?.is_empty() {
            return Err(Error::Conflict(format!("database {key}")));
        }
        self.execute("DELETE FROM entries WHERE database_key = ?", [key])?;
        self.execute("DELETE FROM databases WHERE key = ?", [key]).map(drop)
    }

    fn record_table(&self, staged: Staged, current: Option<TableRow>, session: &str, now: i64) -> Result<Committed> {
        let Staged { base, mut table, fate, operations, claims_all, partitions, added, removed, next_position, .. } =
            staged;
        table.version = current.as_ref().map_or(0, |row| row.table.version + 1);
        let (id, version, conflict) =
            (table.id.as_str(), table.version, || Error::Conflict(table.definition.to_string()));
        // Inserts that committed since the snapshot come first in insertion order.
        let shift = current.as_ref().zip(base).map_or(0, |(now, then)| now.next_position - then.next_position);
        let unchanged = current.as_ref().filter(|row| row.table.definition == table.definition);
        let definition = serde_json::to_string(&table.definition)?;
        let recorded = self.execute(
            "INSERT INTO tables VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 0, ?8, ?9) ON CONFLICT (id) DO UPDATE SET
             database_key = ?2, key = ?3, definition = ?5, version = ?6, defined_in = ?7, next_position = ?8, dropped_at = ?9",
            params![
                id,
                fold(&table.definition.database),
                fold(&table.definition.name),
                if table.temporary { session } else { "" },
                definition,
                version,
                unchanged.map_or(version, |row| row.defined_in),
                next_position + shift,
                (fate != Fate::Live).then_some(now),
            ],
        );
        match recorded {
            Err(Error::Sqlite(error)) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                return Err(conflict());
            }
            other => other?,
        };
        let operation = operations.join(", ");
        let has_news =
            !["COMPACT", "DEPLOY"].contains(&&*operation) && (operation != "ALTER" || !partitions.is_empty());
        if has_news && fate == Fate::Live && !table.temporary {
            self.note_table_update(&table.definition.to_string(), now)?;
        }
        let new_definition = unchanged.is_none().then_some(&definition);
        self.execute(
            "INSERT INTO table_versions VALUES (?, ?, ?, ?, ?)",
            (id, version, now, &operation, new_definition),
        )?;
        let changes_rows = claims_all
            || !staged.claimed_partitions.is_empty()
            || staged.removed_new_rows
            || added.values().flatten().any(|(_, new_rows)| *new_rows);
        for (name, partition) in partitions {
            match partition {
                Some(partition) => self.execute(
                    "INSERT OR REPLACE INTO partitions VALUES (?, ?, ?, ?)",
                    (id, name, partition.location, version),
                )?,
                None => self.execute("DELETE FROM partitions WHERE table_id = ? AND name = ?", (id, name))?,
            };
        }
        for file in removed.values() {
            let sql = "UPDATE data_files SET removed_in = ?, removed_at = ?
                       WHERE table_id = ? AND partition = ? AND path = ? AND removed_in IS NULL";
            if self.execute(sql, (version, now, id, &file.partition, &file.path))? == 0 {
                return Err(conflict());
            }
        }
        let added = added.into_values().flatten().map(|(mut file, new_rows)| {
            if new_rows {
                file.position_base += shift;
                file.first_position += shift;
            }
            let (size, rows) = (file.size.cast_signed(), file.rows.cast_signed());
            self.execute(
                "INSERT INTO data_files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?)",
                (
                    id,
                    &file.partition,
                    &file.path,
                    size,
                    rows,
                    file.position_base,
                    file.first_position,
                    &file.statistics,
                    version,
                    (file.origin != Default::default()).then(|| serde_json::to_string(&file.origin)).transpose()?,
                ),
            )?;
            Ok(file)
        });
        let added = added.collect::<Result<_>>()?;
        if fate == Fate::Purged {
            self.execute("DELETE FROM tables WHERE id = ?", [id])?;
        }
        let previous = current.filter(|row| !row.dropped).map(|row| row.table.definition);
        Ok(Committed {
            table,
            fate,
            previous,
            operation,
            added,
            removed: removed.into_values().collect(),
            changes_rows,
        })
    }
}
