//! Functions of arrays. An index counts from 0.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, UInt32Array, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, interleave, take};
use foldhash::HashSet;
use lakemill_types::SqlType;

use crate::call::Call;
use crate::catalogue::Function;
use crate::kernel::Args;
use crate::lists::{Shape, comparable_rows, gather, lists_of, span};
use crate::recipe::{Maker, Making};
use crate::rows::{Int, Long, MAX_BATCH_BYTES};
use crate::{Context, Result, Typed, cast, common_type, fail, scalar};

const MAX_GENERATED_ITEMS: i128 = 10_000_000;

pub(crate) const FUNCTIONS: &[Function] = &[
    ("array", "[item, ...]", array),
    ("size cardinality", "array_or_map", size),
    ("element_at", "array_or_map, position_or_key", |call| {
        item(call, |position, length| if position < 0 { length + position } else { position - 1 })
    }),
    ("array_contains", "array, item", |call| {
        Ok(searching(call)?.kernel(SqlType::Boolean, |args| {
            Ok(Arc::new(BooleanArray::from_iter(find(args)?.iter().map(|found| Some(found.is_some())))))
        }))
    }),
    ("array_position", "array, item", |call| {
        Ok(searching(call)?.kernel(SqlType::BigInt, |args| {
            Ok(Arc::new(Int64Array::new(
                find(args)?.iter().map(|found| found.map_or(0, |at| at as i64 + 1)).collect(),
                args.nulls(),
            )))
        }))
    }),
    ("sort_array array_sort", "array[, ascending]", |call| {
        let ascending = call.args.len() == 1 || call.constant(1, "true or false")?;
        let options = SortOptions { descending: !ascending, nulls_first: ascending && call.name == "sort_array" };
        rearrange(call, move |items| {
            let order = make_comparator(items, items, options)?;
            Ok(Box::new(move |picks| picks.sort_by(|a, b| order(*a, *b))))
        })
    }),
    ("array_distinct", "array", distinct),
    ("array_compact", "array", compact),
    ("array_min", "array", |call| extreme(call, true)),
    ("array_max", "array", |call| extreme(call, false)),
    ("array_union", "array, other", |call| {
        let cx = call.cx;
        scalar("array_distinct", vec![concat(call)?], cx)
    }),
    ("array_intersect", "array, other", |call| sift(call, true)),
    ("array_except", "array, other", |call| sift(call, false)),
    ("array_join", "array, separator", |mut call| {
        let (separator, items) = (call.args.remove(1), call.args.remove(0));
        let is_null = Typed::new(items.expr.clone().is_null(), SqlType::Boolean);
        let joined = scalar("concat_ws", vec![separator, scalar("array_compact", vec![items], call.cx)?], call.cx)?;
        scalar("if", vec![is_null, crate::literal_null(), joined], call.cx)
    }),
    ("slice", "array, start, length", slice),
    ("flatten", "arrays", flatten),
    ("sequence", "first, last[, step]", sequence),
];

/// The type of the first argument's items.
pub(crate) fn item_type(call: &Call) -> Result<SqlType> {
    match call.type_of(0) {
        SqlType::Array(item) => Ok((**item).clone()),
        _ => call.mismatch(0, "an array"),
    }
}

fn array(call: Call) -> Result<Typed> {
    let (mut call, mut item) = call.unified()?;
    if item == SqlType::Void && !call.args.is_empty() {
        (call, item) = (call.all(&SqlType::String)?, SqlType::String);
    }
    Ok(call.kernel(SqlType::array(item), |args| {
        let width = args.arrays.len();
        lists_of(in_turn(args, 0..width)?, OffsetBuffer::from_repeated_length(width, args.rows), None)
    }))
}

/// For each row, its value of each of these arguments.
pub(crate) fn in_turn(args: &Args, indexes: impl Iterator<Item = usize> + Clone) -> Result<ArrayRef> {
    let picks: Vec<_> = (0..args.rows)
        .flat_map(|row| indexes.clone().enumerate().map(move |(source, index)| (source, args.place(index, row))))
        .collect();
    let sources: Vec<_> = indexes.map(|index| args.arrays[index].as_ref()).collect();
    Ok(if sources.is_empty() { Arc::new(arrow::array::NullArray::new(0)) } else { interleave(&sources, &picks)? })
}

fn size(call: Call) -> Result<Typed> {
    match call.type_of(0) {
        SqlType::Void => Ok((-1).into()),
        SqlType::Array(_) | SqlType::Map(..) => Ok(call.kernel(SqlType::Int, |args| {
            let all = &args.arrays[0];
            let offsets = all.as_list_opt::<i32>().map_or_else(|| all.as_map().offsets(), |lists| lists.offsets());
            Ok(Arc::new(Int32Array::from_iter_values(
                offsets.lengths().enumerate().map(|(row, length)| if all.is_null(row) { -1 } else { length as i32 }),
            )))
        })),
        _ => call.mismatch(0, "an array or a map"),
    }
}

/// `base[index]`.
pub fn index(base: Typed, index: Typed, cx: &Context) -> Result<Typed> {
    let _making = Making::begin(Maker::Index, [&base, &index], Some(cx));
    if !matches!(base.sql_type, SqlType::Array(_) | SqlType::Map(..)) {
        fail!("only an array or a map can be indexed, and this is of type {}", base.sql_type);
    }
    item(Call::new("index", vec![base, index], cx), |index, _| index)
}

/// The value of a subquery whose rows have been gathered in an array.
pub fn only_item(rows: Typed, cx: &Context) -> Result<Typed> {
    let _making = Making::begin(Maker::OnlyItem, [&rows], Some(cx));
    let result = rows.sql_type.clone();
    let checked = Call::new("at_most_one", vec![rows], cx).kernel(result, |args| {
        if args.arrays[0].as_list::<i32>().iter().flatten().any(|values| values.len() > 1) {
            fail!("a subquery that stands for a value gave more than one row");
        }
        args.full(0)
    });
    index(checked, 0.into(), cx)
}

fn item(call: Call, place: fn(i64, i64) -> i64) -> Result<Typed> {
    if matches!(call.type_of(0), SqlType::Map(..)) {
        return crate::map::lookup(call);
    }
    let result = item_type(&call)?;
    Ok(call.with(1, &SqlType::BigInt)?.kernel(result, move |args| {
        let (lists, indexes) = (args.arrays[0].as_list(), args.read::<Long>(1));
        let pick = |row| {
            let mut own = span(lists, args.place(0, row));
            own.nth(place(indexes.at(row), own.len() as i64).try_into().ok()?).map(|item| item as u32)
        };
        Ok(take(lists.values(), &args.complete_rows().map(|row| pick(row?)).collect::<UInt32Array>(), None)?)
    }))
}

/// Gives the items and the value that is looked for among them one type.
fn searching(call: Call) -> Result<Call> {
    let item = if *call.type_of(0) == SqlType::Void { SqlType::Void } else { item_type(&call)? };
    let Some(common) = common_type(&item, call.type_of(1)) else { return call.mismatch(1, &item.to_string()) };
    call.taking(&[SqlType::array(common.clone()), common])
}

fn find(args: &Args) -> Result<Vec<Option<usize>>> {
    let lists = args.arrays[0].as_list();
    let order = make_comparator(lists.values(), &args.arrays[1], SortOptions::default())?;
    let find = |row| span(lists, args.place(0, row)).position(|item| order(item, args.place(1, row)).is_eq());
    Ok(args.complete_rows().map(|row| find(row?)).collect())
}

/// Changes, in place, which items a list has and in what order.
type Rearrangement = Box<dyn FnMut(&mut Vec<usize>)>;

fn rearrange(
    call: Call,
    prepare: impl Fn(&ArrayRef) -> Result<Rearrangement> + Send + Sync + 'static,
) -> Result<Typed> {
    let result = SqlType::array(item_type(&call)?);
    Ok(call.kernel(result, move |args| {
        let lists = args.arrays[0].as_list();
        let mut change = prepare(lists.values())?;
        gather(args.rows, lists.values(), |row, picks| {
            picks.extend(span(lists, row));
            change(picks);
            lists.is_valid(row)
        })
    }))
}

pub(crate) fn reverse(call: Call) -> Result<Typed> {
    rearrange(call, |_| Ok(Box::new(|picks| picks.reverse())))
}

fn distinct(call: Call) -> Result<Typed> {
    rearrange(call, |items| {
        let keys = comparable_rows(items)?;
        Ok(Box::new(move |picks| {
            let mut seen = HashSet::default();
            picks.retain(|item| seen.insert(keys.row(*item)));
        }))
    })
}

fn compact(call: Call) -> Result<Typed> {
    rearrange(call, |items| {
        let nulls = items.logical_nulls();
        Ok(Box::new(move |picks| picks.retain(|item| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*item)))))
    })
}

fn extreme(call: Call, least: bool) -> Result<Typed> {
    let (cx, present) = (call.cx, scalar("array_compact", call.args, call.cx)?);
    index(scalar("sort_array", vec![present, crate::literal_bool(least)], cx)?, 0.into(), cx)
}

/// The distinct items of the first array that the second has, or lacks.
fn sift(mut call: Call, shared: bool) -> Result<Typed> {
    call.args[0] = scalar("array_distinct", vec![call.args[0].clone()], call.cx)?;
    let (call, result) = call.unified()?;
    Ok(call.kernel(result, move |args| {
        let (own, other) = (args.arrays[0].as_list(), args.arrays[1].as_list());
        let (keys, nulls) = (comparable_rows(&arrow::compute::concat(&[own.values(), other.values()])?)?, args.nulls());
        gather(args.rows, own.values(), |row, picks| {
            let theirs: HashSet<_> =
                span(other, args.place(1, row)).map(|item| keys.row(own.values().len() + item)).collect();
            picks.extend(span(own, args.place(0, row)).filter(|item| theirs.contains(&keys.row(*item)) == shared));
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
        })
    }))
}

pub(crate) fn concat(call: Call) -> Result<Typed> {
    scalar("flatten", vec![scalar("array", call.args, call.cx)?], call.cx)
}

fn flatten(call: Call) -> Result<Typed> {
    let result @ SqlType::Array(_) = item_type(&call)? else { return call.mismatch(0, "an array of arrays") };
    Ok(call.kernel(result, |args| {
        let outer = args.arrays[0].as_list();
        let inner = outer.values().as_list();
        gather(args.rows, inner.values(), |row, picks| {
            picks.extend(span(outer, row).flat_map(|list| span(inner, list)));
            outer.is_valid(row) && span(outer, row).all(|list| inner.is_valid(list))
        })
    }))
}

fn slice(call: Call) -> Result<Typed> {
    let result = SqlType::array(item_type(&call)?);
    Ok(call.with(1, &SqlType::Int)?.with(2, &SqlType::Int)?.kernel(result, |args| {
        let (lists, starts, lengths, nulls) =
            (args.arrays[0].as_list(), args.read::<Int>(1), args.read::<Int>(2), args.nulls());
        gather(args.rows, lists.values(), |row, picks| {
            let (own, start) = (span(lists, args.place(0, row)), starts.at(row).unsigned_abs() as usize);
            let skipped = if starts.at(row) < 0 { own.len().checked_sub(start) } else { start.checked_sub(1) };
            picks.extend(own.skip(skipped.unwrap_or(usize::MAX)).take(lengths.at(row).max(0) as usize));
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
        })
    }))
}

fn sequence(call: Call) -> Result<Typed> {
    let ((call, item), cx) = (Call::new(call.name, call.args, call.cx).unified()?, call.cx);
    if !item.is_integer() {
        return call.mismatch(0, "an integer");
    }
    let numbers = call.all(&SqlType::BigInt)?.kernel(SqlType::array(SqlType::BigInt), |args| {
        let (mut shape, mut numbers) = (Shape::new(args.rows), Vec::new());
        for row in args.complete_rows() {
            if let Some(row) = row {
                let [first, last] = [0, 1].map(|index| i128::from(args.read::<Long>(index).at(row)));
                let step = if args.arrays.len() > 2 { args.read::<Long>(2).at(row).into() } else if last < first { -1 } else { 1 };
                let Some(steps @ 0..MAX_GENERATED_ITEMS) = (last - first).checked_div(step) else {
                    fail!("sequence() cannot go from {first} to {last} by {step} in fewer than {MAX_GENERATED_ITEMS} steps");
                };
                if (numbers.len() + steps as usize) * size_of::<i64>() > MAX_BATCH_BYTES {
                    fail!("sequence() would give more than {} MB for one batch of rows", MAX_BATCH_BYTES >> 20);
                }
                numbers.extend((0..=steps).map(|count| (first + count * step) as i64));
            }
            shape.end(numbers.len(), row.is_some())?;
        }
        shape.with_items(Arc::new(Int64Array::from(numbers)))
    });
    cast(numbers, &SqlType::array(item), cx)
}
