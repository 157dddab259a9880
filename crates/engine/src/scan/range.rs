//! `range()`: a table of consecutive numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use lakemill_types::{Column, SqlType, arrow_schema};
use serde::{Deserialize, Serialize};

use super::Leaf;
use crate::error::{Result, fail};
use crate::exec::Batches;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RangeSource {
    start: i64,
    step: i64,
    pub rows: usize,
}

impl RangeSource {
    pub fn new(bounds: &[i64]) -> Result<Self> {
        let (start, end, step) = match *bounds {
            [end] => (0, end, 1),
            [start, end] => (start, end, 1),
            [start, end, step] if step != 0 => (start, end, step),
            _ => fail!("write range(end) or range(start, end[, step]), with a step that is not 0"),
        };
        let span = if (end > start) == (step > 0) { end.abs_diff(start) } else { 0 };
        Ok(Self { start, step, rows: span.div_ceil(step.unsigned_abs()) as usize })
    }

    pub fn column() -> Column {
        Column::new("id", SqlType::BigInt)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RangeScan {
    range: RangeSource,
    /// False if the rows are only counted.
    has_column: bool,
    batch_rows: usize,
    pub streams: usize,
}

impl RangeScan {
    pub fn schema(&self) -> SchemaRef {
        arrow_schema(&self.has_column.then(RangeSource::column))
    }

    pub fn open(self, number: usize) -> Batches {
        let (RangeSource { start, step, rows }, schema) = (self.range, self.schema());
        let share = rows.div_ceil(self.streams);
        let end = rows.min(share.saturating_mul(number + 1));
        let batch = move |first: usize| {
            let own = first..end.min(first + self.batch_rows);
            let ids = || {
                Int64Array::from_iter_values(own.clone().map(|row| start.wrapping_add(step.wrapping_mul(row as i64))))
            };
            let columns = Vec::from_iter(self.has_column.then(|| Arc::new(ids()) as ArrayRef));
            let options = RecordBatchOptions::new().with_row_count(Some(own.len()));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        };
        stream::iter((share * number..end).step_by(self.batch_rows)).map(batch).boxed()
    }
}

#[async_trait]
impl TableProvider for RangeSource {
    fn schema(&self) -> SchemaRef {
        arrow_schema(&[Self::column()])
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let (streams, batch_rows) = (state.config().target_partitions(), state.config().batch_size());
        let scan =
            RangeScan { range: *self, has_column: projection.is_none_or(|own| !own.is_empty()), batch_rows, streams };
        Ok(Leaf::Range(scan).plan("range".to_owned(), self.rows, lakemill_files::Mounts::direct()))
    }
}
