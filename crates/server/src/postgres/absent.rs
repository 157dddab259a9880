//! Takes out of a catalog query whatever asks about things that Lakemill has none of: keys, indexes, defaults
//! and the like. Tools ask for those in SQL that DataFusion cannot plan, and the answer is known without it.

use std::ops::ControlFlow;

use itertools::Itertools;
use sqlparser::ast::*;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;

use super::command::setting;

const EMPTY_TABLES: &[&str] = &[
    "pg_attrdef",
    "pg_collation",
    "pg_constraint",
    "pg_description",
    "pg_enum",
    "pg_index",
    "pg_inherits",
    "pg_policy",
    "pg_sequence",
    "pg_statistic_ext",
    "pg_trigger",
];
const NULL_COLUMNS: &[&str] = &["relacl", "reloptions"];
const NULL_FUNCTIONS: &[&str] =
    &["col_description", "obj_description", "pg_get_constraintdef", "pg_get_indexdef", "shobj_description"];
const TRUE_FUNCTIONS: &[&str] = &["pg_collation_is_visible", "pg_function_is_visible", "pg_type_is_visible"];

/// `None` if there is nothing to take out.
pub(super) fn simplified(sql: &str) -> Option<String> {
    let original = parser(sql)?.parse_statement().ok()?;
    let mut statement = original.clone();
    (VisitMut::visit(&mut statement, &mut Simplifier).is_continue() && statement != original)
        .then(|| statement.to_string())
}

fn parser(sql: &str) -> Option<Parser<'_>> {
    Parser::new(&PostgreSqlDialect {}).try_with_sql(sql).ok()
}

fn last_part(name: &ObjectName) -> String {
    name.0.last().and_then(ObjectNamePart::as_ident).map(|part| part.value.to_lowercase()).unwrap_or_default()
}

fn null_column(expr: &Expr) -> Option<&Ident> {
    let Expr::CompoundIdentifier(parts) = expr else { return None };
    parts.last().filter(|name| NULL_COLUMNS.contains(&&*name.value))
}

fn is_empty_table(table: &TableFactor) -> bool {
    match table {
        TableFactor::Table { name, .. } => EMPTY_TABLES.contains(&&*last_part(name)),
        TableFactor::Derived { subquery, .. } => has_no_rows(subquery),
        _ => false,
    }
}

fn has_no_rows(query: &Query) -> bool {
    query
        .body
        .as_select()
        .is_some_and(|select| select.from.is_empty() && select.selection == Some(Expr::value(Value::Boolean(false))))
}

/// An outer join that comes later could bring rows back.
fn joins_to_nothing(from: &TableWithJoins) -> bool {
    from.joins.iter().fold(is_empty_table(&from.relation), |is_empty, join| match join.join_operator {
        JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
            is_empty || is_empty_table(&join.relation)
        }
        JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => is_empty,
        _ => false,
    })
}

/// An aggregate without GROUP BY gives a row even of nothing.
fn gives_a_total(select: &Select) -> bool {
    let is_aggregate = |name: &str| {
        ["count", "sum", "min", "max", "avg"].contains(&name) || name.ends_with("_agg") || name.starts_with("bool_")
    };
    let found = visit_expressions(&select.projection, |expr| match expr {
        Expr::Function(call) if is_aggregate(&last_part(&call.name)) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break() && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
}

/// A query with the same columns and no rows.
fn without_rows(select: &Select) -> Option<Box<Query>> {
    let name = |(index, item): (usize, &SelectItem)| match item {
        SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
            Some(name.to_string())
        }
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => parts.last().map(Ident::to_string),
        SelectItem::UnnamedExpr(_) => Some(format!("column{index}")),
        _ => None,
    };
    let names: Vec<_> = select.projection.iter().enumerate().map(name).collect::<Option<_>>()?;
    let sql = format!("SELECT {} WHERE false", names.iter().map(|name| format!("NULL AS {name}")).join(", "));
    parser(&sql)?.parse_query().ok()
}

struct Simplifier;

impl VisitorMut for Simplifier {
    type Break = ();

    /// A column keeps its name when it becomes NULL.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let SetExpr::Select(select) = &mut *query.body else { return ControlFlow::Continue(()) };
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && let Some(alias) = null_column(expr).cloned()
            {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let SetExpr::Select(select) = &mut *query.body else { return ControlFlow::Continue(()) };
        for join in
            select.from.iter_mut().flat_map(|from| &mut from.joins).filter(|join| is_empty_table(&join.relation))
        {
            if let JoinOperator::Left(JoinConstraint::On(on)) | JoinOperator::LeftOuter(JoinConstraint::On(on)) =
                &mut join.join_operator
            {
                *on = Expr::value(Value::Boolean(false));
            }
        }
        if select.from.iter().any(joins_to_nothing)
            && !gives_a_total(select)
            && let Some(empty) = without_rows(select)
        {
            *query = *empty;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        // DataFusion escapes with a backslash only. No name holds either of these characters.
        if let Expr::Like { pattern, escape_char, .. } = expr
            && escape_char.as_ref().is_some_and(|escape| escape.to_string() == "'/'")
            && let Some(Ok(replaced)) =
                parser(&format!(r"replace({pattern}, '/', '\')")).map(|mut parser| parser.parse_expr())
        {
            (**pattern, *escape_char) = (replaced, None);
        }
        let null = Expr::value(Value::Null);
        let simpler = match &*expr {
            Expr::Subquery(query) if has_no_rows(query) => Some(null),
            column if null_column(column).is_some() => Some(null),
            Expr::Case { conditions, else_result, .. } => conditions
                .iter()
                .map(|case| &case.result)
                .chain(else_result.as_deref())
                .all(|result| *result == null)
                .then_some(null),
            Expr::Function(call) => match last_part(&call.name).as_str() {
                name if NULL_FUNCTIONS.contains(&name) => Some(null),
                name if TRUE_FUNCTIONS.contains(&name) => Some(Expr::value(Value::Boolean(true))),
                "current_setting" => {
                    let known = call.args.to_string().split('\'').nth(1).and_then(setting);
                    Some(known.map_or(null, |(_, value)| Expr::value(Value::SingleQuotedString(value.to_owned()))))
                }
                "to_regtype" => {
                    let sql = format!("(SELECT max(oid) FROM pg_catalog.pg_type WHERE typname = {})", call.args);
                    parser(&sql).and_then(|mut parser| parser.parse_expr().ok())
                }
                _ => None,
            },
            _ => None,
        };
        simpler.into_iter().for_each(|simpler| *expr = simpler);
        ControlFlow::Continue(())
    }
}
