//! One SELECT: its clauses, in the order in which they apply.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, SortExpr};
use itertools::Itertools;
use lakemill_syntax::ast;
use lakemill_types::{SqlType, same_name};

use super::generator::Generator;
use super::grouping::{Grouping, substitute};
use super::query::{position, sort_key};
use super::select_list::{Item, SelectList};
use super::{Binder, Field, Relation, Scope};
use crate::error::{Result, fail, refuse};

fn is_aggregated(expr: &Expr) -> bool {
    expr.exists(|node| Ok(matches!(node, Expr::AggregateFunction(_)))).unwrap_or_default()
}

fn is_groupable(expr: &Expr) -> bool {
    !expr.exists(|node| Ok(matches!(node, Expr::AggregateFunction(_) | Expr::WindowFunction(_)))).unwrap_or(true)
}

impl Binder<'_> {
    /// The rows, and the keys to sort them by, which may be columns that are not shown.
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order_by: &[ast::OrderByExpr],
    ) -> Result<(Relation, Vec<SortExpr>)> {
        refuse([
            (select.select_modifiers.is_some(), "a SELECT modifier"),
            (select.top.is_some(), "TOP"),
            (select.exclude.is_some(), "EXCLUDE"),
            (select.into.is_some(), "SELECT INTO"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (!select.lateral_views.is_empty(), "LATERAL VIEW in this place"),
            (select.value_table_mode.is_some(), "SELECT AS"),
            (matches!(select.distinct, Some(ast::Distinct::On(_))), "DISTINCT ON"),
            (select.projection.is_empty(), "an empty select list"),
        ])?;
        let mut input = self.from(&select.from)?;
        if let Some(condition) = &select.selection {
            let condition = self.condition(condition, Scope::of(&input.fields, "WHERE"))?;
            input = input.filter(self.work, condition)?;
        }
        let has_positions = matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.iter().any(|key| position(key).is_some()));
        if !has_positions {
            return self.widening(input, |binder, input| binder.select_from(select, order_by, input, false));
        }
        // `GROUP BY 1` is a position, unless only Hive's reading of it as a constant makes the query valid.
        let (frozen, seen) = (self.frozen_wildcards.clone(), self.wildcards.len());
        self.select_from(select, order_by, input.clone(), true).or_else(|error| {
            self.frozen_wildcards = frozen;
            self.wildcards.truncate(seen);
            self.select_from(select, order_by, input, false).map_err(|_| error)
        })
    }

    fn select_from(
        &mut self,
        select: &ast::Select,
        order_by: &[ast::OrderByExpr],
        mut input: Relation,
        by_position: bool,
    ) -> Result<(Relation, Vec<SortExpr>)> {
        let (work, fields) = (self.work, input.fields.clone());
        let grouping = self.group_by(select, &fields, by_position)?;
        let scope =
            Scope { grouping: Some(&grouping), windows: Some(&select.named_window), ..Scope::of(&fields, "SELECT") };
        let mut list = self.select_list(&select.projection, scope)?;
        let aliases = list.aliases();

        // In HAVING, a key of the GROUP BY hides an alias of its name.
        let is_key =
            |name: &str| fields.iter().any(|field| same_name(&field.name, name) && grouping.has_key(&field.expr()));
        let unhidden = aliases.iter().filter(|(name, _)| !is_key(name)).cloned().collect_vec();
        let having = Scope { clause: "HAVING", aliases: &unhidden, aliases_first: true, ..scope };
        let mut having = select.having.as_ref().map(|condition| self.condition(condition, having)).transpose()?;
        let qualify = Scope { clause: "QUALIFY", aliases: &aliases, ..scope };
        let mut qualify = select.qualify.as_ref().map(|condition| self.condition(condition, qualify)).transpose()?;
        let ordering = Scope { clause: "ORDER BY", aliases: &aliases, aliases_first: true, ..scope };
        let order_by = self.ordering(select, order_by, ordering)?;
        let mut keys = self.sort_keys(&order_by, ordering)?;

        let mut exprs = list.items.iter_mut().map(|item| &mut item.value.expr).collect_vec();
        exprs.extend(keys.iter_mut().map(|key| &mut key.expr));
        exprs.extend(list.generator.iter_mut().flat_map(Generator::exprs));
        exprs.extend(&mut qualify);
        let later = exprs.len();
        exprs.extend(&mut having);
        if grouping.is_present() || exprs.iter().any(|expr| is_aggregated(expr)) {
            input = grouping.plan(work, input, &mut exprs)?;
        }
        // Hive lets HAVING test a window function by its alias.
        let having_is_late = exprs[later..].iter().any(|having| !is_groupable(having));
        if !having_is_late && let Some(having) = exprs.drain(later..).next() {
            input = input.filter(work, std::mem::take(having))?;
        }
        input = self.plan_windows(input, &mut exprs)?;
        for condition in having.filter(|_| having_is_late).into_iter().chain(qualify) {
            input = input.filter(work, condition)?;
        }
        if let Some(generator) = list.generator {
            input = generator.plan(work, input, false)?;
        }
        self.output(input, list.items, keys, select.distinct == Some(ast::Distinct::Distinct))
    }

    fn output(
        &self,
        input: Relation,
        items: Vec<Item>,
        mut keys: Vec<SortExpr>,
        distinct: bool,
    ) -> Result<(Relation, Vec<SortExpr>)> {
        let shown = items.len();
        let column = |item: Item| {
            (Field { table: item.table, ..Field::new(self.work, &item.name, item.value.sql_type) }, item.value.expr)
        };
        let mut columns = items.into_iter().map(column).collect_vec();
        let selected = columns.iter().map(|(field, expr)| (expr.clone(), field.column.clone())).collect_vec();
        if distinct {
            let selected = selected.into_iter().filter(|(expr, _)| !matches!(expr, Expr::Literal(..))).collect_vec();
            substitute(&mut keys.iter_mut().map(|key| &mut key.expr).collect_vec(), &selected)?;
            if keys.iter().flat_map(|key| key.expr.column_refs()).any(|column| input.plan.schema().has_column(column)) {
                fail!("with SELECT DISTINCT, ORDER BY can use only what the select list has");
            }
            return Ok((input.project_as(self.work, columns)?.build(|plan| plan.distinct())?, keys));
        }
        for key in &mut keys {
            let column = selected.iter().find(|(expr, _)| *expr == key.expr).map(|(_, column)| column.clone());
            key.expr = Expr::Column(column.unwrap_or_else(|| {
                let hidden = Field::new(self.work, "order", SqlType::Void);
                columns.push((hidden.clone(), std::mem::take(&mut key.expr)));
                hidden.column
            }));
        }
        let mut output = input.project_as(self.work, columns)?;
        output.fields.truncate(shown);
        Ok((output, keys))
    }

    /// SORT BY and CLUSTER BY order all rows, as they do in Hive with one reducer. DISTRIBUTE BY only says
    /// which rows share a reducer, and here they all do.
    fn ordering(
        &mut self,
        select: &ast::Select,
        order_by: &[ast::OrderByExpr],
        scope: Scope,
    ) -> Result<Vec<ast::OrderByExpr>> {
        for key in &select.distribute_by {
            self.value(key, scope)?;
        }
        let clustered = select.cluster_by.iter().map(|key| ast::OrderByExpr {
            expr: key.clone(),
            options: Default::default(),
            with_fill: None,
        });
        Ok(if order_by.is_empty() {
            clustered.chain(select.sort_by.iter().cloned()).collect()
        } else {
            order_by.to_vec()
        })
    }

    /// `scope.aliases` are the output's columns.
    pub(super) fn sort_keys(&mut self, order_by: &[ast::OrderByExpr], scope: Scope) -> Result<Vec<SortExpr>> {
        let mut keys = Vec::new();
        for key in order_by {
            let value = match position(&key.expr) {
                None => self.value(&key.expr, scope)?,
                Some(number) => match scope.aliases.get(number.wrapping_sub(1)) {
                    Some((_, value)) => value.clone(),
                    None => {
                        fail!(at & key.expr, "ORDER BY {number}: the select list has {} columns", scope.aliases.len())
                    }
                },
            };
            keys.push(sort_key(value.expr, key)?);
        }
        Ok(keys)
    }

    fn group_by(&mut self, select: &ast::Select, fields: &[Field], by_position: bool) -> Result<Grouping> {
        let scope = Scope::of(fields, "GROUP BY");
        let all = matches!(&select.group_by, ast::GroupByExpr::All(modifiers) if modifiers.is_empty());
        let has_keys = !matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, sets) if keys.is_empty() && sets.is_empty());
        // Keys may be the select list's positions and aliases; an item that is no key stays unbound.
        let mut selected = Vec::new();
        for item in select.projection.iter().filter(|_| has_keys) {
            match self.select_list(std::slice::from_ref(item), scope) {
                Ok(SelectList { items, generator: None }) => selected.extend(items.into_iter().map(Some)),
                _ => selected.push(None),
            }
        }
        let aliases = selected.iter().flatten().map(|item| (item.name.clone(), item.value.clone())).collect_vec();
        if all {
            let keys = aliases.into_iter().map(|(_, value)| value).filter(|value| value.expr.any_column_refs());
            return Ok(Grouping::by(self.work, keys.collect()));
        }
        Grouping::of(self.work, &select.group_by, |key| match position(key).filter(|_| by_position) {
            None => self.value(key, Scope { aliases: &aliases, ..scope }),
            Some(number) => match selected.get(number.wrapping_sub(1)) {
                Some(Some(item)) => Ok(item.value.clone()),
                _ => fail!(at key, "GROUP BY {number}: the select list has no column there that can be a key"),
            },
        })
    }
}
