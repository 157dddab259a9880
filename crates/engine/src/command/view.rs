//! Views, and materialized views: managed tables that remember their query.

use lakemill_metastore::{Definition, Kind, SavedQuery, Table};
use lakemill_storage::Partitioning;
use lakemill_syntax::{CreateView, Name};

use super::create::{Obstacle, obstacle, storable};
use super::{Destination, Outcome, Replacing, discard, managed_definition, register};
use crate::bind::{Binder, Relation};
use crate::error::{At, Result, fail};
use crate::work::Work;

pub(super) fn define(work: &Work, view: &CreateView) -> Result<(Definition, SavedQuery, Relation)> {
    let (name, mut binder) = (&view.name.name, Binder::new(work));
    let rows = binder.query(&view.query)?;
    if let Some(temporary) = binder.temporary_table.filter(|_| !view.temporary) {
        fail!(at name, "a lasting view cannot read the temporary {temporary}");
    }
    let mut columns = rows.columns();
    if !view.columns.is_empty() && view.columns.len() != columns.len() {
        fail!(at name, "{} names are given for {} columns", view.columns.len(), columns.len());
    }
    for (column, (name, comment)) in columns.iter_mut().zip(&view.columns) {
        (column.name, column.comment) = (name.value.clone(), comment.clone());
    }
    let saved =
        SavedQuery { sql: view.text.clone(), database: work.context.database.clone(), wildcards: binder.wildcards };
    let kind = if view.materialized {
        Kind::Managed { stored_names: Vec::new(), query: Some(saved.clone()) }
    } else {
        Kind::View(saved.clone())
    };
    let definition = Definition {
        kind,
        comment: view.comment.clone(),
        properties: view.properties.clone(),
        ..managed_definition(work, &view.name, columns)?
    };
    Ok((definition, saved, rows))
}

pub(super) async fn create(work: &Work, view: &CreateView) -> Result<Outcome> {
    let name = &view.name.name;
    let replaced = match obstacle(work, &view.name, view.temporary, view.or_replace, view.if_not_exists)? {
        Obstacle::Kept => return Ok(Outcome::Done),
        Obstacle::Replaced(other) if !other.definition.noun().ends_with("view") => {
            fail!(at name, "{} is a table", other.definition)
        }
        Obstacle::Replaced(other) => Some(other),
        Obstacle::None => None,
    };
    let (definition, saved, rows) = define(work, view)?;
    let table = register(work, definition, view.temporary, "CREATE VIEW").at(name)?;
    let files = match view.materialized {
        true => Some(Destination::of(work, &table)?.produce(work, rows, Partitioning::Fixed(String::new())).await?),
        false => {
            work.notes.add_lineage(&table, work.lineage(&rows, table.definition.columns.iter().map(|own| &own.name)));
            None
        }
    };
    if let Some(replaced) = replaced {
        discard(work, &replaced, false).await?;
        // A view that now reads itself fails here, and not at its first use.
        Binder::new(work).saved_query(&saved)?;
    }
    match files {
        Some(files) => Ok(Destination::of(work, &table)?.stage(work, files, Replacing::Nothing).await?.into()),
        None => Ok(Outcome::Done),
    }
}

/// The view with the definition that it is to have, and its rows.
fn refreshed(work: &Work, name: &Name) -> Result<(Table, Relation)> {
    let table = work.table(name)?;
    let Kind::Managed { query: Some(query), .. } = &table.definition.kind else {
        fail!(at & name.name, "{} {} is not a materialized view", table.definition.noun(), table.definition);
    };
    let rows = Binder::new(work)
        .saved_query(query)
        .map_err(|error| error.inside(format!("materialized view {}", table.definition)))?;
    // The columns follow their sources' types, or a widened source would lose values here.
    let mut definition = table.definition.clone();
    for (column, field) in definition.columns.iter_mut().zip(&rows.fields) {
        column.sql_type = storable(&field.sql_type)?;
    }
    Ok((Table { definition, ..table }, rows))
}

pub(super) async fn refresh(work: &Work, name: &Name) -> Result<u64> {
    let (table, rows) = refreshed(work, name)?;
    if table.definition != work.table(name)?.definition {
        work.transaction.catalog().redefine(&table, table.definition.clone())?;
    }
    work.transaction.catalog().describe(&table, "REFRESH")?;
    let destination = Destination::of(work, &table)?;
    let files = destination.produce(work, rows, Partitioning::Fixed(String::new())).await?;
    destination.stage(work, files, Replacing::Written).await
}
