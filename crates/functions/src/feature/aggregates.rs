//! Conditional aggregates, those by category, and those of a series.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, lit};
use lakemill_types::{SqlType, arrow_schema};
use lakemill_windows::{Aggregation, Measure, Report, Span, Statistic};

use crate::call::Call;
use crate::catalogue::Function;
use crate::kernel::{Args, Kernel};
use crate::lists::{lists_of, span};
use crate::{Context, Result, Typed, aggregate, cast, condition, constant, fail, literal_null, scalar};

const MAX_FREQUENT: usize = 1024;
/// Marks a list whose elements an aggregate runs over.
const WINDOW_LIST: &str = "window_list";

pub(crate) const FUNCTIONS: &[Function] = &[
    ("count_where sum_where avg_where min_where max_where", "value, condition", |mut call| {
        let kept = condition(call.args.remove(1), call.cx)?;
        filtered(aggregate(call.name.trim_end_matches("_where"), call.args, call.modified, call.cx)?, &kept)
    }),
    ("count_cate sum_cate avg_cate min_cate max_cate", "value, category", by_category),
    (
        "count_cate_where sum_cate_where avg_cate_where min_cate_where max_cate_where",
        "value, condition, category",
        by_category,
    ),
    (
        "top_n_key_count_cate_where top_n_key_sum_cate_where top_n_key_avg_cate_where top_n_key_min_cate_where \
         top_n_key_max_cate_where top_n_value_count_cate_where top_n_value_sum_cate_where top_n_value_avg_cate_where \
         top_n_value_min_cate_where top_n_value_max_cate_where top_n_key_ratio_cate top_n_value_ratio_cate",
        "value, condition, category, n",
        by_category,
    ),
    ("distinct_count", "value", |call| {
        let cx = call.cx;
        aggregate("count", vec![zero_if_null(call.first(), cx)?], true, cx)
    }),
    ("top", "value, n", |call| how_many(&call, 1).and_then(|n| of_values(call, Report::Greatest(n), SqlType::String))),
    ("topn_frequency", "value, n", |call| {
        how_many(&call, 1).and_then(|n| of_values(call, Report::Frequent(n.min(MAX_FREQUENT)), SqlType::String))
    }),
    ("top1_ratio", "value", |call| of_values(call, Report::TopShare, SqlType::Double)),
    ("entropy", "value", |call| of_values(call, Report::Entropy, SqlType::Double)),
    ("ew_avg", "x, alpha", |call| {
        let alpha = match constant(&cast(call.args[1].clone(), &SqlType::Double, call.cx)?)? {
            Some(ScalarValue::Float64(alpha)) if (0.0..=1.0).contains(&alpha.unwrap_or(0.0)) => alpha.unwrap_or(0.0),
            _ => fail!("the alpha of ew_avg() must be a constant from 0 to 1"),
        };
        of_series(call, Measure::WeightedMean(alpha.to_bits()))
    }),
    ("drawdown", "x", |call| of_series(call, Measure::Drawdown)),
    ("nth_value_where", "value, n, condition", |mut call| {
        let (position, kept) = (call.constant(1, "an integer")?, condition(call.args.remove(2), call.cx)?);
        let sql_type = call.type_of(0).clone();
        measured(Call { args: vec![call.args.remove(0)], ..call }, Measure::Nth(position), Some(kept), sql_type)
    }),
    ("window_split", "text, delimiter", window_split),
    ("window_split_by_key window_split_by_value", "text, delimiter, key_delimiter", window_split),
];

/// Whether the aggregate's result depends on the order of its rows, which only a window gives.
pub fn needs_window(name: &str) -> bool {
    ["ew_avg", "drawdown", "nth_value_where"].contains(&name) || name.starts_with("window_split")
}

fn each_aggregate(
    value: Typed,
    mut change: impl FnMut(datafusion::logical_expr::expr::AggregateFunction) -> Result<Expr>,
) -> Result<Typed> {
    let expr = value.expr.transform_down(|node| match node {
        Expr::AggregateFunction(call) => Ok(Transformed::new(change(call)?, true, TreeNodeRecursion::Jump)),
        other => Ok(Transformed::no(other)),
    })?;
    Ok(Typed::new(expr.data, value.sql_type))
}

/// Makes the aggregates in `value` pass over the rows where `kept` does not hold.
pub fn filtered(value: Typed, kept: &Expr) -> Result<Typed> {
    each_aggregate(value, |mut call| {
        call.params.filter =
            Some(Box::new(call.params.filter.take().map_or(kept.clone(), |own| own.and(kept.clone()))));
        Ok(Expr::AggregateFunction(call))
    })
}

fn measured(call: Call, measure: Measure, filter: Option<Expr>, result: SqlType) -> Result<Typed> {
    if call.modified {
        fail!("{}() does not take DISTINCT", call.name);
    }
    Ok(Typed::new(Expr::AggregateFunction(measure.call(call.exprs(), filter)), result))
}

/// A negative number is no limit.
fn how_many(call: &Call, index: usize) -> Result<usize> {
    Ok(call.constant::<i64>(index, "an integer")?.try_into().unwrap_or(usize::MAX))
}

fn with_category(call: Call) -> Result<Call> {
    match call.type_of(0) {
        nested if nested.is_nested() => fail!("{}() cannot tell values of type {nested} apart", call.name),
        SqlType::Void => call.with(0, &SqlType::String),
        _ => Ok(call),
    }
}

fn of_values(mut call: Call, report: Report, result: SqlType) -> Result<Typed> {
    call.args.truncate(1);
    let measure = Measure::Tally(Statistic::Count, report, call.zone());
    measured(with_category(call)?, measure, None, result)
}

fn of_series(mut call: Call, measure: Measure) -> Result<Typed> {
    call.args.truncate(1);
    measured(call.all(&SqlType::Double)?, measure, None, SqlType::Double)
}

fn by_category(mut call: Call) -> Result<Typed> {
    let (cx, named) = (call.cx, |part: &str| call.name.contains(part));
    let statistics =
        [("count", Statistic::Count), ("sum", Statistic::Sum), ("min", Statistic::Min), ("max", Statistic::Max)];
    let statistic =
        statistics.into_iter().find(|(part, _)| named(part)).map_or(Statistic::Mean, |(_, statistic)| statistic);
    let (is_ratio, report) = match (named("top_n_key"), named("top_n_value")) {
        (true, _) => (named("ratio"), Report::TopKeys(how_many(&call, 3)?)),
        (_, true) => (named("ratio"), Report::TopValues(how_many(&call, 3)?)),
        _ => (false, Report::Pairs),
    };
    let mut kept = (call.args.len() > 2).then(|| condition(call.args.remove(1), cx)).transpose()?;
    let (mut value, category) = (call.args.remove(0), call.args.remove(0));
    if is_ratio && let Some(holds) = kept.replace(value.expr.clone().is_not_null()) {
        value = scalar("if", vec![Typed::new(holds, SqlType::Boolean), 1.into(), 0.into()], cx)?;
    }
    let value = match statistic {
        Statistic::Count => value,
        _ if !value.sql_type.is_numeric() => {
            fail!("the value of {}() must be a number, not {}", call.name, value.sql_type)
        }
        _ if value.sql_type.is_integer() && statistic != Statistic::Mean => cast(value, &SqlType::BigInt, cx)?,
        _ => cast(value, &SqlType::Double, cx)?,
    };
    measured(
        with_category(Call { args: vec![category, value], ..call })?,
        Measure::Tally(statistic, report, cx.zone),
        kept,
        SqlType::String,
    )
}

fn zero_if_null(value: Typed, cx: &Context) -> Result<Typed> {
    let zero = match &value.sql_type {
        SqlType::Void => return Ok(0.into()),
        SqlType::Binary => cast("".into(), &SqlType::Binary, cx)?.expr,
        text if text.is_text() => crate::literal_text("").expr,
        other => {
            lit(ScalarValue::new_zero(&other.arrow()).or_else(|_| fail!("distinct_count() does not take {other}"))?)
        }
    };
    let zero = Typed::new(zero, value.sql_type.clone());
    scalar("coalesce", vec![value, zero], cx)
}

fn window_split(mut call: Call) -> Result<Typed> {
    let (cx, splitter) = (
        call.cx,
        match call.name.trim_start_matches("window_") {
            "split" => "split_array",
            other => other,
        },
    );
    call.args[0] = cast(call.args[0].clone(), &SqlType::String, cx)?;
    let pieces = scalar(
        "if",
        vec![scalar("isnull", vec![call.args[0].clone()], cx)?, literal_null(), scalar(splitter, call.args, cx)?],
        cx,
    )?;
    let newest_first = |args: &Args| -> Result<ArrayRef> {
        let lists = args.arrays[0].as_list::<i32>();
        let rows: UInt32Array = (0..lists.len()).flat_map(|row| span(lists, row).rev()).map(|row| row as u32).collect();
        let offsets = arrow::buffer::OffsetBuffer::from_lengths((0..lists.len()).map(|row| span(lists, row).len()));
        lists_of(take(lists.values(), &rows, None)?, offsets, None)
    };
    let rows = aggregate("collect_list", vec![pieces], call.modified, cx)?;
    let all =
        scalar("flatten", vec![Kernel::new("newest_first", rows.sql_type.clone(), newest_first).call([rows])], cx)?;
    Ok(Kernel::new(WINDOW_LIST, all.sql_type.clone(), |args| args.full(0)).call([all]))
}

pub fn is_window_list(value: &Typed) -> bool {
    matches!(&value.expr, Expr::ScalarFunction(call) if call.name() == WINDOW_LIST)
}

/// The aggregate over the elements of its first argument. Its others are constants.
pub fn aggregate_of_list(name: &str, mut args: Vec<Typed>, distinct: bool, cx: &Context) -> Result<Typed> {
    let element = lakemill_types::Column::new("element", SqlType::String);
    let list = std::mem::replace(
        &mut args[0],
        Typed::new(Expr::Column(Column::new_unqualified(&element.name)), SqlType::String),
    );
    if args[1..].iter().any(|arg| arg.expr.any_column_refs()) {
        fail!("over a list, the other arguments of {name}() must be constants");
    }
    let schema = arrow_schema([&element]);
    each_aggregate(aggregate(name, args, distinct, cx)?, |call| {
        let (aggregation, schema) =
            (Aggregation::new(&call, &DFSchema::try_from(Arc::clone(&schema))?)?, Arc::clone(&schema));
        let Some(result) = SqlType::from_arrow(&aggregation.result) else { fail!("{name}() cannot run over a list") };
        let run = move |args: &Args| {
            let lists = args.arrays[0].as_list::<i32>();
            let spans: Vec<_> = (0..lists.len()).map(|row| Span::new(span(lists, row), None)).collect();
            aggregation.slide(&RecordBatch::try_new(Arc::clone(&schema), vec![Arc::clone(lists.values())])?, &spans)
        };
        Ok(Kernel::new(format!("of_list<{}>", Expr::AggregateFunction(call)), result, run).call([list.clone()]).expr)
    })
}
