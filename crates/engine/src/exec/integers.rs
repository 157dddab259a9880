//! Keys that can be looked up by their value, with no hash.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::{cast, max, min};
use arrow::datatypes::DataType;

pub(super) fn is_integer(key: &DataType) -> bool {
    key.is_signed_integer() || matches!(key, DataType::Date32 | DataType::Timestamp(..))
}

pub(super) fn as_integers(keys: &ArrayRef) -> Option<Int64Array> {
    is_integer(keys.data_type()).then(|| cast(keys, &DataType::Int64).ok())?.map(|keys| keys.as_primitive().clone())
}

/// The least and the greatest, unless all are NULL.
pub(super) fn bounds(keys: &Int64Array) -> Option<(i64, i64)> {
    match keys.null_count() {
        0 => {
            let widen = |(least, greatest): (i64, i64), key: &i64| (least.min(*key), greatest.max(*key));
            keys.values().first().map(|first| keys.values().iter().fold((*first, *first), widen))
        }
        _ => min(keys).zip(max(keys)),
    }
}
