//! Reads the files of a table that keeps its declared format.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use lakemill_formats::{Format, Split};
use lakemill_metastore::{DeclaredFormat, Properties};
use lakemill_storage::FolderFile;

use super::TableSource;
use super::splits::divide;
use crate::error::{Error, Result};
use crate::exec::Streams;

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

pub(super) fn scan(
    source: &TableSource,
    files: &[(FolderFile, Vec<ScalarValue>)],
    projection: Vec<usize>,
    streams: usize,
    rows: u64,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (definition, zone, width) = (source.table.definition.clone(), source.zone, source.stored_columns);
    let format = match &source.contents {
        super::Contents::Matching(_, format) => format.clone(),
        _ => format_of(&definition.format, &definition.properties)?,
    };
    let (mut groups, mut splits) = (Vec::new(), 0_i64);
    for parts in divide(files.iter().map(|(file, _)| (file.size, format.splittable(file.location.name()))), streams) {
        let split = |(number, range): (usize, _)| -> Result<_> {
            let (file, values) = &files[number];
            let (store, path) = source.transaction.warehouse().mounts().open(&file.stored_at)?;
            splits += 1;
            Ok((
                Split { store, path, label: file.location.to_string(), size: file.size, range },
                values.clone(),
                splits << SPLIT_ROW_BITS,
            ))
        };
        groups.push(parts.into_iter().map(split).collect::<Result<Vec<_>>>()?);
    }
    let (label, count) = (format!("{definition}, {} files of {}", files.len(), format.name()), groups.len());
    let schema = Arc::new(source.schema.project(&projection)?);
    let stored: Vec<_> = projection.iter().copied().filter(|index| *index < width).collect();
    let output = Arc::clone(&schema);
    let read = Arc::new(move |(split, values, mut position): (Split, Vec<ScalarValue>, i64)| {
        let (projection, schema) = (projection.clone(), Arc::clone(&output));
        format.read(split, &definition.columns, &stored, zone).map(move |batch| {
            let batch = batch.map_err(|error| DataFusionError::from(read_error(error)))?;
            let (mut read, first) = (batch.columns().iter().cloned(), position);
            position += batch.num_rows() as i64;
            let columns = projection.iter().filter_map(|index| match index.checked_sub(width) {
                Some(key) if key == values.len() => {
                    Some(Ok(Arc::new(arrow::array::Int64Array::from_iter_values(first..position)) as _))
                }
                Some(key) => Some(values[key].to_array_of_size(batch.num_rows())),
                None => read.next().map(Ok),
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns.collect::<Result<_, _>>()?, &options)?)
        })
    });
    Ok(Streams::new(label, schema, count, Some(rows as usize), move |number| {
        let read = Arc::clone(&read);
        stream::iter(groups[number].clone()).flat_map(move |part| read(part)).boxed()
    }))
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
