//! Inserting and deleting online rows.

use arrow::array::RecordBatch;
use datafusion::logical_expr::Expr;
use futures::TryStreamExt;
use lakemill_functions::Typed;
use lakemill_metastore::Table;
use lakemill_online::{SEQUENCE_COLUMN, Write};
use lakemill_syntax::Name;
use lakemill_syntax::ast::{self, Ident};
use lakemill_types::SqlType;

use crate::bind::{Binder, Relation, Scope};
use crate::command::store::cast_to;
use crate::error::{Result, fail};
use crate::exec::{Prepared, used_bytes};
use crate::work::Work;

/// In their order. They are held in memory until they are committed.
async fn gather(work: &Work, rows: Relation) -> Result<Vec<RecordBatch>> {
    work.run_as_one_stream();
    let (mut batches, mut all, mut bytes) = (Prepared::new(work, rows.plan).await?.stream()?, Vec::new(), 0);
    while let Some(batch) = batches.try_next().await? {
        bytes += used_bytes(&batch);
        if bytes > work.engine.online_memory_limit {
            fail!(
                "these rows take more than the {} MB of lakemill.online_memory_limit; write fewer at once",
                work.engine.online_memory_limit >> 20
            );
        }
        all.push(batch);
    }
    Ok(all)
}

/// `rows` have all of the table's columns.
pub(in crate::command) async fn insert_online(
    work: &Work,
    table: &Table,
    rows: Relation,
    clears: bool,
    skips_duplicates: bool,
) -> Result<u64> {
    let rows = cast_to(work, &table.definition, table.definition.all_columns(), rows)?;
    work.write_online(Write { clears, skips_duplicates, ..Write::insert(table.clone(), gather(work, rows).await?) })
}

pub(in crate::command) fn clear_online(work: &Work, name: &Name) -> Result<()> {
    work.write_online(Write { clears: true, ..Write::insert(work.table(name)?, Vec::new()) }).map(drop)
}

pub(in crate::command) async fn delete_online(
    work: &Work,
    name: &Name,
    alias: Option<&Ident>,
    filter: Option<&ast::Expr>,
) -> Result<u64> {
    let (table, mut binder) = (work.table(name)?, Binder::in_mode(work)?);
    let mut rows = binder.online_scan(&table)?;
    let sequence = Expr::from(rows.plan.schema().qualified_field_with_unqualified_name(SEQUENCE_COLUMN)?);
    if let Some(alias) = alias {
        rows = rows.named(None, Some(&alias.value));
    }
    if let Some(filter) = filter {
        let condition = binder.condition(filter, Scope::of(&rows.fields, "WHERE"))?;
        rows = rows.filter(work, condition)?;
    }
    let values = rows.values().into_iter().chain([Typed::new(sequence, SqlType::BigInt)]).map(|value| ("value", value));
    work.write_online(Write {
        deleted: gather(work, rows.project(work, values)?).await?,
        ..Write::insert(table, Vec::new())
    })
}
