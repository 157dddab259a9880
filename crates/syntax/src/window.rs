//! Windows, with OpenMLDB's unions, frames and exclusions.

use lakemill_types::frame::{Bound, Frame};
use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, SetExpr, TableFactor,
    TableWithJoins, Value, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::{Parsed, error_at};
use crate::from::factor;

const CLAUSES: &[&str] =
    &["UNION", "PARTITION BY", "DISTRIBUTE BY", "ORDER BY", "SORT BY", "ROWS", "ROWS_RANGE", "RANGE", "GROUPS"];

/// What follows `OVER`, applied to what came before it.
pub(crate) fn over(p: &mut Parser, left: Expr) -> Parsed<Expr> {
    let over = Some(match *p.token(0) == Token::LParen {
        true => WindowType::WindowSpec(p.bracketed(window)?),
        false => WindowType::NamedWindow(p.ident()?),
    });
    Ok(Expr::Function(match left {
        Expr::Function(call) if call.over.is_none() => Function { over, ..call },
        // Some calls, such as CAST, have trees of their own.
        other => Function {
            name: vec![Ident::new("identity")].into(),
            uses_odbc_syntax: false,
            parameters: FunctionArguments::None,
            args: FunctionArguments::List(FunctionArgumentList {
                duplicate_treatment: None,
                args: vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(other))],
                clauses: Vec::new(),
            }),
            filter: None,
            null_treatment: None,
            over,
            within_group: Vec::new(),
        },
    }))
}

pub(crate) fn window(p: &mut Parser) -> Parsed<WindowSpec> {
    let window_name = (matches!(p.token(0), Token::Word(_)) && !p.sees_any(CLAUSES)).then(|| p.ident()).transpose()?;
    let unions = p.after("UNION", |p| p.list(factor))?.unwrap_or_default();
    let partition_by =
        if p.eat_any(&["PARTITION BY", "DISTRIBUTE BY"]) { p.list(Parser::parse_expr)? } else { Vec::new() };
    let order_by = if p.eat_any(&["ORDER BY", "SORT BY"]) { p.list(Parser::parse_order_by_expr)? } else { Vec::new() };
    Ok(WindowSpec { window_name, partition_by, order_by, window_frame: frame(p, unions)? })
}

fn frame(p: &mut Parser, unions: Vec<TableFactor>) -> Parsed<Option<WindowFrame>> {
    let (place, mut ahead, mut depth) = (p.place(), 0, 0);
    let mut is_extended = !unions.is_empty();
    while *p.token(ahead) != Token::EOF && (depth > 0 || *p.token(ahead) != Token::RParen) {
        depth += i32::from(*p.token(ahead) == Token::LParen) - i32::from(*p.token(ahead) == Token::RParen);
        is_extended |= ["ROWS_RANGE", "OPEN", "MAXSIZE", "EXCLUDE", "INSTANCE_NOT_IN_WINDOW"]
            .iter()
            .any(|word| p.is_word(ahead, word));
        ahead += 1;
    }
    if !is_extended {
        return (ahead > 0).then(|| p.parse_window_frame()).transpose();
    }
    if p.sees_any(&["RANGE", "GROUPS"]) {
        return error_at(place, "UNION, OPEN, MAXSIZE and EXCLUDE need a ROWS or ROWS_RANGE frame");
    }
    let mut frame = Frame { by_range: p.eat("ROWS_RANGE"), ..Frame::default() };
    if frame.by_range || p.eat("ROWS") {
        let has_end = p.eat("BETWEEN");
        frame.start = (!p.eat("UNBOUNDED PRECEDING")).then(|| bound(p, frame.by_range)).transpose()?;
        frame.end = if has_end { p.need("AND").and_then(|()| bound(p, frame.by_range))? } else { Bound::default() };
    }
    if frame.start.is_some_and(|start| start.distance < frame.end.distance) {
        return error_at(place, "this frame starts after its end");
    }
    if p.sees("MAXSIZE") && !frame.by_range {
        return error_at(p.place(), "MAXSIZE is for ROWS_RANGE frames");
    }
    frame.max_size = p.after("MAXSIZE", Parser::number)?.filter(|size| *size > 0);
    while *p.token(0) != Token::RParen {
        match () {
            () if p.eat("EXCLUDE CURRENT_TIME") => frame.excludes_current_time = true,
            () if p.eat("EXCLUDE CURRENT_ROW") => frame.excludes_current_row = true,
            () if p.eat("INSTANCE_NOT_IN_WINDOW") => frame.instance_not_in_window = true,
            () => return p.wanted("EXCLUDE CURRENT_TIME, EXCLUDE CURRENT_ROW, INSTANCE_NOT_IN_WINDOW or `)`"),
        }
    }
    carried(&frame, unions).map(Some).or_else(|error| error_at(place, error))
}

fn bound(p: &mut Parser, by_range: bool) -> Parsed<Bound> {
    if p.eat("CURRENT ROW") {
        return Ok(Bound::default());
    }
    let (place, written) = (p.place(), p.token(0).to_string());
    let Some(distance) = written.parse().ok().or_else(|| milliseconds(&written)) else {
        return p.wanted("CURRENT ROW, or a distance such as 10 or 30d");
    };
    if !by_range && written.ends_with(char::is_alphabetic) {
        return error_at(place, "a unit is for ROWS_RANGE frames; ROWS counts rows");
    }
    p.advance_token();
    let is_open = p.eat("OPEN");
    p.need("PRECEDING").map(|()| Bound { distance, is_open })
}

/// Of a duration such as `30d`.
pub fn milliseconds(text: &str) -> Option<i64> {
    let units = [(['s', 'S'], 1000), (['m', 'M'], 60_000), (['h', 'H'], 3_600_000), (['d', 'D'], 86_400_000)];
    units.iter().find_map(|(unit, each)| i64::from(text.strip_suffix(*unit)?.parse::<u32>().ok()?).checked_mul(*each))
}

/// sqlparser's tree has no place for these, so they ride in a frame's bound.
fn carried(frame: &Frame, unions: Vec<TableFactor>) -> Result<WindowFrame, Box<dyn std::error::Error>> {
    let mut holder = crate::parse_query("SELECT 1")?;
    if let SetExpr::Select(select) = &mut *holder.body {
        select.from = unions.into_iter().map(|relation| TableWithJoins { relation, joins: Vec::new() }).collect();
    }
    let both = Expr::Tuple(vec![
        Expr::value(Value::SingleQuotedString(serde_json::to_string(frame)?)),
        Expr::Subquery(holder),
    ]);
    Ok(WindowFrame {
        units: WindowFrameUnits::Rows,
        start_bound: WindowFrameBound::Preceding(Some(Box::new(both))),
        end_bound: None,
    })
}

/// The frame and the UNION sources of a window that uses any of OpenMLDB's extensions.
pub fn feature_frame(window: &WindowSpec) -> Option<(Frame, Vec<TableFactor>)> {
    let WindowFrameBound::Preceding(Some(bound)) = &window.window_frame.as_ref()?.start_bound else { return None };
    let Expr::Tuple(both) = &**bound else { return None };
    let [Expr::Value(frame), Expr::Subquery(holder)] = both.as_slice() else { return None };
    let unions = holder.body.as_select()?.from.iter().map(|source| source.relation.clone());
    Some((serde_json::from_str(&frame.clone().into_string()?).ok()?, unions.collect()))
}
