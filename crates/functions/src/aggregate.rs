//! Aggregates.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::Float64Type;
use datafusion::functions_aggregate as df;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{AggregateUDF, Expr, lit};
use lakemill_types::{MAX_PRECISION, SqlType, rescale};

use crate::arithmetic::Arithmetic;
use crate::call::Call;
use crate::catalogue::Function;
use crate::kernel::{Args, Kernel, adopt};
use crate::lists::span;
use crate::rows::{Double, each_row};
use crate::{Result, Typed, aggregate, cast, constant, decimal, fail, field, index, literal_null, scalar};

pub(crate) const FUNCTIONS: &[Function] = &[
    ("count", "[value, ...]", count),
    ("count_if", "condition", |mut call| {
        let counted = scalar("if", vec![call.args.remove(0), 1.into(), literal_null()], call.cx)?;
        aggregate("count", vec![counted], call.modified, call.cx)
    }),
    ("approx_count_distinct", "value", |call| count(Call { modified: true, ..call })),
    ("sum", "x", sum),
    ("avg mean", "x", average),
    ("min", "value", |call| same_type(call, df::min_max::min_udaf())),
    ("max", "value", |call| same_type(call, df::min_max::max_udaf())),
    ("min_by", "value, key", |call| by_key(call, "min")),
    ("max_by", "value, key", |call| by_key(call, "max")),
    ("first any_value", "value[, ignore_nulls]", |call| end(call, df::first_last::first_value_udaf())),
    ("last", "value[, ignore_nulls]", |call| end(call, df::first_last::last_value_udaf())),
    ("stddev stddev_pop std", "x", |call| statistic(call, df::stddev::stddev_pop_udaf())),
    ("stddev_samp", "x", |call| statistic(call, df::stddev::stddev_udaf())),
    ("variance var_pop", "x", |call| statistic(call, df::variance::var_pop_udaf())),
    ("var_samp", "x", |call| statistic(call, df::variance::var_samp_udaf())),
    ("covar_pop", "x, y", |call| statistic(call, df::covariance::covar_pop_udaf())),
    ("covar_samp", "x, y", |call| statistic(call, df::covariance::covar_samp_udaf())),
    ("corr", "x, y", |call| statistic(call, df::correlation::corr_udaf())),
    ("regr_slope", "y, x", |call| statistic(call, df::regr::regr_slope_udaf())),
    ("regr_intercept", "y, x", |call| statistic(call, df::regr::regr_intercept_udaf())),
    ("regr_r2", "y, x", |call| statistic(call, df::regr::regr_r2_udaf())),
    ("bool_and every", "condition", |call| same_type(call.all(&SqlType::Boolean)?, df::min_max::min_udaf())),
    ("bool_or any some", "condition", |call| same_type(call.all(&SqlType::Boolean)?, df::min_max::max_udaf())),
    ("bit_and", "n", |call| same_type(call.all(&SqlType::BigInt)?, df::bit_and_or_xor::bit_and_udaf())),
    ("bit_or", "n", |call| same_type(call.all(&SqlType::BigInt)?, df::bit_and_or_xor::bit_or_udaf())),
    ("bit_xor", "n", |call| same_type(call.all(&SqlType::BigInt)?, df::bit_and_or_xor::bit_xor_udaf())),
    ("collect_list array_agg", "value", collect),
    ("collect_set", "value", |call| collect(Call { modified: true, ..call })),
    ("percentile", "x, fraction_or_array", |call| percentile(call, interpolated)),
    ("median", "x", |call| percentile(call.or(1, 0.5), interpolated)),
    ("percentile_approx approx_percentile", "x, fraction_or_array[, accuracy]", |call| percentile(call, by_histogram)),
];

fn node(call: Call, function: Arc<AggregateUDF>, nulls: Option<NullTreatment>) -> Expr {
    let distinct = call.modified;
    Expr::AggregateFunction(AggregateFunction::new_udf(function, call.exprs(), distinct, None, Vec::new(), nulls))
}

/// DataFusion's aggregates do not take a bare NULL.
fn typed(call: Call) -> Result<Call> {
    if *call.type_of(0) == SqlType::Void { call.with(0, &SqlType::String) } else { Ok(call) }
}

fn same_type(call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    let call = typed(call)?;
    let result = call.type_of(0).clone();
    Ok(Typed::new(node(call, function, None), result))
}

fn statistic(call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    Ok(Typed::new(node(call.all(&SqlType::Double)?, function, None), SqlType::Double))
}

fn count(mut call: Call) -> Result<Typed> {
    // Several values count where none is NULL.
    if call.args.len() > 1 {
        let complete = call.args.iter().fold(lit(true), |all, arg| all.and(arg.expr.clone().is_not_null()));
        let together = scalar("struct", call.args, call.cx)?;
        call.args =
            vec![scalar("if", vec![Typed::new(complete, SqlType::Boolean), together, literal_null()], call.cx)?];
    }
    Ok(Typed::new(node(typed(call.or(0, 1_i64))?, df::count::count_udaf(), None), SqlType::BigInt))
}

fn sum(mut call: Call) -> Result<Typed> {
    let own = call.type_of(0).clone();
    if let SqlType::Decimal(precision, scale) = own {
        let result = SqlType::Decimal((precision + 10).min(MAX_PRECISION), scale);
        let total = Typed::new(node(call, df::sum::sum_udaf(), None), result.clone());
        let checked = each_row!(|total: Digits| -> Digits { rescale(total, scale, MAX_PRECISION, scale) });
        return Ok(if precision + 10 > MAX_PRECISION {
            Kernel::new("within_precision", result, checked).call([total])
        } else {
            total
        });
    }
    if own.is_text() {
        // Text that is no number counts as 0.
        let number = each_row!(|text: Text| -> Double { Some(lakemill_types::parse::double(text).unwrap_or(0.0)) });
        call.args = vec![Kernel::new("summand", SqlType::Double, number).call(call.args)];
    }
    same_type(call.all(&if own.is_integer() { SqlType::BigInt } else { SqlType::Double })?, df::sum::sum_udaf())
}

fn average(call: Call) -> Result<Typed> {
    let SqlType::Decimal(precision, scale) = *call.type_of(0) else { return statistic(call, df::average::avg_udaf()) };
    let part = |name| aggregate(name, call.args.clone(), call.modified, call.cx);
    let count = cast(part("count")?, &SqlType::Decimal(19, 0), call.cx)?;
    let result_scale = (scale + 4).min(MAX_PRECISION - (precision - scale));
    Ok(decimal::compute(
        Arithmetic::Divide,
        (part("sum")?, scale),
        (count, 0),
        (precision - scale + result_scale, result_scale),
    ))
}

fn by_key(mut call: Call, extreme: &str) -> Result<Typed> {
    let has_key = Typed::new(call.args[1].expr.clone().is_not_null(), SqlType::Boolean);
    call.args.reverse();
    let pair = scalar("if", vec![has_key, scalar("struct", call.args, call.cx)?, literal_null()], call.cx)?;
    field(aggregate(extreme, vec![pair], false, call.cx)?, "col2")
}

fn end(call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    let mut call = typed(call)?;
    let ignores_nulls = call.args.len() > 1 && call.constant(1, "true or false")?;
    call.args.truncate(1);
    let result = call.type_of(0).clone();
    Ok(Typed::new(node(call, function, ignores_nulls.then_some(NullTreatment::IgnoreNulls)), result))
}

fn collect(call: Call) -> Result<Typed> {
    let (call, cx) = (typed(Call { ..call })?, call.cx);
    let result = SqlType::array(call.type_of(0).clone());
    if call.modified {
        return Ok(Typed::new(crate::collect_set::collect_set().call(call.exprs()), result));
    }
    let items = adopt(node(call, df::array_agg::array_agg_udaf(), Some(NullTreatment::IgnoreNulls)), result);
    scalar("coalesce", vec![items, scalar("array", Vec::new(), cx)?], cx)
}

fn interpolated(sorted: &[f64], fraction: f64) -> f64 {
    let position = fraction * (sorted.len() - 1) as f64;
    let (low, high) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    if low == high { low } else { (position.ceil() - position) * low + position.fract() * high }
}

/// What Hive's histogram gives when it has a bin for every distinct value.
fn by_histogram(sorted: &[f64], fraction: f64) -> f64 {
    let wanted = fraction * sorted.len() as f64;
    let value = sorted[(wanted.ceil() as usize).max(1) - 1];
    let (below, through) = (sorted.partition_point(|x| *x < value), sorted.partition_point(|x| *x <= value));
    if below == 0 {
        value
    } else {
        sorted[below - 1] + (wanted - below as f64) * (value - sorted[below - 1]) / (through - below) as f64
    }
}

fn percentile(mut call: Call, pick: fn(&[f64], f64) -> f64) -> Result<Typed> {
    let (fractions, cx) = (call.args.swap_remove(1), call.cx);
    let values =
        aggregate("collect_list", vec![cast(call.args.swap_remove(0), &SqlType::Double, cx)?], call.modified, cx)?;
    let sorted = scalar("sort_array", vec![values], cx)?;
    let run = move |args: &Args| -> Result<ArrayRef> {
        let (lists, fractions) = (args.arrays[0].as_list(), args.read::<Double>(1));
        let (all, mut results) = (lists.values().as_primitive::<Float64Type>().values(), Vec::new());
        for row in 0..args.rows {
            let Some(fraction @ 0.0..=1.0) = fractions.get(row) else { fail!("a percentile lies between 0 and 1") };
            results.push(
                Some(&all[span(lists, args.place(0, row))])
                    .filter(|sorted| !sorted.is_empty())
                    .map(|sorted| pick(sorted, fraction)),
            );
        }
        Ok(Arc::new(Float64Array::from(results)))
    };
    let one = |fraction| {
        Ok(Kernel::new(call.name, SqlType::Double, run).call([sorted.clone(), cast(fraction, &SqlType::Double, cx)?]))
    };
    match constant(&fractions)? {
        Some(datafusion::common::ScalarValue::List(list)) => {
            let each = (0..list.value_length(0)).map(|at| one(index(fractions.clone(), at.into(), cx)?));
            scalar("array", each.collect::<Result<_>>()?, cx)
        }
        Some(_) => one(fractions),
        None => fail!("the fraction of {}() must be a constant", call.name),
    }
}
