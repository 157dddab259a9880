//! FROM clauses: tables, joins, lateral views and aliases.

use sqlparser::ast::*;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::{Parsed, error_at};
use crate::query::{bare, query, starts_query, values};

const MAX_JOINS: usize = 128;

/// What may follow a column or a table, and so cannot be its alias without `AS`.
#[rustfmt::skip]
const NOT_ALIASES: &[&str] = &[
    "FROM", "WHERE", "GROUP BY", "HAVING", "ORDER BY", "SORT BY", "CLUSTER BY", "DISTRIBUTE BY", "LIMIT", "WINDOW",
    "QUALIFY", "UNION", "INTERSECT", "EXCEPT", "MINUS", "SELECT", "INSERT", "INTO", "JOIN", "INNER", "CROSS", "LEFT",
    "RIGHT", "FULL", "NATURAL", "SEMI JOIN", "ANTI JOIN", "LAST JOIN", "ASOF JOIN", "ON", "USING", "LATERAL",
    "TABLESAMPLE", "SET", "WHEN", "PIVOT", "UNPIVOT", "FETCH FIRST", "FETCH NEXT",
    "PARTITION BY", "ROWS BETWEEN", "ROWS_RANGE BETWEEN",
];

type JoinOf = fn(JoinConstraint) -> JoinOperator;

const JOINS: &[(&str, JoinOf)] = &[
    ("JOIN", JoinOperator::Inner),
    ("INNER JOIN", JoinOperator::Inner),
    ("CROSS JOIN", JoinOperator::Inner),
    ("LEFT JOIN", JoinOperator::Left),
    ("LEFT OUTER JOIN", JoinOperator::Left),
    ("RIGHT JOIN", JoinOperator::Right),
    ("RIGHT OUTER JOIN", JoinOperator::Right),
    ("FULL JOIN", JoinOperator::FullOuter),
    ("FULL OUTER JOIN", JoinOperator::FullOuter),
    ("LEFT SEMI JOIN", JoinOperator::LeftSemi),
    ("SEMI JOIN", JoinOperator::LeftSemi),
    ("LEFT ANTI JOIN", JoinOperator::LeftAnti),
    ("ANTI JOIN", JoinOperator::LeftAnti),
];

pub(crate) fn alias(p: &mut Parser) -> Parsed<Option<Ident>> {
    if p.eat("AS") {
        let is_text = matches!(p.token(0), Token::SingleQuotedString(_));
        return if is_text { p.parse_identifier() } else { p.ident() }.map(Some);
    }
    let is_offset = p.sees("OFFSET") && matches!(p.token(1), Token::Number(..));
    let is_config = p.sees("CONFIG") && *p.token(1) == Token::LParen && *p.token(3) == Token::Eq;
    (matches!(p.token(0), Token::Word(_)) && !p.sees_any(NOT_ALIASES) && !is_offset && !is_config)
        .then(|| p.ident())
        .transpose()
}

pub(crate) fn table_alias(name: Ident, columns: Vec<Ident>) -> TableAlias {
    let columns = columns.into_iter().map(|name| TableAliasColumnDef { name, data_type: None }).collect();
    TableAlias { explicit: true, name, columns, at: None }
}

fn alias_with_columns(p: &mut Parser) -> Parsed<Option<TableAlias>> {
    let Some(name) = alias(p)? else { return Ok(None) };
    let columns = if *p.token(0) == Token::LParen { p.idents()? } else { Vec::new() };
    Ok(Some(table_alias(name, columns)))
}

pub(crate) fn from(p: &mut Parser) -> Parsed<Vec<TableWithJoins>> {
    let (place, items) = (p.place(), p.list(joined)?);
    if items.iter().map(|item| 1 + item.joins.len()).sum::<usize>() > MAX_JOINS {
        return error_at(place, format!("a FROM clause may join at most {MAX_JOINS} tables"));
    }
    Ok(items)
}

fn joined(p: &mut Parser) -> Parsed<TableWithJoins> {
    let (relation, mut joins) = (factor(p)?, Vec::new());
    loop {
        lateral_views(p, &mut joins)?;
        if p.eat("LAST JOIN") {
            joins.push(last_join(p)?);
            continue;
        }
        p.refuse(&["ASOF JOIN", "PIVOT", "UNPIVOT"])?;
        let natural = p.eat("NATURAL");
        let Some((_, join_of)) = JOINS.iter().find(|(words, _)| p.eat(words)) else {
            return if natural { p.wanted("JOIN") } else { Ok(TableWithJoins { relation, joins }) };
        };
        let relation = factor(p)?;
        let constraint = if natural {
            JoinConstraint::Natural
        } else if p.eat("USING") {
            JoinConstraint::Using(p.idents()?.into_iter().map(|name| vec![name].into()).collect())
        } else if p.sees("LATERAL VIEW") {
            // `a JOIN b LATERAL VIEW … ON …`: the view belongs to `b` if a condition follows it.
            let mut views = Vec::new();
            lateral_views(p, &mut views)?;
            if let Some(condition) = p.after("ON", Parser::parse_expr)? {
                let table_with_joins = Box::new(TableWithJoins { relation, joins: views });
                let relation = TableFactor::NestedJoin { table_with_joins, alias: None };
                joins.push(Join { relation, global: false, join_operator: join_of(JoinConstraint::On(condition)) });
            } else {
                joins.push(Join { relation, global: false, join_operator: join_of(JoinConstraint::None) });
                joins.extend(views);
            }
            continue;
        } else {
            p.after("ON", Parser::parse_expr)?.map_or(JoinConstraint::None, JoinConstraint::On)
        };
        joins.push(Join { relation, global: false, join_operator: join_of(constraint) });
    }
}

/// It is carried as an ASOF join, whose condition is the list of what it is ordered by.
fn last_join(p: &mut Parser) -> Parsed<Join> {
    let (relation, order) = (factor(p)?, p.after("ORDER BY", Parser::parse_expr)?);
    if order.is_some() && !p.eat("ASC") && (p.sees("DESC") || *p.token(0) == Token::Comma) {
        return error_at(p.place(), "LAST JOIN is ordered by one column, ascending");
    }
    let constraint = JoinConstraint::On(p.need("ON").and_then(|()| p.parse_expr())?);
    let match_condition = Expr::Tuple(Vec::from_iter(order));
    Ok(Join { relation, global: false, join_operator: JoinOperator::AsOf { match_condition, constraint } })
}

/// Each view becomes an `APPLY` join.
pub(crate) fn lateral_views(p: &mut Parser, joins: &mut Vec<Join>) -> Parsed<()> {
    while p.eat("LATERAL VIEW") {
        let join_operator = if p.eat("OUTER") { JoinOperator::OuterApply } else { JoinOperator::CrossApply };
        let (name, args) = (p.object_name()?, arguments(p)?);
        let table = if p.sees("AS") { None } else { alias(p)? };
        let columns = match p.eat("AS") || matches!(p.token(0), Token::Word(_)) && !p.sees_any(NOT_ALIASES) {
            true if *p.token(0) == Token::LParen => p.idents()?,
            true => p.list(Parser::ident)?,
            false => Vec::new(),
        };
        let alias = Some(table_alias(table.unwrap_or_else(|| Ident::new("")), columns));
        let relation = TableFactor::Function { lateral: true, name, args, with_ordinality: false, alias };
        joins.push(Join { relation, global: false, join_operator });
    }
    Ok(())
}

fn arguments(p: &mut Parser) -> Parsed<Vec<FunctionArg>> {
    p.need_token(Token::LParen)?;
    p.parse_optional_args()
}

/// Whether the bracket that comes next holds a query, and not a join such as `((SELECT …) a JOIN b)`.
fn holds_query(p: &Parser) -> bool {
    let opened = (0..).take_while(|ahead| *p.token(*ahead) == Token::LParen).count();
    if !starts_query(p, opened) {
        return false;
    }
    let (mut depth, mut lowest, mut ahead) = (opened, opened, opened);
    while lowest > 1 {
        match p.token(ahead) {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            Token::EOF => return true,
            _ => {}
        }
        ahead += 1;
        if depth < lowest {
            lowest = depth;
            let goes_on =
                ["UNION", "INTERSECT", "EXCEPT", "MINUS", "ORDER", "LIMIT"].iter().any(|word| p.is_word(ahead, word));
            if !goes_on && *p.token(ahead) != Token::RParen {
                return false;
            }
        }
    }
    true
}

pub(crate) fn factor(p: &mut Parser) -> Parsed<TableFactor> {
    if p.sees("VALUES") {
        let subquery = bare(None, values(p)?);
        return Ok(TableFactor::Derived { lateral: false, subquery, alias: alias_with_columns(p)?, sample: None });
    }
    if *p.token(0) == Token::LParen {
        if !holds_query(p) {
            let table_with_joins = Box::new(p.bracketed(joined)?);
            return Ok(TableFactor::NestedJoin { table_with_joins, alias: alias_with_columns(p)? });
        }
        let (subquery, sample) = (p.bracketed(query)?, sample(p)?);
        return Ok(TableFactor::Derived { lateral: false, subquery, sample, alias: alias_with_columns(p)? });
    }
    if p.eat("LATERAL") {
        if *p.token(0) == Token::LParen {
            return error_at(p.place(), "a LATERAL subquery is not supported");
        }
        let (name, args) = (p.object_name()?, arguments(p)?);
        return Ok(TableFactor::Function {
            lateral: true,
            name,
            args,
            with_ordinality: false,
            alias: alias_with_columns(p)?,
        });
    }
    if !matches!(p.token(0), Token::Word(_)) || p.sees_any(&["SELECT", "WHERE", "GROUP BY", "ORDER BY", "JOIN", "ON"]) {
        return p.wanted("a table");
    }
    let name = p.object_name()?;
    let args = (*p.token(0) == Token::LParen).then(|| arguments(p)).transpose()?;
    let version = if p.eat_any(&["VERSION AS OF", "FOR VERSION AS OF", "FOR SYSTEM_VERSION AS OF"]) {
        Some(TableVersion::VersionAsOf(p.parse_expr()?))
    } else if p.eat_any(&["TIMESTAMP AS OF", "FOR TIMESTAMP AS OF", "FOR SYSTEM_TIME AS OF"]) {
        Some(TableVersion::TimestampAsOf(p.parse_expr()?))
    } else {
        None
    };
    let (before, alias) = (sample(p)?, alias_with_columns(p)?);
    Ok(TableFactor::Table {
        name,
        alias,
        args: args.map(|args| TableFunctionArgs { args, settings: None }),
        version,
        sample: if before.is_some() { before } else { sample(p)? },
        with_hints: Vec::new(),
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        index_hints: Vec::new(),
    })
}

fn sample(p: &mut Parser) -> Parsed<Option<TableSampleKind>> {
    if !p.eat("TABLESAMPLE") {
        return Ok(None);
    }
    let (bucket, quantity) = p.bracketed(|p| {
        if p.eat("BUCKET") {
            let (bucket, total) = (p.parse_number_value()?, p.need("OUT OF").and_then(|()| p.parse_number_value())?);
            return Ok((Some(TableSampleBucket { bucket, total, on: p.after("ON", Parser::parse_expr)? }), None));
        }
        let value = Expr::Value(
            p.parse_number_value().or_else(|_| error_at(p.place(), "TABLESAMPLE by size is not supported"))?,
        );
        let unit =
            if p.eat("ROWS") { TableSampleUnit::Rows } else { p.need("PERCENT").map(|()| TableSampleUnit::Percent)? };
        Ok((None, Some(TableSampleQuantity { parenthesized: true, value, unit: Some(unit) })))
    })?;
    let seed = p.after("REPEATABLE", |p| p.bracketed(Parser::parse_number_value))?;
    let seed = seed.map(|value| TableSampleSeed { modifier: TableSampleSeedModifier::Repeatable, value });
    let sample =
        TableSample { modifier: TableSampleModifier::TableSample, name: None, quantity, seed, bucket, offset: None };
    Ok(Some(TableSampleKind::BeforeTableAlias(Box::new(sample))))
}
