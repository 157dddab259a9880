//! Other programs' Arrow types, changed into the one that holds the same SQL type here.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};

use super::{Result, nested, timestamps};
use crate::{SqlType, Zone};

pub(super) fn adopt(array: &ArrayRef, sql_type: &SqlType, zone: Zone) -> Result<ArrayRef> {
    let own = sql_type.arrow();
    match array.data_type() {
        same if *same == own => Ok(array.clone()),
        DataType::Timestamp(unit, its_zone) => {
            let zone = if its_zone.is_some() { Zone::UTC } else { zone };
            let ticks = cast(array, &DataType::Int64)?;
            Ok(timestamps(ticks.as_primitive::<Int64Type>().unary_opt(|ticks| {
                let micros = match unit {
                    TimeUnit::Second => ticks.checked_mul(1_000_000)?,
                    TimeUnit::Millisecond => ticks.checked_mul(1000)?,
                    TimeUnit::Microsecond => ticks,
                    TimeUnit::Nanosecond => ticks.div_euclid(1000),
                };
                Some(zone.to_instant(micros))
            })))
        }
        _ if sql_type.is_nested() => nested::cast(array, sql_type, zone),
        _ => cast(array, &own),
    }
}
