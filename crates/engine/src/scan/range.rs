//! `range()`: a table of consecutive numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use lakemill_types::{Column, SqlType, arrow_schema};

use crate::error::{Result, fail};
use crate::exec::Streams;

#[derive(Clone, Copy, Debug)]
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
}

#[async_trait]
impl TableProvider for RangeSource {
    fn schema(&self) -> SchemaRef {
        arrow_schema(&[Column::new("id", SqlType::BigInt)])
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
        let (Self { start, step, rows }, schema, projection) =
            (*self, self.schema(), projection.cloned().unwrap_or(vec![0]));
        let (streams, batch_rows) = (state.config().target_partitions(), state.config().batch_size());
        let share = rows.div_ceil(streams);
        Ok(Streams::new(
            "range".to_owned(),
            Arc::new(schema.project(&projection)?),
            streams,
            Some(rows),
            move |number| {
                let (end, schema, projection) =
                    (rows.min(share.saturating_mul(number + 1)), Arc::clone(&schema), projection.clone());
                let batch = move |first: usize| {
                    let ids = (first..end.min(first + batch_rows))
                        .map(|row| start.wrapping_add(step.wrapping_mul(row as i64)));
                    Ok(RecordBatch::try_new(
                        Arc::clone(&schema),
                        vec![Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef],
                    )?
                    .project(&projection)?)
                };
                stream::iter((share * number..end).step_by(batch_rows)).map(batch).boxed()
            },
        ))
    }
}
