//! INSERT.

use itertools::Itertools;
use lakemill_files::Location;
use lakemill_functions::{self as functions, Typed};
use lakemill_metastore::Table;
use lakemill_storage::{Layout, Partitioning};
use lakemill_syntax::ast::{Ident, Query, SetExpr};
use lakemill_syntax::{FormatClause, Insert, InsertTarget, PartitionSpec};
use lakemill_types::{Column, SqlType, same_name};

use super::columns::position_of;
use super::create::{checked_location, declared_format, storable};
use super::store::{empty_folder, put_written};
use super::{Destination, Replacing, Written, partition_spec};
use crate::bind::{Binder, Relation, Scope};
use crate::error::{At, Result, fail};
use crate::scan::format_of;
use crate::work::Work;

enum Target {
    Table(Box<Destination>, Replacing),
    Directory(Location),
}

/// Every branch reads the tables as they were before any of them wrote.
pub(super) async fn insert(work: &Work, inserts: &[Insert]) -> Result<u64> {
    let (mut written, mut online, is_online) = (Vec::new(), Vec::new(), work.is_online()?);
    for insert in inserts {
        // Each has names of its own, so that its plan is the same whatever the others have to do.
        let work = &work.again();
        written.extend(match &insert.target {
            InsertTarget::Online { table, columns } => {
                online.push((to_online(work, table, insert, columns).at(&table.name)?, insert));
                None
            }
            InsertTarget::Table { table, partition, columns, .. } if is_online => {
                if !partition.is_empty() {
                    fail!(
                        at & table.name,
                        "online rows have no partitions; give the partition columns' values with the others"
                    );
                }
                online.push((to_online(work, table, insert, columns).at(&table.name)?, insert));
                None
            }
            _ if insert.skips_duplicates => fail!("INSERT OR IGNORE is for online rows"),
            InsertTarget::Directory { path, local, format } => {
                Some(to_directory(work, &insert.query, path, *local, format).await?)
            }
            InsertTarget::Table { table, partition, if_not_exists, columns } => {
                let planned = plan(work, &work.table(table)?, insert, partition, *if_not_exists, columns);
                match planned.at(&table.name)? {
                    Some(planned) => Some(to_table(work, planned, insert.overwrite, &written).await.at(&table.name)?),
                    None => None,
                }
            }
        });
    }
    let mut rows = 0;
    for ((table, own), insert) in online {
        rows += super::feature::insert_online(work, &table, own, insert.overwrite, insert.skips_duplicates).await?;
    }
    for (target, files) in written {
        rows += match target {
            Target::Table(destination, replacing) => destination.stage(work, files, replacing).await?,
            Target::Directory(folder) => {
                empty_folder(work, &folder).await?;
                work.mounts().create_folder(&folder).await?;
                for file in &files.files {
                    put_written(work, &folder, &Location::parse(&file.path)?, None).await?;
                }
                files.files.iter().map(|file| file.rows).sum()
            }
        };
    }
    Ok(rows)
}

fn to_online(work: &Work, name: &lakemill_syntax::Name, insert: &Insert, named: &[Ident]) -> Result<(Table, Relation)> {
    let table = work.table(name)?;
    let rows = arrange(
        work,
        &table,
        &insert.query,
        table.definition.all_columns().map(|column| (column, None)).collect(),
        named,
    )?;
    Ok((table, rows))
}

async fn to_directory(
    work: &Work,
    query: &Query,
    path: &str,
    local: bool,
    format: &FormatClause,
) -> Result<(Target, Written)> {
    let folder = if local { work.callers_mounts().local(path)?.to_string() } else { path.to_owned() };
    let (folder, rows) = (checked_location(work, &folder)?, Binder::in_mode(work)?.query(query)?);
    let stored = |value: Typed| {
        Ok::<_, crate::Error>(functions::cast(value.clone(), &storable(&value.sql_type)?, &work.context)?)
    };
    let values =
        rows.fields.iter().map(|field| Ok((field.name.clone(), stored(field.value())?))).collect::<Result<Vec<_>>>()?;
    let (rows, format) = (rows.project(work, values)?, format_of(&declared_format(format), &Default::default())?);
    let format = if work.settings.compresses_text() { format.with_gzip() } else { format };
    let layout = Layout::Folder { format, columns: rows.columns(), zone: work.context.zone };
    let files = crate::exec::write(work, rows.plan, layout, Partitioning::Fixed(String::new())).await?;
    Ok((Target::Directory(folder), files.into()))
}

pub(super) struct Planned {
    pub table: Table,
    pub rows: Relation,
    pub partitioning: Partitioning,
    replacing: Replacing,
}

/// `None` if there is nothing to do.
pub(super) fn plan(
    work: &Work,
    table: &Table,
    insert: &Insert,
    spec: &PartitionSpec,
    if_not_exists: bool,
    named: &[Ident],
) -> Result<Option<Planned>> {
    let definition = &table.definition;
    let fixed = partition_spec::values(work, table, spec)?;
    if let Some(missing) = definition
        .partition_columns
        .iter()
        .find(|key| !spec.is_empty() && !spec.iter().any(|(name, _)| same_name(&name.value, &key.name)))
    {
        fail!("PARTITION must also name `{}`", missing.name);
    }
    let (partitioning, replacing) = match partition_spec::name_of(table, &fixed)? {
        Some(name) if if_not_exists && work.transaction.catalog().partition(table, &name)?.is_some() => {
            return Ok(None);
        }
        Some(name) => (Partitioning::Fixed(name.clone()), Replacing::Partition(name, insert.overwrite)),
        None => {
            check_dynamic(work, &fixed, if_not_exists)?;
            (
                Partitioning::ByColumns(definition.partition_columns.clone()),
                if insert.overwrite { Replacing::Written } else { Replacing::Nothing },
            )
        }
    };
    let given = definition.columns.iter().map(|_| None).chain(fixed);
    let rows = arrange(work, table, &insert.query, definition.all_columns().zip(given).collect(), named)?;
    Ok(Some(Planned { table: table.clone(), rows, partitioning, replacing }))
}

async fn to_table(
    work: &Work,
    planned: Planned,
    overwrites: bool,
    earlier: &[(Target, Written)],
) -> Result<(Target, Written)> {
    let Planned { table, rows, partitioning, replacing } = planned;
    let destination = Destination::writable(work, &table, if overwrites { "INSERT OVERWRITE" } else { "INSERT" })?;
    // Another branch may take away the files that this one would keep.
    let is_shared = earlier.iter().any(|(other, _)| match (other, &replacing) {
        (Target::Table(_, Replacing::Partition(other, _)), Replacing::Partition(own, _)) if other != own => false,
        (Target::Table(other, _), _) => other.table.id == table.id,
        (Target::Directory(_), _) => false,
    });
    let written = match overwrites && !is_shared {
        true => destination.produce(work, rows, partitioning).await?,
        false => destination.write(work, rows, partitioning).await?.into(),
    };
    Ok((Target::Table(Box::new(destination), replacing), written))
}

fn check_dynamic(work: &Work, fixed: &[Option<Typed>], if_not_exists: bool) -> Result<()> {
    if if_not_exists {
        fail!("IF NOT EXISTS needs a value for every partition column");
    }
    if work.settings.is("hive.exec.dynamic.partition", "false") {
        fail!("hive.exec.dynamic.partition is false, so every partition column needs a value");
    }
    if work.settings.is("hive.exec.dynamic.partition.mode", "strict") && fixed.iter().all(Option::is_none) {
        fail!("hive.exec.dynamic.partition.mode is strict, so at least one partition column needs a value");
    }
    Ok(())
}

/// A value for each of `columns`: its constant, else the query's, else its default.
fn arrange(
    work: &Work,
    table: &Table,
    query: &Query,
    columns: Vec<(&Column, Option<Typed>)>,
    named: &[Ident],
) -> Result<Relation> {
    let open =
        columns.iter().filter(|(_, constant)| constant.is_none()).map(|(column, _)| (*column).clone()).collect_vec();
    let mut filled: Vec<_> = named.iter().map(|name| position_of(&open, name)).try_collect()?;
    if let Some(repeated) = filled.iter().duplicates().next() {
        fail!("column `{}` is listed twice", open[*repeated].name);
    }
    // Partition columns that a list leaves out still come from the end of the query.
    let first_unlisted = if named.is_empty() { 0 } else { table.definition.columns.len() };
    filled.extend((first_unlisted..open.len()).filter(|position| !filled.contains(position)).collect_vec());
    let mut binder = Binder::in_mode(work)?;
    let rows = match &*query.body {
        SetExpr::Values(values) if query.order_by.is_none() && query.limit_clause.is_none() && query.with.is_none() => {
            binder.values_list(
                values,
                Some(&filled.iter().map(|position| open[*position].sql_type.clone()).collect_vec()),
            )?
        }
        _ => binder.query(query)?,
    };
    if rows.fields.len() != filled.len() {
        let wanted = filled.iter().map(|position| &open[*position].name).join(", ");
        fail!(
            "the query gives {} columns, and {} takes {}: {wanted}",
            rows.fields.len(),
            table.definition,
            filled.len()
        );
    }
    let from_query = |column: &Column| {
        filled.iter().position(|position| open[*position].name == column.name).map(|at| rows.fields[at].value())
    };
    let value = |(column, constant): (&Column, Option<Typed>)| {
        Ok((column.name.clone(), constant.or_else(|| from_query(column)).map_or_else(|| default_of(work, column), Ok)?))
    };
    let values = columns.into_iter().map(value).collect::<Result<Vec<_>>>()?;
    rows.project(work, values)
}

pub(super) fn default_of(work: &Work, column: &Column) -> Result<Typed> {
    let Some(written) = &column.default else { return Ok(functions::literal_null()) };
    let value = Binder::new(work).value(&lakemill_syntax::parse_expression(written)?, Scope::of(&[], "DEFAULT"));
    let value = value.map_err(|error| error.inside(format!("the DEFAULT of `{}`", column.name)))?;
    let cast = functions::cast(value.clone(), &column.sql_type, &work.context)?;
    if value.sql_type != SqlType::Void && functions::constant(&cast)?.is_some_and(|constant| constant.is_null()) {
        fail!("the DEFAULT of `{}` is no value of type {}", column.name, column.sql_type);
    }
    Ok(cast)
}
