//! A batch of strings is written with all the buffers that it points into. After a sort or a join those may hold
//! thousands of times as much as its own rows, and Ballista leaves the rest out only where it divides rows by hash.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};

const NAME: &str = "compact";

fn compact(values: &[ColumnarValue]) -> Result<ColumnarValue> {
    let ColumnarValue::Array(column) = &values[0] else { return Ok(values[0].clone()) };
    let strings = column.as_string_view();
    let held: usize = strings.data_buffers().iter().map(|buffer| buffer.len()).sum();
    let is_sparse = held > 2 * strings.total_buffer_bytes_used();
    Ok(if is_sparse { Arc::new(strings.gc()) as ArrayRef } else { Arc::clone(column) }.into())
}

/// `task` ends in the operator that writes its rows.
pub(super) fn compact_output(task: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let [rows] = task.children()[..] else { return Ok(task) };
    let text = DataType::Utf8View;
    let function =
        Arc::new(create_udf(NAME, vec![text.clone()], text.clone(), Volatility::Immutable, Arc::new(compact)));
    let output = |(at, field): (usize, &FieldRef)| {
        let mut value: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), at));
        if *field.data_type() == text {
            let (function, result) = (Arc::clone(&function), Arc::clone(field));
            value = Arc::new(ScalarFunctionExpr::new(NAME, function, vec![value], result, Arc::default()));
        }
        (value, field.name().clone())
    };
    let compacted = ProjectionExec::try_new(rows.schema().fields().iter().enumerate().map(output), Arc::clone(rows))?;
    replace_children_if_necessary(task, vec![Arc::new(compacted)])
}

#[cfg(test)]
mod tests {
    use arrow::array::{RecordBatch, StringViewArray};
    use datafusion::datasource::memory::MemorySourceConfig;
    use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;

    use super::*;

    #[tokio::test]
    async fn a_slice_leaves_the_other_rows_text_behind() {
        let strings: StringViewArray = (0..1000).map(|n| (n != 6).then(|| format!("{n:020}"))).collect();
        let rows = RecordBatch::try_from_iter([("s", Arc::new(strings) as ArrayRef)]).unwrap().slice(5, 3);
        let scan = MemorySourceConfig::try_new_exec(&[vec![rows.clone()]], rows.schema(), None).unwrap();
        let task = compact_output(Arc::new(CoalescePartitionsExec::new(scan))).unwrap();
        let written = datafusion::physical_plan::collect(task, Arc::default()).await.unwrap();
        assert_eq!(written, [rows]);
        let buffers = written[0].column(0).as_string_view().data_buffers();
        assert_eq!(buffers.iter().map(|buffer| buffer.len()).sum::<usize>(), 40);
    }
}
