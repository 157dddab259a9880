//! A table, and the files of it that a query has to read.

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

use super::partitions::{matching_partitions, partition_batch};
use super::{folder, managed};
use crate::error::Result;
use crate::work::Work;

/// The path of the file that a row of a managed table lies in.
pub(crate) const FILE_COLUMN: &str = "_lakemill file";
pub(crate) const POSITION_BASE_COLUMN: &str = "_lakemill position base";

/// For files whose rows are not counted anywhere.
const GUESSED_ROW_BYTES: u64 = 50;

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

/// Each file with the values of its partition.
pub(super) enum Files {
    Managed(Vec<(DataFile, Vec<ScalarValue>)>),
    Folder(Vec<(FolderFile, Vec<ScalarValue>)>),
}

impl Files {
    pub fn rows(&self) -> u64 {
        match self {
            Self::Managed(files) => files.iter().map(|(file, _)| file.rows).sum(),
            Self::Folder(files) => files.iter().map(|(file, _)| file.size.div_ceil(GUESSED_ROW_BYTES)).sum(),
        }
    }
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
    recursive: bool,
    chosen: Arc<Mutex<Chosen>>,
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
        }
    }

    /// Where the columns of `SELECT *` are in the schema.
    pub fn shown_columns(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.table.definition.columns.len()).chain(self.partition_range())
    }

    fn partition_range(&self) -> std::ops::Range<usize> {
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

    async fn files(&self, filters: &[Expr]) -> Result<Arc<Files>> {
        let filters: Vec<_> = filters.iter().filter(|filter| self.prunes(filter)).cloned().collect();
        if let Some((_, files)) = self.chosen.lock().clone().filter(|(known, _)| *known == filters) {
            return Ok(files);
        }
        let files = Arc::new(self.list(&filters).await?);
        *self.chosen.lock() = Some((filters, Arc::clone(&files)));
        Ok(files)
    }

    fn partitions(&self, filters: &[Expr]) -> Result<Vec<(Partition, Vec<ScalarValue>)>> {
        let definition = &self.table.definition;
        if definition.partition_columns.is_empty() {
            let location =
                if let Kind::Folder { location, .. } = &definition.kind { Some(location.clone()) } else { None };
            return Ok(vec![(Partition { name: String::new(), location }, Vec::new())]);
        }
        let names = self.schema.fields()[self.partition_range()].iter().map(|field| field.name());
        let keys: Vec<_> = names
            .zip(&definition.partition_columns)
            .map(|(name, key)| Column::new(name, key.sql_type.clone()))
            .collect();
        let chosen = matching_partitions(self.transaction.catalog().partitions(&self.table)?, &keys, filters)?;
        let values = partition_batch(&chosen, &keys)?;
        let row = |row| {
            values.columns().iter().map(|column| ScalarValue::try_from_array(column, row)).collect::<PlanResult<_>>()
        };
        chosen.into_iter().enumerate().map(|(index, partition)| Ok((partition, row(index)?))).collect()
    }

    async fn list(&self, filters: &[Expr]) -> Result<Files> {
        let alone = |files: Vec<FolderFile>| Files::Folder(files.into_iter().map(|file| (file, Vec::new())).collect());
        match &self.contents {
            Contents::Files(files) => return Ok(alone(files.clone())),
            Contents::Matching(pattern, _) => return Ok(alone(matching_files(&self.transaction, pattern).await?)),
            _ => {}
        }
        let partitions = self.partitions(filters)?;
        if self.table.definition.is_managed() {
            let mut all = Vec::new();
            for (partition, values) in partitions {
                let files = match &self.contents {
                    Contents::DataFiles(files) => {
                        files.iter().filter(|file| file.partition == partition.name).cloned().collect()
                    }
                    _ => self.transaction.catalog().files(&self.table, &partition.name)?,
                };
                all.extend(files.into_iter().map(|file| (file, values.clone())));
            }
            return Ok(Files::Managed(all));
        }
        let (listing, mut all) = (self.transaction.listing().await?, Vec::new());
        for (partition, values) in partitions {
            let Some(location) = partition.location else { continue };
            let files = listing.files(&Location::parse(&location)?, self.recursive).await?;
            all.extend(files.into_iter().map(|file| (file, values.clone())));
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
            Files::Folder(listed) => folder::scan(self, listed, projection, streams, files.rows())?,
        })
    }
}

impl fmt::Debug for TableSource {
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
        crate::error::fail!("no files match {pattern}");
    }
    Ok(files)
}
