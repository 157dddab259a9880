//! Reads a managed table as a plain list of Parquet files.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{ScalarValue, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result as PlanResult;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use lakemill_metastore::DataFile;
use lakemill_storage::{CheckedFile, FileStatistics};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};
use parking_lot::Mutex;
use parquet::arrow::async_reader::AsyncFileReader;

use super::splits::divide;
use super::{Files, PartitionKey, TableSource};
use crate::error::Result;

const MAX_OPENED: usize = 64;
const SAMPLED_FILES: usize = 64;

pub(super) fn scan(
    source: &TableSource,
    files: &[(DataFile, Arc<PartitionKey>)],
    projection: Vec<usize>,
    streams: usize,
) -> Result<Arc<dyn ExecutionPlan>> {
    let warehouse = source.transaction.warehouse();
    let place = warehouse.data_folder(&source.table.id);
    let (store, folder) = warehouse.mounts().open(&place)?;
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
    let url = ObjectStoreUrl::parse(place.file_system())?;
    let parquet = ParquetSource::new(schema).with_parquet_file_reader_factory(Checking::of(store, &url));
    let scan = FileScanConfigBuilder::new(url, Arc::new(parquet))
        .with_file_groups(groups.collect())
        .with_statistics(Statistics::new_unknown(&source.schema).with_num_rows(Precision::Exact(rows)))
        .with_projection_indices(Some(projection))?;
    Ok(DataSourceExec::from_data_source(scan.build()))
}

/// Opens each file once, for all of the streams that read it.
#[derive(Debug)]
struct Checking {
    store: Arc<dyn ObjectStore>,
    is_on_host: bool,
    opened: Mutex<HashMap<Path, CheckedFile>>,
}

impl Checking {
    fn of(store: Arc<dyn ObjectStore>, url: &ObjectStoreUrl) -> Arc<Self> {
        Arc::new(Self { store, is_on_host: *url == ObjectStoreUrl::local_filesystem(), opened: Mutex::default() })
    }
}

impl ParquetFileReaderFactory for Checking {
    fn create_reader(
        &self,
        _: usize,
        file: PartitionedFile,
        _: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> PlanResult<Box<dyn AsyncFileReader + Send>> {
        let ObjectMeta { location, size, .. } = file.object_meta;
        let open = || CheckedFile::new(Arc::clone(&self.store), location.clone(), self.is_on_host, size);
        let mut opened = self.opened.lock();
        if opened.len() == MAX_OPENED {
            opened.clear();
        }
        Ok(Box::new(opened.entry(location.clone()).or_insert_with(open).clone()))
    }
}

/// A plan that has been sent to a worker has lost its readers.
pub(crate) fn with_checks(plan: Arc<dyn ExecutionPlan>, runtime: &RuntimeEnv) -> PlanResult<Arc<dyn ExecutionPlan>> {
    let rewritten = plan.transform_up(|node| {
        let scan =
            node.downcast_ref::<DataSourceExec>().and_then(DataSourceExec::downcast_to_file_source::<ParquetSource>);
        let Some((scan, parquet)) = scan else { return Ok(Transformed::no(node)) };
        let checking = Checking::of(runtime.object_store(&scan.object_store_url)?, &scan.object_store_url);
        let parquet = Arc::new(parquet.clone().with_parquet_file_reader_factory(checking));
        Ok(Transformed::yes(DataSourceExec::from_data_source(
            FileScanConfigBuilder::from(scan.clone()).with_source(parquet).build(),
        ) as _))
    })?;
    Ok(rewritten.data)
}

impl TableSource {
    /// The least and the greatest value of the integer and date columns, by name. A date is a number of days.
    pub async fn bounds(&self, filters: &[Expr]) -> Result<HashMap<String, (f64, f64)>> {
        let (files, mut bounds) =
            (self.files(&unnormalize_cols(filters.to_vec())).await?, HashMap::<_, (f64, f64)>::new());
        let Files::Managed(files) = &*files else { return Ok(bounds) };
        let sample = files.iter().step_by(files.len() / SAMPLED_FILES + 1).chain(files.last());
        for (name, least, most) in sample.flat_map(|(file, _)| FileStatistics::bounds(&file.statistics)) {
            bounds.entry(name).and_modify(|all| *all = (all.0.min(least), all.1.max(most))).or_insert((least, most));
        }
        Ok(bounds)
    }
}
