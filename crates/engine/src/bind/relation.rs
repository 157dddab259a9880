//! A plan together with the names and SQL types of its columns.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column as PlanColumn, DFSchema};
use datafusion::logical_expr::{EmptyRelation, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Projection, SortExpr};
use lakemill_functions::Typed;
use lakemill_syntax::MAX_TYPE_DEPTH;
use lakemill_syntax::ast::TableAlias;
use lakemill_types::{Column, SqlType};

use super::subquery;
use crate::error::{Result, fail, refuse};
use crate::work::Work;

fn depth(sql_type: &SqlType) -> usize {
    match sql_type {
        SqlType::Array(item) => 1 + depth(item),
        SqlType::Map(key, value) => 1 + depth(key).max(depth(value)),
        SqlType::Struct(members) => 1 + members.iter().map(|(_, member)| depth(member)).max().unwrap_or(0),
        _ => 0,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub database: Option<String>,
    pub table: Option<String>,
    pub name: String,
    pub column: PlanColumn,
    pub sql_type: SqlType,
    /// True of a column that a `USING` join has merged with another.
    pub needs_table: bool,
}

impl Field {
    pub fn new(work: &Work, name: &str, sql_type: SqlType) -> Self {
        let column = PlanColumn::new_unqualified(work.unique(name));
        Self { database: None, table: None, name: name.to_owned(), column, sql_type, needs_table: false }
    }

    pub fn expr(&self) -> Expr {
        Expr::Column(self.column.clone())
    }

    pub fn value(&self) -> Typed {
        Typed::new(self.expr(), self.sql_type.clone())
    }

    /// Makes `expr` the source of this column in a projection.
    pub fn from(&self, expr: Expr) -> Expr {
        expr.alias(&self.column.name)
    }

    pub fn full_name(&self) -> String {
        self.table.as_ref().map_or_else(|| self.name.clone(), |table| format!("{table}.{}", self.name))
    }
}

/// The plan may have more columns than `fields` shows, except after [`Self::project`].
#[derive(Clone, Debug)]
pub(crate) struct Relation {
    pub plan: LogicalPlan,
    pub fields: Vec<Field>,
}

impl Relation {
    /// What a query without FROM reads.
    pub fn one_row() -> Self {
        let empty = EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) };
        Self { plan: LogicalPlan::EmptyRelation(empty), fields: Vec::new() }
    }

    pub fn columns(&self) -> Vec<Column> {
        self.fields.iter().map(|field| Column::new(&field.name, field.sql_type.clone())).collect()
    }

    pub fn values(&self) -> Vec<Typed> {
        self.fields.iter().map(Field::value).collect()
    }

    pub fn project<S: AsRef<str>>(self, work: &Work, values: impl IntoIterator<Item = (S, Typed)>) -> Result<Self> {
        let fresh = |(name, value): (S, Typed)| (Field::new(work, name.as_ref(), value.sql_type), value.expr);
        self.project_as(work, values.into_iter().map(fresh).collect())
    }

    pub fn project_as(self, work: &Work, values: Vec<(Field, Expr)>) -> Result<Self> {
        let (mut fields, mut exprs) = (Vec::new(), Vec::new());
        for (field, expr) in values {
            if depth(&field.sql_type) > MAX_TYPE_DEPTH {
                fail!("the type of `{}` is nested more than {MAX_TYPE_DEPTH} deep", field.name);
            }
            exprs.push(field.from(subquery::lower_value(work, expr, self.plan.schema())?));
            fields.push(field);
        }
        Ok(Self { plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(self.plan))?), fields })
    }

    /// Adds columns to the plan without showing them.
    pub fn compute(self, work: &Work, values: impl IntoIterator<Item = (Field, Expr)>) -> Result<Self> {
        let mut exprs: Vec<_> = self.plan.schema().columns().into_iter().map(Expr::Column).collect();
        for (field, expr) in values {
            exprs.push(field.from(subquery::lower_value(work, expr, self.plan.schema())?));
        }
        Ok(Self { plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(self.plan))?), ..self })
    }

    /// Drops the plan's columns that `fields` does not show.
    pub fn trimmed(self) -> Result<Self> {
        let exprs = self.fields.iter().map(Field::expr).collect();
        Ok(Self { plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(self.plan))?), ..self })
    }

    pub fn filter(self, work: &Work, condition: Expr) -> Result<Self> {
        let (mut rows, condition) = self.filter_left_side(work, condition)?;
        let Some(mut condition) = condition else { return Ok(rows) };
        // The optimizer would move a test that reads no column below a feature window, even one of chance.
        if condition.is_volatile() && rows.plan.exists(|node| Ok(matches!(node, LogicalPlan::Extension(_))))? {
            let holds = Field::new(work, "holds", SqlType::Boolean);
            rows = rows.compute(work, [(holds.clone(), std::mem::replace(&mut condition, holds.expr()))])?;
        }
        let condition = subquery::lower_condition(work, condition, rows.plan.schema())?;
        Ok(Self { plan: LogicalPlan::Filter(Filter::try_new(condition, Arc::new(rows.plan))?), ..rows })
    }

    /// Sorted by insertion, as far as that can be told, and with no other columns than its fields.
    pub fn in_insertion_order(self, work: &Work) -> Result<Self> {
        let (plan, _, ranking) = lakemill_features::Placed::new(&self.plan, work)?.with_columns(Vec::new(), work)?;
        let keys: Vec<_> = [ranking.source, ranking.position]
            .into_iter()
            .flatten()
            .map(|key| Expr::Column(key).sort(true, true))
            .collect();
        let rows = Self { plan, ..self };
        if keys.is_empty() { rows } else { rows.sort(keys)? }.trimmed()
    }

    pub fn sort(self, keys: Vec<SortExpr>) -> Result<Self> {
        self.build(|plan| plan.sort(keys))
    }

    pub fn build(
        self,
        step: impl FnOnce(LogicalPlanBuilder) -> datafusion::error::Result<LogicalPlanBuilder>,
    ) -> Result<Self> {
        Ok(Self { plan: step(LogicalPlanBuilder::from(self.plan))?.build()?, ..self })
    }

    pub fn named(mut self, database: Option<&str>, table: Option<&str>) -> Self {
        for field in &mut self.fields {
            (field.database, field.table) = (database.map(str::to_owned), table.map(str::to_owned));
        }
        self
    }

    pub fn aliased(mut self, alias: Option<&TableAlias>) -> Result<Self> {
        let Some(TableAlias { explicit: _, name, columns, at }) = alias else { return Ok(self) };
        let typed = columns.iter().any(|column| column.data_type.is_some());
        refuse([(at.is_some(), "AT in an alias"), (typed, "a type in an alias")])?;
        if !columns.is_empty() && columns.len() != self.fields.len() {
            fail!(at name, "{} names are given for {} columns", columns.len(), self.fields.len());
        }
        for (field, column) in self.fields.iter_mut().zip(columns) {
            field.name.clone_from(&column.name.value);
        }
        Ok(if name.value.is_empty() { self } else { self.named(None, Some(&name.value)) })
    }
}
