//! Casts of arrays, maps and structs: element by element, and structs by position.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::error::ArrowError;

use super::Result;
use crate::{SqlType, Zone};

pub(super) fn cast(array: &ArrayRef, to: &SqlType, zone: Zone) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to, to.arrow()) {
        (DataType::LargeList(element) | DataType::FixedSizeList(element, _), ..) => {
            cast(&arrow::compute::cast(array, &DataType::List(element.clone()))?, to, zone)?
        }
        (DataType::List(_), SqlType::Array(element), DataType::List(field)) => {
            let list = array.as_list::<i32>();
            let elements = super::cast(list.values(), element, zone)?;
            Arc::new(ListArray::try_new(field, list.offsets().clone(), elements, nulls)?)
        }
        (DataType::Map(..), SqlType::Map(key, value), DataType::Map(field, _)) => {
            let map = array.as_map();
            let (keys, values) = (super::cast(map.keys(), key, zone)?, super::cast(map.values(), value, zone)?);
            Arc::new(without_null_keys(map, field, keys, values)?)
        }
        (DataType::Struct(_), SqlType::Struct(members), DataType::Struct(fields)) => {
            let pairs = array.as_struct().columns().iter().zip(members);
            let columns = pairs.map(|(column, (_, to))| super::cast(column, to, zone)).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields, columns, nulls, array.len())?)
        }
        (from, ..) => return Err(ArrowError::CastError(format!("cannot cast {from} to {to}"))),
    })
}

/// A key cannot be NULL, so an entry whose key did not convert is dropped.
fn without_null_keys(map: &MapArray, field: FieldRef, mut keys: ArrayRef, mut values: ArrayRef) -> Result<MapArray> {
    let mut offsets = map.offsets().clone();
    if keys.logical_null_count() > 0 {
        let kept = is_not_null(&keys)?;
        let mut kept_before = vec![0];
        kept.values().iter().fold(0, |count, kept| {
            kept_before.push(count + i32::from(kept));
            count + i32::from(kept)
        });
        offsets = OffsetBuffer::new(offsets.iter().map(|offset| kept_before[*offset as usize]).collect());
        (keys, values) = (filter(&keys, &kept)?, filter(&values, &kept)?);
    }
    let pair = Fields::from(vec![
        Field::new("key", keys.data_type().clone(), false),
        Field::new("value", values.data_type().clone(), true),
    ]);
    let entries = StructArray::try_new(pair, vec![keys, values], None)?;
    MapArray::try_new(field, offsets, entries, map.nulls().cloned(), false)
}
