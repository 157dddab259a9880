//! SHOW and DESCRIBE.

use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::Parsed;
use crate::{RelationKind, Show};

fn pattern(p: &mut Parser) -> Parsed<Option<String>> {
    p.eat("LIKE");
    match p.token(0) {
        Token::EOF => Ok(None),
        Token::Word(_) => Ok(Some(p.ident()?.value)),
        _ => p.text().map(Some),
    }
}

fn database(p: &mut Parser) -> Parsed<Option<Ident>> {
    p.eat_any(&["IN", "FROM"]).then(|| p.ident()).transpose()
}

pub(crate) fn show(p: &mut Parser) -> Parsed<Show> {
    let listings = [
        ("TABLES", None),
        ("VIEWS", Some(RelationKind::View)),
        ("MATERIALIZED VIEWS", Some(RelationKind::MaterializedView)),
    ];
    Ok(if let Some((_, kind)) = listings.into_iter().find(|(words, _)| p.eat(words)) {
        Show::Tables { kind, database: database(p)?, pattern: pattern(p)? }
    } else if p.eat_any(&["DATABASES", "SCHEMAS"]) {
        Show::Databases { pattern: pattern(p)? }
    } else if p.eat_any(&["COLUMNS IN", "COLUMNS FROM"]) {
        let mut table = p.name()?;
        table.database = database(p)?.or(table.database);
        Show::Columns(table)
    } else if p.eat("PARTITIONS") {
        Show::Partitions { table: p.name()?, partition: p.partition()? }
    } else if p.eat_any(&["CREATE TABLE", "CREATE VIEW", "CREATE MATERIALIZED VIEW"]) {
        Show::CreateTable(p.name()?)
    } else if p.eat("TBLPROPERTIES") {
        Show::Properties {
            table: p.name()?,
            key: (*p.token(0) == Token::LParen).then(|| p.bracketed(Parser::text)).transpose()?,
        }
    } else if p.eat("FUNCTIONS") {
        Show::Functions { pattern: pattern(p)? }
    } else {
        return p.wanted(
            "DATABASES, TABLES, VIEWS, COLUMNS IN, PARTITIONS, CREATE TABLE, TBLPROPERTIES, FUNCTIONS, JOBS, \
             DEPLOYMENTS, STREAMS or VARIABLES",
        );
    })
}

pub(crate) fn describe(p: &mut Parser) -> Parsed<Show> {
    // Each of these words may also be the table's name.
    let modifier = |p: &mut Parser, words| matches!(p.token(1), Token::Word(_)) && p.eat_any(words);
    Ok(if modifier(p, &["DATABASE", "SCHEMA"]) {
        modifier(p, &["EXTENDED"]);
        Show::Database(p.ident()?)
    } else if modifier(p, &["FUNCTION"]) {
        modifier(p, &["EXTENDED"]);
        Show::Function(p.name()?)
    } else if modifier(p, &["HISTORY"]) {
        Show::History(p.name()?)
    } else {
        modifier(p, &["TABLE"]);
        Show::Table {
            detailed: modifier(p, &["FORMATTED", "EXTENDED"]),
            table: p.name()?,
            partition: p.partition()?,
            column: matches!(p.token(0), Token::Word(_)).then(|| p.ident()).transpose()?,
        }
    })
}
