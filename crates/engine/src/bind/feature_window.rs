//! Plans window calls: those that look only backwards as feature windows, and the rest as DataFusion's.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column as PlanColumn, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    Expr, ExprSchemable, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, lit,
};
use itertools::Itertools;
use lakemill_features::{Placed, Ranking, WindowCall, Windows};
use lakemill_functions as functions;
use lakemill_syntax::ast::TableFactor;
use lakemill_types::frame::{Bound, Frame};
use lakemill_types::{SqlType, same_name};
use lakemill_windows::Measure;

use super::grouping::{collect, replaced, substitute};
use super::window::plan_plain_windows;
use super::{Binder, Field, Relation, holds_subquery};
use crate::error::{At, Result, fail};

/// What DataFusion's tree cannot hold. A call's last partition key is the number of its mark.
#[derive(Clone, PartialEq)]
pub(super) struct Mark {
    /// Present if the window uses any of OpenMLDB's extensions.
    pub frame: Option<Frame>,
    pub unions: Vec<TableFactor>,
    /// Whether the call is inside another, and has the current row's value throughout that one's frame.
    pub is_fixed: bool,
}

/// The calls that can share one pass over sorted rows.
#[derive(PartialEq)]
struct Pass {
    keys: Vec<Expr>,
    order_by: Vec<SortExpr>,
    unions: Vec<TableFactor>,
    leaves_out_own_rows: bool,
}

pub(super) fn mark_number(function: &WindowFunction) -> Option<usize> {
    match function.params.partition_by.last()? {
        Expr::Literal(ScalarValue::UInt64(Some(number)), _) => Some(*number as usize),
        _ => None,
    }
}

fn backward_frame(frame: &WindowFrame) -> Option<Frame> {
    let distance = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::CurrentRow => Some(Some(0)),
        WindowFrameBound::Preceding(ScalarValue::UInt64(rows)) => Some(rows.map(u64::cast_signed)),
        _ => None,
    };
    let (start, end) = (distance(&frame.start_bound)?, distance(&frame.end_bound)??);
    (frame.units == WindowFrameUnits::Rows && start.is_none_or(|start| start >= end))
        .then(|| Frame::default().rows_back(start, end))
}

impl Binder<'_> {
    fn mark_of(&self, expr: &Expr) -> Option<&Mark> {
        if let Expr::WindowFunction(function) = expr { self.marks.get(mark_number(function)?) } else { None }
    }

    /// Computes the window functions in `exprs`, and leaves columns in their place.
    pub(super) fn plan_windows(&mut self, mut input: Relation, exprs: &mut [&mut Expr]) -> Result<Relation> {
        loop {
            let is_per_row = |expr: &Expr| self.mark_of(expr).is_some_and(|mark| !mark.is_fixed);
            let waits = |call: &Expr| {
                call.exists(|inner| Ok(!std::ptr::eq(inner, call) && is_per_row(inner))).unwrap_or_default()
            };
            let outermost = collect(exprs, |expr| self.mark_of(expr).is_some())?;
            if !outermost.iter().any(waits) {
                return self.plan_calls(input, outermost, exprs);
            }
            let innermost = collect(exprs, |expr| is_per_row(expr) && !waits(expr))?;
            input = self.plan_calls(input, innermost, exprs)?;
        }
    }

    /// Calls `bind` again, on wider columns, for as long as a window's UNION has values that they cannot hold.
    pub(super) fn widening<T>(
        &mut self,
        mut input: Relation,
        bind: impl Fn(&mut Self, Relation) -> Result<T>,
    ) -> Result<T> {
        let (outer, frozen, seen) =
            (std::mem::take(&mut self.widenings), self.frozen_wildcards.clone(), self.wildcards.len());
        loop {
            let bound = bind(self, input.clone());
            let wanted = std::mem::take(&mut self.widenings);
            if wanted.is_empty() {
                self.widenings = outer;
                return bound;
            }
            let mut wider = Vec::new();
            for field in &mut input.fields {
                if let Some((_, sql_type)) = wanted.iter().find(|(column, _)| *column == field.column) {
                    let value = functions::cast(field.value(), sql_type, self.context())?;
                    (field.column, field.sql_type) =
                        (PlanColumn::new_unqualified(self.work.unique(&field.name)), value.sql_type);
                    wider.push((field.clone(), value.expr));
                }
            }
            input = input.compute(self.work, wider)?;
            self.frozen_wildcards.clone_from(&frozen);
            self.wildcards.truncate(seen);
        }
    }

    fn plan_calls(&mut self, mut input: Relation, calls: Vec<Expr>, exprs: &mut [&mut Expr]) -> Result<Relation> {
        let (mut passes, mut plain, mut columns) = (Vec::<(Pass, Vec<Expr>)>::new(), Vec::new(), Vec::new());
        for call in calls {
            let (Expr::WindowFunction(function), Some(mark)) = (&call, self.mark_of(&call)) else { continue };
            let pass = Pass {
                keys: function.params.partition_by.iter().dropping_back(1).cloned().collect(),
                order_by: function.params.order_by.clone(),
                unions: mark.unions.clone(),
                leaves_out_own_rows: mark.frame.is_some_and(|frame| frame.instance_not_in_window),
            };
            match passes.iter_mut().find(|(known, _)| *known == pass) {
                Some((_, members)) => members.push(call),
                None => passes.push((pass, vec![call])),
            }
        }
        for (pass, members) in passes {
            let type_of = |key: &SortExpr| {
                SqlType::from_arrow(&key.expr.get_type(input.plan.schema()).ok()?)
                    .filter(|_| key.asc && key.nulls_first)
            };
            let units_per_ms = match pass.order_by.iter().map(type_of).collect_vec()[..] {
                [Some(SqlType::Timestamp)] => Some(1000),
                [Some(ref number)] if number.is_integer() => Some(1),
                [] => Some(1),
                _ => None,
            };
            let is_extended = |call: &Expr| {
                call.exists(|node| Ok(self.mark_of(node).is_some_and(|mark| mark.frame.is_some() || mark.is_fixed)))
                    .unwrap_or_default()
            };
            let can_slide =
                |call: &Expr| units_per_ms.is_some() && !holds_subquery(call) && self.as_aggregate(call).is_some();
            if let Some(Expr::WindowFunction(function)) =
                members.iter().find(|call| is_extended(call) && !can_slide(call))
            {
                fail!(
                    "{}() cannot run over this window: ROWS_RANGE, UNION, EXCLUDE and nested calls take aggregates and lag(), a frame that ends by the current row, and one ascending integer or timestamp to order by",
                    function.fun.name()
                );
            }
            // Calls of one window must agree on the order of ties. Only DataFusion's operator streams a whole table.
            let is_wanted = self.answers_requests
                || members.iter().any(is_extended)
                || !pass.keys.is_empty() && members.iter().all(can_slide);
            let (own, others): (Vec<_>, Vec<_>) = members.into_iter().partition(|call| is_wanted && can_slide(call));
            plain.extend(others);
            let mut calls = Vec::new();
            for call in own {
                columns.push((call.clone(), self.add_call(&call, units_per_ms.unwrap_or(1), &mut calls)?));
            }
            if !calls.is_empty() {
                input = self.feature_pass(input, pass, calls)?;
            }
        }
        input = plan_plain_windows(self.work, input, plain, &mut columns)?;
        substitute(exprs, &columns).map(|()| input)
    }

    fn as_aggregate(&self, call: &Expr) -> Option<(AggregateFunction, Frame)> {
        let Expr::WindowFunction(function) = call else { return None };
        let (params, extended) = (&function.params, self.mark_of(call)?.frame);
        let (mut args, frame) = (params.args.clone(), extended.or_else(|| backward_frame(&params.window_frame)));
        if let WindowFunctionDefinition::AggregateUDF(own) = &function.fun {
            let aggregate = AggregateFunction::new_udf(
                own.clone(),
                args,
                params.distinct,
                params.filter.clone(),
                Vec::new(),
                params.null_treatment,
            );
            return Some((aggregate, frame?));
        }
        let number = args.get(1).and_then(Expr::as_literal).and_then(|number| i64::try_from(number.clone()).ok());
        let skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let (position, frame) = match function.fun.name() {
            "lag" if !skips_nulls => (
                -1,
                number
                    .filter(|back| *back >= 0)
                    .map(|back| extended.unwrap_or_default().rows_back(Some(back), back))?,
            ),
            "first_value" => (1, frame?),
            "last_value" => (-1, frame?),
            "nth_value" => (number?, frame?),
            _ => return None,
        };
        let default = args
            .split_off(1)
            .into_iter()
            .skip(1)
            .filter(|default| default.as_literal().is_none_or(|value| !value.is_null()));
        let filter = skips_nulls.then(|| args[0].clone().is_not_null());
        Some((Measure::Nth(position).call(args.into_iter().chain(default).collect(), filter), frame))
    }

    /// After the calls inside it.
    fn add_call(&self, call: &Expr, units_per_ms: i64, calls: &mut Vec<WindowCall>) -> Result<PlanColumn> {
        let Some((aggregate, frame)) = self.as_aggregate(call) else {
            fail!("only aggregates and lag() can be used inside another call without their own OVER")
        };
        let flat = Expr::AggregateFunction(aggregate).transform_down(|node| match node {
            Expr::WindowFunction(_) => Ok(replaced(Expr::Column(self.add_call(&node, units_per_ms, calls)?))),
            other => Ok(Transformed::no(other)),
        })?;
        let Expr::AggregateFunction(aggregate) = flat.data else { fail!("a window's call is not an aggregate") };
        let name = self.work.unique("window");
        calls.push(WindowCall { name: name.clone(), aggregate, frame: frame.scaled(units_per_ms) });
        Ok(PlanColumn::new_unqualified(name))
    }

    fn feature_pass(&mut self, input: Relation, pass: Pass, calls: Vec<WindowCall>) -> Result<Relation> {
        let is_timeless = |Frame { by_range, start, end, excludes_current_time, .. }| {
            !excludes_current_time && (!by_range || start.is_none() && end == Bound::default())
        };
        if pass.order_by.is_empty() && !calls.iter().all(|call| is_timeless(call.frame)) {
            fail!("EXCLUDE CURRENT_TIME, and ROWS_RANGE with a distance, need an ORDER BY");
        }
        let (key_count, values) =
            (pass.keys.len(), pass.keys.into_iter().chain(pass.order_by.into_iter().map(|key| key.expr)).collect_vec());
        let (mut placed, mut first_own_source) = (Placed::new(&input.plan, self.work)?, 0);
        if !pass.unions.is_empty() {
            let aggregates = calls.iter().map(|call| Expr::AggregateFunction(call.aggregate.clone())).collect_vec();
            let (read, columns) = (
                values.iter().chain(&aggregates).flat_map(Expr::column_refs).collect_vec(),
                input.plan.schema().columns(),
            );
            let mut branches = vec![(placed, columns.iter().cloned().map(Expr::Column).collect())];
            for source in &pass.unions {
                branches.push(self.union_source(&input, source, &read).at(source)?);
            }
            first_own_source = branches[1..].iter().map(|(branch, _)| branch.sources).sum();
            placed = Placed::union(branches, &columns, true, self.work)?;
        }
        let (plan, mut keys, ranking) = placed.with_columns(values, self.work)?;
        let ranking = Ranking { time: keys.split_off(key_count).pop(), ..ranking };
        let node = Windows { schema: plan.schema().clone(), input: plan, keys, ranking, first_own_source, calls };
        Ok(Relation { plan: node.plan()?, ..input })
    }

    /// With a value for each column of the input's plan: its own for those that are `read`, and else NULL.
    fn union_source(
        &mut self,
        input: &Relation,
        source: &TableFactor,
        read: &[&PlanColumn],
    ) -> Result<(Placed, Vec<Expr>)> {
        let (rows, schema) = (self.factor(source)?, input.plan.schema());
        let namesake =
            |own: &Field| rows.fields.iter().filter(|other| same_name(&other.name, &own.name)).exactly_one().ok();
        let is_by_place =
            rows.fields.len() == input.fields.len() && !input.fields.iter().all(|own| namesake(own).is_some());
        let cx = self.context();
        let value = |column: PlanColumn| {
            if !read.contains(&&column) {
                return Ok(lit(ScalarValue::try_from(schema.qualified_field_from_column(&column)?.1.data_type())?));
            }
            let Some((place, own)) = input.fields.iter().find_position(|own| own.column == column) else {
                fail!(
                    "a window with a UNION can read only the columns of FROM, and no aggregate's or other window's result"
                );
            };
            let Some(other) = (if is_by_place { rows.fields.get(place) } else { namesake(own) }) else {
                fail!("a UNION source needs the columns of FROM, and this one lacks `{}`", own.name);
            };
            let common =
                functions::common_type(&own.sql_type, &other.sql_type).filter(|common| *common != own.sql_type);
            self.widenings.extend(
                common
                    .filter(|_| !own.sql_type.is_text() && (!other.sql_type.is_text() || own.sql_type == SqlType::Void))
                    .map(|wider| (column, wider)),
            );
            Ok(functions::cast(other.value(), &own.sql_type, cx)?.expr)
        };
        let values = schema.columns().into_iter().map(value).collect::<Result<_>>()?;
        Ok((Placed::new(&rows.plan, self.work)?, values))
    }
}
