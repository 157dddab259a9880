//! The statements of feature SQL: indexes, files, deployments, jobs, streams and `@@` variables.

use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::create::text_from;
use crate::cursor::Cursor;
use crate::error::{Parsed, error_at};
use crate::query::query;
use crate::{Name, Properties, Statement};

/// Options have their names in lower case.
#[derive(Clone, Debug, PartialEq)]
pub enum FeatureStatement {
    /// A query with `INTO OUTFILE` or `CONFIG`.
    Query {
        query: Box<Query>,
        outfile: Option<(String, Properties)>,
        config: Properties,
        requests: Vec<Vec<Expr>>,
    },
    Load {
        path: String,
        table: Name,
        options: Properties,
    },
    /// Its columns are the option `key`.
    CreateIndex {
        name: Ident,
        table: Name,
        options: Properties,
    },
    DropIndex {
        table: Name,
        name: Ident,
    },
    /// `text` is the query as written.
    Deploy {
        name: Name,
        if_not_exists: bool,
        options: Properties,
        text: String,
    },
    DropDeployment {
        name: Name,
        if_exists: bool,
    },
    CheckDeployment(Name),
    Call {
        name: Name,
        row: Vec<Expr>,
    },
    ShowDeployments,
    ShowDeployment(Name),
    ShowJobs {
        of_name_server: bool,
        id: Option<i64>,
    },
    ShowJob(i64),
    ShowJobLog(i64),
    StopJob(i64),
    CreateStream {
        name: Name,
        if_not_exists: bool,
        table: Name,
        options: Properties,
    },
    DropStream {
        name: Name,
        if_exists: bool,
    },
    ShowStreams,
    ShowRejects(Name),
    Set {
        is_global: bool,
        name: String,
        value: String,
    },
    ShowVariables {
        is_global: bool,
        pattern: Option<String>,
    },
}

impl FeatureStatement {
    pub(crate) fn only_reads(&self) -> bool {
        match self {
            Self::Query { outfile, .. } => outfile.is_none(),
            Self::Set { is_global, .. } => !is_global,
            Self::CheckDeployment(_) | Self::Call { .. } | Self::ShowDeployments | Self::ShowDeployment(_) => true,
            Self::ShowJobs { .. } | Self::ShowJob(_) | Self::ShowJobLog(_) => true,
            Self::ShowStreams | Self::ShowRejects(_) | Self::ShowVariables { .. } => true,
            _ => false,
        }
    }
}

impl From<FeatureStatement> for Statement {
    fn from(statement: FeatureStatement) -> Self {
        Self::Feature(Box::new(statement))
    }
}

/// `None` if some other kind of statement comes next.
pub(crate) fn statement(p: &mut Parser, sql: &str) -> Parsed<Option<FeatureStatement>> {
    use FeatureStatement as F;
    Ok(Some(if p.eat("LOAD DATA INFILE") {
        let (path, table) = (p.text()?, p.need("INTO TABLE").and_then(|()| p.name())?);
        let mut options = maybe_options(p)?;
        options.extend(p.after("CONFIG", self::options)?.unwrap_or_default());
        F::Load { path, table, options }
    } else if p.eat("CREATE INDEX") {
        let (name, table) = (p.ident()?, p.need("ON").and_then(|()| p.name())?);
        let (keys, mut options) = (value(p)?, maybe_options(p)?);
        options.insert("key".to_owned(), keys);
        F::CreateIndex { name, table, options }
    } else if p.eat("DROP INDEX") {
        let (place, mut parts) =
            (p.place(), p.object_name()?.0.into_iter().rev().filter_map(|part| part.as_ident().cloned()));
        let (Some(name), Some(table), database, None) = (parts.next(), parts.next(), parts.next(), parts.next()) else {
            return error_at(place, "write DROP INDEX table.index");
        };
        F::DropIndex { table: Name { database, name: table }, name }
    } else if p.eat("DEPLOY") {
        let (if_not_exists, name, options, start) = (p.eat("IF NOT EXISTS"), p.name()?, maybe_options(p)?, p.place());
        query(p)?;
        F::Deploy { name, if_not_exists, options, text: text_from(sql, start) }
    } else if p.eat("DROP DEPLOYMENT") {
        F::DropDeployment { if_exists: p.eat("IF EXISTS"), name: p.name()? }
    } else if p.eat("CHECK DEPLOYMENT") {
        F::CheckDeployment(p.name()?)
    } else if p.eat("CALL") {
        F::Call { name: p.name()?, row: p.bracketed_list(Parser::parse_expr)? }
    } else if p.eat("STOP JOB") {
        F::StopJob(p.number()?)
    } else if p.eat("CREATE STREAM") {
        let (if_not_exists, name) = (p.eat("IF NOT EXISTS"), p.name()?);
        F::CreateStream {
            name,
            if_not_exists,
            table: p.need("INTO TABLE").and_then(|()| p.name())?,
            options: maybe_options(p)?,
        }
    } else if p.eat("DROP STREAM") {
        F::DropStream { if_exists: p.eat("IF EXISTS"), name: p.name()? }
    } else {
        return show(p);
    }))
}

fn show(p: &mut Parser) -> Parsed<Option<FeatureStatement>> {
    use FeatureStatement as F;
    let is_global = p.sees("SHOW GLOBAL");
    Ok(Some(if p.eat("SHOW DEPLOYMENTS") {
        F::ShowDeployments
    } else if p.eat("SHOW DEPLOYMENT") {
        F::ShowDeployment(p.name()?)
    } else if p.eat("SHOW JOBS") {
        let of_name_server = !p.eat("FROM TASKMANAGER") && p.eat("FROM NAMESERVER");
        let id = p.after("LIKE", |p| {
            p.text()?.trim().parse().or_else(|_| error_at(p.place(), "LIKE takes a job's number here"))
        })?;
        F::ShowJobs { of_name_server, id }
    } else if p.eat("SHOW JOB") {
        F::ShowJob(p.number()?)
    } else if p.eat("SHOW JOBLOG") {
        F::ShowJobLog(p.number()?)
    } else if p.eat("SHOW STREAMS") {
        F::ShowStreams
    } else if p.eat("SHOW REJECTS") {
        F::ShowRejects(p.need("IN STREAM").and_then(|()| p.name())?)
    } else if p.eat_any(&["SHOW VARIABLES", "SHOW SESSION VARIABLES", "SHOW GLOBAL VARIABLES"]) {
        F::ShowVariables { is_global, pattern: p.after("LIKE", Parser::text)? }
    } else {
        return Ok(None);
    }))
}

/// What follows `SET`, if it is one of OpenMLDB's variables.
pub(crate) fn assignment(text: &str) -> Option<FeatureStatement> {
    let (name, value) = text.split_once('=')?;
    let name = name.trim().to_lowercase();
    let scopes = [("@@global.", true), ("global ", true), ("@@session.", false), ("session ", false), ("@@", false)];
    let (name, is_global) =
        scopes.iter().find_map(|(prefix, is_global)| Some((name.strip_prefix(prefix)?, *is_global)))?;
    Some(FeatureStatement::Set {
        is_global,
        name: name.trim().to_owned(),
        value: value.trim().trim_matches(['\'', '"']).to_owned(),
    })
}

/// A query, with whatever comes after it.
pub(crate) fn after_query(p: &mut Parser, query: Box<Query>) -> Parsed<Statement> {
    let outfile = p.after("INTO OUTFILE", |p| Ok((p.text()?, maybe_options(p)?)))?;
    if outfile.is_none() && !p.sees("CONFIG") {
        return Ok(Statement::Query(query));
    }
    let (mut config, mut requests) = (Properties::new(), Vec::new());
    let mut setting = |p: &mut Parser| {
        if !p.eat("VALUES") {
            return option(p, &mut config);
        }
        p.need_token(Token::Eq)?;
        let row = |p: &mut Parser| p.bracketed_list(Parser::parse_expr);
        if !p.eat_token(Token::LBracket) {
            return row(p).map(|row| requests.push(row));
        }
        requests.extend(p.list(row)?);
        p.need_token(Token::RBracket)
    };
    p.after("CONFIG", |p| p.bracketed_list(&mut setting))?;
    Ok(FeatureStatement::Query { query, outfile, config, requests }.into())
}

fn maybe_options(p: &mut Parser) -> Parsed<Properties> {
    Ok(p.after("OPTIONS", options)?.unwrap_or_default())
}

pub(crate) fn options(p: &mut Parser) -> Parsed<Properties> {
    let mut options = Properties::new();
    p.bracketed_list(|p| option(p, &mut options))?;
    Ok(options)
}

fn option(p: &mut Parser, options: &mut Properties) -> Parsed<()> {
    let name = p.ident()?;
    let given = p.need_token(Token::Eq).and_then(|()| value(p))?;
    match options.insert(name.value.to_lowercase(), given) {
        Some(_) => error_at(name.span.start, format!("option `{}` is given twice", name.value)),
        None => Ok(()),
    }
}

/// A list's items are joined by commas.
fn value(p: &mut Parser) -> Parsed<String> {
    for (open, close) in [(Token::LParen, Token::RParen), (Token::LBracket, Token::RBracket)] {
        if p.eat_token(open) {
            let items = if *p.token(0) == close { Vec::new() } else { p.list(value)? };
            return p.need_token(close).map(|()| items.join(","));
        }
    }
    match p.token(0) {
        Token::Word(_) => Ok(p.ident()?.value),
        Token::Number(..) => Ok(p.next_token().to_string()),
        _ => p.text().or_else(|_| p.wanted("a value")),
    }
}
