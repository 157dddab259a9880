//! An aggregate keeps its sums, counts and extremes by group in a hidden table, so that new rows are just added in.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result as PlanResult;
use datafusion::functions_aggregate::{count, min_max, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, AggregateUDF, Expr, ExprSchemable, JoinType, LogicalPlan, cast, lit, when};
use itertools::Itertools;
use lakemill_metastore::results::SUBTOTALS_SESSION;
use lakemill_metastore::{Table, TableId};
use lakemill_storage::{LastColumn, Partitioning, Transaction};
use lakemill_syntax::Name;
use lakemill_syntax::ast::Ident;
use lakemill_types::{Column, SqlType};

use super::delta::{Increment, as_distinct, has_plain_keys, increment};
use super::inputs::{changes, rows_read, snapshots};
use super::lanes::{flag, flagged, marked, provisional, stable};
use super::plans::{divisible, numbered, project, rename, source_of, union, union_of_any, values};
use super::records::{Earlier, Keeping, Kept};
use super::{Shortcut, key, stop};
use crate::bind::Binder;
use crate::command::{Destination, Replacing, managed_definition, register, storable};
use crate::error::Result;
use crate::scan::{Contents, Files, TableSource};
use crate::work::Work;

/// Up to here subtotals are kept, however few rows each stands for.
const FEW_ROWS: u64 = 20_000;

/// An aggregate, taken apart.
struct Subtotals {
    node: LogicalPlan,
    input: LogicalPlan,
    keys: Vec<Expr>,
    /// What is kept, each with what adds several of it up. An average is a sum and then a count.
    parts: Vec<(Expr, Arc<AggregateUDF>)>,
    /// The functions of the aggregate itself.
    functions: Vec<String>,
    columns: Vec<Column>,
}

/// Whether it reads a table by steps that can work from new rows alone.
fn can_grow(plan: &LogicalPlan) -> bool {
    use LogicalPlan as P;
    match plan {
        P::TableScan(scan) => source_of(scan).is_some(),
        P::Filter(_) | P::Projection(_) | P::SubqueryAlias(_) | P::Unnest(_) | P::Union(_) | P::Join(_) => {
            plan.inputs().into_iter().any(can_grow)
        }
        _ => as_distinct(plan).is_some_and(|distinct| can_grow(&distinct.input)),
    }
}

impl Subtotals {
    fn of(node: &LogicalPlan) -> Option<Self> {
        let LogicalPlan::Aggregate(own) = node else { return None };
        let has_subquery = own.aggr_expr.iter().any(crate::bind::holds_subquery);
        if own.aggr_expr.is_empty() || has_subquery || !has_plain_keys(own) || !can_grow(&own.input) {
            return None;
        }
        let (calls, mut parts) = (own.aggr_expr.iter().map(divisible).collect::<Option<Vec<_>>>()?, Vec::new());
        for call in &calls {
            let by = |func| Expr::AggregateFunction(AggregateFunction { func, ..call.clone() });
            parts.extend(match call.func.name() {
                "avg" => vec![(by(sum::sum_udaf()), sum::sum_udaf()), (by(count::count_udaf()), sum::sum_udaf())],
                "min" => vec![(by(min_max::min_udaf()), min_max::min_udaf())],
                "max" => vec![(by(min_max::max_udaf()), min_max::max_udaf())],
                _ => vec![(by(Arc::clone(&call.func)), sum::sum_udaf())],
            });
        }
        let column = |(number, value): (usize, &Expr)| {
            let arrow = value.get_type(own.input.schema()).ok()?;
            let sql_type = SqlType::from_arrow(&arrow).filter(|own| !own.is_nested() && own.arrow() == arrow)?;
            (storable(&sql_type).ok()? == sql_type).then(|| Column::new(format!("c{number}"), sql_type))
        };
        let columns = own.group_expr.iter().chain(parts.iter().map(|part| &part.0)).enumerate().map(column);
        Some(Self {
            columns: columns.collect::<Option<_>>()?,
            node: node.clone(),
            input: (*own.input).clone(),
            keys: own.group_expr.clone(),
            functions: calls.iter().map(|call| call.func.name().to_owned()).collect(),
            parts,
        })
    }

    /// The subtotals of some of the input's rows, by its keys and then by `also`, which comes last.
    fn over(&self, rows: LogicalPlan, also: Option<Expr>) -> PlanResult<LogicalPlan> {
        let names = numbered("part", self.parts.len());
        let parts = self.parts.iter().zip(names).map(|((part, _), name)| part.clone().alias(name.name)).collect();
        let keys = self.keys.iter().cloned().chain(also.clone()).collect();
        let groups = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows), keys, parts)?);
        let mut all = values(&groups);
        all[self.keys.len()..].rotate_left(also.iter().len());
        project(groups, all.clone(), &numbered("subtotal", all.len()))
    }

    /// One row for each group.
    fn added_up(&self, subtotals: LogicalPlan) -> PlanResult<LogicalPlan> {
        let mut keys = values(&subtotals);
        let parts = keys.split_off(self.keys.len()).into_iter().zip(&self.parts);
        let totals = parts.map(|(value, (_, add_up))| add_up.call(vec![value])).collect();
        let groups = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(subtotals), keys, totals)?);
        let typed =
            values(&groups).into_iter().zip(&self.columns).map(|(value, own)| cast(value, own.sql_type.arrow()));
        project(groups.clone(), typed.collect(), &numbered("total", self.columns.len()))
    }

    /// What the aggregate gives.
    fn finished(&self, subtotals: LogicalPlan) -> PlanResult<LogicalPlan> {
        let is_added_up = !self.keys.is_empty() && provisional(&subtotals)?.is_none();
        let totals = if is_added_up { subtotals } else { self.added_up(subtotals)? };
        let mut all = values(&totals);
        let mut parts = all.split_off(self.keys.len()).into_iter();
        for function in &self.functions {
            let mut next = || parts.next().unwrap_or_default();
            all.push(match (function.as_str(), next()) {
                ("avg", sum) => sum / cast(next(), SqlType::Double.arrow()),
                ("count", count) => when(count.clone().is_null(), lit(0_i64)).otherwise(count)?,
                (_, own) => own,
            });
        }
        project(totals, all, &self.node.schema().columns())
    }

    /// From the lanes of some new rows, and the subtotals that they are added to.
    fn in_lanes(&self, lanes: [(Option<LogicalPlan>, Option<LogicalPlan>); 2]) -> PlanResult<(LogicalPlan, bool)> {
        let lane = |(new, old): (Option<LogicalPlan>, Option<LogicalPlan>)| match (
            new.map(|rows| self.over(rows, None)).transpose()?,
            old,
        ) {
            (Some(new), Some(old)) => {
                union_of_any([Some(old), Some(new.clone())], &new)?.map(|both| self.added_up(both)).transpose()
            }
            (new, old) => Ok(new.or(old)),
        };
        let [stable, provisional] = lanes.map(lane);
        let names = numbered("lane", self.columns.len() + 1);
        let lanes = [(stable?, false), (provisional?, true)].into_iter();
        let lanes: Vec<_> = lanes.filter_map(|(rows, flag)| Some(marked(rows?, flag))).try_collect()?;
        Ok((union(lanes, &names)?, true))
    }

    fn afresh(&self) -> PlanResult<(LogicalPlan, bool)> {
        let has_left_join = self
            .input
            .exists(|node| Ok(matches!(node, LogicalPlan::Join(join) if join.join_type == JoinType::Left)))?;
        match flagged(&self.input)? {
            None => Ok((self.over(self.input.clone(), None)?, false)),
            Some(rows) if has_left_join => Ok((self.over(rows, Some(flag()))?, true)),
            // A flag among the keys slows grouping, and here each lane has files of its own.
            Some(_) => self.in_lanes([(Some(stable(&self.input)?), None), (provisional(&self.input)?, None)]),
        }
    }

    /// The plan for the present subtotals, if they differ.
    fn updated(&self, work: &Work, earlier: &Earlier) -> Shortcut<Option<(LogicalPlan, bool)>> {
        let changes = changes(&self.node, &earlier.kept.inputs)?;
        if changes.is_empty() {
            return Ok(None);
        }
        let (Increment { added, provisional: anew }, old) =
            (increment(&self.input, &changes, None, true)?, earlier.scan(work)?);
        let unsure = match (anew, &added) {
            (Some(all), _) => (all, None),
            (None, Some(added)) => (provisional(added)?, provisional(&old)?),
            (None, None) => (None, provisional(&old)?),
        };
        Ok(Some(self.in_lanes([(added.as_ref().map(stable).transpose()?, Some(stable(&old)?)), unsure])?))
    }

    /// Not yet in the catalog.
    fn table(&self, work: &Work) -> Result<Table> {
        let name = Name { database: Some(Ident::new("default")), name: Ident::new(TableId::generate().as_str()) };
        crate::command::unregistered(managed_definition(work, &name, self.columns.clone())?)
    }

    /// Writes the subtotals, and commits them at once: they hold whatever becomes of the statement.
    async fn store(&self, work: &Work, key: String, (plan, has_flag): (LogicalPlan, bool)) -> Result<LogicalPlan> {
        let transaction = Arc::new(Transaction::begin(Arc::clone(&work.engine.warehouse), SUBTOTALS_SESSION)?);
        let own = Work { transaction, ..work.again() };
        let table = register(&own, self.table(work)?.definition, true, "SUBTOTALS")?;
        let destination = Destination::of(&own, &table)?;
        let layout = destination.layout.clone().with_last_column(has_flag.then_some(LastColumn::IsProvisional));
        let files = crate::exec::write(&own, plan, layout, Partitioning::Fixed(String::new())).await?;
        let (rows, bytes) = files.iter().fold((0, 0), |(rows, bytes), file| (rows + file.rows, bytes + file.size));
        let source = TableSource::new(&own, &table, Contents::DataFiles(files.clone())).pinned(&[]).await?;
        let scan = Binder::new(work).pinned_scan(&table, source)?.trimmed()?.plan;
        if bytes > work.engine.warehouse.reuse_budget() || rows > FEW_ROWS.max(rows_read(&self.input)? / 2) {
            let (text, now) = (serde_json::json!(Kept::default()).to_string(), work.context.now / 1000);
            work.engine.warehouse.metastore().write(|writer| writer.save_result(&key, None, 0, &text, now))?;
        } else {
            let keeping =
                Keeping::new(key, snapshots(&self.node)?, &table, (&Files::Managed(Vec::new()), &files), rows);
            destination.stage(&own, files, Replacing::Nothing).await?;
            own.transaction.commit(Some(keeping.record(bytes)?)).await?;
        }
        Ok(scan)
    }

    /// What is to be done: read the earlier subtotals as they are, or store those of a plan. And why none is reused.
    async fn choose(&self, work: &Work) -> Shortcut<Step> {
        let key = key::name(("subtotals", key::of(work, &self.node)?));
        if !work.settings.rebuilds && matches!(work.transaction.catalog().result::<Kept>(&key), Ok(Some((_, None)))) {
            return stop("its groups are too many to keep subtotals");
        }
        let updated = async {
            let earlier = Earlier::find(work, &key, &self.table(work)?).await?;
            Ok(match self.updated(work, &earlier)? {
                Some(plan) => Step::Store(key.clone(), plan, None),
                None => Step::Read(earlier.scan(work)?),
            })
        };
        updated.await.or_else(|stop: super::Stop| Ok(Step::Store(key.clone(), self.afresh()?, Some(stop.reason()))))
    }
}

enum Step {
    Read(LogicalPlan),
    Store(String, (LogicalPlan, bool), Option<String>),
}

/// The aggregates of a plan, and what is to be done for each.
pub(super) struct Aggregates {
    steps: Vec<(Subtotals, Step)>,
    /// Why one is computed in full.
    pub obstacle: Option<String>,
}

impl Aggregates {
    pub async fn of(work: &Work, plan: &LogicalPlan) -> Result<Self> {
        let (mut found, mut own) = (Vec::new(), Self { steps: Vec::new(), obstacle: None });
        plan.apply(|node| {
            let subtotals = Subtotals::of(node).map(|subtotals| found.push(subtotals));
            Ok(subtotals.map_or(TreeNodeRecursion::Continue, |()| TreeNodeRecursion::Jump))
        })?;
        for subtotals in found {
            match subtotals.choose(work).await {
                Ok(step) => {
                    if let Step::Store(.., Some(reason)) = &step {
                        own.obstacle = Some(reason.clone());
                    }
                    own.steps.push((subtotals, step));
                }
                Err(stop) => own.obstacle = Some(stop.reason()),
            }
        }
        Ok(own)
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn reuses_any(&self) -> bool {
        self.steps.iter().any(|(_, step)| !matches!(step, Step::Store(.., Some(_))))
    }

    /// Brings the subtotals up to date, and gives the plan that reads them.
    pub async fn store(self, work: &Work, plan: LogicalPlan) -> Result<LogicalPlan> {
        let mut replacements = Vec::new();
        for (subtotals, step) in self.steps {
            let scan = match step {
                Step::Read(scan) => scan,
                Step::Store(key, plan, _) => subtotals.store(work, key, plan).await?,
            };
            let scan = rename(scan, &numbered("kept", subtotals.columns.len()))?;
            replacements.push((subtotals.finished(scan)?, subtotals.node));
        }
        let rewritten = plan.transform_down(|node| match replacements.iter().find(|(_, own)| *own == node) {
            Some((finished, _)) => Ok(Transformed::new(finished.clone(), true, TreeNodeRecursion::Jump)),
            None => Ok(Transformed::no(node)),
        })?;
        Ok(rewritten.data)
    }
}
