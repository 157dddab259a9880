//! One statement, told by its first word.

use lakemill_types::{SqlType, did_you_mean};
use sqlparser::ast::Query;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::dialect::Lakemill;
use crate::error::{Parsed, error_at};
use crate::script::first_word;
use crate::tokens::{MAX_NESTING, check_length, tokenize};
use crate::{Error, Statement, alter, create, data_type, modify, query, show};

#[rustfmt::skip]
const FIRST_WORDS: &[&str] = &[
    "SELECT", "WITH", "FROM", "VALUES", "INSERT", "UPDATE", "DELETE", "MERGE", "LOAD", "TRUNCATE", "CREATE", "ALTER",
    "DROP", "UNDROP", "REFRESH", "MSCK", "ANALYZE", "OPTIMIZE", "VACUUM", "USE", "SET", "RESET", "SHOW", "DESCRIBE",
    "EXPLAIN", "SOURCE", "QUIT", "DEPLOY", "CALL", "CHECK", "STOP",
];

#[rustfmt::skip]
const OTHER_WORDS: &[&str] = &[
    "BETWEEN", "CASE", "COLUMNS", "COMMENT", "DATABASE", "DATABASES", "DELIMITED", "DISTINCT", "EXISTS", "EXTERNAL",
    "FIELDS", "FORMAT", "FORMATTED", "FUNCTIONS", "GROUP", "HAVING", "HISTORY", "INTERVAL", "JOIN", "LATERAL", "LIMIT",
    "LOCATION", "MATERIALIZED", "ORDER", "OVERWRITE", "PARTITION", "PARTITIONED", "PARTITIONS", "STORED", "TABLE",
    "TABLES", "TBLPROPERTIES", "TEMPORARY", "TERMINATED", "UNION", "VIEW", "WHERE",
];

/// The words that a shell offers to complete.
pub fn keywords() -> impl Iterator<Item = &'static str> {
    FIRST_WORDS.iter().chain(OTHER_WORDS).copied()
}

pub fn parse(sql: &str) -> Result<Statement, Error> {
    match command(sql.trim()) {
        Some(command) => Ok(command),
        None => whole(sql, |p| statement(p, sql)),
    }
}

pub fn parse_query(sql: &str) -> Result<Box<Query>, Error> {
    whole(sql, query::query)
}

pub fn parse_expression(sql: &str) -> Result<sqlparser::ast::Expr, Error> {
    whole(sql, |p| p.parse_expr())
}

pub fn parse_type(text: &str) -> Result<SqlType, Error> {
    whole(text, data_type::data_type)
}

fn whole<T>(text: &str, read: impl FnOnce(&mut Parser) -> Parsed<T>) -> Result<T, Error> {
    check_length(text)?;
    let parsed = tokenize(text).and_then(|tokens| {
        let mut p = Parser::new(&Lakemill).with_recursion_limit(MAX_NESTING * 4).with_tokens_with_locations(tokens);
        let value = read(&mut p)?;
        if *p.token(0) == Token::EOF { Ok(value) } else { p.wanted("the end of the statement") }
    });
    parsed.map_err(|error| Error::within(text, error))
}

/// The commands of Hive's command line, whose arguments are not SQL.
fn command(text: &str) -> Option<Statement> {
    if let Some(line) = text.strip_prefix('!') {
        return Some(Statement::Shell(line.trim().to_owned()));
    }
    let (word, rest) = first_word(text);
    let unquoted = |word: &str| word.trim_matches(['\'', '"']).to_owned();
    let (rest, words) = (rest.trim(), || rest.split_whitespace().map(unquoted));
    Some(match word.as_str() {
        "quit" | "exit" if rest.is_empty() => Statement::Quit,
        "dfs" => Statement::Dfs(words().collect()),
        "source" => Statement::Source(unquoted(rest)),
        "reset" => Statement::Reset(words().collect()),
        "add" => Statement::AddResource { kind: words().next()?.to_uppercase(), paths: words().skip(1).collect() },
        "set" if words().take(2).map(|word| word.to_lowercase()).eq(["time", "zone"]) => {
            Statement::SetTimeZone(words().nth(2).filter(|zone| !zone.eq_ignore_ascii_case("local")))
        }
        "set" if let Some(assignment) = crate::feature::assignment(rest) => assignment.into(),
        "set" => match rest.split_once('=') {
            Some((key, value)) => {
                Statement::Set { key: Some(key.trim().to_owned()), value: Some(value.trim().to_owned()) }
            }
            None => {
                Statement::Set { key: Some(rest.to_owned()).filter(|key| !key.is_empty() && key != "-v"), value: None }
            }
        },
        _ => return None,
    })
}

fn statement(p: &mut Parser, sql: &str) -> Parsed<Statement> {
    if query::starts_query(p, 0) || p.sees("INSERT") || *p.token(0) == Token::LParen {
        return modify::query_or_insert(p);
    }
    if let Some(statement) = crate::feature::statement(p, sql)? {
        return Ok(statement.into());
    }
    p.refuse(&[
        "GRANT", "REVOKE", "EXPORT", "IMPORT", "LOCK", "UNLOCK", "BEGIN", "START", "COMMIT", "ROLLBACK", "CACHE",
    ])?;
    let word = p.ident().or_else(|_| p.wanted("a statement"))?;
    Ok(match word.value.to_uppercase().as_str() {
        "CREATE" => create::create(p, sql)?,
        "DROP" => create::drop(p)?,
        "ALTER" => alter::alter(p, sql)?,
        "UPDATE" => modify::update(p)?,
        "DELETE" => modify::delete(p)?,
        "MERGE" => modify::merge(p)?,
        "LOAD" => modify::load(p)?,
        "SHOW" => Statement::Show(show::show(p)?),
        "DESC" | "DESCRIBE" => Statement::Show(show::describe(p)?),
        "CHECK" => return p.wanted("DEPLOYMENT"),
        "STOP" => return p.wanted("JOB"),
        "USE" => Statement::Use(p.ident()?),
        "TRUNCATE" => Statement::Truncate { table: table_name(p)?, partition: p.partition()? },
        "UNDROP" => Statement::Undrop(table_name(p)?),
        "OPTIMIZE" => Statement::Compact { table: table_name(p)?, partition: p.partition()? },
        "VACUUM" => {
            let hours = |p: &mut Parser| p.number().and_then(|hours| p.need("HOURS").map(|()| hours));
            Statement::Vacuum { table: table_name(p)?, retain_hours: p.after("RETAIN", hours)? }
        }
        "REFRESH" if p.eat_any(&["MATERIALIZED VIEW", "VIEW"]) => Statement::Refresh(p.name()?),
        "REFRESH" => Statement::Analyze(table_name(p)?),
        "ANALYZE" => analyze(p)?,
        "MSCK" => repair(p.eat("REPAIR"), p)?,
        "REPAIR" => repair(true, p)?,
        "EXPLAIN" => {
            let (analyze, verbose) = (p.eat("ANALYZE"), p.eat_any(&["VERBOSE", "EXTENDED", "FORMATTED"]));
            if p.sees("EXPLAIN") {
                return p.wanted("a query");
            }
            Statement::Explain { analyze, verbose, statement: Box::new(statement(p, sql)?) }
        }
        _ => {
            return error_at(
                word.span.start,
                format!("unknown statement `{word}`{}", did_you_mean(&word.value, FIRST_WORDS)),
            );
        }
    })
}

fn table_name(p: &mut Parser) -> Parsed<crate::Name> {
    p.eat("TABLE");
    p.name()
}

fn analyze(p: &mut Parser) -> Parsed<Statement> {
    let table = table_name(p)?;
    p.partition()?;
    p.need("COMPUTE STATISTICS")?;
    if p.eat_any(&["FOR COLUMNS", "FOR ALL COLUMNS"]) && *p.token(0) != Token::EOF {
        p.list(Parser::ident)?;
    }
    p.eat("NOSCAN");
    Ok(Statement::Analyze(table))
}

fn repair(repairs: bool, p: &mut Parser) -> Parsed<Statement> {
    let table = table_name(p)?;
    let modes = [("ADD PARTITIONS", true, false), ("DROP PARTITIONS", false, true), ("SYNC PARTITIONS", true, true)];
    let (_, add, drop) = modes.into_iter().find(|(words, ..)| p.eat(words)).unwrap_or(modes[0]);
    Ok(Statement::Repair { table, add: add && repairs, drop: drop && repairs })
}
