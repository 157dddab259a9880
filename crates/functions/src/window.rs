//! Functions that need an OVER clause.

use std::sync::Arc;

use datafusion::functions_window as df;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, WindowUDF, lit};
use lakemill_types::SqlType;

use crate::call::Call;
use crate::catalogue::Function;
use crate::kernel::adopt;
use crate::{Result, Typed, cast, constant, fail, literal_null, scalar};

pub(crate) const FUNCTIONS: &[Function] = &[
    ("row_number", "", |call| ranking(call, df::row_number::row_number_udwf(), SqlType::Int)),
    ("rank", "", |call| ranking(call, df::rank::rank_udwf(), SqlType::Int)),
    ("dense_rank", "", |call| ranking(call, df::rank::dense_rank_udwf(), SqlType::Int)),
    ("percent_rank", "", |call| ranking(call, df::rank::percent_rank_udwf(), SqlType::Double)),
    ("cume_dist", "", |call| ranking(call, df::cume_dist::cume_dist_udwf(), SqlType::Double)),
    ("ntile", "count", |mut call| {
        call.args[0] = i64::from(call.constant::<std::num::NonZeroU32>(0, "a positive integer")?.get()).into();
        ranking(call, df::ntile::ntile_udwf(), SqlType::Int)
    }),
    ("lag", "value[, offset, default]", |call| neighbour(call, df::lead_lag::lag_udwf())),
    ("lead", "value[, offset, default]", |call| neighbour(call, df::lead_lag::lead_udwf())),
    ("first_value", "value[, ignore_nulls]", |call| end(call, df::nth_value::first_value_udwf())),
    ("last_value", "value[, ignore_nulls]", |call| end(call, df::nth_value::last_value_udwf())),
    ("nth_value", "value, position", |call| {
        let position = i64::from(call.constant::<std::num::NonZeroU32>(1, "a positive integer")?.get());
        let (ignore_nulls, value) = (call.modified, call.first());
        Ok(Typed::new(
            node(df::nth_value::nth_value_udwf(), vec![value.expr, lit(position)], ignore_nulls),
            value.sql_type,
        ))
    }),
];

fn node(function: Arc<WindowUDF>, args: Vec<Expr>, ignore_nulls: bool) -> Expr {
    let mut node = WindowFunction::new(function, args);
    node.params.null_treatment = ignore_nulls.then_some(NullTreatment::IgnoreNulls);
    node.into()
}

fn ranking(call: Call, function: Arc<WindowUDF>, result: SqlType) -> Result<Typed> {
    if call.modified {
        fail!("{}() does not take IGNORE NULLS", call.name);
    }
    Ok(adopt(node(function, call.exprs(), false), result))
}

fn end(call: Call, function: Arc<WindowUDF>) -> Result<Typed> {
    let ignore_nulls = call.modified || call.args.len() > 1 && call.constant(1, "true or false")?;
    let value = call.first();
    Ok(Typed::new(node(function, vec![value.expr], ignore_nulls), value.sql_type))
}

fn neighbour(call: Call, function: Arc<WindowUDF>) -> Result<Typed> {
    let mut call = call.or(1, 1).or(2, literal_null());
    let (offset, cx) = (lit(i64::from(call.constant::<i32>(1, "an integer")?)), call.cx);
    let (default, value) = (call.args.remove(2), call.args.remove(0));
    // As in Hive, the default takes the value's type.
    let default = cast(default, &value.sql_type, cx)?;
    let at_offset = |value, default| node(Arc::clone(&function), vec![value, offset.clone(), default], call.modified);
    if let Some(default) = constant(&default)? {
        return Ok(Typed::new(at_offset(value.expr, lit(default)), value.sql_type));
    }
    // DataFusion takes only a constant default.
    let found = Typed::new(at_offset(value.expr, cast(literal_null(), &value.sql_type, cx)?.expr), value.sql_type);
    let exists = if call.modified { found.expr.clone().is_not_null() } else { at_offset(lit(true), lit(false)) };
    scalar("if", vec![Typed::new(exists, SqlType::Boolean), found, default], cx)
}
