//! Windows over frames with no end. DataFusion's operator holds its whole input, outside the memory pool. Its
//! input is sorted by partition, so here it is given a few whole partitions at a time, and those are accounted for.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{concat, partition};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use lakemill_windows::evaluate;

use super::buckets::used_bytes;
use super::{Batches, Streams};

pub(super) fn bound_windows(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let rewritten = plan.transform_up(|node| match node.downcast_ref::<WindowAggExec>() {
        Some(window) => {
            Ok(Transformed::yes(Arc::new(PiecewiseWindow(Arc::new(window.clone()))) as Arc<dyn ExecutionPlan>))
        }
        None => Ok(Transformed::no(node)),
    })?;
    Ok(rewritten.data)
}

#[derive(Debug)]
struct PiecewiseWindow(Arc<WindowAggExec>);

struct Pieces {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    input: Batches,
    /// The rows of a partition that may go on.
    held: Vec<RecordBatch>,
    reservation: MemoryReservation,
}

impl Pieces {
    /// Where the last partition in `batch` begins, unless it began before.
    fn last_start(&self, batch: &RecordBatch) -> Result<Option<usize>> {
        let before = self.held.last().map_or(batch.slice(0, 1), |held| held.slice(held.num_rows() - 1, 1));
        let keys = self
            .keys
            .iter()
            .map(|key| Ok(concat(&[&evaluate(key, &before)?, &evaluate(key, batch)?])?))
            .collect::<Result<Vec<_>>>()?;
        Ok(if keys.is_empty() {
            None
        } else {
            partition(&keys)?.ranges().last().and_then(|last| last.start.checked_sub(1))
        })
    }

    async fn next(mut self) -> Result<Option<(Vec<RecordBatch>, Self)>> {
        self.reservation.free();
        while let Some(batch) = self.input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            // The operator copies its input into one batch, all but the bytes of long strings.
            self.reservation.try_grow(used_bytes(&batch) + batch.num_rows() * batch.num_columns() * 16)?;
            let Some(start) = self.last_start(&batch)? else {
                self.held.push(batch);
                continue;
            };
            let mut whole = std::mem::replace(&mut self.held, vec![batch.slice(start, batch.num_rows() - start)]);
            whole.push(batch.slice(0, start));
            return Ok(Some((whole, self)));
        }
        Ok((!self.held.is_empty()).then(|| (std::mem::take(&mut self.held), self)))
    }
}

impl ExecutionPlan for PiecewiseWindow {
    fn name(&self) -> &str {
        "PiecewiseWindow"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.0.children()
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self(Arc::new(WindowAggExec::try_new(self.0.window_expr().to_vec(), children.remove(0), true)?))))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn execute(&self, number: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (window, batch_rows) = (Arc::clone(&self.0), context.session_config().batch_size());
        let pieces = Pieces {
            keys: window.window_expr()[0].partition_by().to_vec(),
            input: window.input().execute(number, Arc::clone(&context))?.fuse().boxed(),
            held: Vec::new(),
            reservation: MemoryConsumer::new("one partition of a window").register(context.memory_pool()),
        };
        let compute = move |piece: Vec<RecordBatch>| {
            let input = Streams::sorted_like(window.input(), stream::iter(piece).map(Ok).boxed());
            WindowAggExec::try_new(window.window_expr().to_vec(), input, false)?.execute(0, Arc::clone(&context))
        };
        let batches = stream::try_unfold(pieces, Pieces::next).map(move |piece| compute(piece?)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            super::operator::in_batches(batches.boxed(), batch_rows),
        )))
    }
}

impl DisplayAs for PiecewiseWindow {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Piecewise")?;
        self.0.fmt_as(style, f)
    }
}
