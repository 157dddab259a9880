//! A whole query: WITH, its body, ORDER BY and LIMIT.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, Values, lit};
use itertools::Itertools;
use lakemill_functions::{self as functions, Typed};
use lakemill_syntax::ast::{self, LimitClause, OrderByKind, SetExpr};
use lakemill_types::{SqlType, arrow_schema, same_name};

use super::set_operation::widest;
use super::window::number_rows;
use super::{Binder, Field, Relation, Scope};
use crate::error::{At, Result, fail, refuse};

/// Views and WITH queries are expanded at each use, which can multiply them.
const MAX_QUERIES: usize = 20_000;

/// NULL is the smallest value, unless the key says where it goes.
pub(super) fn sort_key(expr: Expr, written: &ast::OrderByExpr) -> Result<SortExpr> {
    refuse([(written.with_fill.is_some(), "WITH FILL")])?;
    let ascending = written.options.asc.unwrap_or(true);
    Ok(expr.sort(ascending, written.options.nulls_first.unwrap_or(ascending)))
}

pub(super) fn position(expr: &ast::Expr) -> Option<usize> {
    match expr {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, false), .. }) => digits.parse().ok(),
        _ => None,
    }
}

impl Binder<'_> {
    /// The plan has exactly the query's columns.
    pub fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        self.ordered_query(query, false)
    }

    /// A query that another one reads. Scripts sort one so that `collect_list` and the like see its rows
    /// in order, so its sort is kept from the optimizer and the statement runs as one stream.
    pub(super) fn inner_query(&mut self, query: &ast::Query) -> Result<Relation> {
        self.ordered_query(query, true)
    }

    fn ordered_query(&mut self, query: &ast::Query, inner: bool) -> Result<Relation> {
        refuse([
            (!query.locks.is_empty(), "FOR UPDATE"),
            (query.for_clause.is_some(), "FOR"),
            (query.settings.is_some(), "SETTINGS"),
            (query.format_clause.is_some(), "FORMAT"),
            (!query.pipe_operators.is_empty(), "the |> operator"),
            (query.with.as_ref().is_some_and(|with| with.recursive), "WITH RECURSIVE"),
        ])?;
        self.queries += 1;
        if self.queries > MAX_QUERIES {
            fail!("with its views and WITH clauses expanded, the statement has more than {MAX_QUERIES} queries");
        }
        let outer_ctes = self.ctes.len();
        if query.with.as_ref().is_some_and(|with| with.cte_tables.len() > MAX_QUERIES / 4) {
            fail!("WITH may define at most {} queries", MAX_QUERIES / 4);
        }
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let name = &cte.alias.name;
            if self.ctes[outer_ctes..].iter().any(|other| same_name(&other.alias.name.value, &name.value)) {
                fail!(at name, "WITH defines `{}` twice", name.value);
            }
            self.ctes.push(cte.clone());
        }
        let body = self.sorted_body(query);
        self.ctes.truncate(outer_ctes);
        let (mut rows, mut keys) = body?;
        keys.retain(|key| !matches!(key.expr, Expr::Literal(..)));
        let (skip, fetch) = self.limit(query)?;
        if inner && !keys.is_empty() && fetch.is_none() && skip == 0 {
            self.work.run_as_one_stream();
            let (numbered, number) = number_rows(self.work, rows, Vec::new(), keys)?;
            return numbered.filter(self.work, number.expr.gt(lit(0_i64)))?.trimmed();
        }
        if !keys.is_empty() {
            rows = rows.sort(keys)?;
        }
        if skip > 0 || fetch.is_some() {
            rows = rows.build(|plan| plan.limit(skip, fetch))?;
        }
        if rows.plan.schema().fields().len() == rows.fields.len() { Ok(rows) } else { rows.trimmed() }
    }

    fn sorted_body(&mut self, query: &ast::Query) -> Result<(Relation, Vec<SortExpr>)> {
        let order_by = match &query.order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(other) => fail!("`{other}` is not supported"),
        };
        if let SetExpr::Select(select) = &*query.body {
            return self.select(select, order_by).at(&*query.body);
        }
        let rows = self.body(&query.body)?;
        let aliases = rows.fields.iter().map(|field| (field.name.clone(), field.value())).collect_vec();
        let keys = self.sort_keys(order_by, Scope { aliases: &aliases, ..Scope::of(&rows.fields, "this ORDER BY") })?;
        Ok((rows, keys))
    }

    pub(super) fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, &[]).and_then(|(rows, _)| rows.trimmed()),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.set_operation(body),
            SetExpr::Values(values) => self.values_list(values, None),
            _ => fail!(at body, "a query is expected here"),
        }
        .at(body)
    }

    fn limit(&mut self, query: &ast::Query) -> Result<(usize, Option<usize>)> {
        let (skip, mut fetch) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse([(!limit_by.is_empty(), "LIMIT BY")])?;
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
        };
        if let Some(ast::Fetch { with_ties, percent, quantity }) = &query.fetch {
            refuse([
                (*with_ties, "WITH TIES"),
                (*percent, "FETCH … PERCENT"),
                (quantity.is_none(), "FETCH without a count"),
            ])?;
            fetch = quantity.as_ref();
        }
        let skip = skip.map(|skip| self.count(skip, "OFFSET")).transpose()?;
        Ok((skip.unwrap_or(0), fetch.map(|fetch| self.count(fetch, "LIMIT")).transpose()?))
    }

    /// With `types`, each value goes straight to its column's type, and never through its neighbours'.
    pub fn values_list(&mut self, values: &ast::Values, types: Option<&[SqlType]>) -> Result<Relation> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let mut rows: Vec<Vec<Typed>> = Vec::new();
        for (number, row) in values.rows.iter().map(|row| &row.content).enumerate() {
            let Some(first) = row.first() else { fail!("row {} of VALUES is empty", number + 1) };
            if row.len() != width {
                fail!(at first, "row {} of VALUES has {} values, and the first has {width}", number + 1, row.len());
            }
            rows.push(row.iter().map(|value| self.value(value, Scope::of(&[], "VALUES"))).try_collect()?);
        }
        let mut fields = Vec::new();
        for index in 0..width {
            let sql_type = match types.filter(|types| types.len() == width) {
                Some(types) => types[index].clone(),
                None => widest(rows.iter().map(|row| &row[index].sql_type), index, "VALUES")?,
            };
            fields.push(Field::new(self.work, &format!("col{}", index + 1), sql_type));
        }
        let mut cells = Vec::new();
        for (row, written) in rows.into_iter().zip(&values.rows) {
            let cast = |((value, field), written): ((Typed, &Field), &ast::Expr)| {
                functions::cast(value, &field.sql_type, self.context()).map(|value| value.expr).at(written)
            };
            cells.push(row.into_iter().zip(&fields).zip(&written.content).map(cast).try_collect()?);
        }
        let columns =
            fields.iter().map(|field| lakemill_types::Column::new(&field.column.name, field.sql_type.clone()));
        let schema = Arc::new(DFSchema::try_from(arrow_schema(&columns.collect_vec()))?);
        Ok(Relation { plan: LogicalPlan::Values(Values { schema, values: cells }), fields })
    }
}
