//! GROUP BY, with its grouping sets, and the plan node that aggregates.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Column as PlanColumn;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, cast, lit};
use itertools::Itertools;
use lakemill_functions::Typed;
use lakemill_syntax::ast::{self, GroupByExpr, GroupByWithModifier};
use lakemill_types::SqlType;

use super::{Field, Relation};
use crate::error::{Result, fail};
use crate::work::Work;

const MAX_SETS: usize = 4096;
/// Each key takes one bit of `grouping__id`.
const MAX_SET_KEYS: usize = 48;

/// Which keys each group has, by their index in [`Grouping::keys`].
type Sets = Vec<Vec<usize>>;

pub(crate) struct Grouping {
    keys: Vec<Typed>,
    /// `None` for a plain GROUP BY.
    sets: Option<Sets>,
    id: Field,
}

impl Grouping {
    pub(super) fn new(work: &Work) -> Self {
        Self { keys: Vec::new(), sets: None, id: Field::new(work, "grouping__id", SqlType::BigInt) }
    }

    pub(super) fn of(
        work: &Work,
        clause: &GroupByExpr,
        mut bind: impl FnMut(&ast::Expr) -> Result<Typed>,
    ) -> Result<Self> {
        let GroupByExpr::Expressions(items, modifiers) = clause else { fail!("GROUP BY ALL is not supported") };
        let mut keys = Vec::new();
        let mut indexes = |exprs: &[ast::Expr]| -> Result<Vec<usize>> {
            let mut index = |key: Typed| {
                keys.iter().position(|known| *known == key).unwrap_or_else(|| {
                    keys.push(key);
                    keys.len() - 1
                })
            };
            let flat = exprs.iter().flat_map(|expr| match expr {
                ast::Expr::Tuple(members) => members.as_slice(),
                single => std::slice::from_ref(single),
            });
            flat.map(|expr| Ok(index(bind(expr)?))).collect()
        };
        let mut factors = Vec::new();
        for item in items {
            factors.push(sets_of(item, &mut indexes)?);
        }
        let plain = |item| !matches!(item, &ast::Expr::Rollup(_) | &ast::Expr::Cube(_) | &ast::Expr::GroupingSets(_));
        let sets = match (modifiers.as_slice(), items.iter().all(plain)) {
            ([], true) => None,
            ([], false) => Some(product(factors)?),
            ([GroupByWithModifier::Rollup], true) => Some(rollup(&factors.concat())),
            ([GroupByWithModifier::Cube], true) => Some(cube(&factors.concat())?),
            ([GroupByWithModifier::GroupingSets(sets)], true) => Some(sets_of(sets, &mut indexes)?),
            _ => fail!("`{}` is not supported after this GROUP BY", modifiers.iter().join(" ")),
        };
        if sets.is_some() && keys.len() > MAX_SET_KEYS {
            fail!("grouping sets may have at most {MAX_SET_KEYS} keys");
        }
        Ok(Self { keys, sets, ..Self::new(work) })
    }

    pub(super) fn by(work: &Work, keys: Vec<Typed>) -> Self {
        Self { keys, ..Self::new(work) }
    }

    pub(super) fn has_key(&self, expr: &Expr) -> bool {
        self.keys.iter().any(|key| key.expr == *expr)
    }

    pub(super) fn is_present(&self) -> bool {
        !self.keys.is_empty() || self.sets.is_some()
    }

    /// One bit for each key, the first key's highest; set where the row's group leaves the key out.
    pub(super) fn id(&self) -> Result<Typed> {
        match self.sets {
            Some(_) => Ok(self.id.value()),
            None if self.is_present() => Ok(Typed::new(lit(0_i64), SqlType::BigInt)),
            None => fail!("grouping__id and grouping() need a GROUP BY"),
        }
    }

    /// As [`Self::id`], for these keys only.
    pub(super) fn bits(&self, wanted: &[Expr]) -> Result<Typed> {
        let (id, mut bits) = (self.id()?.expr, lit(0_i64));
        for expr in wanted {
            let Some(index) = self.keys.iter().position(|key| key.expr == *expr) else {
                fail!("the arguments of grouping() must be keys of the GROUP BY");
            };
            bits = bits * lit(2_i64) + bit(&id, self.keys.len() - 1 - index);
        }
        Ok(Typed::new(bits, SqlType::BigInt))
    }

    /// Aggregates `input`, and leaves columns in the place of the keys and aggregates in `exprs`.
    pub(super) fn plan(&self, work: &Work, input: Relation, exprs: &mut [&mut Expr]) -> Result<Relation> {
        let (mut columns, mut aggregates) = (Vec::new(), Vec::new());
        for call in collect(exprs, |expr| matches!(expr, Expr::AggregateFunction(_)))? {
            let name = work.unique("aggregate");
            aggregates.push(call.clone().alias(&name));
            columns.push((call, PlanColumn::new_unqualified(name)));
        }
        // A key that is a column keeps its name, by which a subquery in HAVING may know it.
        let (mut keys, mut computed) = (Vec::new(), Vec::new());
        for key in &self.keys {
            let mut field = Field::new(work, "key", key.sql_type.clone());
            match &key.expr {
                Expr::Column(column) if self.sets.is_none() => field.column = column.clone(),
                expr => computed.push((field.clone(), expr.clone())),
            }
            // A literal stays one: as an argument it may have to be constant.
            if !matches!(key.expr, Expr::Literal(..)) {
                columns.push((key.expr.clone(), field.column.clone()));
            }
            keys.push(field);
        }
        let input = if computed.is_empty() { input } else { input.compute(work, computed)? };
        let group_by = match &self.sets {
            None => keys.iter().map(Field::expr).collect(),
            Some(sets) => {
                let sets = sets.iter().map(|set| set.iter().unique().map(|key| keys[*key].expr()).collect());
                vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.collect()))]
            }
        };
        let output = match group_by.is_empty() && aggregates.is_empty() {
            true => Relation::one_row().plan,
            false => LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input.plan), group_by, aggregates)?),
        };
        let mut output = Relation { plan: output, fields: Vec::new() };
        if let Some(sets) = &self.sets {
            output = output.compute(work, self.set_columns(sets, &keys)?)?;
        }
        substitute(exprs, &columns)?;
        for column in exprs.iter().flat_map(|expr| expr.column_refs()) {
            if let Some(field) = input.fields.iter().find(|field| field.column == *column)
                && !output.plan.schema().has_column(column)
            {
                fail!("column `{}` must be in GROUP BY or inside an aggregate", field.full_name());
            }
        }
        Ok(output)
    }

    /// `grouping__id`, and NULL for each key that is in no set. DataFusion's own id orders the keys as the
    /// sets first name them, which need not be the order of GROUP BY.
    fn set_columns(&self, sets: &Sets, keys: &[Field]) -> Result<Vec<(Field, Expr)>> {
        let used = sets.iter().flatten().unique().collect_vec();
        let theirs = cast(Expr::Column(PlanColumn::new_unqualified(Aggregate::INTERNAL_GROUPING_ID)), DataType::Int64);
        let (mut id, mut columns) = (lit(0_i64), Vec::new());
        for (index, key) in keys.iter().enumerate() {
            let left_out =
                used.iter().position(|used| **used == index).map(|place| bit(&theirs, used.len() - 1 - place));
            if left_out.is_none() {
                columns.push((key.clone(), lit(datafusion::common::ScalarValue::try_from(key.sql_type.arrow())?)));
            }
            id = id * lit(2_i64) + left_out.unwrap_or(lit(1_i64));
        }
        columns.push((self.id.clone(), id));
        Ok(columns)
    }
}

fn bit(number: &Expr, index: usize) -> Expr {
    (number.clone() >> lit(index as i64)) & lit(1_i64)
}

fn sets_of(item: &ast::Expr, indexes: &mut impl FnMut(&[ast::Expr]) -> Result<Vec<usize>>) -> Result<Sets> {
    let mut members = |lists: &[Vec<ast::Expr>]| lists.iter().map(|list| indexes(list)).collect::<Result<Sets>>();
    match item {
        ast::Expr::Rollup(lists) => Ok(rollup(&members(lists)?)),
        ast::Expr::Cube(lists) => cube(&members(lists)?),
        ast::Expr::GroupingSets(lists) => members(lists),
        key => Ok(vec![indexes(std::slice::from_ref(key))?]),
    }
}

fn rollup(members: &[Vec<usize>]) -> Sets {
    (0..=members.len()).rev().map(|count| members[..count].concat()).collect()
}

fn cube(members: &[Vec<usize>]) -> Result<Sets> {
    product(members.iter().map(|member| vec![member.clone(), Vec::new()]).collect())
}

fn product(factors: Vec<Sets>) -> Result<Sets> {
    if factors.iter().fold(1_usize, |count, sets| count.saturating_mul(sets.len())) > MAX_SETS {
        fail!("GROUP BY may make at most {MAX_SETS} grouping sets");
    }
    Ok(factors.into_iter().multi_cartesian_product().map(|sets| sets.concat()).collect())
}

/// A rewrite's result whose children are not to be visited.
pub(super) fn replaced(expr: Expr) -> Transformed<Expr> {
    Transformed::new(expr, true, TreeNodeRecursion::Jump)
}

/// The distinct outermost subexpressions that are `wanted`.
pub(super) fn collect(exprs: &[&mut Expr], wanted: impl Fn(&Expr) -> bool) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    for expr in exprs {
        expr.apply(|node| {
            if !wanted(node) {
                return Ok(TreeNodeRecursion::Continue);
            }
            found.push(node);
            Ok(TreeNodeRecursion::Jump)
        })?;
    }
    Ok(found.into_iter().unique().cloned().collect())
}

/// Puts each column in the place of its expression.
pub(super) fn substitute(exprs: &mut [&mut Expr], columns: &[(Expr, PlanColumn)]) -> Result<()> {
    if columns.is_empty() {
        return Ok(());
    }
    let columns: HashMap<_, _> = columns.iter().rev().map(|(expr, column)| (expr, column)).collect();
    for expr in exprs {
        let rewritten = std::mem::take(*expr).transform_down(|node| {
            let column = columns.get(&node).map(|column| Expr::Column((*column).clone()));
            Ok(column.map_or(Transformed::no(node), replaced))
        })?;
        **expr = rewritten.data;
    }
    Ok(())
}

impl Relation {
    /// The keys, then the aggregates.
    pub fn aggregate(self, work: &Work, keys: Vec<Typed>, aggregates: Vec<Typed>) -> Result<Self> {
        let mut values = keys.iter().cloned().chain(aggregates).collect_vec();
        let mut exprs = values.iter_mut().map(|value| &mut value.expr).collect_vec();
        let grouped = Grouping::by(work, keys).plan(work, self, &mut exprs)?;
        grouped.project(work, values.into_iter().map(|value| ("value", value)))
    }
}
