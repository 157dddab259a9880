//! From a bound plan to running streams.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use datafusion::common::config::ConfigNonZeroUsize;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt};

use super::Batches;
use super::distinct::filter_out_duplicates;
use super::distinct_values::plan_distinct_values;
use super::inlining::stop_runaway_inlining;
use super::operator::FeaturePlanner;
use super::runtime::runtime;
use super::spilling::SpillLargeInputs;
use super::substitute::substitute;
use super::window::bound_windows;
use crate::error::Result;
use crate::joins;
use crate::scan::estimated_rows;
use crate::ship::Shipment;
use crate::work::Work;

/// Up to here one stream is faster than several, and gives rows in the same order every time.
const SMALL_INPUT_ROWS: u64 = 20_000;

pub(crate) struct Prepared {
    logical: LogicalPlan,
    plan: Arc<dyn ExecutionPlan>,
    /// Whether its streams, the branches of a UNION, are read one after another.
    in_turn: bool,
    context: Arc<TaskContext>,
    /// An error says why it runs here, though workers were wanted.
    shipment: Result<Option<Shipment>>,
}

impl Prepared {
    pub async fn new(work: &Work, plan: LogicalPlan) -> Result<Self> {
        Self::here_or_on_workers(work, optimize(work, plan)?).await
    }

    /// For rows that a user reads: those of a plain scan come in the table's order.
    pub async fn for_reading(work: &Work, plan: LogicalPlan) -> Result<Self> {
        let plan = optimize(work, plan)?;
        if !plan.exists(|node| {
            Ok(!matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Limit(_) | LogicalPlan::TableScan(_)))
        })? {
            work.run_as_one_stream();
        }
        Self::here_or_on_workers(work, plan).await
    }

    async fn here_or_on_workers(work: &Work, plan: LogicalPlan) -> Result<Self> {
        let shipped = async {
            let Some(shipment) = Shipment::choose(work, Shape::of(&plan).await?.input_rows).await? else {
                return Ok(None);
            };
            let plan = optimize_with(shipment.configure(configuration(work)), plan.clone())?;
            Box::pin(Self::of_optimized(work, plan, Some(shipment))).await.map(Some)
        };
        let shipment = match shipped.await {
            Ok(Some(prepared)) => return Ok(prepared),
            outcome => outcome.map(|_| None),
        };
        Ok(Self { shipment, ..Self::of_optimized(work, filter_out_duplicates(work, plan).await?, None).await? })
    }

    pub(super) async fn of_optimized(work: &Work, plan: LogicalPlan, shipment: Option<Shipment>) -> Result<Self> {
        let (limit, shape) = (work.memory_limit(), Shape::of(&plan).await?);
        let threads = match shape.input_rows <= SMALL_INPUT_ROWS || work.one_stream.load(Ordering::Relaxed) {
            true => None,
            false => Some(shipment.as_ref().map_or(work.allotment.threads, |own| own.threads)),
        };
        let (plan, join_modes) = match threads {
            Some(threads) if let Some((plan, modes)) = joins::arrange(&plan, threads, limit).await? => {
                (plan, Some(modes))
            }
            _ => (plan, None),
        };
        let logical = lakemill_functions::share_json_parses(plan)?;

        let is_large_and_here = threads.is_some() && shipment.is_none();
        let logical = plan_distinct_values(work, logical, shape.input_rows, is_large_and_here)?;
        let logical = if is_large_and_here { lakemill_features::join_after_windows(logical)? } else { logical };

        let mut config = configuration(work).with_target_partitions(threads.unwrap_or(1));
        // Dealing batches out would undo a sort under the casts of an INSERT.
        config.options_mut().optimizer.enable_round_robin_repartition = !shape.sorts;
        let mut rules = PhysicalOptimizer::new().rules;
        match &shipment {
            Some(shipment) => config = shipment.configure(config),
            None => {
                let before_distribution =
                    rules.iter().position(|rule| rule.name() == "LimitedDistinctAggregation").map_or(0, |at| at + 1);
                rules.insert(before_distribution, Arc::new(SpillLargeInputs { memory_limit: limit }));
            }
        }
        config.options_mut().optimizer.join_reordering = join_modes.is_none();
        rules.splice(0..0, join_modes.map(|modes| Arc::new(modes) as _));
        // Spills go to the home, where a sweep finds those of a killed process.
        let scratch = (shape.input_rows > SMALL_INPUT_ROWS).then(|| work.transaction.scratch()).transpose()?;
        let (spills, places) = (scratch.as_ref().map(|own| own.folder()), work.mounts().as_direct());
        let state = SessionStateBuilder::new()
            .with_runtime_env(runtime(&work.allotment.memory, limit, config.target_partitions(), spills, places)?)
            .with_config(config)
            .with_physical_optimizer_rules(rules)
            .build();
        let features = Arc::new(FeaturePlanner { is_for_workers: shipment.is_some() });
        let plan = DefaultPhysicalPlanner::with_extension_planners(vec![features])
            .create_physical_plan(&logical, &state)
            .await?;
        let plan = if shipment.is_some() { Shipment::pack(plan, state.runtime_env())? } else { bound_windows(plan)? };
        let plan = match threads.filter(|_| is_large_and_here) {
            Some(threads) => substitute(plan, shape.input_rows as usize / threads)?,
            None => plan,
        };
        let shares_work = |node: &Arc<dyn ExecutionPlan>| {
            node.name().contains("Join") && node.output_partitioning().partition_count() > 1
        };
        let in_turn = shipment.is_some()
            || state.config().target_partitions() == 1 && !plan.exists(|node| Ok(shares_work(node)))?;
        Ok(Self { logical, plan, in_turn, context: state.task_ctx(), shipment: Ok(shipment) })
    }

    pub(super) fn on_workers(&self) -> Option<(&Shipment, Arc<dyn ExecutionPlan>, SessionConfig)> {
        let shipment = self.shipment.as_ref().ok()?.as_ref()?;
        Some((shipment, Arc::clone(&self.plan), self.context.session_config().clone()))
    }

    /// For EXPLAIN, if workers were wanted.
    pub fn whereabouts(&self) -> Option<String> {
        match &self.shipment {
            Ok(own) => {
                own.as_ref().map(|own| format!("Runs on workers: {} joined, threads: {}", own.workers, own.threads))
            }
            Err(obstacle) => Some(format!("Runs on the server: {}", obstacle.message())),
        }
    }

    /// All rows, in the query's order if it has one.
    pub fn stream(&self) -> Result<Batches> {
        if self.in_turn {
            return Ok(self.streams()?.remove(0));
        }
        Ok(execute_stream(Arc::clone(&self.plan), Arc::clone(&self.context))?.boxed())
    }

    /// The streams that the plan ends in; they must be read at the same time.
    pub fn streams(&self) -> Result<Vec<Batches>> {
        if let Some((shipment, plan, config)) = self.on_workers() {
            return Ok(vec![shipment.run(plan, config)]);
        }
        let open = |number| Ok(self.plan.execute(number, Arc::clone(&self.context))?.boxed());
        let streams: Vec<Batches> =
            (0..self.plan.output_partitioning().partition_count()).map(open).collect::<Result<_>>()?;
        Ok(if self.in_turn { vec![futures::stream::iter(streams).flatten().boxed()] } else { streams })
    }

    pub async fn collect(&self) -> Result<Vec<RecordBatch>> {
        Ok(self.stream()?.try_collect().await?)
    }

    pub fn logical_text(&self) -> String {
        self.logical.display_indent().to_string()
    }

    /// After the plan has run, with its row counts and times.
    pub fn physical_text(&self, with_metrics: bool) -> String {
        let shown = if with_metrics { DisplayableExecutionPlan::with_metrics } else { DisplayableExecutionPlan::new };
        shown(self.plan.as_ref()).indent(false).to_string()
    }
}

pub(crate) fn optimize(work: &Work, plan: LogicalPlan) -> Result<LogicalPlan> {
    optimize_with(configuration(work), plan)
}

fn optimize_with(config: SessionConfig, plan: LogicalPlan) -> Result<LogicalPlan> {
    let (plan, optimizer) = stop_runaway_inlining(plan)?;
    let state = SessionStateBuilder::new().with_config(config);
    Ok(state.with_optimizer_rules(optimizer.rules).build().optimize(&plan)?)
}

fn configuration(work: &Work) -> SessionConfig {
    let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    options.execution.target_partitions = work.allotment.threads;
    // Scans divide their own files, in order.
    options.optimizer.repartition_file_scans = false;
    options.execution.enable_file_stream_work_stealing = false;
    options.execution.use_row_number_estimates_to_optimize_partitioning = true;
    options.execution.skip_physical_aggregate_schema_check = true;
    // One shared table is cheaper than shuffling the larger side, up to a size that one thread builds quickly.
    options.optimizer.hash_join_single_partition_threshold = 64 << 20;
    options.optimizer.hash_join_single_partition_threshold_rows = 1 << 20;
    // A shuffle that spills deadlocks if its reader waits on one unfinished file while the batch went to another.
    // So each batch gets a file of its own, and the pool lets shuffles hold enough that few are spilled.
    options.execution.max_spill_file_size_bytes =
        ConfigNonZeroUsize::try_new(1).unwrap_or(options.execution.max_spill_file_size_bytes);
    options.execution.sort_spill_reservation_bytes = (work.memory_limit() / 64).min(10 << 20);
    config
}

struct Shape {
    input_rows: u64,
    sorts: bool,
}

impl Shape {
    async fn of(plan: &LogicalPlan) -> Result<Self> {
        let (mut shape, mut scans) = (Self { input_rows: 0, sorts: false }, Vec::new());
        plan.apply_with_subqueries(|node| {
            match node {
                LogicalPlan::TableScan(scan) => scans.push(scan.clone()),
                LogicalPlan::Sort(_) => shape.sorts = true,
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        for scan in scans {
            shape.input_rows = shape.input_rows.saturating_add(estimated_rows(&scan).await?);
        }
        Ok(shape)
    }
}
