//! Scalar functions.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewBuilder};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use itertools::Itertools;
use lakemill_types::calendar::civil_from_days;
use lakemill_types::{SqlType, java_regex};

use crate::call::Call;
use crate::catalogue::Function;
use crate::kernel::{Args, Kernel};
use crate::lists::{span, text_lists};
use crate::rows::{Compiled, Text, rows};
use crate::{Result, Typed, binary, cast, fail, index, like, scalar};

const EARTH_RADIUS_KM: f64 = 6372.8;
const MAX_COMBINATIONS: usize = 1_000_000;

pub(crate) const FUNCTIONS: &[Function] = &[
    ("identity", "value", |call| Ok(call.first())),
    ("inc", "x", |call| add(call.or(1, 1))),
    ("add", "a, b", add),
    ("maximum", "a, b", |call| scalar("greatest", call.args, call.cx)),
    ("minimum", "a, b", |call| scalar("least", call.args, call.cx)),
    ("if_null", "value, otherwise", |call| scalar("coalesce", call.args, call.cx)),
    ("is_null", "value", |call| scalar("isnull", call.args, call.cx)),
    ("week", "date", |call| scalar("weekofyear", call.args, call.cx)),
    ("bool", "value", |call| scalar("boolean", call.args, call.cx)),
    ("int16", "value", |call| scalar("smallint", call.args, call.cx)),
    ("int32", "value", |call| scalar("int", call.args, call.cx)),
    ("int64", "value", |call| scalar("bigint", call.args, call.cx)),
    ("cot", "x", |call| rows!(call, |x: Double| -> Double { Some(1.0 / x.tan()) })),
    ("truncate", "x", |call| match call.type_of(0).is_integer() {
        true => Ok(call.first()),
        false => rows!(call, |x: Double| -> Double { Some(x.trunc()) }),
    }),
    ("strcmp", "a, b", |call| rows!(call, |a: Text, b: Text| -> Int { Some(a.cmp(b) as i32) })),
    ("earth_distance", "latitude1, longitude1, latitude2, longitude2", |call| {
        rows!(call, |a: Double, b: Double, c: Double, d: Double| -> Double {
            let half_chord = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
            let haversine = half_chord(c - a) + a.to_radians().cos() * c.to_radians().cos() * half_chord(d - b);
            Some(2.0 * EARTH_RADIUS_KM * haversine.min(1.0).sqrt().asin())
        })
    }),
    ("like_match ilike_match", "text, pattern[, escape]", like_match),
    ("hash64 farm_fingerprint", "value", |call| Ok(call.kernel(SqlType::BigInt, fingerprints))),
    ("at", "list, index", |mut call| index(call.args.remove(0), call.args.remove(0), call.cx)),
    ("isin", "value, array", |mut call| {
        call.args.reverse();
        scalar("array_contains", call.args, call.cx)
    }),
    ("join", "list, separator", |call| scalar("array_join", call.args, call.cx)),
    ("split_array", "text, delimiter", |call| split(call, None)),
    ("split_by_key", "text, delimiter, key_delimiter", |call| split(call, Some(0))),
    ("split_by_value", "text, delimiter, key_delimiter", |call| split(call, Some(1))),
    ("list_except_by_key", "list, keys", |call| list_except(call, 0)),
    ("list_except_by_value", "list, values", |call| list_except(call, 1)),
    ("array_combine", "separator, array, ...", array_combine),
];

fn add(mut call: Call) -> Result<Typed> {
    binary(&BinaryOperator::Plus, call.args.remove(0), call.args.remove(0), call.cx)
}

fn like_match(call: Call) -> Result<Typed> {
    let (cx, ignores_case, mut args) =
        (call.cx, call.name.starts_with('i'), call.or(2, "\\").all(&SqlType::String)?.args);
    let with_backslashes = |args: &Args| {
        let (patterns, escapes) = (args.read::<Text>(0), args.read::<Text>(1));
        args.write_texts(|row, out| {
            let Ok(escape) = escapes.at(row).chars().at_most_one() else { fail!("an escape is one character, or ''") };
            let mut characters = patterns.at(row).chars();
            while let Some(c) = characters.next() {
                match c {
                    _ if Some(c) == escape => out.extend(['\\', characters.next().unwrap_or(c)]),
                    '\\' => out.push_str("\\\\"),
                    _ => out.push(c),
                }
            }
            Ok(true)
        })
    };
    let text = args.remove(0);
    like(text, Kernel::new("with_backslashes", SqlType::String, with_backslashes).call(args), None, ignores_case, cx)
}

fn fingerprints(args: &Args) -> Result<ArrayRef> {
    let (values, data) = (&args.arrays[0], args.arrays[0].to_data());
    let of = |bytes: &[u8]| Ok(farmhash::fingerprint64(bytes).cast_signed());
    let fingerprint = |row: usize| match (values.data_type(), values.data_type().primitive_width()) {
        (DataType::Utf8View, _) => of(values.as_string_view().value(row).as_bytes()),
        (DataType::BinaryView, _) => of(values.as_binary_view().value(row)),
        (DataType::Boolean, _) => of(&[values.as_boolean().value(row).into()]),
        (DataType::Timestamp(..), _) => {
            of(&values.as_primitive::<TimestampMicrosecondType>().value(row).div_euclid(1000).to_le_bytes())
        }
        (DataType::Date32, _) => {
            let (year, month, day) = civil_from_days(values.as_primitive::<Date32Type>().value(row));
            of(&((year - 1900) << 16 | (month.cast_signed() - 1) << 8 | day.cast_signed()).to_le_bytes())
        }
        (_, Some(width)) => of(&data.buffers()[0][(data.offset() + row) * width..][..width]),
        _ => fail!("hash64() takes a number, a string, a boolean, a date or a timestamp"),
    };
    Ok(Arc::new(args.complete_rows().map(|row| row.map(fingerprint).transpose()).collect::<Result<Int64Array>>()?))
}

/// A delimiter of one character stands for itself, and a longer one is a regular expression.
fn delimiter(text: &str) -> std::result::Result<fancy_regex::Regex, String> {
    java_regex(&if text.chars().count() == 1 { fancy_regex::escape(text) } else { text.into() })
}

fn pieces<'a>(text: &'a str, delimiter: &fancy_regex::Regex) -> Result<Vec<&'a str>> {
    delimiter.split(text).try_collect().or_else(|error| fail!("{error}"))
}

/// With `part`, that part of each piece that the third argument divides.
fn split(call: Call, part: Option<usize>) -> Result<Typed> {
    let (mut call, compiled) = (call.all(&SqlType::String)?, Compiled::new(delimiter));
    if part.is_some() {
        call.args[0] = scalar("coalesce", vec![call.args[0].clone(), "".into()], call.cx)?;
    }
    Ok(call.kernel(SqlType::array(SqlType::String), move |args| {
        let last = args.arrays.len() - 1;
        let (texts, mut outer, mut inner) =
            (args.read::<Text>(0), compiled.argument(args, 1), compiled.argument(args, last));
        text_lists(args, |row, out: &mut StringViewBuilder| {
            if [1, last].iter().any(|index| args.read::<Text>(*index).at(row).is_empty()) {
                return Ok(true);
            }
            for piece in pieces(texts.at(row), outer.at(row)?)? {
                match part {
                    None => out.append_value(piece),
                    Some(part) => Some(pieces(piece, inner.at(row)?)?)
                        .filter(|parts| parts.len() > 1)
                        .into_iter()
                        .for_each(|parts| out.append_value(parts[part])),
                }
            }
            Ok(true)
        })
    }))
}

fn texts_of(args: &Args, index: usize, row: usize) -> impl Iterator<Item = Option<&str>> + Clone {
    let lists = args.arrays[index].as_list::<i32>();
    let texts = lists.values().as_string_view();
    span(lists, args.place(index, row)).map(|at| texts.is_valid(at).then(|| texts.value(at)))
}

fn list_except(call: Call, part: usize) -> Result<Typed> {
    let list = SqlType::array(SqlType::String);
    Ok(call.taking(&[list.clone(), SqlType::String])?.kernel(list, move |args| {
        text_lists(args, |row, out| {
            let unwanted = args.read::<Text>(1);
            let is_kept =
                |item: &&str| !unwanted.at(row).split(',').contains(&item.split(':').nth(part).unwrap_or_default());
            texts_of(args, 0, row).flatten().filter(is_kept).for_each(|item| out.append_value(item));
            Ok(true)
        })
    }))
}

fn array_combine(mut call: Call) -> Result<Typed> {
    let (list, cx) = (SqlType::array(SqlType::String), call.cx);
    let separator = cast(call.args.remove(0), &SqlType::String, cx)?;
    let mut call = call.all(&list)?;
    call.args.insert(0, separator);
    Ok(call.kernel(list, |args| {
        text_lists(args, |row, out| {
            let lists = (1..args.arrays.len()).map(|index| texts_of(args, index, row).flatten());
            if lists.clone().fold(1_usize, |product, list| product.saturating_mul(list.count())) > MAX_COMBINATIONS {
                fail!("array_combine() may give at most {MAX_COMBINATIONS} items");
            }
            lists
                .multi_cartesian_product()
                .for_each(|items| out.append_value(items.join(args.read::<Text>(0).at(row))));
            Ok(true)
        })
    }))
}
