//! Functions of maps. Of equal keys the last wins, in the place of the first.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, MapArray, StringViewBuilder, StructArray, UInt32Array, make_comparator,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use lakemill_types::SqlType;

use crate::array::in_turn;
use crate::call::Call;
use crate::catalogue::Function;
use crate::coerce::unify;
use crate::kernel::Args;
use crate::lists::{Shape, comparable_rows, lists_of};
use crate::pattern::Separator;
use crate::rows::{Compiled, Text};
use crate::{Result, Typed, common_type, fail, scalar};

pub(crate) const FUNCTIONS: &[Function] = &[
    ("map", "[key, value, ...]", map),
    ("map_keys", "map", |call| side(call, 0)),
    ("map_values", "map", |call| side(call, 1)),
    ("map_contains_key", "map, key", |mut call| {
        let key = call.args.remove(1);
        scalar("array_contains", vec![scalar("map_keys", call.args, call.cx)?, key], call.cx)
    }),
    ("map_from_arrays", "keys, values", from_arrays),
    ("str_to_map", "text[, pair_separator, key_separator]", from_text),
];

fn entry_types(call: &Call) -> Result<[SqlType; 2]> {
    match call.type_of(0) {
        SqlType::Map(key, value) => Ok([(**key).clone(), (**value).clone()]),
        _ => call.mismatch(0, "a map"),
    }
}

/// Entries with a NULL key are left out.
fn maps_of(
    args: &Args,
    keys: &ArrayRef,
    values: &ArrayRef,
    (offsets, nulls): (OffsetBuffer<i32>, Option<NullBuffer>),
) -> Result<ArrayRef> {
    let DataType::Map(entry, _) = &args.result else { fail!("a map was expected") };
    let DataType::Struct(fields) = entry.data_type() else { fail!("a map's entries were expected") };
    let (encoded, key_nulls) = (comparable_rows(keys)?, keys.logical_nulls());
    let (mut shape, mut picks, mut own) =
        (Shape::new(args.rows), Vec::new(), IndexMap::with_hasher(foldhash::fast::RandomState::default()));
    for (row, bounds) in offsets.windows(2).enumerate() {
        for at in (bounds[0] as usize..bounds[1] as usize)
            .filter(|at| key_nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*at)))
        {
            own.insert(encoded.row(at), at as u32);
        }
        picks.extend(own.drain(..).map(|(_, at)| at));
        shape.end(picks.len(), nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))?;
    }
    let (picks, (offsets, nulls)) = (UInt32Array::from(picks), shape.finish());
    let entries =
        StructArray::try_new(fields.clone(), vec![take(keys, &picks, None)?, take(values, &picks, None)?], None)?;
    Ok(Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false)?))
}

fn map(mut call: Call) -> Result<Typed> {
    if call.args.len() % 2 == 1 {
        fail!("map() takes keys and values in pairs, and has {} arguments", call.args.len());
    }
    if call.args.is_empty() {
        call.args = vec![crate::literal_null(), crate::literal_null()];
    }
    let side = |first: usize, place| {
        let (values, common) = unify(call.args.iter().skip(first).step_by(2).cloned().collect(), place, call.cx)?;
        if common == SqlType::Void {
            unify([values, vec!["".into()]].concat(), place, call.cx)
        } else {
            Ok((values, common))
        }
    };
    let ((keys, key), (values, value), width) =
        (side(0, "the keys of map()")?, side(1, "the values of map()")?, call.args.len() / 2);
    call.args = keys.into_iter().take(width).chain(values.into_iter().take(width)).collect();
    Ok(call.kernel(SqlType::map(key, value), move |args| {
        let shape = (OffsetBuffer::from_repeated_length(width, args.rows), None);
        maps_of(args, &in_turn(args, 0..width)?, &in_turn(args, width..2 * width)?, shape)
    }))
}

fn side(call: Call, index: usize) -> Result<Typed> {
    let result = SqlType::array(entry_types(&call)?[index].clone());
    Ok(call.kernel(result, move |args| {
        let maps = args.arrays[0].as_map();
        lists_of(Arc::clone(maps.entries().column(index)), maps.offsets().clone(), maps.nulls().cloned())
    }))
}

pub(crate) fn lookup(call: Call) -> Result<Typed> {
    let [key, value] = entry_types(&call)?;
    let Some(key) = common_type(&key, call.type_of(1)) else { return call.mismatch(1, &key.to_string()) };
    Ok(call.taking(&[SqlType::map(key.clone(), value.clone()), key])?.kernel(value, |args| {
        let maps = args.arrays[0].as_map();
        let order = make_comparator(maps.keys(), &args.arrays[1], SortOptions::default())?;
        let pick = |row| {
            let bounds = &maps.value_offsets()[args.place(0, row)..];
            (bounds[0]..bounds[1]).map(i32::cast_unsigned).find(|at| order(*at as usize, args.place(1, row)).is_eq())
        };
        Ok(take(maps.values(), &args.complete_rows().map(|row| pick(row?)).collect::<UInt32Array>(), None)?)
    }))
}

fn from_arrays(call: Call) -> Result<Typed> {
    let SqlType::Array(value) = call.type_of(1) else { return call.mismatch(1, "an array") };
    let result = SqlType::map(crate::array::item_type(&call)?, (**value).clone());
    Ok(call.kernel(result, |args| {
        let (keys, values) = (args.arrays[0].as_list(), args.arrays[1].as_list());
        let (mut shape, mut picks) = (Shape::new(args.rows), (Vec::new(), Vec::new()));
        for row in args.complete_rows() {
            if let Some(row) = row {
                picks.0.extend(crate::lists::span(keys, args.place(0, row)).map(|at| at as u32));
                picks.1.extend(crate::lists::span(values, args.place(1, row)).map(|at| at as u32));
            }
            if picks.0.len() != picks.1.len() {
                fail!("map_from_arrays() needs as many values as keys");
            }
            shape.end(picks.0.len(), row.is_some())?;
        }
        let (keys, values) = (
            take(keys.values(), &UInt32Array::from(picks.0), None)?,
            take(values.values(), &UInt32Array::from(picks.1), None)?,
        );
        maps_of(args, &keys, &values, shape.finish())
    }))
}

fn from_text(call: Call) -> Result<Typed> {
    let compiled = Compiled::new(Separator::new);
    Ok(call.or(1, ",").or(2, ":").all(&SqlType::String)?.kernel(
        SqlType::map(SqlType::String, SqlType::String),
        move |args| {
            let (texts, mut between_pairs, mut after_key) =
                (args.read::<Text>(0), compiled.argument(args, 1), compiled.argument(args, 2));
            let (mut shape, mut keys, mut values) =
                (Shape::new(args.rows), StringViewBuilder::new(), StringViewBuilder::new());
            let (mut pairs, mut parts) = (Vec::new(), Vec::new());
            for row in args.complete_rows() {
                if let Some(row) = row {
                    between_pairs.at(row)?.split(texts.at(row), usize::MAX, |pair| pairs.push(pair))?;
                    // Java's `split` drops empty strings at the end.
                    while pairs.len() > 1 && pairs.last() == Some(&"") {
                        pairs.pop();
                    }
                    for pair in pairs.drain(..) {
                        parts.clear();
                        after_key.at(row)?.split(pair, 2, |part| parts.push(part))?;
                        keys.append_option(parts.first());
                        values.append_option(parts.get(1));
                    }
                }
                shape.end(keys.len(), row.is_some())?;
            }
            maps_of(args, &ArrayBuilder::finish(&mut keys), &ArrayBuilder::finish(&mut values), shape.finish())
        },
    ))
}
