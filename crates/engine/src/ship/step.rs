//! Our scans and our writer, as operators that Ballista can divide among tasks.
//!
//! It hands out the streams only of leaves that it knows. So a scan's input is such a leaf, which gives each stream
//! its own number.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use lakemill_files::Mounts;
use lakemill_metastore::DataFile;
use lakemill_storage::{Errand, Layout, Workplace};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::exec::{Batches, unordered, write_stream};
use crate::scan::Leaf;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Writing {
    pub layout: Layout,
    pub partitioning: lakemill_storage::Partitioning,
    pub errand: Errand,
}

#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a plan has few")]
pub(super) enum Step {
    Read(Leaf),
    /// Each stream gives one row, which lists its files.
    Write(Writing),
}

/// What a worker has for its steps.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub places: Mounts,
    pub folder: PathBuf,
    pub threads: usize,
}

#[derive(Clone)]
pub(super) struct StepExec {
    pub step: Step,
    label: String,
    rows: Option<usize>,
    site: Option<Site>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    pub fn over(
        step: Step,
        label: String,
        site: Option<Site>,
        input: Arc<dyn ExecutionPlan>,
    ) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self::new(step, label, site, input))
    }

    fn new(step: Step, label: String, site: Option<Site>, input: Arc<dyn ExecutionPlan>) -> Self {
        let schema = match &step {
            Step::Read(leaf) => leaf.schema(),
            Step::Write(_) => Arc::new(Schema::new(vec![Field::new("files", DataType::Utf8, false)])),
        };
        let properties =
            unordered(schema, Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()));
        Self { step, label, rows: None, site, input, properties }
    }

    pub fn reading(leaf: Leaf, label: &str, scan: &Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = Arc::new(Schema::new(vec![Field::new("stream", DataType::UInt64, false)]));
        let number = |number| {
            Ok(vec![RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(UInt64Array::from(vec![number as u64]))])?])
        };
        let numbers = (0..leaf.streams()).map(number).collect::<Result<Vec<_>>>()?;
        let input = MemorySourceConfig::try_new_exec(&numbers, schema, None)?;
        let rows =
            StatisticsContext::new().compute(scan.as_ref(), &StatisticsArgs::new())?.num_rows.get_value().copied();
        Ok(Arc::new(Self { rows, ..Self::new(Step::Read(leaf), label.to_owned(), None, input) }))
    }
}

pub(super) fn files_of(report: &RecordBatch) -> crate::Result<Vec<DataFile>> {
    serde_json::from_str(report.column(0).as_string::<i32>().value(0)).map_err(|error| Error::new(error.to_string()))
}

async fn write(writing: Writing, site: Site, rows: Batches, memory: usize) -> crate::Result<ArrayRef> {
    let (Writing { layout, partitioning, errand }, folder) = (writing, tempfile::tempdir_in(&site.folder)?);
    let workplace = Workplace::Worker(errand, folder.path().to_owned());
    let budget = crate::exec::writer_budget(memory, site.threads);
    let files = write_stream(rows, Arc::new(layout), partitioning, workplace, site.places, budget).await?;
    Ok(Arc::new(StringArray::from(vec![serde_json::to_string(&files).map_err(|error| Error::new(error.to_string()))?])))
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        if matches!(self.step, Step::Read(_)) { "Scan" } else { "Write" }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let own = Self::new(self.step.clone(), self.label.clone(), self.site.clone(), inputs.remove(0));
        Ok(Arc::new(Self { rows: self.rows, ..own }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = self.rows.map_or(Precision::Absent, Precision::Inexact);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn execute(&self, number: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let site = self.site.clone().ok_or_else(|| Error::new("this step runs only on a worker"))?;
        let memory = if let MemoryLimit::Finite(bytes) = context.memory_pool().memory_limit() { bytes } else { 0 };
        let (input, schema) = (self.input.execute(number, context)?.boxed(), self.schema());
        let batches = match self.step.clone() {
            Step::Read(leaf) => {
                let open = move |own: RecordBatch| {
                    leaf.open(&site.places, own.column(0).as_primitive::<UInt64Type>().value(0) as usize)
                };
                input.map_ok(open).try_flatten().boxed()
            }
            Step::Write(writing) => stream::once(async move {
                Ok(RecordBatch::try_new(schema, vec![write(writing, site, input, memory).await?])?)
            })
            .boxed(),
        };
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.label)
    }
}

impl fmt::Debug for StepExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
