//! CREATE and DROP.

use lakemill_types::Column;
use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token};

use crate::cursor::Cursor;
use crate::data_type::column;
use crate::error::{Parsed, error_at};
use crate::feature::options;
use crate::query::{query, starts_query};
use crate::{Buckets, CreateTable, CreateView, FormatClause, Name, Properties, RelationKind, Statement, TableBody};

const DELIMITERS: &[(&str, &str)] = &[
    ("FIELDS TERMINATED BY", "field.delim"),
    ("ESCAPED BY", "escape.delim"),
    ("COLLECTION ITEMS TERMINATED BY", "collection.delim"),
    ("MAP KEYS TERMINATED BY", "mapkey.delim"),
    ("LINES TERMINATED BY", "line.delim"),
    ("NULL DEFINED AS", "serialization.null.format"),
];

/// How OpenMLDB places a table in its cluster, which changes no result.
const PLACEMENT_OPTIONS: &[&str] = &["partitionnum", "replicanum", "distribution", "storage_mode", "compress_type"];

pub(crate) fn create(p: &mut Parser, sql: &str) -> Parsed<Statement> {
    let or_replace = p.eat("OR REPLACE");
    let temporary = p.eat_any(&["TEMPORARY", "TEMP"]);
    if !or_replace && !temporary && p.eat_any(&["DATABASE", "SCHEMA"]) {
        return database(p);
    }
    if p.eat("FUNCTION") {
        let (if_not_exists, name) = (p.eat("IF NOT EXISTS"), p.name()?);
        let class = p.need("AS").and_then(|()| p.text())?;
        let resources = p.after("USING", |p| p.list(|p| p.ident().and_then(|_| p.text())))?.unwrap_or_default();
        return Ok(Statement::CreateFunction { name, temporary, or_replace, if_not_exists, class, resources });
    }
    let materialized = p.eat("MATERIALIZED VIEW");
    if materialized || p.eat("VIEW") {
        let (if_not_exists, name) = (p.eat("IF NOT EXISTS"), p.name()?);
        let view = CreateView { materialized, temporary, or_replace, if_not_exists, ..view(p, name, sql)? };
        return Ok(Statement::CreateView(Box::new(view)));
    }
    p.refuse(&["MACRO", "ROLE"])?;
    let external = !p.eat_any(&["TRANSACTIONAL", "MANAGED"]) && p.eat("EXTERNAL");
    if !p.eat("TABLE") {
        return p.wanted("TABLE, VIEW, DATABASE or FUNCTION");
    }
    Ok(Statement::CreateTable(Box::new(CreateTable { or_replace, temporary, external, ..table(p)? })))
}

fn database(p: &mut Parser) -> Parsed<Statement> {
    Ok(Statement::CreateDatabase {
        if_not_exists: p.eat("IF NOT EXISTS"),
        name: p.ident()?,
        comment: p.after("COMMENT", Parser::text)?,
        location: p.after("LOCATION", Parser::text)?,
        properties: p.after("WITH DBPROPERTIES", Parser::properties)?.unwrap_or_default(),
    })
}

/// What follows the name of a view that replaces any other.
pub(crate) fn view(p: &mut Parser, name: Name, sql: &str) -> Parsed<CreateView> {
    let column = |p: &mut Parser| Ok((p.ident()?, p.after("COMMENT", Parser::text)?));
    let columns = if *p.token(0) == Token::LParen { p.bracketed_list(column)? } else { Vec::new() };
    p.eat("DISABLE REWRITE");
    let comment = p.after("COMMENT", Parser::text)?;
    p.refuse(&["PARTITIONED ON", "PARTITIONED BY", "LOCATION"])?;
    // Whatever it declares, a materialized view is stored as Delta.
    format_clause(p)?;
    let properties = p.after("TBLPROPERTIES", Parser::properties)?.unwrap_or_default();
    p.need("AS")?;
    let (start, query) = (p.place(), query(p)?);
    let text = text_from(sql, start);
    Ok(CreateView {
        name,
        materialized: false,
        temporary: false,
        or_replace: true,
        if_not_exists: false,
        columns,
        comment,
        properties,
        query,
        text,
    })
}

pub(crate) fn text_from(sql: &str, start: Location) -> String {
    let lines = sql.split_inclusive('\n').skip(start.line as usize - 1);
    lines.flat_map(str::chars).skip(start.column as usize - 1).collect()
}

fn table(p: &mut Parser) -> Parsed<CreateTable> {
    let (if_not_exists, name) = (p.eat("IF NOT EXISTS"), p.name()?);
    let like = match p.sees("LIKE PARQUET") && matches!(p.token(2), Token::SingleQuotedString(_)) {
        true => p.after("LIKE PARQUET", Parser::text)?.map(TableBody::LikeParquet),
        false => p.after("LIKE", Parser::name)?.map(TableBody::Like),
    };
    let (has_columns, mut indexes) =
        (like.is_none() && *p.token(0) == Token::LParen && !starts_query(p, 1), Vec::new());
    let element = |p: &mut Parser| match *p.token(1) == Token::LParen && p.eat("INDEX") {
        true => options(p).map(|index| indexes.push(index)).map(|()| None),
        false => column_or_key(p),
    };
    let mut columns = if has_columns { p.bracketed_list(element)?.into_iter().flatten().collect() } else { Vec::new() };
    let (mut comment, mut buckets, mut location, mut properties) = (None, None, None, Properties::new());
    let (mut format, mut partitioned_by) = (FormatClause::default(), Vec::new());
    // Hive fixes the order of these, and Spark does not.
    loop {
        p.refuse(&["SKEWED BY", "STORED BY"])?;
        if p.eat("COMMENT") {
            comment = Some(p.text()?);
        } else if p.eat("PARTITIONED BY") {
            partitioned_by = p.bracketed_list(partition_column)?;
        } else if p.eat("CLUSTERED BY") {
            buckets = Some(clustering(p)?);
        } else if p.eat("LOCATION") {
            location = Some(p.text()?);
        } else if p.eat("TBLPROPERTIES") {
            properties.extend(p.properties()?);
        } else if p.eat("OPTIONS") {
            let place = p.place();
            if let Some(other) = options(p)?.keys().find(|name| !PLACEMENT_OPTIONS.contains(&name.as_str())) {
                return error_at(place, format!("the table option `{other}` is not supported"));
            }
        } else if !format_part(p, &mut format)? {
            break;
        }
    }
    let place = p.place();
    let body = if let Some(other) = like {
        if !partitioned_by.is_empty() {
            return error_at(place, "CREATE TABLE … LIKE takes its partitions from the other table");
        }
        other
    } else if has_columns {
        if p.sees("AS") {
            return error_at(place, "CREATE TABLE … AS takes its columns from the query, and cannot list them");
        }
        let mut typed = Vec::new();
        for (name, column) in partitioned_by {
            let listed = columns.iter().position(|column| lakemill_types::same_name(&column.name, &name.value));
            match column.or_else(|| Some(columns.remove(listed?))) {
                Some(column) => typed.push(column),
                None => return error_at(name.span.start, format!("partition column `{}` needs a type", name.value)),
            }
        }
        TableBody::Columns { columns, partitioned_by: typed }
    } else {
        if !p.eat("AS") && !starts_query(p, 0) && *p.token(0) != Token::LParen {
            return p.wanted("a list of columns, LIKE or AS");
        }
        if let Some((name, _)) = partitioned_by.iter().find(|(_, column)| column.is_some()) {
            return error_at(name.span.start, "with AS, PARTITIONED BY names columns of the query and gives no types");
        }
        TableBody::Query {
            query: query(p)?,
            partitioned_by: partitioned_by.into_iter().map(|(name, _)| name).collect(),
        }
    };
    Ok(CreateTable {
        name,
        or_replace: false,
        if_not_exists,
        external: false,
        temporary: false,
        body,
        comment,
        buckets,
        indexes,
        format,
        location,
        properties,
    })
}

/// Hive's keys are notes that nothing enforces, and must say so with DISABLE.
fn column_or_key(p: &mut Parser) -> Parsed<Option<Column>> {
    if !p.sees_any(&["CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY"]) {
        return column(p).map(Some);
    }
    p.after("CONSTRAINT", Parser::ident)?;
    if !p.eat_any(&["PRIMARY KEY", "FOREIGN KEY", "UNIQUE"]) {
        return p.wanted("PRIMARY KEY, FOREIGN KEY or UNIQUE");
    }
    p.idents()?;
    p.after("REFERENCES", |p| p.name().and_then(|_| p.idents()))?;
    if !p.eat("DISABLE") {
        return error_at(p.place(), "an enforced key is not supported; add DISABLE NOVALIDATE");
    }
    p.eat("NOVALIDATE");
    p.eat_any(&["RELY", "NORELY"]);
    Ok(None)
}

/// Hive defines the column here; Spark may only name it.
fn partition_column(p: &mut Parser) -> Parsed<(Ident, Option<Column>)> {
    let name = p.ident()?;
    if matches!(p.token(0), Token::Comma | Token::RParen) {
        return Ok((name, None));
    }
    p.prev_token();
    Ok((name, Some(column(p)?)))
}

fn clustering(p: &mut Parser) -> Parsed<Buckets> {
    let columns = p.idents()?;
    let key = |p: &mut Parser| Ok((p.ident()?, p.eat("ASC") || !p.eat("DESC")));
    let sorted_by = p.after("SORTED BY", |p| p.bracketed_list(key))?.unwrap_or_default();
    let count = p.need("INTO").and_then(|()| p.number())?;
    p.need("BUCKETS").map(|()| Buckets { columns, sorted_by, count })
}

pub(crate) fn format_clause(p: &mut Parser) -> Parsed<FormatClause> {
    let mut format = FormatClause::default();
    while format_part(p, &mut format)? {}
    Ok(format)
}

fn format_part(p: &mut Parser, format: &mut FormatClause) -> Parsed<bool> {
    if p.eat("ROW FORMAT DELIMITED") {
        while let Some((_, key)) = DELIMITERS.iter().find(|(words, _)| p.eat(words)) {
            format.properties.insert((*key).to_owned(), p.text()?);
        }
    } else if p.eat("ROW FORMAT") {
        format.serde = Some(p.need("SERDE").and_then(|()| p.text())?);
    } else if p.eat("WITH SERDEPROPERTIES") {
        format.properties.extend(p.properties()?);
    } else if p.eat_any(&["STORED AS", "USING"]) {
        format.stored_as = Some(file_format(p)?);
    } else {
        return Ok(false);
    }
    Ok(true)
}

pub(crate) fn file_format(p: &mut Parser) -> Parsed<String> {
    match p.after("INPUTFORMAT", Parser::text)? {
        Some(class) => p.need("OUTPUTFORMAT").and_then(|()| p.text()).map(|_| class),
        None => Ok(p.ident()?.value.to_lowercase()),
    }
}

pub(crate) fn drop(p: &mut Parser) -> Parsed<Statement> {
    if p.eat_any(&["DATABASE", "SCHEMA"]) {
        let (if_exists, name) = (p.eat("IF EXISTS"), p.ident()?);
        return Ok(Statement::DropDatabase { name, if_exists, cascade: !p.eat("RESTRICT") && p.eat("CASCADE") });
    }
    let temporary = p.eat("TEMPORARY FUNCTION");
    if temporary || p.eat("FUNCTION") {
        return Ok(Statement::DropFunction { temporary, if_exists: p.eat("IF EXISTS"), name: p.name()? });
    }
    let Some(kind) = relation_kind(p) else { return p.wanted("TABLE, VIEW, DATABASE or FUNCTION") };
    Ok(Statement::Drop { kind, if_exists: p.eat("IF EXISTS"), name: p.name()?, purge: p.eat("PURGE") })
}

pub(crate) fn relation_kind(p: &mut Parser) -> Option<RelationKind> {
    let kinds = [
        ("TABLE", RelationKind::Table),
        ("VIEW", RelationKind::View),
        ("MATERIALIZED VIEW", RelationKind::MaterializedView),
    ];
    kinds.into_iter().find(|(words, _)| p.eat(words)).map(|(_, kind)| kind)
}
