//! Queries: WITH, set operations, SELECT and the clauses after it.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::*;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::{Parsed, error_at};
use crate::from::{alias, from, lateral_views, table_alias};

const MAX_BRANCHES: usize = 5000;

pub(crate) fn starts_query(p: &Parser, ahead: usize) -> bool {
    ["SELECT", "WITH", "FROM", "VALUES"].iter().any(|word| p.is_word(ahead, word))
}

pub(crate) fn query(p: &mut Parser) -> Parsed<Box<Query>> {
    let with = with(p)?;
    query_after(p, with, None)
}

/// `shared` is a FROM clause that came before the SELECT.
pub(crate) fn query_after(
    p: &mut Parser,
    with: Option<With>,
    shared: Option<Vec<TableWithJoins>>,
) -> Parsed<Box<Query>> {
    let first = match shared {
        Some(from) => SetExpr::Select(select(p, Some(from))?),
        None => term(p)?,
    };
    let mut query = bare(with, set_operations(p, first)?);
    ordering(p, &mut query)?;
    limit(p, &mut query)?;
    Ok(query)
}

pub(crate) fn bare(with: Option<With>, body: SetExpr) -> Box<Query> {
    Box::new(Query {
        with,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    })
}

pub(crate) fn with(p: &mut Parser) -> Parsed<Option<With>> {
    p.refuse(&["WITH RECURSIVE"])?;
    let cte = |p: &mut Parser| {
        let name = p.ident()?;
        let columns = if *p.token(0) == Token::LParen && !starts_query(p, 1) { p.idents()? } else { Vec::new() };
        p.eat("AS");
        let (alias, query) = (table_alias(name, columns), p.bracketed(query)?);
        Ok(Cte { alias, query, from: None, materialized: None, closing_paren_token: AttachedToken::empty() })
    };
    let ctes = p.after("WITH", |p| p.list(cte))?;
    Ok(ctes.map(|cte_tables| With { with_token: AttachedToken::empty(), recursive: false, cte_tables }))
}

/// As in Hive, all set operators bind equally, from the left.
fn set_operations(p: &mut Parser, mut body: SetExpr) -> Parsed<SetExpr> {
    use SetOperator::{Except, Intersect, Union};
    for _ in 0..MAX_BRANCHES {
        let operators = [("UNION", Union), ("INTERSECT", Intersect), ("EXCEPT", Except), ("MINUS", Except)];
        let Some((_, op)) = operators.into_iter().find(|(word, _)| p.eat(word)) else { return Ok(body) };
        let set_quantifier =
            if !p.eat("DISTINCT") && p.eat("ALL") { SetQuantifier::All } else { SetQuantifier::Distinct };
        body = SetExpr::SetOperation { left: Box::new(body), op, set_quantifier, right: Box::new(term(p)?) };
    }
    error_at(p.place(), format!("a query may have at most {MAX_BRANCHES} set operations"))
}

fn term(p: &mut Parser) -> Parsed<SetExpr> {
    if *p.token(0) == Token::LParen {
        Ok(SetExpr::Query(p.bracketed(query)?))
    } else if p.sees("VALUES") {
        values(p)
    } else {
        let from = p.after("FROM", from)?;
        Ok(SetExpr::Select(select(p, from)?))
    }
}

pub(crate) fn values(p: &mut Parser) -> Parsed<SetExpr> {
    p.need("VALUES")?;
    let row = |p: &mut Parser| {
        let opening_token = AttachedToken(p.peek_token());
        let content =
            if *p.token(0) == Token::LParen { p.bracketed_list(Parser::parse_expr)? } else { vec![p.parse_expr()?] };
        Ok(Parens { opening_token, content, closing_token: AttachedToken::empty() })
    };
    Ok(SetExpr::Values(Values { explicit_row: false, value_keyword: false, rows: p.list(row)? }))
}

fn select(p: &mut Parser, shared: Option<Vec<TableWithJoins>>) -> Parsed<Box<Select>> {
    let select_token = AttachedToken(p.peek_token());
    p.need("SELECT")?;
    if p.sees("TRANSFORM") && *p.token(1) == Token::LParen {
        return error_at(p.place(), "TRANSFORM, which runs a script on each row, is not supported");
    }
    p.refuse(&["DISTINCT ON"])?;
    let distinct = (!p.eat("ALL") && p.eat("DISTINCT")).then_some(Distinct::Distinct);
    let mut projection = vec![select_item(p)?];
    while p.eat_token(Token::Comma) && !p.sees("FROM") {
        projection.push(select_item(p)?);
    }
    if !p.sees("INTO OUTFILE") {
        p.refuse(&["INTO"])?;
    }
    let from = match shared {
        Some(mut shared) => {
            if let Some(last) = shared.last_mut() {
                lateral_views(p, &mut last.joins)?;
            }
            shared
        }
        None => p.after("FROM", from)?.unwrap_or_default(),
    };
    Ok(Box::new(Select {
        select_token,
        distinct,
        projection,
        from,
        selection: p.after("WHERE", Parser::parse_expr)?,
        group_by: group_by(p)?,
        having: p.after("HAVING", Parser::parse_expr)?,
        named_window: p.after("WINDOW", |p| p.list(named_window))?.unwrap_or_default(),
        qualify: p.after("QUALIFY", Parser::parse_expr)?,
        optimizer_hints: Vec::new(),
        select_modifiers: None,
        top: None,
        top_before_distinct: false,
        exclude: None,
        into: None,
        lateral_views: Vec::new(),
        prewhere: None,
        connect_by: Vec::new(),
        cluster_by: Vec::new(),
        distribute_by: Vec::new(),
        sort_by: Vec::new(),
        window_before_qualify: true,
        value_table_mode: None,
        flavor: SelectFlavor::Standard,
    }))
}

fn select_item(p: &mut Parser) -> Parsed<SelectItem> {
    let options = |p: &mut Parser, wildcard_token| -> Parsed<_> {
        let is_except = p.sees("EXCEPT") && *p.token(1) == Token::LParen && !starts_query(p, 2);
        let left_out = if is_except { p.after("EXCEPT", Parser::idents)? } else { None };
        let opt_except =
            left_out.map(|mut names| ExceptSelectItem { first_element: names.remove(0), additional_elements: names });
        Ok(WildcardAdditionalOptions { wildcard_token, opt_except, ..Default::default() })
    };
    Ok(match p.parse_wildcard_expr()? {
        Expr::Wildcard(token) => SelectItem::Wildcard(options(p, token)?),
        Expr::QualifiedWildcard(table, token) => {
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options(p, token)?)
        }
        expr if p.sees("AS") && *p.token(1) == Token::LParen => {
            SelectItem::ExprWithAliases { expr, aliases: p.need("AS").and_then(|()| p.idents())? }
        }
        expr => match alias(p)? {
            Some(alias) => SelectItem::ExprWithAlias { expr, alias },
            None => SelectItem::UnnamedExpr(expr),
        },
    })
}

fn named_window(p: &mut Parser) -> Parsed<NamedWindowDefinition> {
    let name = p.ident()?;
    p.need("AS")?;
    Ok(NamedWindowDefinition(
        name,
        match *p.token(0) == Token::LParen {
            true => NamedWindowExpr::WindowSpec(p.bracketed(crate::window::window)?),
            false => NamedWindowExpr::NamedWindow(p.ident()?),
        },
    ))
}

fn group_by(p: &mut Parser) -> Parsed<GroupByExpr> {
    if p.eat("GROUP BY ALL") {
        return Ok(GroupByExpr::All(Vec::new()));
    }
    let Some(keys) = p.after("GROUP BY", |p| p.list(grouping_item))? else {
        return Ok(GroupByExpr::Expressions(Vec::new(), Vec::new()));
    };
    let modifier = if p.eat("WITH ROLLUP") {
        Some(GroupByWithModifier::Rollup)
    } else if p.eat("WITH CUBE") {
        Some(GroupByWithModifier::Cube)
    } else {
        p.sees("GROUPING SETS").then(|| grouping_item(p).map(GroupByWithModifier::GroupingSets)).transpose()?
    };
    Ok(GroupByExpr::Expressions(keys, modifier.into_iter().collect()))
}

fn grouping_item(p: &mut Parser) -> Parsed<Expr> {
    let is_empty_set = |p: &mut Parser| p.consume_tokens(&[Token::LParen, Token::RParen]);
    let sets =
        |p: &mut Parser| p.bracketed_list(|p| Ok(if is_empty_set(p) { Vec::new() } else { vec![p.parse_expr()?] }));
    let is_call = *p.token(1) == Token::LParen;
    if p.eat("GROUPING SETS") {
        sets(p).map(Expr::GroupingSets)
    } else if is_call && p.eat("ROLLUP") {
        sets(p).map(Expr::Rollup)
    } else if is_call && p.eat("CUBE") {
        sets(p).map(Expr::Cube)
    } else if is_empty_set(p) {
        Ok(Expr::GroupingSets(vec![Vec::new()]))
    } else {
        p.parse_expr()
    }
}

fn sort_keys(p: &mut Parser) -> Parsed<Vec<OrderByExpr>> {
    p.list(Parser::parse_order_by_expr)
}

fn ordering(p: &mut Parser, query: &mut Query) -> Parsed<()> {
    let exprs = |p: &mut Parser| p.list(Parser::parse_expr);
    let mut order_by = p.after("ORDER BY", sort_keys)?;
    let cluster_by = p.after("CLUSTER BY", exprs)?.unwrap_or_default();
    let distribute_by = p.after("DISTRIBUTE BY", exprs)?.unwrap_or_default();
    let sort_by = p.after("SORT BY", sort_keys)?.unwrap_or_default();
    if order_by.is_none() {
        order_by = p.after("ORDER BY", sort_keys)?;
    }
    if let SetExpr::Select(select) = &mut *query.body {
        (select.cluster_by, select.distribute_by, select.sort_by) = (cluster_by, distribute_by, sort_by);
    } else if order_by.is_none() {
        let ascending = |expr| OrderByExpr { expr, options: OrderByOptions::default(), with_fill: None };
        order_by = Some(cluster_by.into_iter().map(ascending).chain(sort_by).collect());
    }
    let keys = order_by.filter(|keys| !keys.is_empty());
    query.order_by = keys.map(|keys| OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None });
    Ok(())
}

fn limit(p: &mut Parser, query: &mut Query) -> Parsed<()> {
    let mut limit = if p.eat("LIMIT ALL") { None } else { p.after("LIMIT", Parser::parse_expr)? };
    let offset = match limit.is_some() && p.eat_token(Token::Comma) {
        true => limit.replace(p.parse_expr()?),
        false => p.after("OFFSET", Parser::parse_expr)?,
    };
    if limit.is_some() || offset.is_some() {
        let offset = offset.map(|value| Offset { value, rows: OffsetRows::None });
        query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    }
    p.refuse(&["FETCH FIRST", "FETCH NEXT"])
}
