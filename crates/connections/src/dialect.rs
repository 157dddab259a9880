//! How each database spells names, values, types and conditions.

use itertools::Itertools;
use lakemill_types::{SqlType, print};

use crate::{RemoteColumn, Result, fail};

/// Further than any time zone is from UTC.
const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Mysql,
    Sqlite,
}

pub enum Literal {
    /// Its digits and its scale.
    Number(i128, u8),
    Text(String),
    /// In days from 1970.
    Date(i32),
    /// In microseconds from 1970.
    Instant(i64),
}

pub enum Comparison {
    IsNull,
    IsNotNull,
    In(Vec<Literal>),
    AtLeast(Literal),
    AtMost(Literal),
}

impl Dialect {
    pub(crate) fn name(self, name: &str) -> String {
        if self == Self::Postgres {
            format!("\"{}\"", name.replace('"', "\"\""))
        } else {
            lakemill_types::quote_name(name)
        }
    }

    pub(crate) fn table(self, schema: &str, name: &str) -> String {
        format!("{}.{}", self.name(schema), self.name(name))
    }

    pub(crate) fn text(self, text: &str) -> String {
        match self {
            Self::Postgres => format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
            Self::Mysql => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
            Self::Sqlite => format!("'{}'", text.replace('\'', "''")),
        }
    }

    pub(crate) fn selected(self, own: &RemoteColumn) -> String {
        let name = self.name(&own.column.name);
        match self.column_type(&own.column.sql_type, false) {
            // The binary protocol is read by type, so the type must hold even if the table has just been altered.
            Ok(_) if self != Self::Postgres => name,
            _ if own.is_wall_time => name + "::timestamp",
            _ if matches!(own.column.sql_type, SqlType::Decimal(..)) => name + "::numeric",
            Ok(exact) => format!("{name}::{exact}"),
            Err(_) => name,
        }
    }

    /// One that keeps every row for which the comparison holds here, and perhaps more: the engine checks them again.
    /// So text is only tested for equality, which every collation grants to equal bytes.
    pub fn condition(self, own: &RemoteColumn, comparison: &Comparison) -> Option<String> {
        let (name, sql_type) = (self.name(&own.column.name), &own.column.sql_type);
        let spelled = |literal: &Literal, margin: i64| {
            let mut text = String::new();
            match *literal {
                Literal::Number(digits, scale) => print::decimal(digits, scale, &mut text),
                // MySQL refuses to compare a column with text that its character set lacks.
                Literal::Text(ref own)
                    if margin != 0 || own.contains('\0') || self == Self::Mysql && !own.is_ascii() =>
                {
                    return None;
                }
                Literal::Text(ref own) => return Some(self.text(own)),
                Literal::Date(days) => print::date(days, &mut text),
                Literal::Instant(_) if own.is_wall_time && margin == 0 => return None,
                Literal::Instant(micros) => {
                    print::timestamp(micros.checked_add(if own.is_wall_time { margin } else { 0 })?, &mut text)
                }
            }
            match literal {
                Literal::Number(..) => Some(text),
                _ => (text.as_bytes().get(4) == Some(&b'-') && *text >= *"1000").then(|| self.text(&text)),
            }
        };
        match comparison {
            // Not even for NULL: in PostgreSQL a record with a NULL in it is not NOT NULL.
            _ if !own.is_comparable => None,
            Comparison::IsNotNull => Some(format!("{name} IS NOT NULL")),
            // MySQL's zero dates arrive as NULL.
            Comparison::IsNull if self == Self::Mysql && matches!(sql_type, SqlType::Date | SqlType::Timestamp) => None,
            Comparison::IsNull => Some(format!("{name} IS NULL")),
            Comparison::In(all) => {
                let all: Option<Vec<_>> = all.iter().map(|literal| spelled(literal, 0)).collect();
                Some(format!("{name} IN ({})", all.filter(|all| !all.is_empty())?.iter().join(", ")))
            }
            Comparison::AtLeast(least) => Some(format!("{name} >= {}", spelled(least, -DAY_MICROS)?)),
            Comparison::AtMost(most) => Some(format!("{name} <= {}", spelled(most, DAY_MICROS)?)),
        }
    }

    pub(crate) fn column_type(self, sql_type: &SqlType, is_key: bool) -> Result<String> {
        let [postgres, mysql, sqlite] = match sql_type {
            // SQLite keeps 15 digits of a number, unless its type's name has TEXT in it.
            SqlType::Decimal(precision @ 16.., scale) if self == Self::Sqlite => {
                return Ok(format!("DECIMAL_TEXT({precision},{scale})"));
            }
            SqlType::Decimal(precision, scale) => return Ok(format!("DECIMAL({precision},{scale})")),
            SqlType::Boolean => ["BOOLEAN"; 3],
            SqlType::TinyInt => ["SMALLINT", "TINYINT", "INTEGER"],
            SqlType::SmallInt => ["SMALLINT", "SMALLINT", "INTEGER"],
            SqlType::Int => ["INTEGER"; 3],
            SqlType::BigInt => ["BIGINT", "BIGINT", "INTEGER"],
            SqlType::Float => ["REAL", "FLOAT", "REAL"],
            SqlType::Double => ["DOUBLE PRECISION", "DOUBLE", "REAL"],
            own if own.is_text() && is_key => ["TEXT", "VARCHAR(255)", "TEXT"],
            SqlType::String | SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Void => ["TEXT", "LONGTEXT", "TEXT"],
            SqlType::Binary => ["BYTEA", if is_key { "VARBINARY(255)" } else { "LONGBLOB" }, "BLOB"],
            SqlType::Date => ["DATE"; 3],
            SqlType::Timestamp => ["TIMESTAMPTZ", "DATETIME(6)", "DATETIME"],
            other => fail!("{other} cannot be written to another database; use to_json()"),
        };
        let own = match self {
            Self::Postgres => postgres,
            Self::Mysql => mysql,
            Self::Sqlite => sqlite,
        };
        Ok(own.to_owned())
    }
}

/// From the `(p,s)` or `(p)` in a declared type. Without either, there are 20 digits before the point and 18 after.
pub(crate) fn decimal_of(declared: &str) -> SqlType {
    let inside = declared.split(['(', ')']).nth(1).unwrap_or("38,18");
    let mut numbers = inside.split(',').map(|number| number.trim().parse::<i32>().unwrap_or(0));
    let (precision, scale) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let whole_digits = (precision - scale).max(0);
    // Of a type that is too wide, at least 20 whole digits are kept.
    let scale = scale.clamp(0, 38 - whole_digits.min(20));
    SqlType::Decimal((whole_digits + scale).clamp(1, 38) as u8, scale as u8)
}
