//! Where Hive's expressions differ from what sqlparser reads by itself.

use lakemill_types::SqlType;
use sqlparser::ast::{BinaryOperator, CastKind, DateTimeField, Expr, Interval, TypedString, UnaryOperator, Value};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::data_type::{carried, data_type};
use crate::error::Parsed;
use crate::query::{query, starts_query};

const OVER: u8 = 100;
const UNARY: u8 = 48;
const XOR: u8 = 45;
const PRODUCT: u8 = 40;
const CONCATENATION: u8 = 25;

const UNITS: &[&str] = &["year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"];

/// An expression is missing if one of these stands in its place.
const CLAUSE_WORDS: &[&str] = &[
    "FROM", "WHERE", "SELECT", "GROUP BY", "ORDER BY", "HAVING", "UNION", "JOIN", "ON", "AS", "AND", "OR", "WHEN",
    "THEN", "ELSE",
];

#[derive(Debug)]
pub(crate) struct Lakemill;

macro_rules! supports {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Lakemill {
    supports! {
        allow_extract_custom
        supports_bang_not_operator
        supports_filter_during_aggregation
        supports_numeric_prefix
        supports_string_literal_backslash_escape
        supports_window_function_null_treatment_arg
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    /// Otherwise sqlparser retries a failed construct as a name, which hides the error and doubles the work.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        true
    }

    fn get_next_precedence(&self, p: &Parser) -> Option<Parsed<u8>> {
        match p.token(0) {
            Token::Caret => Some(Ok(XOR)),
            Token::StringConcat => Some(Ok(CONCATENATION)),
            Token::Word(_) if p.sees("OVER") && matches!(p.token(1), Token::LParen | Token::Word(_)) => Some(Ok(OVER)),
            _ if p.sees("DIV") => Some(Ok(PRODUCT)),
            _ => None,
        }
    }

    fn parse_prefix(&self, p: &mut Parser) -> Option<Parsed<Expr>> {
        prefix(p).transpose()
    }

    fn parse_infix(&self, p: &mut Parser, left: &Expr, precedence: u8) -> Option<Parsed<Expr>> {
        let left = || Box::new(left.clone());
        if p.eat("OVER") {
            return Some(crate::window::over(p, *left()));
        }
        if p.eat("DIV") {
            let divide = |right| Expr::BinaryOp { left: left(), op: BinaryOperator::MyIntegerDivide, right };
            return Some(p.parse_subexpr(precedence).map(Box::new).map(divide));
        }
        if p.eat_token(Token::DoubleColon) {
            return Some(data_type(p).map(|to| cast(left(), &to)));
        }
        let negated = p.sees("NOT IN");
        let bracket = 1 + usize::from(negated);
        if (negated || p.sees("IN")) && *p.token(bracket) == Token::LParen && starts_query(p, bracket + 1) {
            p.eat_any(&["NOT IN", "IN"]);
            return Some(p.bracketed(query).map(|subquery| Expr::InSubquery { expr: left(), subquery, negated }));
        }
        None
    }
}

fn cast(expr: Box<Expr>, to: &SqlType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr, data_type: carried(to), array: false, format: None }
}

fn prefix(p: &mut Parser) -> Parsed<Option<Expr>> {
    let is_call = *p.token(1) == Token::LParen;
    let before_text = matches!(p.token(1), Token::SingleQuotedString(_));
    let sign = match p.token(0) {
        Token::Minus => Some((UnaryOperator::Minus, UNARY)),
        Token::Plus => Some((UnaryOperator::Plus, UNARY)),
        Token::Tilde => Some((UnaryOperator::BitwiseNot, UNARY)),
        _ if p.sees("NOT") => Some((UnaryOperator::Not, Lakemill.prec_value(Precedence::UnaryNot))),
        _ => None,
    };
    Ok(Some(if p.sees("NOT EXISTS") || is_call && p.sees("EXISTS") {
        let negated = p.eat("NOT");
        p.need("EXISTS")?;
        Expr::Exists { subquery: p.bracketed(query)?, negated }
    } else if let Some((op, precedence)) = sign {
        p.advance_token();
        Expr::UnaryOp { op, expr: Box::new(p.parse_subexpr(precedence)?) }
    } else if *p.token(0) == Token::LParen && starts_query(p, 1) {
        Expr::Subquery(p.bracketed(query)?)
    } else if is_call && p.eat_any(&["CAST", "TRY_CAST"]) {
        p.bracketed(|p| Ok(cast(Box::new(p.parse_expr()?), &p.need("AS").and_then(|()| data_type(p))?)))?
    } else if before_text && p.sees_any(&["DATE", "TIMESTAMP"]) {
        let data_type = carried(&data_type(p)?);
        Expr::TypedString(TypedString { data_type, value: p.parse_value()?, uses_odbc_syntax: false })
    } else if p.sees("INTERVAL") && starts_amount(p) {
        p.advance_token();
        interval(p)?
    } else if matches!(p.token(0), Token::Number(..) | Token::SingleQuotedString(_)) && is_bare_unit(p) {
        interval(p)?
    } else if p.sees_any(CLAUSE_WORDS) {
        return p.wanted("an expression");
    } else {
        return Ok(None);
    }))
}

fn is_unit(p: &Parser, ahead: usize) -> bool {
    UNITS.iter().any(|unit| p.is_word(ahead, unit) || p.is_word(ahead, &format!("{unit}s")))
}

/// `d + 1 day` is an interval, but `select 1 day` names a column.
fn is_bare_unit(p: &Parser) -> bool {
    p.index() > 0 && matches!(p.token_at(p.index() - 1).token, Token::Plus | Token::Minus) && is_unit(p, 1)
}

fn starts_amount(p: &Parser) -> bool {
    match p.token(1) {
        Token::Number(..) | Token::SingleQuotedString(_) | Token::LParen => true,
        Token::Minus | Token::Plus => is_unit(p, 3),
        _ => false,
    }
}

fn interval(p: &mut Parser) -> Parsed<Expr> {
    let unit = |p: &mut Parser| if is_unit(p, 0) { p.ident().map(DateTimeField::Custom) } else { p.wanted("a unit") };
    let value = match p.token(0) {
        Token::LParen => p.bracketed(Parser::parse_expr)?,
        Token::Minus | Token::Plus => {
            let sign = if p.next_token() == Token::Minus { "-" } else { "" };
            Expr::value(Value::Number(format!("{sign}{}", p.parse_number_value()?), false))
        }
        _ => Expr::Value(p.parse_value()?),
    };
    // Spark's `INTERVAL '3 days'`.
    if let Expr::Value(text) = &value
        && !is_unit(p, 0)
        && let Some((amount, unit)) = text.clone().into_string().as_deref().and_then(|text| text.split_once(' '))
    {
        let amount = Expr::value(Value::SingleQuotedString(amount.to_owned()));
        return Ok(span(amount, DateTimeField::Custom(unit.trim().into()), None));
    }
    let first = span(value, unit(p)?, p.after("TO", unit)?);
    if !(matches!(p.token(0), Token::Number(..)) && is_unit(p, 1)) {
        return Ok(first);
    }
    let second = span(Expr::Value(p.parse_value()?), unit(p)?, None);
    Ok(Expr::BinaryOp { left: Box::new(first), op: BinaryOperator::Plus, right: Box::new(second) })
}

fn span(value: Expr, unit: DateTimeField, last_field: Option<DateTimeField>) -> Expr {
    Expr::Interval(Interval {
        value: Box::new(value),
        leading_field: Some(unit),
        leading_precision: None,
        last_field,
        fractional_seconds_precision: None,
    })
}
