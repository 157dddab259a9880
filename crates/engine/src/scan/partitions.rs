//! Partitions as rows, so that any expression can choose among them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewBuilder};
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::create_physical_expr;
use lakemill_metastore::{Partition, partition_values};
use lakemill_types::{Column, Zone, arrow_schema, cast};

use crate::error::Result;

/// A row for each partition. Names are spelled in UTC, whatever the session's zone.
pub(crate) fn partition_batch(partitions: &[Partition], keys: &[Column]) -> Result<RecordBatch> {
    let mut texts: Vec<_> = keys.iter().map(|_| StringViewBuilder::with_capacity(partitions.len())).collect();
    for partition in partitions {
        texts.iter_mut().zip(partition_values(&partition.name)).for_each(|(texts, value)| texts.append_option(value));
    }
    let columns = texts
        .iter_mut()
        .zip(keys)
        .map(|(texts, key)| cast(&(Arc::new(texts.finish()) as ArrayRef), &key.sql_type, Zone::UTC));
    Ok(RecordBatch::try_new(arrow_schema(keys), columns.collect::<Result<_, _>>()?)?)
}

/// The `filters` know the keys by their bare names.
pub(crate) fn matching_partitions(
    partitions: Vec<Partition>,
    keys: &[Column],
    filters: &[Expr],
) -> Result<Vec<Partition>> {
    let Some(filter) = conjunction(filters.to_vec()) else { return Ok(partitions) };
    let values = partition_batch(&partitions, keys)?;
    let test = create_physical_expr(
        &filter,
        &DFSchema::try_from(values.schema())?,
        &ExecutionProps::new(),
        &Default::default(),
    )?;
    let passes = lakemill_windows::evaluate(&test, &values)?;
    Ok(partitions
        .into_iter()
        .zip(passes.as_boolean())
        .filter(|(_, passes)| *passes == Some(true))
        .map(|(partition, _)| partition)
        .collect())
}
