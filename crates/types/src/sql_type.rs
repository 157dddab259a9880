//! The SQL types, and the one Arrow type that holds each.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::quote_name;

pub const MAX_PRECISION: u8 = 38;

/// The serialized form is part of the metastore's format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SqlType {
    /// The type of a bare `NULL`.
    Void,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    String,
    Varchar(u32),
    /// Held without its trailing spaces.
    Char(u32),
    Binary,
    Date,
    /// An instant in microseconds, read and shown in the session's time zone.
    Timestamp,
    YearMonthInterval,
    DayTimeInterval,
    Array(Box<SqlType>),
    Map(Box<SqlType>, Box<SqlType>),
    Struct(Vec<(String, SqlType)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// As the user wrote it.
    pub name: String,
    #[serde(rename = "type")]
    pub sql_type: SqlType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub not_null: bool,
    /// In SQL: what an INSERT that leaves the column out gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
}

/// Fails if a column that is NOT NULL has a NULL among these values.
pub fn check_nulls<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    values: &[arrow::array::ArrayRef],
) -> std::io::Result<()> {
    match columns.into_iter().zip(values).find(|(column, values)| column.not_null && values.logical_null_count() > 0) {
        Some((column, _)) => {
            Err(std::io::Error::other(format!("column `{}` is NOT NULL, and a value for it is NULL", column.name)))
        }
        None => Ok(()),
    }
}

impl Column {
    pub fn new(name: impl Into<String>, sql_type: SqlType) -> Self {
        Self { name: name.into(), sql_type, comment: None, not_null: false, default: None }
    }
}

pub fn arrow_schema<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    Arc::new(Schema::new(columns.into_iter().map(|column| column.sql_type.field(&column.name)).collect::<Fields>()))
}

impl SqlType {
    pub fn array(element: SqlType) -> Self {
        Self::Array(Box::new(element))
    }

    pub fn map(key: SqlType, value: SqlType) -> Self {
        Self::Map(Box::new(key), Box::new(value))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integer() || matches!(self, Self::Float | Self::Double | Self::Decimal(..))
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Varchar(_) | Self::Char(_))
    }

    /// As a table holds it: a bare NULL is a string. No table holds an interval.
    pub fn stored(&self) -> Option<Self> {
        Some(match self {
            Self::Void => Self::String,
            Self::YearMonthInterval | Self::DayTimeInterval => return None,
            Self::Array(item) => Self::array(item.stored()?),
            Self::Map(key, value) => Self::map(key.stored()?, value.stored()?),
            Self::Struct(members) => Self::Struct(
                members.iter().map(|(name, member)| Some((name.clone(), member.stored()?))).collect::<Option<_>>()?,
            ),
            other => other.clone(),
        })
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    /// Every value of this type, anywhere in the product, has exactly this Arrow type.
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Void => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, scale.cast_signed()),
            Self::String | Self::Varchar(_) | Self::Char(_) => DataType::Utf8View,
            Self::Binary => DataType::BinaryView,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::YearMonthInterval => DataType::Interval(IntervalUnit::YearMonth),
            Self::DayTimeInterval => DataType::Duration(TimeUnit::Microsecond),
            Self::Array(element) => DataType::List(Arc::new(element.field(Field::LIST_FIELD_DEFAULT_NAME))),
            Self::Map(key, value) => {
                let entry = Fields::from(vec![key.field("key").with_nullable(false), value.field("value")]);
                DataType::Map(Arc::new(Field::new("entries", DataType::Struct(entry), false)), false)
            }
            Self::Struct(fields) => DataType::Struct(fields.iter().map(|(name, member)| member.field(name)).collect()),
        }
    }

    pub fn field(&self, name: &str) -> Field {
        Field::new(name, self.arrow(), true)
    }

    /// The type that holds the values of another program's Arrow type, if one does.
    pub fn from_arrow(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Null => Self::Void,
            Boolean => Self::Boolean,
            Int8 => Self::TinyInt,
            Int16 | UInt8 => Self::SmallInt,
            Int32 | UInt16 => Self::Int,
            Int64 | UInt32 => Self::BigInt,
            UInt64 => Self::Decimal(20, 0),
            Float16 | Float32 => Self::Float,
            Float64 => Self::Double,
            Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) if *p <= MAX_PRECISION => {
                Self::Decimal(*p, u8::try_from(*s).ok()?)
            }
            Utf8 | LargeUtf8 | Utf8View => Self::String,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Binary,
            Date32 | Date64 => Self::Date,
            Timestamp(..) => Self::Timestamp,
            Interval(IntervalUnit::YearMonth) => Self::YearMonthInterval,
            Duration(_) => Self::DayTimeInterval,
            Dictionary(_, values) => Self::from_arrow(values)?,
            List(element) | LargeList(element) | FixedSizeList(element, _) => {
                Self::array(Self::from_arrow(element.data_type())?)
            }
            Map(entries, _) => match Self::from_arrow(entries.data_type())? {
                Self::Struct(pair) => Self::map(pair.first()?.1.clone(), pair.get(1)?.1.clone()),
                _ => return None,
            },
            Struct(fields) => Self::Struct(
                fields
                    .iter()
                    .map(|field| Some((field.name().clone(), Self::from_arrow(field.data_type())?)))
                    .collect::<Option<_>>()?,
            ),
            _ => return None,
        })
    }
}

/// Hive's spelling, which the parser reads back.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Void => "void",
            Self::Boolean => "boolean",
            Self::TinyInt => "tinyint",
            Self::SmallInt => "smallint",
            Self::Int => "int",
            Self::BigInt => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::YearMonthInterval => "interval_year_month",
            Self::DayTimeInterval => "interval_day_time",
            Self::Decimal(precision, scale) => return write!(f, "decimal({precision},{scale})"),
            Self::Varchar(length) => return write!(f, "varchar({length})"),
            Self::Char(length) => return write!(f, "char({length})"),
            Self::Array(element) => return write!(f, "array<{element}>"),
            Self::Map(key, value) => return write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let spelled = fields.iter().map(|(name, member)| {
                    let plain = name.chars().all(|c| c.is_alphanumeric() || c == '_');
                    format!("{}:{member}", if plain { name.clone() } else { quote_name(name) })
                });
                return write!(f, "struct<{}>", spelled.collect::<Vec<_>>().join(","));
            }
        };
        f.write_str(name)
    }
}
