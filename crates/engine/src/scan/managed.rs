//! Reads a managed table as a plain list of Parquet files.

use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::ExecutionPlan;
use lakemill_metastore::DataFile;
use object_store::ObjectMeta;

use super::splits::divide;
use super::{PartitionKey, TableSource};
use crate::error::Result;

pub(super) fn scan(
    source: &TableSource,
    files: &[(DataFile, Arc<PartitionKey>)],
    projection: Vec<usize>,
    streams: usize,
) -> Result<Arc<dyn ExecutionPlan>> {
    let warehouse = source.transaction.warehouse();
    let place = warehouse.data_folder(&source.table.id);
    let (_, folder) = warehouse.mounts().open(&place)?;
    let part = |(number, range): (usize, std::ops::Range<u64>)| {
        let (file, partition) = &files[number];
        let meta = ObjectMeta {
            location: folder.clone().join(file.path.as_str()),
            last_modified: Default::default(),
            size: file.size,
            e_tag: None,
            version: None,
        };
        let identity = [ScalarValue::Utf8View(Some(file.path.clone())), file.position_base.into()];
        let values = partition.values.iter().cloned().chain(identity).collect();
        PartitionedFile::new_from_meta(meta)
            .with_partition_values(values)
            .with_range(range.start.cast_signed(), range.end.cast_signed())
    };
    let groups = divide(files.iter().map(|(file, _)| (file.size, true)), streams);
    let groups = groups.into_iter().map(|parts| FileGroup::new(parts.into_iter().map(part).collect()));

    let stored = Arc::new(source.schema.project(&(0..source.stored_columns).collect::<Vec<_>>())?);
    let schema = TableSchema::builder(stored)
        .with_table_partition_cols(source.schema.fields()[source.stored_columns..].to_vec())
        .build();
    let rows = files.iter().map(|(file, _)| file.rows as usize).sum();
    let scan =
        FileScanConfigBuilder::new(ObjectStoreUrl::parse(place.file_system())?, Arc::new(ParquetSource::new(schema)))
            .with_file_groups(groups.collect())
            .with_statistics(Statistics::new_unknown(&source.schema).with_num_rows(Precision::Exact(rows)))
            .with_projection_indices(Some(projection))?;
    Ok(DataSourceExec::from_data_source(scan.build()))
}
