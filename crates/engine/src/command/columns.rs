//! Changing a table's columns.

use lakemill_functions as functions;
use lakemill_metastore::{Definition, Kind, Table};
use lakemill_storage::stored_names;
use lakemill_syntax::ast::Ident;
use lakemill_syntax::{Alteration, ColumnPosition};
use lakemill_types::{Column, did_you_mean, same_name};

use super::create::validate;
use super::rewrite::{all_files, replace_files};
use crate::bind::Binder;
use crate::error::{Result, fail};
use crate::scan::format_of;
use crate::work::Work;

pub(super) fn position_of(columns: &[Column], name: &Ident) -> Result<usize> {
    match columns.iter().position(|column| same_name(&column.name, &name.value)) {
        Some(position) => Ok(position),
        None => {
            fail!(at name, "unknown column `{}`{}", name.value, did_you_mean(&name.value, columns.iter().map(|column| &column.name)))
        }
    }
}

/// The new columns, each with the position of the old one whose values it has.
fn changed_columns(definition: &Definition, change: &Alteration) -> Result<Vec<(Column, Option<usize>)>> {
    let old = &definition.columns;
    let position = |name: &Ident| match position_of(&definition.partition_columns, name) {
        Ok(_) => fail!(at name, "the partition column `{}` cannot be changed", name.value),
        Err(_) => position_of(old, name),
    };
    let mut columns: Vec<_> = old.iter().cloned().zip((0..).map(Some)).collect();
    match change {
        Alteration::AddColumns(added) => columns.extend(added.iter().map(|column| (column.clone(), None))),
        Alteration::RenameColumn { old, new } => columns[position(old)?].0.name.clone_from(&new.value),
        Alteration::DropColumns(names) => {
            let dropped = names.iter().map(position).collect::<Result<Vec<_>>>()?;
            columns.retain(|(_, source)| source.is_none_or(|source| !dropped.contains(&source)));
        }
        Alteration::ChangeColumn { old: name, new, position: place } => {
            let at = position(name)?;
            let (before, source) = columns.remove(at);
            let at = match place {
                None => at,
                Some(ColumnPosition::First) => 0,
                Some(ColumnPosition::After(other)) => {
                    position_of(&columns.iter().map(|(column, _)| column.clone()).collect::<Vec<_>>(), other)? + 1
                }
            };
            columns.insert(at, (Column { comment: new.comment.clone().or(before.comment), ..new.clone() }, source));
        }
        Alteration::ReplaceColumns(new) => {
            // As Hive would read the table's files: Parquet by name, the others by position.
            let by_name =
                format_of(&definition.format, &definition.properties).is_ok_and(|format| format.name() == "Parquet");
            let source = |(at, column): (usize, &Column)| match by_name {
                true => old.iter().position(|old| same_name(&old.name, &column.name)),
                false => (at < old.len()).then_some(at),
            };
            columns = new.iter().cloned().zip(new.iter().enumerate().map(source)).collect();
        }
        _ => {}
    }
    Ok(columns)
}

/// Only a managed table's rows follow its columns; the files in a folder are read by the new columns as they are.
pub(super) async fn change(work: &Work, table: &Table, change: &Alteration) -> Result<()> {
    let (old, (columns, sources)) =
        (&table.definition, changed_columns(&table.definition, change)?.into_iter().unzip::<_, _, _, Vec<_>>());
    let mut definition = Definition { columns, ..old.clone() };
    validate(&mut definition)?;
    definition.columns.iter().try_for_each(|column| super::insert::default_of(work, column).map(drop))?;
    super::feature::follow_columns(work, table, &mut definition, &sources).await?;
    if let Some(buckets) = &mut definition.buckets {
        for name in buckets.columns.iter_mut().chain(buckets.sorted_by.iter_mut().map(|(name, _)| name)) {
            let Some(at) =
                sources.iter().position(|source| source.is_some_and(|source| old.columns[source].name == *name))
            else {
                fail!("the table is bucketed by `{name}`, which cannot be dropped");
            };
            name.clone_from(&definition.columns[at].name);
        }
    }
    let Kind::Managed { stored_names: names, .. } = &mut definition.kind else {
        return Ok(work.transaction.catalog().redefine(table, definition).map(drop)?);
    };
    let added =
        definition.columns.iter().zip(&sources).filter(|(_, source)| source.is_none()).map(|(column, _)| column);
    let mut fresh = stored_names(added, names).into_iter();
    let kept = sources.iter().filter_map(|source| source.map(|source| names[source].clone()).or_else(|| fresh.next()));
    *names = kept.chain(names[old.columns.len()..].iter().cloned()).collect();

    let same_type = |(column, source): (&Column, &Option<usize>)| {
        source.is_none_or(|source| old.columns[source].sql_type == column.sql_type)
    };
    let files_still_fit =
        sources.iter().flatten().count() == old.columns.len() && definition.columns.iter().zip(&sources).all(same_type);
    let changed = work.transaction.catalog().redefine(table, definition)?;
    if files_still_fit {
        return Ok(());
    }
    let files = all_files(work, table)?;
    let (rows, identity) = Binder::new(work).identified_scan(table, Some(files.clone()))?;
    let (values, mut new) = (rows.values(), Vec::new());
    for (column, source) in changed.definition.columns.iter().zip(sources) {
        new.push(functions::cast(
            source.map_or_else(functions::literal_null, |source| values[source].clone()),
            &column.sql_type,
            &work.context,
        )?);
    }
    let new = new.into_iter().chain(values[old.columns.len()..].iter().cloned()).chain([identity.position]);
    replace_files(work, &changed, files, rows.project(work, new.map(|value| ("value", value)))?).await
}
