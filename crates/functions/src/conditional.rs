//! Choosing among values, and conversions written as calls.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, make_comparator};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, interleave, is_not_null, nullif};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr, Operator};
use lakemill_types::SqlType;

use crate::call::Call;
use crate::catalogue::Function;
use crate::coerce::unify;
use crate::kernel::{Args, Kernel};
use crate::operator::compare;
use crate::{Context, Result, Typed, cast, comparable, condition, fail, literal_null, literal_text};

pub(crate) const FUNCTIONS: &[Function] = &[
    ("if", "condition, then, otherwise", |mut call| {
        let (otherwise, then) = (call.args.pop(), call.args.remove(1));
        case(None, vec![(call.args.remove(0), then)], otherwise, call.cx)
    }),
    ("coalesce nvl ifnull", "value, ...", |call| call.unified().map(|(call, common)| call.kernel(common, coalesce))),
    ("nvl2", "value, if_not_null, if_null", |mut call| {
        let (otherwise, then) = (call.args.pop(), call.args.remove(1));
        case(
            None,
            vec![(Typed::new(call.args.remove(0).expr.is_not_null(), SqlType::Boolean), then)],
            otherwise,
            call.cx,
        )
    }),
    ("nullif", "value, other", |mut call| {
        call.args[1] = compare(Operator::Eq, call.args[0].clone(), call.args[1].clone(), call.cx)?;
        let result = call.type_of(0).clone();
        Ok(call.kernel(result, |args| Ok(nullif(&args.full(0)?, args.full(1)?.as_boolean())?)))
    }),
    ("isnull", "value", |call| Ok(Typed::new(call.first().expr.is_null(), SqlType::Boolean))),
    ("isnotnull", "value", |call| Ok(Typed::new(call.first().expr.is_not_null(), SqlType::Boolean))),
    ("greatest", "value, other, ...", |call| extreme(call, false)),
    ("least", "value, other, ...", |call| extreme(call, true)),
    ("assert_true", "condition[, message]", assert_true),
    ("raise_error", "message", |mut call| {
        call.args.insert(0, crate::literal_bool(false));
        assert_true(call)
    }),
    ("boolean tinyint smallint int bigint float double string binary date timestamp", "value", |call| {
        use SqlType::*;
        let types = [Boolean, TinyInt, SmallInt, Int, BigInt, Float, Double, String, Binary, Date, Timestamp];
        let (to, cx) = (types.into_iter().find(|sql_type| sql_type.to_string() == call.name).unwrap_or(Void), call.cx);
        cast(call.first(), &to, cx)
    }),
    ("typeof", "value", |call| Ok(literal_text(&call.type_of(0).to_string()))),
    ("current_database current_schema", "", |call| Ok(literal_text(&call.cx.database))),
    ("current_user logged_in_user", "", |call| Ok(literal_text(&call.cx.user))),
    ("version", "", |_| Ok(literal_text(concat!("Lakemill ", env!("CARGO_PKG_VERSION"))))),
];

pub fn case(
    operand: Option<Typed>,
    branches: Vec<(Typed, Typed)>,
    otherwise: Option<Typed>,
    cx: &Context,
) -> Result<Typed> {
    let (mut tests, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    results.push(otherwise.unwrap_or_else(literal_null));
    let (results, sql_type) = unify(results, "the result", cx)?;
    if sql_type == SqlType::Void && results.iter().all(|result| result.expr.as_literal().is_some()) {
        return Ok(literal_null());
    }
    let has_operand = operand.is_some();
    tests.extend(operand);
    let mut tests: Vec<_> = match has_operand {
        true => comparable(tests, cx)?.into_iter().map(|test| Box::new(test.expr)).collect(),
        false => tests.into_iter().map(|test| condition(test, cx).map(Box::new)).collect::<Result<_>>()?,
    };
    let operand = if has_operand { tests.pop() } else { None };
    let mut results: Vec<_> = results.into_iter().map(|result| Box::new(result.expr)).collect();
    let otherwise = results.pop().filter(|otherwise| !otherwise.as_literal().is_some_and(ScalarValue::is_null));
    Ok(Typed::new(Expr::Case(Case::new(operand, tests.into_iter().zip(results).collect(), otherwise)), sql_type))
}

/// DataFusion's own becomes a CASE that works out each argument twice.
fn coalesce(args: &Args) -> Result<ArrayRef> {
    let mut result = args.full(0)?;
    for next in 1..args.arrays.len() {
        if result.null_count() > 0 {
            result = zip(&is_not_null(&result)?, &result, &args.operand(next))?;
        }
    }
    Ok(result)
}

fn extreme(mut call: Call, descending: bool) -> Result<Typed> {
    call.args = comparable(call.args, call.cx)?;
    let result = call.type_of(0).clone();
    Ok(call.kernel(result, move |args| {
        let mut best = args.full(0)?;
        for next in 1..args.arrays.len() {
            let next = args.full(next)?;
            // NULL beats everything.
            let order = make_comparator(&best, &next, SortOptions { descending, nulls_first: false })?;
            let picks: Vec<_> = (0..args.rows).map(|row| (usize::from(order(row, row).is_lt()), row)).collect();
            best = interleave(&[&best, &next], &picks)?;
        }
        Ok(best)
    }))
}

fn assert_true(call: Call) -> Result<Typed> {
    let call = call.or(1, "assert_true(): the condition is not true").taking(&[SqlType::Boolean, SqlType::String])?;
    let check = |args: &Args| -> Result<ArrayRef> {
        let (holds, message) = (args.read::<crate::rows::Bool>(0), args.read::<crate::rows::Text>(1));
        match (0..args.rows).find(|row| holds.get(*row) != Some(true)) {
            Some(row) => fail!("{}", message.get(row).unwrap_or("NULL")),
            None => Ok(Arc::new(NullArray::new(args.rows))),
        }
    };
    // Volatile, so that the optimizer neither drops the check nor runs it for no rows.
    Ok(Kernel::new("assert_true", SqlType::Void, check).volatile().call(call.args))
}
