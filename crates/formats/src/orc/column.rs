//! One column of an ORC stripe, as the streams that hold it.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, filter, is_not_null};
use arrow::datatypes::*;
use arrow::error::ArrowError;
use lakemill_types::calendar::MICROS_PER_SECOND;
use lakemill_types::{SqlType, Zone};
use orc_rust::proto::stream::Kind as Stream;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{ColumnStatistics, Type};

use super::runs;
use crate::varint::{varint, zigzag};

/// 2015-01-01, from which ORC counts seconds.
const EPOCH: i64 = 1_420_070_400;

pub(super) struct ColumnWriter {
    sql_type: SqlType,
    children: Vec<ColumnWriter>,
    present: Vec<bool>,
    booleans: Vec<bool>,
    data: Vec<u8>,
    /// Lengths, a decimal's scales, or a timestamp's nanoseconds.
    second: Vec<u8>,
    values: u64,
    has_null: bool,
}

impl ColumnWriter {
    pub fn new(sql_type: &SqlType) -> Self {
        let children = match sql_type {
            SqlType::Array(item) => vec![Self::new(item)],
            SqlType::Map(key, value) => vec![Self::new(key), Self::new(value)],
            SqlType::Struct(members) => members.iter().map(|(_, member)| Self::new(member)).collect(),
            _ => Vec::new(),
        };
        let (present, booleans, data, second) = Default::default();
        Self { sql_type: sql_type.clone(), children, present, booleans, data, second, values: 0, has_null: false }
    }

    /// Appends this column's type and then its descendants'; a column's id is its place among them.
    pub fn describe(&self, types: &mut Vec<Type>) -> Result<(), String> {
        let mut own = Type::default();
        let kind = match &self.sql_type {
            SqlType::Boolean => Kind::Boolean,
            SqlType::TinyInt => Kind::Byte,
            SqlType::SmallInt => Kind::Short,
            SqlType::Int => Kind::Int,
            SqlType::BigInt => Kind::Long,
            SqlType::Float => Kind::Float,
            SqlType::Double => Kind::Double,
            SqlType::String => Kind::String,
            SqlType::Binary => Kind::Binary,
            SqlType::Date => Kind::Date,
            SqlType::Timestamp => Kind::Timestamp,
            SqlType::Array(_) => Kind::List,
            SqlType::Map(..) => Kind::Map,
            SqlType::Varchar(length) | SqlType::Char(length) => {
                own.maximum_length = Some(*length);
                Kind::Varchar
            }
            SqlType::Decimal(precision, scale) => {
                (own.precision, own.scale) = (Some((*precision).into()), Some((*scale).into()));
                Kind::Decimal
            }
            SqlType::Struct(members) => {
                own.field_names = members.iter().map(|(name, _)| name.clone()).collect();
                Kind::Struct
            }
            other => return Err(format!("ORC cannot hold the type {other}")),
        };
        let id = types.len();
        types.push(Type { kind: Some(kind.into()), ..own });
        self.children.iter().try_for_each(|child| {
            let child_id = types.len() as u32;
            types[id].subtypes.push(child_id);
            child.describe(types)
        })
    }

    pub fn write(&mut self, array: &ArrayRef, zone: Zone) -> Result<(), ArrowError> {
        self.present.extend((0..array.len()).map(|row| array.is_valid(row)));
        self.has_null |= array.null_count() > 0;
        let array = if array.null_count() > 0 { filter(array, &is_not_null(array)?)? } else { array.clone() };
        self.values += array.len() as u64;
        match self.sql_type {
            SqlType::Boolean => self.booleans.extend(array.as_boolean().values()),
            SqlType::TinyInt => runs::bytes(array.as_primitive::<Int8Type>().values().inner(), &mut self.data),
            SqlType::Float => {
                self.data.extend(array.as_primitive::<Float32Type>().values().iter().flat_map(|x| x.to_le_bytes()))
            }
            SqlType::Double => {
                self.data.extend(array.as_primitive::<Float64Type>().values().iter().flat_map(|x| x.to_le_bytes()))
            }
            SqlType::Binary => self.write_bytes(array.as_binary_view().bytes_iter()),
            SqlType::String | SqlType::Varchar(_) | SqlType::Char(_) => {
                self.write_bytes(array.as_string_view().bytes_iter())
            }
            SqlType::Decimal(_, scale) => {
                array
                    .as_primitive::<Decimal128Type>()
                    .values()
                    .iter()
                    .for_each(|digits| varint(zigzag(*digits), &mut self.data));
                runs::integers(std::iter::repeat_n(scale.into(), array.len()), true, &mut self.second);
            }
            SqlType::Timestamp => {
                let walls = array
                    .as_primitive::<TimestampMicrosecondType>()
                    .values()
                    .iter()
                    .map(|instant| zone.to_wall(*instant));
                let (seconds, nanos): (Vec<_>, Vec<_>) = walls.map(split_timestamp).unzip();
                runs::integers(seconds.into_iter(), true, &mut self.data);
                runs::integers(nanos.into_iter(), false, &mut self.second);
            }
            SqlType::Array(_) => {
                self.write_items(array.as_list::<i32>().offsets(), &[array.as_list::<i32>().values().clone()], zone)?
            }
            SqlType::Map(..) => self.write_items(array.as_map().offsets(), array.as_map().entries().columns(), zone)?,
            SqlType::Struct(_) => {
                self.children
                    .iter_mut()
                    .zip(array.as_struct().columns())
                    .try_for_each(|(child, member)| child.write(member, zone))?;
            }
            _ => runs::integers(
                cast(&array, &DataType::Int64)?.as_primitive::<Int64Type>().values().iter().copied(),
                true,
                &mut self.data,
            ),
        }
        Ok(())
    }

    fn write_bytes<'a>(&mut self, values: impl Iterator<Item = &'a [u8]>) {
        let lengths = values.map(|value| {
            self.data.extend_from_slice(value);
            value.len() as i64
        });
        runs::integers(lengths, false, &mut self.second);
    }

    fn write_items(&mut self, offsets: &OffsetBuffer<i32>, items: &[ArrayRef], zone: Zone) -> Result<(), ArrowError> {
        runs::integers(offsets.lengths().map(|length| length as i64), false, &mut self.second);
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        self.children
            .iter_mut()
            .zip(items)
            .try_for_each(|(child, items)| child.write(&items.slice(first, last - first), zone))
    }

    pub fn buffered_bytes(&self) -> usize {
        let own = self.present.len() + self.booleans.len() + self.data.len() + self.second.len();
        own + self.children.iter().map(Self::buffered_bytes).sum::<usize>()
    }

    /// Ends the stripe, and appends the streams of this column and then of each descendant.
    pub fn take_streams(&mut self, columns: &mut Vec<Vec<(Stream, Vec<u8>)>>) {
        let (present, data, second) =
            (std::mem::take(&mut self.present), std::mem::take(&mut self.data), std::mem::take(&mut self.second));
        let mut streams = Vec::from_iter(present.contains(&false).then(|| (Stream::Present, runs::bits(&present))));
        streams.extend(match &self.sql_type {
            SqlType::Struct(_) => vec![],
            SqlType::Array(_) | SqlType::Map(..) => vec![(Stream::Length, second)],
            SqlType::Boolean => vec![(Stream::Data, runs::bits(&std::mem::take(&mut self.booleans)))],
            SqlType::Decimal(..) | SqlType::Timestamp => vec![(Stream::Data, data), (Stream::Secondary, second)],
            text if text.is_text() || *text == SqlType::Binary => vec![(Stream::Data, data), (Stream::Length, second)],
            _ => vec![(Stream::Data, data)],
        });
        columns.push(streams);
        self.children.iter_mut().for_each(|child| child.take_streams(columns));
    }

    pub fn statistics(&self, all: &mut Vec<ColumnStatistics>) {
        all.push(ColumnStatistics {
            number_of_values: Some(self.values),
            has_null: Some(self.has_null),
            ..Default::default()
        });
        self.children.iter().for_each(|child| child.statistics(all));
    }
}

/// The seconds, and the nanoseconds with a count of their trailing zeros in the low three bits.
fn split_timestamp(wall: i64) -> (i64, i64) {
    let (seconds, micros) = (wall.div_euclid(MICROS_PER_SECOND), wall.rem_euclid(MICROS_PER_SECOND));
    // Before 1970 readers take a second off, because Java's writer rounds milliseconds towards zero.
    let seconds = seconds + i64::from(seconds < 0 && micros >= 1000);
    (seconds - EPOCH, if micros == 0 { 0 } else { micros << 3 | 2 })
}
