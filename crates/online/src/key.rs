//! Keys as bytes. Integers of any width give the same, so a lookup need not know the column's.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::*;
use lakemill_types::SqlType;

pub fn can_be_key(sql_type: &SqlType) -> bool {
    !sql_type.is_nested() && !matches!(sql_type, SqlType::Float | SqlType::Double)
}

pub(crate) fn put_key<'a>(columns: impl Iterator<Item = &'a ArrayRef>, row: usize, out: &mut Vec<u8>) {
    for column in columns {
        let is_null = column.is_null(row) || column.data_type().is_null();
        out.push(is_null.into());
        let number = match column.data_type() {
            _ if is_null => continue,
            DataType::Boolean => column.as_boolean().value(row).into(),
            DataType::Int8 => column.as_primitive::<Int8Type>().value(row).into(),
            DataType::Int16 => column.as_primitive::<Int16Type>().value(row).into(),
            DataType::Int32 => column.as_primitive::<Int32Type>().value(row).into(),
            DataType::Int64 => column.as_primitive::<Int64Type>().value(row),
            DataType::Date32 => column.as_primitive::<Date32Type>().value(row).into(),
            DataType::Timestamp(..) => column.as_primitive::<TimestampMicrosecondType>().value(row),
            DataType::Decimal128(..) => {
                out.extend(column.as_primitive::<Decimal128Type>().value(row).to_le_bytes());
                continue;
            }
            _ => {
                let bytes = column
                    .as_string_view_opt()
                    .map_or_else(|| column.as_binary_view().value(row), |texts| texts.value(row).as_bytes());
                out.extend((bytes.len() as u32).to_le_bytes());
                out.extend(bytes);
                continue;
            }
        };
        out.extend(i64::to_le_bytes(number));
    }
}
