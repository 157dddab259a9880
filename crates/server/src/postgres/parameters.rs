//! The values that a client binds.

use chrono::{DateTime, TimeDelta};
use itertools::Itertools;
use lakemill_types::quote_text;
use pgwire::api::Type;

use super::rows::EPOCH_SECONDS;
use super::wire::{Outcome, refuse};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Null(&'static str),
    Integer(i64),
    /// Digits, perhaps with a sign, a point and an exponent.
    Decimal(String),
    Text(String),
    Bytes(Vec<u8>),
    /// Microseconds from 1970.
    Instant(i64),
    /// Text, and the type to read it as.
    Cast(String, &'static str),
}

const TYPES: &[(Type, &str, &[&str])] = &[
    (Type::BOOL, "boolean", &["bool"]),
    (Type::INT2, "int", &["smallint", "int2"]),
    (Type::INT4, "int", &["integer", "int", "int4"]),
    (Type::INT8, "bigint", &["int8"]),
    (Type::OID, "bigint", &["oid"]),
    (Type::FLOAT4, "float", &["real", "float4"]),
    (Type::FLOAT8, "double", &["float", "float8"]),
    (Type::NUMERIC, "decimal", &["numeric"]),
    (Type::DATE, "date", &[]),
    (Type::TIMESTAMP, "timestamp", &[]),
    (Type::TIMESTAMPTZ, "timestamp", &["timestamptz"]),
    (Type::BYTEA, "binary", &["bytea"]),
    (Type::TEXT, "string", &[]),
    (Type::VARCHAR, "string", &[]),
    (Type::BPCHAR, "string", &[]),
    (Type::NAME, "string", &[]),
    (Type::JSON, "string", &[]),
];

/// A parameter's type: as declared, else as it is cast, else text.
pub(super) fn type_of(declared: Option<u32>, cast: Option<&str>) -> Outcome<Type> {
    let Some(oid) = declared.filter(|oid| ![0, Type::UNKNOWN.oid()].contains(oid)) else {
        let cast = cast.unwrap_or_default().to_lowercase();
        let by_alias = TYPES.iter().find(|(_, _, aliases)| aliases.contains(&cast.as_str()));
        return Ok(by_alias
            .or(TYPES.iter().find(|(_, ours, _)| *ours == cast))
            .map_or(Type::TEXT, |known| known.0.clone()));
    };
    match TYPES.iter().find(|(known, ..)| known.oid() == oid) {
        Some((known, ..)) => Ok(known.clone()),
        None => refuse!(
            "0A000",
            "a parameter of type {} is not supported",
            Type::from_oid(oid).map_or(oid.to_string(), |own| own.to_string())
        ),
    }
}

fn our_name(pg_type: &Type) -> &'static str {
    TYPES.iter().find(|(known, ..)| known == pg_type).map_or("string", |known| known.1)
}

impl Value {
    /// Stands in for a parameter that is not bound yet. It may be a LIMIT, which NULL may not.
    pub fn placeholder(pg_type: &Type) -> Self {
        match our_name(pg_type) {
            name @ ("int" | "bigint" | "string") => Self::Cast("1".to_owned(), name),
            name => Self::Null(name),
        }
    }

    pub fn read(pg_type: &Type, bytes: Option<&[u8]>, is_binary: bool) -> Outcome<Self> {
        let name = our_name(pg_type);
        let Some(bytes) = bytes else { return Ok(Self::Null(if name == "string" { "" } else { name })) };
        let text = match name {
            "binary" if is_binary => return Ok(Self::Bytes(bytes.to_vec())),
            _ if is_binary && name != "string" => binary_as_text(pg_type, bytes),
            _ => String::from_utf8(bytes.to_vec()).ok(),
        };
        let value = text.and_then(|text| match name {
            _ if *pg_type == Type::TIMESTAMPTZ
                && let Some(instant) = Self::instant(&text) =>
            {
                Some(instant)
            }
            "string" => Some(Self::Text(text)),
            "int" => text.trim().parse::<i32>().ok().map(|number| Self::Integer(number.into())),
            "bigint" => text.trim().parse::<i64>().ok().map(|number| Self::Cast(number.to_string(), name)),
            "decimal" => (text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte)) && text.parse::<f64>().is_ok())
                .then_some(Self::Decimal(text)),
            "boolean" => ["f", "t", "false", "true", "0", "1"]
                .iter()
                .position(|known| text.eq_ignore_ascii_case(known))
                .map(|at| Self::Cast((at % 2 == 1).to_string(), name)),
            "float" | "double" => text
                .parse::<f64>()
                .ok()
                .map(|number| Self::Cast(format!("{number:?}").replace("inf", "Infinity"), name)),
            "binary" => text
                .strip_prefix("\\x")
                .and_then(|hex| {
                    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
                })
                .map(Self::Bytes),
            _ => Some(Self::Cast(text, name)),
        });
        value.map_or_else(|| refuse!("22P02", "a parameter is not a valid {pg_type}"), Ok)
    }

    /// Of a time with an offset, which Hive's cast would drop.
    pub fn instant(text: &str) -> Option<Self> {
        let micros = DateTime::parse_from_str(&text.replacen('T', " ", 1), "%F %T%.f%#z").ok()?.timestamp_micros();
        Some(Self::Instant(micros))
    }

    /// In brackets, so that it cannot join with what stands beside it.
    pub fn for_engine(&self) -> String {
        let literal = match self {
            Self::Null("") => "NULL".to_owned(),
            Self::Null(name) => format!("CAST(NULL AS {name})"),
            Self::Integer(number) => format!("CAST({number} AS int)"),
            Self::Decimal(digits) => format!("{digits}BD"),
            Self::Text(text) => quote_text(text),
            Self::Instant(micros) => format!("CAST({micros}BD * 0.000001BD AS timestamp)"),
            Self::Bytes(bytes) => format!("unhex('{:02x}')", bytes.iter().format("")),
            Self::Cast(text, name) => format!("CAST({} AS {name})", quote_text(text)),
        };
        format!("({literal})")
    }

    pub fn for_catalog(&self) -> String {
        match self {
            Self::Null(_) | Self::Bytes(_) => "NULL".to_owned(),
            Self::Integer(number) => format!("({number})"),
            Self::Instant(micros) => format!("to_timestamp_micros({micros})"),
            Self::Decimal(digits) | Self::Cast(digits, "int" | "bigint") => format!("({digits})"),
            Self::Text(text) | Self::Cast(text, _) => format!("'{}'", text.replace('\'', "''")),
        }
    }
}

fn binary_as_text(pg_type: &Type, bytes: &[u8]) -> Option<String> {
    let since_2000 = |delta: Option<TimeDelta>| DateTime::from_timestamp(EPOCH_SECONDS, 0)?.checked_add_signed(delta?);
    let moment = || since_2000(Some(TimeDelta::microseconds(i64::from_be_bytes(bytes.try_into().ok()?))));
    Some(match *pg_type {
        Type::BOOL => (bytes != [0]).to_string(),
        Type::INT2 => i16::from_be_bytes(bytes.try_into().ok()?).to_string(),
        Type::INT4 => i32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        Type::OID => u32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        Type::INT8 => i64::from_be_bytes(bytes.try_into().ok()?).to_string(),
        Type::FLOAT4 => format!("{:?}", f32::from_be_bytes(bytes.try_into().ok()?)),
        Type::FLOAT8 => format!("{:?}", f64::from_be_bytes(bytes.try_into().ok()?)),
        Type::DATE => {
            since_2000(TimeDelta::try_days(i32::from_be_bytes(bytes.try_into().ok()?).into()))?.format("%F").to_string()
        }
        Type::TIMESTAMP => moment()?.format("%F %T%.6f").to_string(),
        Type::TIMESTAMPTZ => moment()?.format("%F %T%.6f+00:00").to_string(),
        Type::NUMERIC => numeric_as_text(bytes)?,
        _ => return None,
    })
}

/// A header of count, weight, sign and scale, then digits in base 10,000.
fn numeric_as_text(bytes: &[u8]) -> Option<String> {
    let words = bytes.as_chunks::<2>().0.iter().map(|pair| i16::from_be_bytes(*pair)).collect_vec();
    let [_, weight @ -20..20, sign @ (0 | 0x4000), scale @ 0..=38, ref digits @ ..] = words[..] else { return None };
    let group = |power: i16| usize::try_from(weight - power).ok().and_then(|at| digits.get(at)).copied().unwrap_or(0);
    let written = |powers: std::ops::RangeInclusive<i16>| format!("{:04}", powers.rev().map(group).format(""));
    let (whole, fraction) = (written(0..=weight.max(0)), written(-10..=-1));
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let number = format!("{}{whole}.{}", if sign == 0 { "" } else { "-" }, &fraction[..scale as usize]);
    Some(number.trim_end_matches('.').to_owned())
}
