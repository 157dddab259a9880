//! Tables as DataFusion reads them.

mod file_options;
mod files;
mod folder;
mod leaf;
mod loose_file;
mod managed;
mod online;
mod partitions;
mod pinned;
mod range;
mod remote;
mod source;
mod splits;

pub(crate) use file_options::{FORMAT_OPTIONS, format_of_options};
pub(crate) use files::{Files, PartitionKey};
pub(crate) use folder::format_of;
pub(crate) use leaf::Leaf;
pub(crate) use loose_file::LooseFile;
pub(crate) use managed::with_checks;
pub(crate) use online::OnlineSource;
pub(crate) use partitions::{matching_partitions, partition_batch};
pub(crate) use range::RangeSource;
pub(crate) use remote::RemoteSource;
pub(crate) use source::matching_files;
pub(crate) use source::{Contents, FILE_COLUMN, POSITION_BASE_COLUMN, TableSource};

/// The table that a plan's leaf reads, offline or online.
pub(crate) fn table_of(scan: &datafusion::logical_expr::TableScan) -> Option<lakemill_metastore::Table> {
    let provider = datafusion::datasource::source_as_provider(&scan.source).ok()?;
    let offline = provider.downcast_ref::<TableSource>().map(|source| &source.table);
    offline.or(provider.downcast_ref::<OnlineSource>().map(|source| &source.table)).cloned()
}

/// Grows with the order in which the rows were inserted.
pub(crate) fn position_in(scan: &datafusion::logical_expr::TableScan) -> Option<datafusion::logical_expr::Expr> {
    let parts = [POSITION_BASE_COLUMN, lakemill_storage::POSITION_COLUMN, lakemill_online::SEQUENCE_COLUMN];
    let columns =
        parts.into_iter().filter_map(|name| scan.projected_schema.qualified_field_with_unqualified_name(name).ok());
    columns.map(datafusion::logical_expr::Expr::from).reduce(std::ops::Add::add)
}

pub(crate) async fn estimated_rows(scan: &datafusion::logical_expr::TableScan) -> crate::Result<u64> {
    /// What a source outside the warehouse is taken to have, so that it is planned to spill.
    const UNCOUNTED_ROWS: u64 = 1 << 32;
    let provider = datafusion::datasource::source_as_provider(&scan.source)?;
    Ok(match provider.downcast_ref::<TableSource>() {
        Some(table) => table.estimated_rows(&scan.filters).await?,
        None if let Some(online) = provider.downcast_ref::<OnlineSource>() => {
            online.snapshot(&scan.filters).await?.rows() as u64
        }
        None => provider.downcast_ref::<RangeSource>().map_or(UNCOUNTED_ROWS, |range| range.rows as u64),
    })
}
