//! Casts, and the types in which values meet.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;
use lakemill_types::{MAX_PRECISION, SqlType, can_cast};

use crate::decimal::digits_of;
use crate::kernel::{Kernel, adopt};
use crate::recipe::{Maker, Making};
use crate::{Context, Result, Typed, fail};

pub fn cast(value: Typed, to: &SqlType, cx: &Context) -> Result<Typed> {
    let from = &value.sql_type;
    if from == to || from.is_text() && *to == SqlType::String {
        return Ok(Typed::new(value.expr, to.clone()));
    }
    if !can_cast(from, to) {
        fail!("cannot cast {from} to {to}");
    }
    let is_literal = value.expr.as_literal().is_some();
    if is_literal && *from == SqlType::Void {
        return Ok(Typed::new(lit(ScalarValue::try_from(to.arrow())?), to.clone()));
    }
    // The optimizer sees through its own casts, which keeps filters usable for skipping files.
    if !is_literal && from.is_integer() && to.is_integer() && rank(from) < rank(to) {
        return Ok(adopt(value.expr, to.clone()));
    }
    let _making = Making::begin(Maker::Cast(to.clone()), [&value], Some(cx));
    let (target, zone) = (to.clone(), cx.zone);
    let run = move |args: &crate::kernel::Args| Ok(lakemill_types::cast(&args.arrays[0], &target, zone)?);
    Ok(Kernel::new(format!("cast<{to}>"), to.clone(), run).call([value]))
}

fn rank(number: &SqlType) -> usize {
    use SqlType::*;
    [TinyInt, SmallInt, Int, BigInt, Float, Double].iter().position(|known| known == number).unwrap_or_default()
}

/// The type of a UNION's column or of a CASE whose branches have these types.
pub fn common_type(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    use SqlType::*;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Void, other) | (other, Void) => other.clone(),
        (Array(left), Array(right)) => SqlType::array(common_type(left, right)?),
        (Map(left_key, left), Map(right_key, right)) => {
            SqlType::map(common_type(left_key, right_key)?, common_type(left, right)?)
        }
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let members = left
                .iter()
                .zip(right)
                .map(|((name, left), (_, right))| Some((name.clone(), common_type(left, right)?)));
            Struct(members.collect::<Option<_>>()?)
        }
        _ if left.is_nested() || right.is_nested() => return None,
        _ if left.is_text() || right.is_text() => String,
        (Date, Timestamp) | (Timestamp, Date) => Timestamp,
        _ if !left.is_numeric() || !right.is_numeric() => return None,
        (Decimal(..), _) | (_, Decimal(..)) => match (digits_of(left), digits_of(right)) {
            (Some((p1, s1)), Some((p2, s2))) => {
                let whole = (p1 - s1).max(p2 - s2);
                let scale = s1.max(s2).min(MAX_PRECISION - whole);
                Decimal(whole + scale, scale)
            }
            _ => Double,
        },
        _ => std::cmp::max_by_key(left, right, |number| rank(number)).clone(),
    })
}

/// Casts `values` to their common type; `place` is for the message.
pub(crate) fn unify(values: Vec<Typed>, place: &str, cx: &Context) -> Result<(Vec<Typed>, SqlType)> {
    let mut common = SqlType::Void;
    for Typed { sql_type, .. } in &values {
        let Some(wider) = common_type(&common, sql_type) else {
            fail!("{place} mixes {common} and {sql_type}, which have no common type")
        };
        common = wider;
    }
    Ok((cast_all(values, &common, cx)?, common))
}

fn cast_all(values: Vec<Typed>, to: &SqlType, cx: &Context) -> Result<Vec<Typed>> {
    values.into_iter().map(|value| cast(value, to, cx)).collect()
}

fn comparison_type(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    use SqlType::*;
    match (left, right) {
        (text, other) | (other, text) if text.is_text() && other.is_numeric() => Some(Double),
        (text, other @ (Date | Timestamp | Boolean)) | (other @ (Date | Timestamp | Boolean), text)
            if text.is_text() =>
        {
            Some(other.clone())
        }
        (Boolean, number) | (number, Boolean) if number.is_numeric() => Some(number.clone()),
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let members = left
                .iter()
                .zip(right)
                .map(|((name, left), (_, right))| Some((name.clone(), comparison_type(left, right)?)));
            members.collect::<Option<_>>().map(Struct)
        }
        _ => common_type(left, right),
    }
}

/// Casts `values` to the type in which they are compared.
pub fn comparable(values: Vec<Typed>, cx: &Context) -> Result<Vec<Typed>> {
    let mut common = SqlType::Void;
    for Typed { sql_type, .. } in &values {
        let Some(wider) = comparison_type(&common, sql_type) else { fail!("cannot compare {common} with {sql_type}") };
        common = wider;
    }
    // As in Hive, constants take a numeric or date column's type if it holds them: long ids stay exact, and the
    // column needs no cast.
    let (constants, columns): (Vec<_>, Vec<_>) = values.iter().partition(|value| value.expr.as_literal().is_some());
    if let Ok(own) = columns.iter().map(|column| &column.sql_type).all_equal_value()
        && (own.is_numeric() || *own == SqlType::Date && common == SqlType::Timestamp)
        && *own != common
    {
        let holds = |constant: &&Typed| {
            let narrowed = cast((*constant).clone(), own, cx).and_then(|narrow| cast(narrow, &common, cx));
            *own == SqlType::Float || narrowed.ok() == cast((*constant).clone(), &common, cx).ok()
        };
        if constants.iter().all(holds) {
            common = own.clone();
        }
    }
    cast_all(values, &common, cx)
}

/// A value where true or false is wanted.
pub fn condition(value: Typed, cx: &Context) -> Result<Expr> {
    match &value.sql_type {
        SqlType::Boolean | SqlType::Void => Ok(cast(value, &SqlType::Boolean, cx)?.expr),
        other => fail!("a condition must be true or false, and this is of type {other}"),
    }
}
