//! OVER clauses, and the plan nodes that compute them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, LogicalPlan, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, lit,
};
use itertools::Itertools;
use lakemill_functions::{self as functions, Typed};
use lakemill_syntax::ast::{self, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType};
use lakemill_syntax::feature_frame;
use lakemill_types::{SqlType, did_you_mean, same_name};

use super::feature_window::{Mark, mark_number};
use super::grouping::replaced;
use super::query::sort_key;
use super::{Binder, Relation, Scope};
use crate::error::{Result, fail};
use crate::work::Work;

impl Binder<'_> {
    /// Makes the outermost aggregates and window functions of `value` run over `window`.
    pub(super) fn over(&mut self, value: Typed, window: &WindowType, is_fixed: bool, scope: Scope) -> Result<Typed> {
        let spec = resolved(window, scope)?;
        let scope = Scope { windows: None, implied: None, clause: "OVER", ..scope };
        let (frame, unions) = feature_frame(&spec).map_or((None, Vec::new()), |(frame, unions)| (Some(frame), unions));
        let mark = Mark { frame, unions, is_fixed };
        let number = self.marks.iter().take_while(|known| **known != mark).count();
        self.marks.extend((number == self.marks.len()).then_some(mark));
        let mut partition_by = Vec::new();
        for key in &spec.partition_by {
            partition_by.push(self.value(key, scope)?.expr);
        }
        // A constant divides nothing.
        partition_by.retain(|key| !matches!(key, Expr::Literal(..)));
        partition_by.push(lit(number as u64));
        let mut keys: Vec<_> = spec.order_by.iter().map(|key| self.value(&key.expr, scope)).try_collect()?;
        let window_frame = match &spec.window_frame {
            Some(_) if frame.is_some() => WindowFrame::new(Some(true)),
            Some(frame) => self.frame(frame, &mut keys)?,
            None => WindowFrame::new((!keys.is_empty()).then_some(false)),
        };
        let mut order_by: Vec<SortExpr> =
            keys.into_iter().zip(&spec.order_by).map(|(key, written)| sort_key(key.expr, written)).try_collect()?;
        window_frame.regularize_order_bys(&mut order_by)?;
        let expr = value.expr.transform_down(|node| {
            let function = match node {
                Expr::WindowFunction(function) if mark_number(&function).is_some() => {
                    return Ok(replaced(Expr::WindowFunction(function)));
                }
                Expr::WindowFunction(function) => *function,
                Expr::AggregateFunction(aggregate) => {
                    let mut function = WindowFunction::new(aggregate.func, aggregate.params.args);
                    function.params.distinct = aggregate.params.distinct;
                    function.params.filter = aggregate.params.filter;
                    function.params.null_treatment = aggregate.params.null_treatment;
                    function
                }
                other => return Ok(Transformed::no(other)),
            };
            // It then numbers the rows in their own order, which only one stream keeps.
            if function.fun.name() == "row_number" && spec.partition_by.is_empty() && spec.order_by.is_empty() {
                self.work.run_as_one_stream();
            }
            let (partition_by, order_by, window_frame) = (partition_by.clone(), order_by.clone(), window_frame.clone());
            let params = WindowFunctionParams { partition_by, order_by, window_frame, ..function.params };
            Ok(replaced(Expr::from(WindowFunction { fun: function.fun, params })))
        })?;
        Ok(Typed::new(expr.data, value.sql_type))
    }

    pub(super) fn counts_rows_or_time(&self, window: &WindowType, scope: Scope) -> Result<bool> {
        Ok(resolved(window, scope)?.window_frame.is_some_and(|frame| frame.units == ast::WindowFrameUnits::Rows))
    }

    fn frame(&mut self, frame: &ast::WindowFrame, keys: &mut [Typed]) -> Result<WindowFrame> {
        use ast::WindowFrameBound as B;
        let units = WindowFrameUnits::from(frame.units);
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&B::CurrentRow));
        if *start == B::Following(None) || *end == B::Preceding(None) {
            fail!("a frame cannot start at UNBOUNDED FOLLOWING or end at UNBOUNDED PRECEDING");
        }
        let mut bounds = Vec::new();
        for bound in [start, end] {
            let mut offset = |amount: &Option<Box<ast::Expr>>| match (amount, units) {
                (None, _) => Ok(ScalarValue::UInt64(None)),
                (Some(amount), WindowFrameUnits::Range) => self.range_offset(amount, keys),
                (Some(amount), _) => Ok(ScalarValue::UInt64(Some(self.count(amount, "a window frame")? as u64))),
            };
            bounds.push(match bound {
                B::CurrentRow => WindowFrameBound::CurrentRow,
                B::Preceding(amount) => WindowFrameBound::Preceding(offset(amount)?),
                B::Following(amount) => WindowFrameBound::Following(offset(amount)?),
            });
        }
        let (end, start) = (bounds.remove(1), bounds.remove(0));
        Ok(WindowFrame::new_bounds(units, start, end))
    }

    /// As in Hive, a plain number counts days on a date and seconds on a timestamp. DataFusion takes the
    /// offset as text, and reads it by the key's type.
    fn range_offset(&mut self, amount: &ast::Expr, keys: &mut [Typed]) -> Result<ScalarValue> {
        let [key] = keys else { fail!(at amount, "a RANGE frame with an offset needs exactly one ORDER BY key") };
        let (amount, unit) = match amount {
            ast::Expr::Interval(ast::Interval { value, leading_field: Some(unit), last_field: None, .. }) => {
                (&**value, Some(unit.to_string()))
            }
            number => (number, None),
        };
        let text = self.constant_text(amount, "a window frame")?.unwrap_or_default();
        if !text.parse::<f64>().is_ok_and(|number| number >= 0.0) {
            fail!(at amount, "a frame's offset must be a number that is not negative");
        }
        let (sql_type, text) = match (&key.sql_type, unit) {
            (SqlType::Date | SqlType::Timestamp, Some(unit)) => (key.sql_type.clone(), format!("{text} {unit}")),
            (SqlType::Date, None) => (SqlType::Date, format!("{text} day")),
            (SqlType::Timestamp, None) => (SqlType::Timestamp, format!("{text} second")),
            // Widened, so that the key plus the offset cannot overflow.
            (number, None) if number.is_integer() && !text.contains('.') => (SqlType::BigInt, text),
            (SqlType::Decimal(_, scale), None) => (SqlType::Decimal(lakemill_types::MAX_PRECISION, *scale), text),
            (number, None) if number.is_numeric() => (SqlType::Double, text),
            (other, _) => fail!(at amount, "this offset cannot be added to an ORDER BY key of type {other}"),
        };
        *key = functions::cast(key.clone(), &sql_type, self.context())?;
        Ok(ScalarValue::Utf8(Some(text)))
    }
}

fn resolved(window: &WindowType, scope: Scope) -> Result<WindowSpec> {
    let Some(named) = scope.windows else { fail!("a window function is not allowed in {}", scope.clause) };
    match window {
        WindowType::WindowSpec(spec) => inherit(spec, named, 0),
        WindowType::NamedWindow(name) => named_window(name, named, 0),
    }
}

fn named_window(name: &ast::Ident, named: &[NamedWindowDefinition], depth: usize) -> Result<WindowSpec> {
    if depth > named.len() {
        fail!(at name, "window `{}` is defined by itself", name.value);
    }
    match named.iter().find(|window| same_name(&window.0.value, &name.value)).map(|window| &window.1) {
        Some(NamedWindowExpr::WindowSpec(spec)) => inherit(spec, named, depth + 1),
        Some(NamedWindowExpr::NamedWindow(other)) => named_window(other, named, depth + 1),
        None => {
            let hint = did_you_mean(&name.value, named.iter().map(|window| &window.0.value));
            fail!(at name, "unknown window `{}`{hint}", name.value)
        }
    }
}

fn inherit(spec: &WindowSpec, named: &[NamedWindowDefinition], depth: usize) -> Result<WindowSpec> {
    let Some(name) = &spec.window_name else { return Ok(spec.clone()) };
    let base = named_window(name, named, depth)?;
    if spec.window_frame.is_some() && feature_frame(&base).is_some() {
        fail!(at name, "window `{}` has a frame of its own, which cannot be replaced", name.value);
    }
    Ok(WindowSpec {
        window_name: None,
        partition_by: if spec.partition_by.is_empty() { base.partition_by } else { spec.partition_by.clone() },
        order_by: if spec.order_by.is_empty() { base.order_by } else { spec.order_by.clone() },
        window_frame: spec.window_frame.clone().or(base.window_frame),
    })
}

/// Adds each call, with the column that then holds its results, to `columns`.
pub(super) fn plan_plain_windows(
    work: &Work,
    mut input: Relation,
    calls: Vec<Expr>,
    columns: &mut Vec<(Expr, Column)>,
) -> Result<Relation> {
    let mut groups: Vec<(_, Vec<Expr>)> = Vec::new();
    for call in calls {
        let Expr::WindowFunction(mut function) = call.clone() else { continue };
        function.params.partition_by.retain(|key| !matches!(key, Expr::Literal(..)));
        let (name, keys) = (
            work.unique(function.fun.name()),
            (function.params.partition_by.clone(), function.params.order_by.clone()),
        );
        let aliased = Expr::WindowFunction(function).alias(&name);
        match groups.iter_mut().find(|(known, _)| *known == keys) {
            Some((_, members)) => members.push(aliased),
            None => groups.push((keys, vec![aliased])),
        }
        columns.push((call, Column::new_unqualified(name)));
    }
    // A longer sort goes first, as it may serve a shorter one too.
    groups.sort_by_key(|((partition_by, order_by), _)| std::cmp::Reverse((partition_by.len(), order_by.len())));
    for (_, members) in groups {
        input.plan = LogicalPlan::Window(Window::try_new(members, Arc::new(input.plan))?);
    }
    Ok(input)
}

/// Numbers the rows from 1, in the order of `order_by`, within each group of `partition_by`.
pub(super) fn number_rows(
    work: &Work,
    input: Relation,
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
) -> Result<(Relation, Typed)> {
    let mut function = WindowFunction::new(datafusion::functions_window::row_number::row_number_udwf(), Vec::new());
    (function.params.partition_by, function.params.order_by) = (partition_by, order_by);
    let mut columns = Vec::new();
    let numbered = plan_plain_windows(work, input, vec![function.into()], &mut columns)?;
    let number = datafusion::logical_expr::cast(Expr::Column(columns.remove(0).1), SqlType::BigInt.arrow());
    Ok((numbered, Typed::new(number, SqlType::BigInt)))
}
