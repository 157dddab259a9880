//! A table, and the files of it that a query has to read.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lakemill_files::Location;
use lakemill_metastore::{DataFile, Kind, Partition, Table};
use lakemill_storage::{FolderFile, POSITION_COLUMN, Transaction};
use lakemill_types::{Column, SqlType, Zone, arrow_schema};
use parking_lot::Mutex;

use super::folder::FolderScan;
use super::partitions::{matching_partitions, partition_batch};
use super::{Files, Leaf, PartitionKey, format_of, managed};
use crate::error::Result;
use crate::work::Work;

/// The path of the file that a row of a managed table lies in.
pub(crate) const FILE_COLUMN: &str = "_lakemill file";
pub(crate) const POSITION_BASE_COLUMN: &str = "_lakemill position base";

#[derive(Clone)]
pub(crate) enum Contents {
    Current,
    /// Only these files of a managed table.
    DataFiles(Vec<DataFile>),
    /// These files, as those of an unpartitioned table in a folder.
    Files(Vec<FolderFile>),
    /// The same of the files that match a pattern, in this format.
    Matching(Location, lakemill_formats::Format),
}

/// The last files chosen, and the filters that chose them.
type Chosen = Option<(Vec<Expr>, Arc<Files>)>;

#[derive(Clone)]
pub(crate) struct TableSource {
    pub(super) transaction: Arc<Transaction>,
    pub(super) table: Table,
    pub(super) zone: Zone,
    /// The columns in the files, then those whose value a file has only one of.
    pub(super) schema: SchemaRef,
    pub(super) stored_columns: usize,
    pub(super) contents: Contents,
    pub(super) recursive: bool,
    pub(super) chosen: Arc<Mutex<Chosen>>,
    pub(super) pinned: Option<Arc<Files>>,
    pub leaves_out_provisional_rows: bool,
}

impl TableSource {
    pub fn new(work: &Work, table: &Table, contents: Contents) -> Self {
        let definition = &table.definition;
        let (mut columns, mut stored_columns) =
            (definition.all_columns().cloned().collect::<Vec<_>>(), definition.columns.len());
        if let Kind::Managed { stored_names, .. } = &definition.kind {
            columns.iter_mut().zip(stored_names).for_each(|(column, stored)| column.name.clone_from(stored));
            columns.insert(stored_columns, Column::new(POSITION_COLUMN, SqlType::BigInt));
            columns.extend([
                Column::new(FILE_COLUMN, SqlType::String),
                Column::new(POSITION_BASE_COLUMN, SqlType::BigInt),
            ]);
            stored_columns += 1;
        } else {
            columns.push(Column::new(POSITION_COLUMN, SqlType::BigInt));
        }
        Self {
            transaction: Arc::clone(&work.transaction),
            table: table.clone(),
            zone: work.context.zone,
            schema: arrow_schema(&columns),
            stored_columns,
            contents,
            recursive: work.settings.reads_subfolders(),
            chosen: Arc::default(),
            pinned: None,
            leaves_out_provisional_rows: false,
        }
    }

    /// Where the columns of `SELECT *` are in the schema.
    pub fn shown_columns(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.table.definition.columns.len()).chain(self.partition_range())
    }

    pub(super) fn partition_range(&self) -> std::ops::Range<usize> {
        self.stored_columns..self.stored_columns + self.table.definition.partition_columns.len()
    }

    /// Whether a filter is decided by the partition alone.
    pub(super) fn prunes(&self, filter: &Expr) -> bool {
        let is_key = |name: &str| self.schema.index_of(name).is_ok_and(|index| self.partition_range().contains(&index));
        let columns = filter.column_refs();
        !columns.is_empty()
            && columns.iter().all(|column| is_key(&column.name))
            && !filter.is_volatile()
            && !crate::bind::holds_subquery(filter)
    }

    /// Whether reading it again is sure to give the same rows.
    pub fn is_unchanging(&self) -> bool {
        self.table.definition.is_managed()
    }

    pub async fn estimated_rows(&self, filters: &[Expr]) -> Result<u64> {
        Ok(self.files(&unnormalize_cols(filters.to_vec())).await?.rows())
    }

    pub(super) fn format(&self) -> Result<lakemill_formats::Format> {
        match &self.contents {
            Contents::Matching(_, format) => Ok(format.clone()),
            _ => format_of(&self.table.definition.format, &self.table.definition.properties),
        }
    }

    pub(super) async fn files(&self, filters: &[Expr]) -> Result<Arc<Files>> {
        let filters: Vec<_> = filters.iter().filter(|filter| self.prunes(filter)).cloned().collect();
        if let Some((_, files)) = self.chosen.lock().clone().filter(|(known, _)| *known == filters) {
            return Ok(files);
        }
        let files = match &self.pinned {
            Some(files) if filters.is_empty() => Arc::clone(files),
            Some(files) => {
                let wanted: HashSet<_> = self.partitions(&filters)?.into_iter().map(|own| own.name).collect();
                Arc::new(files.filtered(|_, partition| wanted.contains(&partition.name)))
            }
            None => Arc::new(self.list(self.partitions(&filters)?).await?),
        };
        *self.chosen.lock() = Some((filters, Arc::clone(&files)));
        Ok(files)
    }

    /// The partition columns, under their names in the schema.
    fn key_columns(&self) -> Vec<Column> {
        let names = self.schema.fields()[self.partition_range()].iter().map(|field| field.name());
        names
            .zip(&self.table.definition.partition_columns)
            .map(|(name, key)| Column::new(name, key.sql_type.clone()))
            .collect()
    }

    pub(super) fn partitions(&self, filters: &[Expr]) -> Result<Vec<Partition>> {
        let definition = &self.table.definition;
        if definition.partition_columns.is_empty() {
            let location =
                if let Kind::Folder { location, .. } = &definition.kind { Some(location.clone()) } else { None };
            return Ok(vec![Partition { name: String::new(), location }]);
        }
        matching_partitions(self.transaction.catalog().partitions(&self.table)?, &self.key_columns(), filters)
    }

    pub fn keys_of(&self, names: impl Iterator<Item = String>) -> Result<Vec<Arc<PartitionKey>>> {
        let (partitions, keys) =
            (Vec::from_iter(names.map(|name| Partition { name, location: None })), self.key_columns());
        let columns =
            if keys.is_empty() { Vec::new() } else { partition_batch(&partitions, &keys)?.columns().to_vec() };
        let key = |(row, Partition { name, .. })| {
            let values =
                columns.iter().map(|column| ScalarValue::try_from_array(column, row)).collect::<PlanResult<_>>()?;
            Ok(Arc::new(PartitionKey { name, values }))
        };
        partitions.into_iter().enumerate().map(key).collect()
    }

    pub(super) async fn list(&self, partitions: Vec<Partition>) -> Result<Files> {
        let alone =
            |files: Vec<FolderFile>| Files::Folder(files.into_iter().map(|file| (file, Arc::default())).collect());
        match &self.contents {
            Contents::Files(files) => return Ok(alone(files.clone())),
            Contents::Matching(pattern, _) => return Ok(alone(matching_files(&self.transaction, pattern).await?)),
            _ => {}
        }
        let keys = self.keys_of(partitions.iter().map(|partition| partition.name.clone()))?;
        if self.table.definition.is_managed() {
            let mut all = Vec::new();
            for key in keys {
                let files = match &self.contents {
                    Contents::DataFiles(files) => {
                        files.iter().filter(|file| file.partition == key.name).cloned().collect()
                    }
                    _ => self.transaction.catalog().files(&self.table, &key.name)?,
                };
                all.extend(files.into_iter().map(|file| (file, Arc::clone(&key))));
            }
            return Ok(Files::Managed(all));
        }
        let (listing, mut all) = (self.transaction.listing().await?, Vec::new());
        if self.table.definition.properties.get("transactional").is_some_and(|own| own.eq_ignore_ascii_case("true")) {
            for location in partitions.iter().filter_map(|partition| partition.location.as_ref()) {
                let (_, folders) = listing.children(&Location::parse(location)?).await?;
                if let Some(own) =
                    folders.iter().find(|own| ["base_", "delta_"].iter().any(|start| own.name().starts_with(start)))
                {
                    crate::error::fail!(
                        "{own} belongs to a Hive ACID table, which cannot be read; copy its rows to a plain table in Hive"
                    );
                }
            }
        }
        for (partition, key) in partitions.into_iter().zip(keys) {
            let Some(location) = partition.location else { continue };
            let location = Location::parse(&location)?;
            let files = listing.files(&location, self.recursive).await?;
            if files.is_empty() {
                self.transaction.warehouse().mounts().require_present(&location)?;
            }
            all.extend(files.into_iter().map(|file| (file, Arc::clone(&key))));
        }
        Ok(Files::Folder(all))
    }
}

#[async_trait]
impl TableProvider for TableSource {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        // The physical optimizer hands the other filters to the Parquet reader.
        Ok(filters.iter().map(|filter| if self.prunes(filter) { Exact } else { Unsupported }).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (files, streams) = (self.files(filters).await?, state.config().target_partitions());
        Ok(match &*files {
            Files::Managed(listed) => managed::scan(self, listed, projection, streams)?,
            Files::Folder(listed) => {
                let scan = FolderScan::new(self, listed, projection, streams)?;
                let label = format!("{self}, {} files of {}", listed.len(), scan.format_name());
                Leaf::Folder(Arc::new(scan)).plan(
                    label,
                    files.rows() as usize,
                    self.transaction.warehouse().mounts().as_direct(),
                )
            }
        })
    }
}

impl fmt::Debug for TableSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for TableSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.table.definition)
    }
}

pub(crate) async fn matching_files(transaction: &Transaction, pattern: &Location) -> Result<Vec<FolderFile>> {
    let (matches, listing) = (transaction.warehouse().mounts().glob(pattern).await?, transaction.listing().await?);
    let mut files = Vec::new();
    for entry in matches {
        if entry.is_folder {
            let (own, folders) = listing.children(&entry.location).await?;
            if let Some(inner) = folders.first() {
                crate::error::fail!("LOAD DATA takes files, and {inner} is a folder");
            }
            files.extend(own);
        } else if !entry.location.is_hidden() {
            files.push(entry.into());
        }
    }
    if files.is_empty() {
        let hint = if pattern.scheme().is_empty() { "; a path of this machine begins with file://" } else { "" };
        crate::error::fail!("no files match {pattern}{hint}");
    }
    Ok(files)
}
