//! Literals, and the values of constant expressions.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, lit};
use lakemill_types::{MAX_PRECISION, SqlType, parse};

use crate::{Result, Typed, fail};

pub fn literal_null() -> Typed {
    Typed::new(lit(ScalarValue::Null), SqlType::Void)
}

pub fn literal_text(text: &str) -> Typed {
    Typed::new(lit(ScalarValue::Utf8View(Some(text.to_owned()))), SqlType::String)
}

pub fn literal_bool(value: bool) -> Typed {
    Typed::new(lit(value), SqlType::Boolean)
}

impl From<&str> for Typed {
    fn from(text: &str) -> Self {
        literal_text(text)
    }
}

impl From<i32> for Typed {
    fn from(number: i32) -> Self {
        Self::new(lit(number), SqlType::Int)
    }
}

impl From<i64> for Typed {
    fn from(number: i64) -> Self {
        Self::new(lit(number), SqlType::BigInt)
    }
}

impl From<f64> for Typed {
    fn from(number: f64) -> Self {
        Self::new(lit(number), SqlType::Double)
    }
}

/// Digits, with any sign and any suffix such as `L` or `BD`.
pub fn literal_number(written: &str) -> Result<Typed> {
    let digits = written.trim_end_matches(char::is_alphabetic);
    let double = || digits.parse::<f64>().ok().map(Typed::from);
    let number = match written[digits.len()..].to_uppercase().as_str() {
        "Y" => digits.parse::<i8>().ok().map(|number| Typed::new(lit(number), SqlType::TinyInt)),
        "S" => digits.parse::<i16>().ok().map(|number| Typed::new(lit(number), SqlType::SmallInt)),
        "L" => digits.parse::<i64>().ok().map(Typed::from),
        "F" => digits.parse::<f32>().ok().map(|number| Typed::new(lit(number), SqlType::Float)),
        "BD" => decimal(digits),
        "" if !digits.contains(['e', 'E']) => {
            let integer = digits.parse::<i32>().map(Typed::from).or_else(|_| digits.parse::<i64>().map(Typed::from));
            integer.ok().or_else(|| decimal(digits)).or_else(double)
        }
        _ => double(),
    };
    let Some(number) = number else { fail!("{written} does not fit its type") };
    Ok(number)
}

fn decimal(digits: &str) -> Option<Typed> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = u8::try_from(whole.trim_start_matches(['-', '0']).len() + fraction.len()).ok()?.max(1);
    let scale = fraction.len() as u8;
    let value = (precision <= MAX_PRECISION).then(|| parse::decimal(digits, precision, scale))??;
    Some(Typed::new(
        lit(ScalarValue::Decimal128(Some(value), precision, scale.cast_signed())),
        SqlType::Decimal(precision, scale),
    ))
}

/// `None` if the value depends on rows or on chance.
pub fn constant(value: &Typed) -> Result<Option<ScalarValue>> {
    use Expr::*;
    if let Literal(value, _) = &value.expr {
        return Ok(Some(value.clone()));
    }
    let varies = value.expr.exists(|node| {
        let reads = matches!(node, Column(_) | OuterReferenceColumn(..) | AggregateFunction(_) | WindowFunction(_));
        Ok(reads || matches!(node, ScalarSubquery(_) | Exists(_) | InSubquery(_)) || node.is_volatile_node())
    })?;
    if varies {
        return Ok(None);
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let one_row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?;
    let result = lakemill_windows::physical(&value.expr, &DFSchema::empty())?.evaluate(&one_row)?;
    ScalarValue::try_from_array(&result.into_array(1)?, 0).map(Some)
}
