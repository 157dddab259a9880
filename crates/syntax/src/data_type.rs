//! Types and column definitions.

use lakemill_types::{Column, MAX_PRECISION, SqlType, did_you_mean, same_name};
use sqlparser::ast::{DataType, Ident};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::Error;
use crate::cursor::Cursor;
use crate::error::{Parsed, error_at};

pub const MAX_TYPE_DEPTH: usize = 24;

const PLAIN_TYPES: &[(&str, SqlType)] = &[
    ("string", SqlType::String),
    ("text", SqlType::String),
    ("boolean", SqlType::Boolean),
    ("bool", SqlType::Boolean),
    ("tinyint", SqlType::TinyInt),
    ("byte", SqlType::TinyInt),
    ("smallint", SqlType::SmallInt),
    ("short", SqlType::SmallInt),
    ("int", SqlType::Int),
    ("integer", SqlType::Int),
    ("bigint", SqlType::BigInt),
    ("long", SqlType::BigInt),
    ("int16", SqlType::SmallInt),
    ("int32", SqlType::Int),
    ("int64", SqlType::BigInt),
    ("float", SqlType::Float),
    ("real", SqlType::Float),
    ("double precision", SqlType::Double),
    ("double", SqlType::Double),
    ("binary", SqlType::Binary),
    ("date", SqlType::Date),
    ("timestamp with local time zone", SqlType::Timestamp),
    ("timestamp", SqlType::Timestamp),
    ("datetime", SqlType::Timestamp),
    ("interval_year_month", SqlType::YearMonthInterval),
    ("interval_day_time", SqlType::DayTimeInterval),
];

pub(crate) fn data_type(p: &mut Parser) -> Parsed<SqlType> {
    nested_type(p, 0)
}

fn nested_type(p: &mut Parser, depth: usize) -> Parsed<SqlType> {
    let place = p.place();
    if depth > MAX_TYPE_DEPTH {
        return error_at(place, format!("types may be nested at most {MAX_TYPE_DEPTH} deep"));
    }
    if let Some((_, plain)) = PLAIN_TYPES.iter().find(|(name, _)| p.eat(name)) {
        return Ok(plain.clone());
    }
    p.refuse(&["UNIONTYPE"])?;
    let name = p.ident().or_else(|_| p.wanted("a type"))?.value.to_lowercase();
    let inner = |p: &mut Parser| nested_type(p, depth + 1);
    if matches!(name.as_str(), "array" | "map" | "struct") {
        p.need_token(Token::Lt)?;
        let nested = match name.as_str() {
            "array" => SqlType::array(inner(p)?),
            "map" => SqlType::map(inner(p)?, p.need_token(Token::Comma).and_then(|()| inner(p))?),
            _ => SqlType::Struct(members(p, inner)?),
        };
        return p.need_token(Token::Gt).map(|()| nested);
    }
    let sizes: Vec<u32> = if *p.token(0) == Token::LParen { p.bracketed_list(Parser::number)? } else { Vec::new() };
    let decimal = |precision: u32, scale: u32| match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=MAX_PRECISION), Ok(scale)) if scale <= precision => Ok(SqlType::Decimal(precision, scale)),
        _ => error_at(place, format!("a DECIMAL has 1 to {MAX_PRECISION} digits, and its scale is at most that many")),
    };
    match (name.as_str(), sizes.as_slice()) {
        ("decimal" | "numeric" | "dec", []) => decimal(10, 0),
        ("decimal" | "numeric" | "dec", &[precision]) => decimal(precision, 0),
        ("decimal" | "numeric" | "dec", &[precision, scale]) => decimal(precision, scale),
        ("varchar", []) => Ok(SqlType::String),
        ("varchar", &[length @ 1..=65_535]) => Ok(SqlType::Varchar(length)),
        ("char", &[length @ 1..=255]) => Ok(SqlType::Char(length)),
        ("varchar", _) => error_at(place, "VARCHAR takes one length, from 1 to 65535"),
        ("char", _) => error_at(place, "CHAR takes one length, from 1 to 255"),
        _ => {
            let known =
                PLAIN_TYPES.iter().map(|(name, _)| *name).chain(["decimal", "varchar", "array", "map", "struct"]);
            error_at(place, format!("unknown type `{name}`{}", did_you_mean(&name, known)))
        }
    }
}

fn members(p: &mut Parser, inner: impl Fn(&mut Parser) -> Parsed<SqlType>) -> Parsed<Vec<(String, SqlType)>> {
    let mut names: Vec<String> = Vec::new();
    p.list(|p| {
        let name = p.ident()?;
        if names.iter().any(|other| same_name(other, &name.value)) {
            return error_at(name.span.start, format!("the struct has two fields named `{}`", name.value));
        }
        names.push(name.value.clone());
        p.eat_token(Token::Colon);
        let member = inner(p)?;
        p.after("COMMENT", Parser::text)?;
        Ok((name.value, member))
    })
}

pub(crate) fn column(p: &mut Parser) -> Parsed<Column> {
    p.refuse(&["CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY"])?;
    let mut column = Column::new(p.ident()?.value, data_type(p)?);
    loop {
        p.refuse(&["PRIMARY KEY", "UNIQUE", "CHECK", "CONSTRAINT", "GENERATED"])?;
        if p.eat("NOT NULL") {
            column.not_null = !p.eat("DISABLE");
            while p.eat_any(&["ENABLE", "ENFORCED", "NOVALIDATE", "RELY", "NORELY"]) {}
        } else if p.eat("DEFAULT") {
            column.default = Some(default_value(p)?);
        } else if p.eat("COMMENT") {
            column.comment = Some(p.text()?);
        } else if !p.eat("NULL") {
            return Ok(column);
        }
    }
}

/// As text that reads back the same. It takes no operator, or `NOT NULL` after it would be one.
fn default_value(p: &mut Parser) -> Parsed<String> {
    let start = p.index();
    p.parse_prefix()?;
    let spelled = (start..p.index()).map(|at| match &p.token_at(at).token {
        Token::SingleQuotedString(text) => lakemill_types::quote_text(text),
        other => other.to_string(),
    });
    Ok(spelled.collect::<Vec<_>>().join(" "))
}

/// sqlparser's types cannot hold all of Hive's, so the tree carries a type's name.
pub(crate) fn carried(sql_type: &SqlType) -> DataType {
    DataType::Custom(vec![Ident::new(sql_type.to_string())].into(), Vec::new())
}

/// The type of a cast or a typed literal.
pub fn sql_type(carried: &DataType) -> Result<SqlType, Error> {
    crate::parse_type(&carried.to_string())
}
