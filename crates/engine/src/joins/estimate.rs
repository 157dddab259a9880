//! How many rows a plan gives, from the row counts and the bounds that are recorded for each file.

use std::collections::HashMap;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, ScalarValue, TableReference};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, FetchType, JoinType, LogicalPlan, Operator, TableScan};
use itertools::Itertools;

use crate::scan::{TableSource, estimated_rows};

/// The shares of rows that are taken to pass tests about which nothing is known.
const EQUALITY: f64 = 0.1;
const INEQUALITY: f64 = 0.4;
const HAVING: f64 = 0.05;

/// The values that a column may have in its table, whatever has been filtered out since.
#[derive(Clone, Copy)]
pub(super) struct Domain {
    pub values: f64,
    table_rows: f64,
    bounds: Option<(f64, f64)>,
}

#[derive(Clone, Default)]
pub(super) struct Estimate {
    pub rows: f64,
    /// The rows of tables that have to be read for it.
    pub reads: f64,
    domains: HashMap<Column, Domain>,
}

pub(super) struct Estimator(HashMap<(TableReference, Vec<Expr>), Estimate>);

fn number(value: &Expr) -> Option<f64> {
    match value.as_literal()? {
        ScalarValue::Date32(days) => days.map(f64::from),
        other if other.data_type().is_integer() => other.to_string().parse().ok(),
        _ => None,
    }
}

impl Estimate {
    pub fn domain(&self, value: &Expr) -> Domain {
        let known = value.column_refs().into_iter().exactly_one().ok().and_then(|column| self.domains.get(column));
        let own = known.copied().unwrap_or(Domain { values: self.rows, table_rows: self.rows, bounds: None });
        Domain { values: own.values.max(1.0), bounds: own.bounds.filter(|_| value.try_as_col().is_some()), ..own }
    }

    /// The share of rows that pass.
    pub fn passing(&self, test: &Expr) -> f64 {
        // A lower and an upper bound on one column are not independent.
        let (mut ranges, mut share) = (HashMap::<&Expr, (f64, f64)>::new(), 1.0);
        for part in split_conjunction(test) {
            match self.as_range(part) {
                Some((value, (low, high))) => {
                    let range = ranges.entry(value).or_insert((0.0, 1.0));
                    *range = (range.0.max(low), range.1.min(high));
                }
                None => share *= self.passing_one(part),
            }
        }
        ranges.values().map(|(low, high)| (high - low).max(0.001)).product::<f64>() * share
    }

    /// As parts of the way from the column's least value to its greatest.
    fn as_range<'a>(&self, test: &'a Expr) -> Option<(&'a Expr, (f64, f64))> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else { return None };
        let (least, most) = self.domain(left).bounds?;
        let place = (number(right)? - least) / (most - least).max(1.0);
        match op {
            Operator::Lt | Operator::LtEq => Some((left, (0.0, place))),
            Operator::Gt | Operator::GtEq => Some((left, (place, 1.0))),
            _ => None,
        }
    }

    fn passing_one(&self, test: &Expr) -> f64 {
        let equal = |value: &Expr| match self.domain(value) {
            Domain { values, bounds: Some(_), .. } => 1.0 / values,
            Domain { values, .. } if values < 1000.0 => 1.0 / values,
            _ => EQUALITY,
        };
        let unless = |is_negated: bool, share: f64| if is_negated { (1.0 - share).max(EQUALITY) } else { share };
        match test {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                (self.passing(left) + self.passing(right)).min(1.0)
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), .. }) => {
                unless(*op == Operator::NotEq, equal(left))
            }
            Expr::InList(list) => unless(list.negated, (equal(&list.expr) * list.list.len() as f64).min(0.8)),
            Expr::Like(like) => unless(like.negated, EQUALITY),
            Expr::Not(inner) => unless(true, self.passing(inner)),
            Expr::IsNull(_) => EQUALITY,
            Expr::IsNotNull(_) => 1.0,
            _ => INEQUALITY,
        }
    }

    /// How many combinations the keys have. Columns of one table have no more than it has rows.
    fn combinations(domains: &[Domain]) -> f64 {
        let most = domains.iter().map(|own| own.table_rows).all_equal_value().unwrap_or(f64::MAX);
        domains.iter().map(|own| own.values).product::<f64>().min(most).max(1.0)
    }

    /// Of an inner join. Each key is taken to refer to the side that has fewer of them.
    pub fn joined<'a>(&self, other: &Self, on: impl Iterator<Item = (&'a Expr, &'a Expr)>) -> Self {
        let (own, theirs): (Vec<_>, Vec<_>) = on.map(|(left, right)| (self.domain(left), other.domain(right))).unzip();
        let rows = self.rows * other.rows / Self::combinations(&own).min(Self::combinations(&theirs));
        let domains = self.domains.clone().into_iter().chain(other.domains.clone()).collect();
        Self { rows: rows.max(1.0), reads: self.reads + other.reads, domains }
    }

    pub fn filtered(self, test: Option<&Expr>) -> Self {
        Self { rows: (self.rows * test.map_or(1.0, |test| self.passing(test))).max(1.0), ..self }
    }

    /// The plan's first columns are these values.
    fn giving(&self, plan: &LogicalPlan, values: &[Expr], rows: f64) -> Self {
        let domains =
            plan.schema().columns().into_iter().zip(values.iter().map(|value| self.domain(&value.clone().unalias())));
        Self { rows, reads: self.reads, domains: domains.collect() }
    }
}

impl Estimator {
    pub async fn of(plan: &LogicalPlan) -> crate::Result<Self> {
        let (mut scans, mut all) = (Vec::new(), HashMap::new());
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                scans.push(scan.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        for scan in scans {
            let own = Self::of_scan(&scan).await?;
            all.entry((scan.table_name, scan.filters))
                .and_modify(|known: &mut Estimate| known.rows = known.rows.max(own.rows))
                .or_insert(own);
        }
        Ok(Self(all))
    }

    async fn of_scan(scan: &TableScan) -> crate::Result<Estimate> {
        let (rows, provider) = (estimated_rows(scan).await?.max(1) as f64, source_as_provider(&scan.source)?);
        let bounds = match provider.downcast_ref::<TableSource>() {
            Some(table) => table.bounds(&scan.filters).await?,
            None => HashMap::new(),
        };
        let domain = |column: Column| {
            let bounds = bounds.get(&column.name).copied();
            (
                column,
                Domain {
                    values: bounds.map_or(rows, |(least, most)| rows.min(most - least + 1.0)),
                    table_rows: rows,
                    bounds,
                },
            )
        };
        Ok(Estimate { rows, reads: rows, domains: scan.projected_schema.columns().into_iter().map(domain).collect() })
    }

    pub fn estimate(&self, plan: &LogicalPlan) -> Estimate {
        let inputs = plan.inputs().into_iter().map(|input| self.estimate(input)).collect_vec();
        let first = inputs.first().cloned().unwrap_or_default();
        let shown = || plan.inputs()[0].schema().columns().into_iter().map(Expr::Column).collect_vec();
        match plan {
            LogicalPlan::TableScan(scan) => {
                self.0.get(&(scan.table_name.clone(), scan.filters.clone())).cloned().unwrap_or_default()
            }
            LogicalPlan::Filter(own) if matches!(*own.input, LogicalPlan::Aggregate(_)) => {
                Estimate { rows: first.rows * HAVING, ..first }
            }
            LogicalPlan::Filter(own) => first.filtered(Some(&own.predicate)),
            LogicalPlan::Projection(own) => first.giving(plan, &own.expr, first.rows),
            LogicalPlan::SubqueryAlias(_) => first.giving(plan, &shown(), first.rows),
            LogicalPlan::Aggregate(own) => {
                let groups = own.group_expr.iter().map(|key| first.domain(key).values).product::<f64>();
                first.giving(plan, &own.group_expr, groups.min(first.rows))
            }
            LogicalPlan::Union(_) => {
                let (rows, reads) = (inputs.iter().map(|own| own.rows).sum(), inputs.iter().map(|own| own.reads).sum());
                let largest = inputs.iter().zip(plan.inputs()).max_by(|a, b| a.0.rows.total_cmp(&b.0.rows));
                let columns =
                    |input: &LogicalPlan| input.schema().columns().into_iter().map(Expr::Column).collect_vec();
                Estimate {
                    reads,
                    ..largest.map(|(own, input)| own.giving(plan, &columns(input), rows)).unwrap_or_default()
                }
            }
            LogicalPlan::Join(join) => {
                let (left, right) = (first.rows, inputs[1].rows);
                let inner =
                    first.joined(&inputs[1], join.on.iter().map(|(a, b)| (a, b))).filtered(join.filter.as_ref());
                let rows = match join.join_type {
                    JoinType::Inner => inner.rows,
                    JoinType::Left => inner.rows.max(left),
                    JoinType::Right => inner.rows.max(right),
                    JoinType::Full => inner.rows.max(left).max(right),
                    JoinType::LeftSemi => inner.rows.min(left),
                    JoinType::RightSemi => inner.rows.min(right),
                    JoinType::LeftAnti | JoinType::LeftMark => left,
                    JoinType::RightAnti | JoinType::RightMark => right,
                };
                Estimate { rows, ..inner }
            }
            LogicalPlan::Limit(own) if let Ok(FetchType::Literal(Some(rows))) = own.get_fetch_type() => {
                Estimate { rows: first.rows.min(rows as f64), ..first }
            }
            LogicalPlan::Sort(own) if let Some(rows) = own.fetch => {
                Estimate { rows: first.rows.min(rows as f64), ..first }
            }
            LogicalPlan::Values(own) => Estimate { rows: own.values.len() as f64, ..first },
            _ => first,
        }
    }
}
