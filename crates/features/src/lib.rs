//! Feature windows and LAST JOIN, for backfills and for requests.
//!
//! The binder puts a [`Windows`] or a [`LastJoin`] into a plan. A backfill hands each one's evaluator whole keys at a
//! time. A [`RequestPlan`] hands the same evaluators the rows that it looks up in the online store.

mod condition;
mod join;
mod joining_last;
mod nodes;
mod places;
mod request;
mod sorting;
mod windows;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
pub use join::{JoinEvaluator, Matches};
pub use joining_last::join_after_windows;
pub use nodes::{LastJoin, Ranking, WindowCall, Windows, node_of};
pub use places::{Names, Placed};
pub use request::{Need, RequestPlan, Source};
pub use windows::{Sorted, WindowEvaluator};

/// It keeps its rows even if it has no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// These columns of `schema`, in this order, each of which may be NULL.
fn schema_of<'a>(schema: &DFSchema, columns: impl IntoIterator<Item = &'a Column>) -> Result<DFSchema> {
    let field = |column| {
        let (table, field) = schema.qualified_field_from_column(column)?;
        Ok((table.cloned(), Arc::new(field.as_ref().clone().with_nullable(true))))
    };
    DFSchema::new_with_metadata(columns.into_iter().map(field).collect::<Result<_>>()?, Default::default())
}
