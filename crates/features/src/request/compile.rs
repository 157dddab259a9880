//! From a bound plan to steps that make only the columns that are wanted.

use std::sync::Arc;

use datafusion::common::{Column, DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Expr, FetchType, JoinType, LogicalPlan, SkipType, TableScan, lit};
use itertools::Itertools;
use lakemill_metastore::Table;
use lakemill_online::can_be_key;
use lakemill_windows::physical;

use super::Need;
use super::join::Sides;
use super::lookup::{Probe, Scan};
use super::step::{Action, Step};
use super::windows::places;
use crate::condition::underlying;
use crate::sorting::KeyEncoder;
use crate::{LastJoin, Windows, node_of, schema_of};

#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    /// The rows that derive from the request's. On the main path there must be exactly one.
    Request {
        is_main_path: bool,
    },
    Stored(&'a Probe),
}

/// Which branches count, of the first union on the way down.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Branches {
    #[default]
    All,
    First,
    Others,
}

pub(super) struct Compiler<'a> {
    pub table_of: &'a dyn Fn(&TableScan) -> Option<Table>,
    pub main: &'a Table,
    pub needs: Vec<Need>,
}

pub(super) fn leftmost(plan: &LogicalPlan) -> Option<&TableScan> {
    if let LogicalPlan::TableScan(scan) = plan { Some(scan) } else { leftmost(plan.inputs().first()?) }
}

fn refuse<T>(what: &str) -> Result<T> {
    plan_err!("{what} cannot be used in a query that answers requests")
}

impl Role<'_> {
    /// Calls `compile` with the role that a node's input has.
    pub fn below<T>(self, change: impl FnOnce(&Probe) -> Probe, compile: impl FnOnce(Role) -> T) -> T {
        if let Self::Stored(probe) = self { compile(Role::Stored(&change(probe))) } else { compile(self) }
    }
}

impl Step {
    pub fn new(action: Action, schema: &DFSchema) -> Self {
        Self { action, schema: Arc::clone(schema.inner()) }
    }

    /// `own` are its columns.
    pub fn narrowed(self, own: &DFSchema, wanted: &[Column]) -> Result<Self> {
        if own.columns() == wanted {
            return Ok(self);
        }
        Ok(self.picked(places(own, wanted)?, &schema_of(own, wanted)?))
    }

    fn picked(self, columns: Vec<usize>, schema: &DFSchema) -> Self {
        let among = |own: &[usize]| columns.iter().map(|column| own[*column]).collect();
        let action = match self.action {
            Action::Request(own) => Action::Request(among(&own)),
            Action::Pick(input, own) => Action::Pick(input, among(&own)),
            _ => Action::Pick(Box::new(self), columns),
        };
        Self::new(action, schema)
    }
}

impl Compiler<'_> {
    /// The role of a subquery beside the main path.
    pub fn side_role<'p>(&self, plan: &LogicalPlan, beside: Role, probe: &'p Probe) -> Role<'p> {
        let reads_main = leftmost(plan).and_then(self.table_of).is_some_and(|table| table.id == self.main.id);
        if reads_main && matches!(beside, Role::Request { .. }) {
            Role::Request { is_main_path: false }
        } else {
            Role::Stored(probe)
        }
    }

    /// `wanted` has no column twice.
    pub fn step(&mut self, plan: &LogicalPlan, wanted: &[Column], role: Role, branches: Branches) -> Result<Step> {
        let (schema, is_main_path) =
            (schema_of(plan.schema(), wanted)?, matches!(role, Role::Request { is_main_path: true }));
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan, wanted, role, &schema),
            LogicalPlan::EmptyRelation(empty) => Ok(Step::new(Action::Blank(empty.produce_one_row.into()), &schema)),
            LogicalPlan::Projection(projection) => {
                let expr_of = |column: &Column| plan.schema().index_of_column(column).map(|at| &projection.expr[at]);
                let (input, exprs): (_, Vec<_>) = (
                    &projection.input,
                    wanted.iter().map(|column| expr_of(column).map(|expr| expr.clone().unalias())).try_collect()?,
                );
                let below = |column: &Column| underlying(expr_of(column).ok()?, input.schema()).cloned();
                role.below(|probe| probe.through(below), |role| self.project(input, &exprs, role, branches, &schema))
            }
            LogicalPlan::Filter(_) if is_main_path => {
                refuse("WHERE, HAVING or QUALIFY on the main table, which would leave some without an answer,")
            }
            LogicalPlan::Filter(filter) => {
                let read = schema_of(plan.schema(), wanted.iter().chain(filter.predicate.column_refs()).unique())?;
                let input =
                    role.below(Probe::filtered, |role| self.step(&filter.input, &read.columns(), role, branches))?;
                Step::new(Action::Filter(Box::new(input), compiled(&filter.predicate, &read)?), &read)
                    .narrowed(&read, wanted)
            }
            LogicalPlan::Union(_) if is_main_path && branches == Branches::All => refuse("UNION with the main table"),
            LogicalPlan::Union(union) => {
                let (mut steps, all) = (Vec::new(), Probe::default());
                for (number, input) in union.inputs.iter().enumerate() {
                    let own = |column: &Column| {
                        Some(Column::from(input.schema().qualified_field(plan.schema().index_of_column(column).ok()?)))
                    };
                    let (wanted, role) = match (branches, role) {
                        (Branches::First, _) if number > 0 => continue,
                        (Branches::Others, _) if number == 0 => continue,
                        (Branches::All, Role::Request { .. }) => (wanted, self.side_role(input, role, &all)),
                        _ => (wanted, role),
                    };
                    let wanted = wanted.iter().filter_map(own).collect_vec();
                    steps.push(
                        role.below(|probe| probe.through(own), |role| self.step(input, &wanted, role, Branches::All))?,
                    );
                }
                Ok(if steps.len() == 1 { steps.remove(0) } else { Step::new(Action::Union(steps), &schema) })
            }
            LogicalPlan::Distinct(_) if is_main_path => refuse("DISTINCT on the main table"),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let all = schema_of(plan.schema(), &plan.schema().columns())?;
                let input = role.below(Probe::filtered, |role| self.step(input, &all.columns(), role, branches))?;
                let encoder = KeyEncoder::new(all.fields().iter().map(|field| field.data_type().clone()))?;
                Step::new(Action::Distinct(Box::new(input), encoder), &all).narrowed(&all, wanted)
            }
            LogicalPlan::Sort(sort) if is_main_path => self.step(&sort.input, wanted, role, branches),
            LogicalPlan::Limit(limit) => match (role, limit.get_skip_type()?, limit.get_fetch_type()?) {
                (Role::Request { .. }, SkipType::Literal(0), FetchType::Literal(Some(1..))) => {
                    self.step(&limit.input, wanted, role, branches)
                }
                _ => refuse("OFFSET, LIMIT 0, or a LIMIT on stored rows"),
            },
            LogicalPlan::Join(join) if join.join_type == JoinType::Left && !is_main_path => {
                let (condition, right_is_table) =
                    (join.filter.clone().unwrap_or(lit(true)), matches!(*join.right, LogicalPlan::TableScan(_)));
                self.join(
                    &Sides {
                        left: &join.left,
                        right: &join.right,
                        condition: &condition,
                        ranking: None,
                        right_is_table,
                    },
                    wanted,
                    role,
                )
            }
            LogicalPlan::Join(_) => refuse("a join other than LAST JOIN, or LEFT JOIN inside a right-hand subquery,"),
            LogicalPlan::Aggregate(_) => {
                refuse("GROUP BY or an aggregate without OVER, which gives no row for each request,")
            }
            LogicalPlan::Window(_) => refuse(
                "a window that sees later rows, ranks, or lacks a ROWS or ROWS_RANGE frame and one ascending integer or timestamp order",
            ),
            LogicalPlan::Unnest(_) => refuse("a function that makes rows"),
            _ if let Some(node) = node_of::<Windows>(plan) => self.windows(node, wanted, role),
            _ if let Some(LastJoin { left, right, condition, ranking, right_is_table, .. }) = node_of(plan) => self
                .join(
                    &Sides { left, right, condition, ranking: Some(ranking), right_is_table: *right_is_table },
                    wanted,
                    role,
                ),
            _ => refuse("VALUES, or ORDER BY in a subquery,"),
        }
    }

    fn project(
        &mut self,
        input: &LogicalPlan,
        exprs: &[Expr],
        role: Role,
        branches: Branches,
        schema: &DFSchema,
    ) -> Result<Step> {
        let read =
            exprs.iter().flat_map(|expr| expr.column_refs().into_iter().sorted()).unique().cloned().collect_vec();
        let (step, read) = (self.step(input, &read, role, branches)?, schema_of(input.schema(), &read)?);
        if read.columns().into_iter().map(Expr::Column).eq(exprs.iter().cloned()) {
            return Ok(step);
        }
        if let Some(columns) = exprs.iter().map(|expr| read.maybe_index_of_column(expr.try_as_col()?)).collect() {
            return Ok(step.picked(columns, schema));
        }
        Ok(Step::new(
            Action::Project(Box::new(step), exprs.iter().map(|expr| compiled(expr, &read)).try_collect()?),
            schema,
        ))
    }

    fn scan(&mut self, scan: &TableScan, wanted: &[Column], role: Role, schema: &DFSchema) -> Result<Step> {
        let Some(table) = (self.table_of)(scan) else { return refuse("range()") };
        let place = |column: &Column| scan.projected_schema.index_of_column(column);
        let columns = wanted.iter().map(place).try_collect()?;
        let Role::Stored(probe) = role else { return Ok(Step::new(Action::Request(columns), schema)) };
        let all = table.definition.all_columns().collect_vec();
        let is_usable =
            |column: &Column| place(column).is_ok_and(|at| all.get(at).is_some_and(|own| can_be_key(&own.sql_type)));
        let mut probe = probe.through(|column| Some(column.clone()).filter(is_usable));
        let mut keys: Vec<_> = probe.keys.iter().map(|key| place(&key.1).map(|at| (at, key.clone()))).try_collect()?;
        let time = probe.time.as_ref().map(place).transpose()?;
        // An index that is there serves, in whatever order it has these keys.
        let fits = |own: &[usize]| own.iter().sorted().eq(keys.iter().map(|(at, _)| at).sorted());
        let existing = table.definition.indexes.iter().find(|index| index.time == time && fits(&index.keys));
        keys.sort_by_key(|(at, _)| {
            existing.and_then(|index| index.keys.iter().position(|key| key == at)).unwrap_or(*at)
        });
        let key_places;
        (key_places, probe.keys) = keys.into_iter().unzip();
        self.needs.push(Need { keys: key_places, time, max_age_ms: probe.max_age_ms, latest: probe.latest, table });
        Ok(Step::new(
            Action::Scan(Scan { need: self.needs.len() - 1, columns, schema: Arc::clone(schema.inner()), probe }),
            schema,
        ))
    }
}

fn compiled(expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn datafusion::physical_expr::PhysicalExpr>> {
    let is_subquery = |node: &Expr| Ok(matches!(node, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_)));
    if datafusion::common::tree_node::TreeNode::exists(expr, is_subquery)? {
        refuse("a subquery inside an expression")
    } else {
        physical(expr, schema)
    }
}
