//! Functions that make rows or several columns.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int32Array};
use arrow::buffer::OffsetBuffer;
use lakemill_types::SqlType;

use crate::array::item_type;
use crate::call::Call;
use crate::catalogue::Function;
use crate::lists::lists_of;
use crate::rows::rows;
use crate::{Result, Typed, fail, field, literal_null, scalar, url};

/// The columns, with their default names.
pub enum Generated {
    /// Each is an array, with an item for each row made.
    Rows(Vec<(String, Typed)>),
    Row(Vec<(String, Typed)>),
}

pub(crate) const FUNCTIONS: &[Function<Generated>] = &[
    ("explode explode_outer", "array_or_map", |call| explode(call).map(Generated::Rows)),
    ("posexplode posexplode_outer", "array_or_map", posexplode),
    ("explode_json_array", "json", |call| {
        Ok(Generated::Rows(vec![("item".to_owned(), crate::json::array_items(call)?)]))
    }),
    ("inline inline_outer", "array_of_structs", |call| {
        let SqlType::Struct(members) = item_type(&call)? else { return call.mismatch(0, "an array of structs") };
        let column = |(name, _): (String, SqlType)| field(call.args[0].clone(), &name).map(|values| (name, values));
        members.into_iter().map(column).collect::<Result<_>>().map(Generated::Rows)
    }),
    ("stack", "rows, value, ...", stack),
    ("json_tuple", "json, key, ...", |call| {
        tuple(&call, |json, key| {
            scalar(
                "get_json_object",
                vec![json, scalar("concat", vec!["$['".into(), key, "']".into()], call.cx)?],
                call.cx,
            )
        })
    }),
    ("parse_url_tuple", "url, part, ...", |call| {
        tuple(&call, |address, part| {
            rows!(Call::new(call.name, vec![address, part], call.cx), |address: Text, part: Text| -> Text {
                part.strip_prefix("QUERY:").map_or_else(|| url::part(address, part), |key| url::parameter(address, key))
            })
        })
    }),
];

fn explode(call: Call) -> Result<Vec<(String, Typed)>> {
    let side = |name: &str, function| Ok((name.to_owned(), scalar(function, call.args.clone(), call.cx)?));
    match call.type_of(0) {
        SqlType::Array(_) => Ok(vec![("col".to_owned(), call.first())]),
        SqlType::Map(..) => [side("key", "map_keys"), side("value", "map_values")].into_iter().collect(),
        _ => call.mismatch(0, "an array or a map"),
    }
}

fn posexplode(call: Call) -> Result<Generated> {
    let cx = call.cx;
    let mut columns = explode(call)?;
    let positions =
        Call::new("positions", vec![columns[0].1.clone()], cx).kernel(SqlType::array(SqlType::Int), |args| {
            let lists = args.arrays[0].as_list::<i32>();
            let positions = Int32Array::from_iter_values(lists.offsets().lengths().flat_map(|length| 0..length as i32));
            lists_of(Arc::new(positions), OffsetBuffer::from_lengths(lists.offsets().lengths()), lists.nulls().cloned())
        });
    columns.insert(0, ("pos".to_owned(), positions));
    if columns.len() == 2 {
        columns[1].0 = "val".to_owned();
    }
    Ok(Generated::Rows(columns))
}

fn stack(call: Call) -> Result<Generated> {
    let (rows, values) =
        (call.constant::<std::num::NonZeroU16>(0, "a positive integer")?.get().into(), &call.args[1..]);
    if values.is_empty() {
        fail!("stack() needs values");
    }
    let width = values.len().div_ceil(rows);
    let column = |index: usize| {
        let items = (0..rows).map(|row| values.get(row * width + index).cloned().unwrap_or_else(literal_null));
        Ok((format!("col{index}"), scalar("array", items.collect(), call.cx)?))
    };
    (0..width).map(column).collect::<Result<_>>().map(Generated::Rows)
}

/// A column for each argument after the first.
fn tuple(call: &Call, pick: impl Fn(Typed, Typed) -> Result<Typed>) -> Result<Generated> {
    let column = |(index, key): (usize, &Typed)| Ok((format!("c{index}"), pick(call.args[0].clone(), key.clone())?));
    call.args[1..].iter().enumerate().map(column).collect::<Result<_>>().map(Generated::Row)
}
