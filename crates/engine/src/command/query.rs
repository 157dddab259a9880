//! Queries and EXPLAIN.

use futures::TryStreamExt;
use lakemill_syntax::ast::Query;
use lakemill_syntax::{CreateTable, Statement, TableBody};

use super::{Outcome, Rows};
use crate::bind::Binder;
use crate::error::{Result, fail};
use crate::exec::Prepared;
use crate::work::Work;

pub(super) async fn query(work: &Work, query: &Query, output: &mut dyn crate::Output) -> Result<Outcome> {
    let mut binder = Binder::in_mode(work)?;
    let rows = binder.query(query)?;
    if binder.reads_online_rows && !binder.tables.is_empty() && work.variable("execute_mode")? == "request" {
        fail!("in request mode a query needs its request's row: add CONFIG (values = (…))");
    }
    // A script may check its data with `assert_true`, which has to run though nobody reads its rows.
    let asserts = || ["assert_true", "raise_error"].iter().any(|name| rows.plan.to_string().contains(name));
    if !output.wants_rows() && !asserts() {
        return Ok(Outcome::Done);
    }
    let (columns, tables) = (rows.columns(), rows.fields.iter().map(|field| field.table.clone()).collect());
    let batches = match binder.reads_online_rows {
        true => super::feature::preview(work, rows, output).await?,
        false => Prepared::for_reading(work, rows.plan).await?.stream()?,
    };
    Ok(Rows { columns, tables, padded: false, batches }.into())
}

pub(super) async fn explain(work: &Work, statement: &Statement, analyze: bool, verbose: bool) -> Result<Rows> {
    let queries = match statement {
        Statement::Query(query) => vec![query],
        Statement::Insert(inserts) => inserts.iter().map(|insert| &insert.query).collect(),
        Statement::CreateView(view) => vec![&view.query],
        Statement::CreateTable(table) if let CreateTable { body: TableBody::Query { query, .. }, .. } = &**table => {
            vec![query]
        }
        _ => fail!("EXPLAIN takes a query, an INSERT, or a CREATE … AS"),
    };
    let mut text = String::new();
    for query in queries {
        let plan = Binder::in_mode(work)?.query(query)?.plan;
        let prepared = Prepared::new(work, plan).await?;
        if analyze {
            prepared.stream()?.try_for_each(async |_| Ok(())).await?;
        }
        if verbose {
            text += &format!("{}\n\n", prepared.logical_text());
        }
        text += &prepared.physical_text(analyze);
    }
    Ok(plan_rows(&text))
}

pub(super) fn plan_rows(text: &str) -> Rows {
    Rows::of_lines("plan", text.lines().map(str::to_owned))
}
