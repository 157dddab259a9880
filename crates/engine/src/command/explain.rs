//! EXPLAIN.

use futures::TryStreamExt;
use lakemill_metastore::Table;
use lakemill_syntax::{CreateTable, Insert, InsertTarget, Statement, TableBody};

use super::{Destination, Rows, by_own_columns, create, insert, unregistered, view};
use crate::bind::Binder;
use crate::error::{Result, fail};
use crate::exec::Prepared;
use crate::work::Work;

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
    let mut text = reuse(work, statement).await?;
    for query in queries {
        let plan = Binder::in_mode(work)?.query(query)?.plan;
        let prepared = Prepared::new(work, plan).await?;
        if analyze {
            prepared.stream()?.try_for_each(async |_| Ok(())).await?;
        }
        text.extend(prepared.whereabouts().map(|line| line + "\n"));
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

/// A line for each table whose rows the statement would replace.
async fn reuse(work: &Work, statement: &Statement) -> Result<String> {
    let mut targets = Vec::new();
    let mut add_new = |work, table: Table, rows| targets.push((work, by_own_columns(&table), table, rows));
    match (statement, work.again()) {
        (Statement::CreateView(own), work) if own.materialized => {
            let (definition, _, rows) = view::define(&work, own)?;
            add_new(work, Table { temporary: own.temporary, ..unregistered(definition)? }, rows);
        }
        (Statement::CreateTable(own), work) if let (definition, Some(rows)) = create::define(&work, own).await? => {
            add_new(work, Table { temporary: own.temporary, ..unregistered(definition)? }, rows);
        }
        (Statement::Insert(inserts), _) if !work.is_online()? => {
            for own @ Insert { target, .. } in inserts.iter().filter(|insert| insert.overwrite) {
                let InsertTarget::Table { table, partition, if_not_exists, columns } = target else { continue };
                let work = work.again();
                let planned = insert::plan(&work, &work.table(table)?, own, partition, *if_not_exists, columns)?;
                targets.extend(planned.map(|own| (work, own.partitioning, own.table, own.rows)));
            }
        }
        _ => {}
    }
    let mut text = String::new();
    for (work, partitioning, table, rows) in targets {
        let destination = Destination::of(&work, &table)?;
        let plan = destination.cast(&work, rows, &partitioning)?.plan;
        text += &format!("Reuse: {}\n", crate::reuse::explain(&work, &destination, plan, &partitioning).await?);
    }
    Ok(text)
}
