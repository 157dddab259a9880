//! Reads the files of a table that keeps its declared format.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use futures::{StreamExt, TryStreamExt, stream};
use lakemill_files::{Location, Mounts};
use lakemill_formats::{Format, Split};
use lakemill_metastore::{DeclaredFormat, Partition, Properties};
use lakemill_storage::{FolderFile, POSITION_COLUMN};
use lakemill_types::{Column, SqlType, Zone, arrow_schema};
use serde::{Deserialize, Serialize};

use super::splits::divide;
use super::{PartitionKey, TableSource, partition_batch};
use crate::error::{Error, Result};
use crate::exec::Batches;

/// A row's position is its split's number, and then this many bits for its place in the split.
const SPLIT_ROW_BITS: u32 = 36;

/// As in Hive, a table's property outweighs the SerDe's.
pub(crate) fn format_of(declared: &DeclaredFormat, table_properties: &Properties) -> Result<Format> {
    let properties =
        declared.properties.iter().chain(table_properties).map(|(key, value)| (key.clone(), value.clone()));
    Ok(Format::resolve(
        declared.serde.as_deref(),
        declared.stored_as.as_deref().unwrap_or("textfile"),
        &properties.collect(),
    )?)
}

/// All that it takes to read the files, here or on a worker.
#[derive(Serialize, Deserialize)]
pub(crate) struct FolderScan {
    format: Format,
    columns: Vec<Column>,
    partition_columns: Vec<Column>,
    /// Among the columns, the partition columns and the position.
    projection: Vec<usize>,
    zone: Zone,
    pub streams: Vec<Vec<Part>>,
    /// A file that lies where only the server is sure to find it.
    pub private_file: Option<Location>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    place: Location,
    label: String,
    size: u64,
    range: Range<u64>,
    partition: String,
    first_position: i64,
}

impl FolderScan {
    pub(super) fn new(
        source: &TableSource,
        files: &[(FolderFile, Arc<PartitionKey>)],
        projection: Vec<usize>,
        count: usize,
    ) -> Result<Self> {
        let (format, mounts, mut splits) = (source.format()?, source.transaction.warehouse().mounts(), 0_i64);
        let mut part = |(number, range): (usize, _)| {
            let (file, partition) = &files[number];
            splits += 1;
            let (place, label, partition) =
                (mounts.place(&file.stored_at)?, file.location.to_string(), partition.name.clone());
            Ok(Part { place, label, size: file.size, range, partition, first_position: splits << SPLIT_ROW_BITS })
        };
        let shares = divide(files.iter().map(|(file, _)| (file.size, format.splittable(file.location.name()))), count);
        let streams =
            shares.into_iter().map(|parts| parts.into_iter().map(&mut part).collect()).collect::<Result<_>>()?;
        let private_file =
            files.iter().find(|(file, _)| !mounts.is_shared(&file.stored_at)).map(|(file, _)| file.location.clone());
        let (columns, partition_columns) =
            (source.table.definition.columns.clone(), source.table.definition.partition_columns.clone());
        Ok(Self { format, columns, partition_columns, projection, zone: source.zone, streams, private_file })
    }

    pub fn format_name(&self) -> &str {
        self.format.name()
    }

    pub fn schema(&self) -> SchemaRef {
        let position = Column::new(POSITION_COLUMN, SqlType::BigInt);
        let all = Vec::from_iter(self.columns.iter().chain(&self.partition_columns).chain([&position]));
        arrow_schema(self.projection.iter().map(|index| all[*index]))
    }

    /// `places` takes each location for its own place.
    pub fn open(self: &Arc<Self>, places: &Mounts, number: usize) -> Batches {
        let (own, places) = (Arc::clone(self), places.clone());
        stream::iter(self.streams[number].clone())
            .map(move |part| Ok::<_, DataFusionError>(own.read(&places, part)?))
            .try_flatten()
            .boxed()
    }

    fn read(self: &Arc<Self>, places: &Mounts, part: Part) -> Result<Batches> {
        let Part { place, label, size, range, partition, first_position: mut position } = part;
        let ((store, path), width, mut values) = (places.open(&place)?, self.columns.len(), Vec::new());
        if !self.partition_columns.is_empty() {
            for column in
                partition_batch(&[Partition { name: partition, location: None }], &self.partition_columns)?.columns()
            {
                values.push(ScalarValue::try_from_array(column, 0)?);
            }
        }
        let (own, schema) = (Arc::clone(self), self.schema());
        let stored = Vec::from_iter(self.projection.iter().copied().filter(|index| *index < width));
        let batches = self.format.read(Split { store, path, label, size, range }, &self.columns, &stored, self.zone);
        let complete = move |batch: lakemill_formats::Result<RecordBatch>| {
            let batch = batch.map_err(read_error)?;
            let (mut read, first) = (batch.columns().iter().cloned(), position);
            position += batch.num_rows() as i64;
            let columns = own.projection.iter().filter_map(|index| match index.checked_sub(width) {
                Some(key) if key == values.len() => {
                    Some(Ok(Arc::new(Int64Array::from_iter_values(first..position)) as _))
                }
                Some(key) => Some(values[key].to_array_of_size(batch.num_rows())),
                None => read.next().map(Ok),
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns.collect::<Result<_, _>>()?, &options)?)
        };
        Ok(batches.map(complete).boxed())
    }
}

fn read_error(error: lakemill_formats::Error) -> Error {
    match &error {
        lakemill_formats::Error::Read { file, cause, .. }
            if matches!(cause.downcast_ref(), Some(object_store::Error::NotFound { .. })) =>
        {
            Error::vanished(file)
        }
        _ => error.into(),
    }
}
