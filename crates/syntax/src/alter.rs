//! ALTER.

use sqlparser::ast::{BinaryOperator, Expr, Ident};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::create::{file_format, relation_kind, view};
use crate::cursor::Cursor;
use crate::data_type::column;
use crate::error::{Parsed, error_at};
use crate::{Alteration, ColumnPosition, FormatClause, PartitionSpec, RelationKind, Statement};

pub(crate) fn alter(p: &mut Parser, sql: &str) -> Parsed<Statement> {
    if p.eat_any(&["DATABASE", "SCHEMA"]) {
        let name = p.ident()?;
        p.need("SET")?;
        p.refuse(&["OWNER"])?;
        let location = p.after("LOCATION", Parser::text)?;
        let properties =
            if location.is_none() { p.need("DBPROPERTIES").and_then(|()| p.properties())? } else { Default::default() };
        return Ok(Statement::AlterDatabase { name, location, properties });
    }
    let Some(kind) = relation_kind(p) else { return p.wanted("TABLE, VIEW or DATABASE") };
    let table = p.name()?;
    if kind == RelationKind::MaterializedView && p.eat("REBUILD") {
        return Ok(Statement::Refresh(table));
    }
    if kind == RelationKind::View && p.sees("AS") {
        return Ok(Statement::CreateView(Box::new(view(p, table, sql)?)));
    }
    if p.eat("RECOVER PARTITIONS") {
        return Ok(Statement::Repair { table, add: true, drop: false });
    }
    let partition = p.partition()?;
    if p.eat("CONCATENATE") || p.after("COMPACT", Parser::text)?.is_some() {
        p.eat("AND WAIT");
        return Ok(Statement::Compact { table, partition });
    }
    let change = if p.eat("SET LOCATION") {
        Alteration::SetLocation { partition, location: p.text()? }
    } else if partition.is_empty() {
        table_change(p)?
    } else if p.eat("RENAME TO") {
        Alteration::RenamePartition { old: partition, new: needed_partition(p)? }
    } else {
        return error_at(
            p.place(),
            "a partition can only be renamed, moved or compacted; its columns and format are its table's",
        );
    };
    Ok(Statement::Alter { table, change })
}

fn needed_partition(p: &mut Parser) -> Parsed<PartitionSpec> {
    if p.sees("PARTITION") { p.partition() } else { p.wanted("PARTITION") }
}

fn maybe_bracketed<T>(p: &mut Parser, item: impl FnMut(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    if *p.token(0) == Token::LParen { p.bracketed_list(item) } else { p.list(item) }
}

fn table_change(p: &mut Parser) -> Parsed<Alteration> {
    p.refuse(&[
        "ADD CONSTRAINT",
        "DROP CONSTRAINT",
        "EXCHANGE PARTITION",
        "ARCHIVE",
        "SKEWED BY",
        "CLUSTERED BY",
        "SET OWNER",
    ])?;
    let change = if p.eat("RENAME TO") {
        Alteration::Rename(p.name()?)
    } else if p.eat("RENAME COLUMN") {
        Alteration::RenameColumn { old: p.ident()?, new: p.need("TO").and_then(|()| p.ident())? }
    } else if p.eat_any(&["ADD COLUMNS", "ADD COLUMN"]) {
        Alteration::AddColumns(maybe_bracketed(p, column)?)
    } else if p.eat("REPLACE COLUMNS") {
        Alteration::ReplaceColumns(p.bracketed_list(column)?)
    } else if p.eat_any(&["DROP COLUMNS", "DROP COLUMN"]) {
        Alteration::DropColumns(maybe_bracketed(p, |p| p.ident())?)
    } else if p.eat_any(&["CHANGE COLUMN", "CHANGE"]) {
        let (old, new) = (p.ident()?, column(p)?);
        let after = p.after("AFTER", Parser::ident)?.map(ColumnPosition::After);
        Alteration::ChangeColumn {
            old,
            new,
            position: after.or_else(|| p.eat("FIRST").then_some(ColumnPosition::First)),
        }
    } else if p.sees_any(&["ADD OFFLINE_PATH", "DROP OFFLINE_PATH"]) {
        let link = |p: &mut Parser| match p.eat("ADD OFFLINE_PATH") {
            true => Ok((true, p.text()?)),
            false => Ok((false, p.need("DROP OFFLINE_PATH").and_then(|()| p.text())?)),
        };
        Alteration::Links(p.list(link)?)
    } else if p.eat("ADD") {
        let (if_not_exists, mut partitions) = (p.eat("IF NOT EXISTS"), Vec::new());
        while partitions.is_empty() || p.eat_token(Token::Comma) || p.sees("PARTITION") {
            partitions.push((needed_partition(p)?, p.after("LOCATION", Parser::text)?));
        }
        Alteration::AddPartitions { if_not_exists, partitions }
    } else if p.eat("DROP") {
        let if_exists = p.eat("IF EXISTS");
        let partitions = p.list(|p| p.need("PARTITION").and_then(|()| p.bracketed_list(comparison)))?;
        p.eat("PURGE");
        Alteration::DropPartitions { if_exists, partitions }
    } else if p.eat("SET TBLPROPERTIES") {
        Alteration::SetProperties(p.properties()?)
    } else if p.eat("UNSET TBLPROPERTIES") {
        Alteration::UnsetProperties { if_exists: p.eat("IF EXISTS"), keys: p.bracketed_list(Parser::text)? }
    } else if p.eat("SET SERDEPROPERTIES") {
        Alteration::SetFormat(FormatClause { properties: p.properties()?, ..Default::default() })
    } else if p.eat("SET SERDE") {
        let (serde, properties) = (Some(p.text()?), p.after("WITH SERDEPROPERTIES", Parser::properties)?);
        Alteration::SetFormat(FormatClause { serde, stored_as: None, properties: properties.unwrap_or_default() })
    } else if p.eat("SET FILEFORMAT") {
        let (stored_as, serde) = (Some(file_format(p)?), p.after("SERDE", Parser::text)?);
        Alteration::SetFormat(FormatClause { serde, stored_as, ..Default::default() })
    } else {
        return p.wanted("RENAME, ADD, DROP, CHANGE, REPLACE, SET or UNSET");
    };
    // Partitions have no columns of their own, so a change always reaches them.
    p.eat_any(&["CASCADE", "RESTRICT"]);
    Ok(change)
}

fn comparison(p: &mut Parser) -> Parsed<(Ident, BinaryOperator, Expr)> {
    let column = p.ident()?;
    let operator = match p.token(0) {
        Token::Eq | Token::DoubleEq => BinaryOperator::Eq,
        Token::Neq => BinaryOperator::NotEq,
        Token::Lt => BinaryOperator::Lt,
        Token::LtEq => BinaryOperator::LtEq,
        Token::Gt => BinaryOperator::Gt,
        Token::GtEq => BinaryOperator::GtEq,
        _ => return p.wanted("a comparison"),
    };
    p.advance_token();
    Ok((column, operator, p.parse_expr()?))
}
