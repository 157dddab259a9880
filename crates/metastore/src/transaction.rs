//! A snapshot of the catalog with one's own staged changes laid over it.

use std::collections::{BTreeMap, BTreeSet};

use lakemill_types::{fold, same_name};

use crate::catalog::TableRow;
use crate::{DataFile, Database, Definition, Error, Metastore, Partition, Reader, Result, Table, TableId, Version};

pub struct Transaction {
    pub(crate) store: Metastore,
    pub(crate) snapshot: Reader,
    pub(crate) session: String,
    /// By key; `None` is a drop.
    pub(crate) databases: BTreeMap<String, Option<Database>>,
    pub(crate) tables: BTreeMap<TableId, Staged>,
    pub(crate) entries: BTreeMap<crate::entries::EntryKey, Option<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Live,
    /// Kept for a while, so that it can be undropped.
    Dropped,
    Purged,
}

/// The staged changes to one table.
pub(crate) struct Staged {
    /// As the snapshot has it; `None` if this transaction made it.
    pub base: Option<TableRow>,
    pub table: Table,
    pub fate: Fate,
    pub operations: Vec<String>,
    /// Whether any other commit to the table conflicts with this one.
    pub claims_all: bool,
    pub claimed_partitions: BTreeSet<String>,
    /// The partitions written to, made or (`None`) dropped.
    pub partitions: BTreeMap<String, Option<Partition>>,
    /// By partition, each with whether its positions are new, and so move if another insert commits first.
    pub added: BTreeMap<String, Vec<(DataFile, bool)>>,
    /// By path.
    pub removed: BTreeMap<String, DataFile>,
    pub next_position: i64,
    /// Whether a file of new rows was taken out again.
    pub removed_new_rows: bool,
}

impl Staged {
    /// Whether positions of new rows may be stored in rewritten files, where a commit cannot move them.
    pub fn has_fixed_positions(&self) -> bool {
        self.removed_new_rows && self.added.values().flatten().any(|(_, new_rows)| !new_rows)
    }

    fn new(table: Table, base: Option<TableRow>) -> Self {
        Self {
            next_position: base.as_ref().map_or(0, |row| row.next_position),
            base,
            table,
            fate: Fate::Live,
            operations: Vec::new(),
            claims_all: false,
            claimed_partitions: BTreeSet::new(),
            partitions: BTreeMap::new(),
            added: BTreeMap::new(),
            removed: BTreeMap::new(),
            removed_new_rows: false,
        }
    }
}

impl Transaction {
    /// `session` owns the temporary tables that this transaction sees and makes.
    pub fn begin(store: &Metastore, session: &str) -> Result<Self> {
        Ok(Self {
            store: store.clone(),
            snapshot: store.read()?,
            session: session.to_owned(),
            databases: BTreeMap::new(),
            tables: BTreeMap::new(),
            entries: BTreeMap::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.databases.is_empty() && self.tables.is_empty() && self.entries.is_empty()
    }

    pub fn databases(&self) -> Result<Vec<Database>> {
        let mut all: BTreeMap<_, _> =
            self.snapshot.databases()?.into_iter().map(|d| (fold(&d.name), Some(d))).collect();
        all.extend(self.databases.clone());
        Ok(all.into_values().flatten().collect())
    }

    pub fn database(&self, name: &str) -> Result<Option<Database>> {
        let key = fold(name);
        self.databases.get(&key).map_or_else(|| self.snapshot.database(&key), |staged| Ok(staged.clone()))
    }

    pub fn put_database(&mut self, database: Database) {
        self.databases.insert(fold(&database.name), Some(database));
    }

    pub fn drop_database(&mut self, name: &str) {
        self.databases.insert(fold(name), None);
    }

    /// A temporary table hides a permanent one of its name.
    pub fn table(&self, database: &str, name: &str) -> Result<Option<Table>> {
        let condition = "database_key = ? AND key = ? AND session IN ('', ?) AND dropped_at IS NULL";
        let rows = self.snapshot.table_rows(condition, [&fold(database), &fold(name), &self.session])?;
        let named = |table: &Definition| same_name(&table.database, database) && same_name(&table.name, name);
        Ok(self.overlay(rows, named).into_iter().max_by_key(|table| table.temporary))
    }

    /// The tables and views of one database or of all, by name.
    pub fn tables(&self, database: Option<&str>) -> Result<Vec<Table>> {
        let condition = "(?1 IS NULL OR database_key = ?1) AND session IN ('', ?2) AND dropped_at IS NULL";
        let rows = self.snapshot.table_rows(condition, (database.map(fold), &self.session))?;
        let mut tables = self.overlay(rows, |table| database.is_none_or(|name| same_name(&table.database, name)));
        tables.sort_by_cached_key(|table| (fold(&table.definition.database), fold(&table.definition.name)));
        Ok(tables)
    }

    fn overlay(&self, rows: Vec<TableRow>, wanted: impl Fn(&Definition) -> bool) -> Vec<Table> {
        let untouched = rows.into_iter().map(|row| row.table).filter(|table| !self.tables.contains_key(&table.id));
        let staged =
            self.tables.values().filter(|staged| staged.fate == Fate::Live && wanted(&staged.table.definition));
        untouched.chain(staged.map(|staged| staged.table.clone())).collect()
    }

    /// The table that was last dropped under this name, if it is still kept.
    pub fn dropped_table(&self, database: &str, name: &str) -> Result<Option<Table>> {
        let named = |table: &Definition| same_name(&table.database, database) && same_name(&table.name, name);
        if let Some(staged) = self.tables.values().rfind(|s| s.fate == Fate::Dropped && named(&s.table.definition)) {
            return Ok(Some(staged.table.clone()));
        }
        let condition = "database_key = ? AND key = ? AND session IN ('', ?) AND dropped_at IS NOT NULL
                         ORDER BY dropped_at DESC, id DESC";
        let rows = self.snapshot.table_rows(condition, [&fold(database), &fold(name), &self.session])?;
        Ok(rows.into_iter().map(|row| row.table).find(|table| !self.tables.contains_key(&table.id)))
    }

    pub fn create_table(&mut self, definition: Definition, temporary: bool) -> Table {
        let table = Table { id: TableId::generate(), version: 0, historical: false, temporary, definition };
        self.tables.insert(table.id.clone(), Staged::new(table.clone(), None));
        table
    }

    pub fn redefine(&mut self, table: &Table, definition: Definition) -> Result<Table> {
        let staged = self.stage(table)?;
        staged.claims_all = true;
        staged.table.definition = definition;
        Ok(staged.table.clone())
    }

    /// Drops or undrops a table.
    pub fn set_fate(&mut self, table: &Table, fate: Fate) -> Result<()> {
        let staged = self.stage(table)?;
        staged.claims_all = true;
        staged.fate = fate;
        Ok(())
    }

    /// Names what is being done to the table, for its history.
    pub fn describe(&mut self, table: &Table, operation: &str) -> Result<()> {
        let operations = &mut self.stage(table)?.operations;
        if !operations.iter().any(|known| known == operation) {
            operations.push(operation.to_owned());
        }
        Ok(())
    }

    /// Makes the commit fail if another one changes this partition, or with `None` any of the table.
    /// Work that replaces rows claims them; appends claim nothing and so never conflict with each other.
    pub fn claim(&mut self, table: &Table, partition: Option<&str>) -> Result<()> {
        let staged = self.stage(table)?;
        match partition {
            None | Some("") => staged.claims_all = true,
            Some(name) => drop(staged.claimed_partitions.insert(name.to_owned())),
        }
        Ok(())
    }

    /// By name. An unpartitioned table has none, and a historical one only those that held rows.
    pub fn partitions(&self, table: &Table) -> Result<Vec<Partition>> {
        let committed = self.snapshot.partitions(table)?;
        let Some(staged) = self.staged(table) else { return Ok(committed) };
        let mut all: BTreeMap<_, _> = committed.into_iter().map(|p| (p.name.clone(), Some(p))).collect();
        all.extend(staged.partitions.clone());
        Ok(all.into_values().flatten().collect())
    }

    pub fn partition(&self, table: &Table, name: &str) -> Result<Option<Partition>> {
        match self.staged(table).and_then(|staged| staged.partitions.get(name)) {
            Some(staged) => Ok(staged.clone()),
            None if table.historical => {
                let held_rows = !name.is_empty() && !self.snapshot.files(table, name)?.is_empty();
                Ok(held_rows.then(|| Partition { name: name.to_owned(), location: None }))
            }
            None => Ok(self.snapshot.partition(&table.id, name)?.map(|(partition, _)| partition)),
        }
    }

    /// Registers a partition, or records that its rows changed.
    pub fn put_partition(&mut self, table: &Table, partition: Partition) -> Result<()> {
        let staged = self.stage(table)?;
        if !partition.name.is_empty() {
            staged.partitions.insert(partition.name.clone(), Some(partition));
        }
        Ok(())
    }

    pub fn drop_partition(&mut self, table: &Table, name: &str) -> Result<()> {
        self.claim(table, Some(name))?;
        self.stage(table)?.partitions.insert(name.to_owned(), None);
        Ok(())
    }

    /// The files of one partition of a managed table, in insertion order.
    pub fn files(&self, table: &Table, partition: &str) -> Result<Vec<DataFile>> {
        let mut files = self.snapshot.files(table, partition)?;
        if let Some(staged) = self.staged(table) {
            files.retain(|file| !staged.removed.contains_key(&file.path));
            files.extend(staged.added.get(partition).into_iter().flatten().map(|(file, _)| file.clone()));
        }
        files.sort_by_key(|file| file.first_position);
        Ok(files)
    }

    /// Adds files of new rows. Their positions count from 0, and are moved to follow the table's.
    pub fn append_files(&mut self, table: &Table, files: Vec<DataFile>) -> Result<()> {
        let rows = files.iter().map(|file| file.rows).sum::<u64>();
        self.append_sparse_files(table, files, rows.cast_signed())
    }

    /// The same of files whose positions, all below `end`, may have gaps.
    pub fn append_sparse_files(&mut self, table: &Table, mut files: Vec<DataFile>, end: i64) -> Result<()> {
        let staged = self.stage(table)?;
        for file in &mut files {
            file.position_base += staged.next_position;
            file.first_position += staged.next_position;
        }
        staged.next_position += end;
        self.add_files(table, files, true)
    }

    /// Adds files of rows that keep the positions they had.
    pub fn add_rewritten_files(&mut self, table: &Table, files: Vec<DataFile>) -> Result<()> {
        self.add_files(table, files, false)
    }

    fn add_files(&mut self, table: &Table, files: Vec<DataFile>, new_rows: bool) -> Result<()> {
        for file in files {
            self.put_partition(table, Partition { name: file.partition.clone(), location: None })?;
            self.stage(table)?.added.entry(file.partition.clone()).or_default().push((file, new_rows));
        }
        Ok(())
    }

    pub fn remove_files(&mut self, table: &Table, files: Vec<DataFile>) -> Result<()> {
        for file in files {
            self.put_partition(table, Partition { name: file.partition.clone(), location: None })?;
            let staged = self.stage(table)?;
            let added = staged.added.entry(file.partition.clone()).or_default();
            match added.iter().position(|(own, _)| own.path == file.path) {
                Some(index) => staged.removed_new_rows |= added.remove(index).1,
                None => drop(staged.removed.insert(file.path.clone(), file)),
            }
        }
        Ok(())
    }

    /// The versions that can still be read, oldest first.
    pub fn history(&self, table: &Table) -> Result<Vec<Version>> {
        self.snapshot.history(&table.id)
    }

    /// The table as it was at a version from its [`Self::history`].
    pub fn table_at(&self, table: &Table, version: i64) -> Result<Option<Table>> {
        self.snapshot.table_at(table, version)
    }

    fn staged(&self, table: &Table) -> Option<&Staged> {
        self.tables.get(&table.id).filter(|_| !table.historical)
    }

    fn stage(&mut self, table: &Table) -> Result<&mut Staged> {
        use std::collections::btree_map::Entry;
        Ok(match self.tables.entry(table.id.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let row = self.snapshot.table_row(&table.id)?;
                let row = row.ok_or_else(|| Error::Conflict(table.definition.to_string()))?;
                entry.insert(Staged::new(row.table.clone(), Some(row)))
            }
        })
    }
}
