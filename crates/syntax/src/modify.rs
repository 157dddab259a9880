//! Statements that change rows.

use sqlparser::ast::{Expr, Ident, SetExpr, TableWithJoins, With};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::create::format_clause;
use crate::cursor::Cursor;
use crate::error::Parsed;
use crate::from::{alias, factor, from};
use crate::query::{bare, query, query_after, starts_query, with};
use crate::{Insert, InsertTarget, Merge, MergeAction, MergeClause, MergeWhen, Statement};

/// Both may begin with `WITH` and `FROM`.
pub(crate) fn query_or_insert(p: &mut Parser) -> Parsed<Statement> {
    let (with, shared) = (with(p)?, p.after("FROM", from)?);
    if !p.sees("INSERT") {
        return query_after(p, with, shared).and_then(|query| crate::feature::after_query(p, query));
    }
    let mut inserts = vec![insert(p, with.clone(), shared.clone())?];
    while shared.is_some() && p.sees("INSERT") {
        inserts.push(insert(p, with.clone(), shared.clone())?);
    }
    Ok(Statement::Insert(inserts))
}

fn column_list(p: &mut Parser) -> Parsed<Vec<Ident>> {
    let is_list = *p.token(0) == Token::LParen && *p.token(1) != Token::LParen && !starts_query(p, 1);
    if is_list { p.idents() } else { Ok(Vec::new()) }
}

fn insert(p: &mut Parser, with: Option<With>, shared: Option<Vec<TableWithJoins>>) -> Parsed<Insert> {
    p.need("INSERT")?;
    let skips_duplicates = p.eat_any(&["OR IGNORE", "IGNORE"]);
    let overwrite = p.eat("OVERWRITE");
    if !p.eat("INTO") && !overwrite {
        return p.wanted("INTO or OVERWRITE");
    }
    let local = overwrite && p.eat("LOCAL DIRECTORY");
    let target = if local || overwrite && p.eat("DIRECTORY") {
        InsertTarget::Directory { path: p.text()?, local, format: format_clause(p)? }
    } else if p.eat("ONLINE TABLE") {
        InsertTarget::Online { table: p.name()?, columns: column_list(p)? }
    } else {
        p.eat("TABLE");
        let (table, early) = (p.name()?, column_list(p)?);
        let (partition, if_not_exists) = (p.partition()?, p.eat("IF NOT EXISTS"));
        InsertTarget::Table {
            table,
            partition,
            if_not_exists,
            columns: if early.is_empty() { column_list(p)? } else { early },
        }
    };
    let query = match (p.sees("WITH"), with) {
        (true, None) => query(p)?,
        (true, with) => bare(with, SetExpr::Query(query(p)?)),
        (false, with) => query_after(p, with, shared)?,
    };
    Ok(Insert { target, overwrite, skips_duplicates, query })
}

fn assignments(p: &mut Parser) -> Parsed<Vec<(Ident, Expr)>> {
    p.list(|p| {
        let column = p.name()?.name;
        p.need_token(Token::Eq)?;
        Ok((column, p.parse_expr()?))
    })
}

fn filter(p: &mut Parser) -> Parsed<Option<Box<Expr>>> {
    Ok(p.after("WHERE", Parser::parse_expr)?.map(Box::new))
}

pub(crate) fn update(p: &mut Parser) -> Parsed<Statement> {
    let (table, alias) = (p.name()?, alias(p)?);
    p.need("SET")?;
    Ok(Statement::Update { table, alias, assignments: assignments(p)?, filter: filter(p)? })
}

pub(crate) fn delete(p: &mut Parser) -> Parsed<Statement> {
    p.need("FROM")?;
    Ok(Statement::Delete { table: p.name()?, alias: alias(p)?, filter: filter(p)? })
}

pub(crate) fn merge(p: &mut Parser) -> Parsed<Statement> {
    p.need("INTO")?;
    let (table, alias) = (p.name()?, alias(p)?);
    let source = p.need("USING").and_then(|()| factor(p))?;
    let on = p.need("ON").and_then(|()| p.parse_expr())?;
    let mut clauses = vec![merge_clause(p)?];
    while p.sees("WHEN") {
        clauses.push(merge_clause(p)?);
    }
    Ok(Statement::Merge(Box::new(Merge { table, alias, source, on, clauses })))
}

fn merge_clause(p: &mut Parser) -> Parsed<MergeClause> {
    p.need("WHEN")?;
    let when = if p.eat("NOT MATCHED BY SOURCE") {
        MergeWhen::NotMatchedBySource
    } else if p.eat_any(&["NOT MATCHED BY TARGET", "NOT MATCHED"]) {
        MergeWhen::NotMatched
    } else {
        p.need("MATCHED").map(|()| MergeWhen::Matched)?
    };
    let condition = p.after("AND", Parser::parse_expr)?;
    p.need("THEN")?;
    let action = if when == MergeWhen::NotMatched {
        p.need("INSERT")?;
        if p.eat_token(Token::Mul) {
            MergeAction::InsertAll
        } else {
            let columns = if p.sees("VALUES") { Vec::new() } else { p.bracketed_list(|p| Ok(p.name()?.name))? };
            MergeAction::Insert {
                columns,
                values: p.need("VALUES").and_then(|()| p.bracketed_list(Parser::parse_expr))?,
            }
        }
    } else if p.eat("DELETE") {
        MergeAction::Delete
    } else {
        p.need("UPDATE SET")?;
        if when == MergeWhen::Matched && p.eat_token(Token::Mul) {
            MergeAction::UpdateAll
        } else {
            MergeAction::Update(assignments(p)?)
        }
    };
    Ok(MergeClause { when, condition, action })
}

pub(crate) fn load(p: &mut Parser) -> Parsed<Statement> {
    p.need("DATA")?;
    let local = p.eat("LOCAL");
    let path = p.need("INPATH").and_then(|()| p.text())?;
    let overwrite = p.eat("OVERWRITE");
    p.need("INTO TABLE")?;
    Ok(Statement::Load { path, local, overwrite, table: p.name()?, partition: p.partition()? })
}
