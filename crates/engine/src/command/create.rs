//! CREATE TABLE.

use std::collections::HashSet;

use lakemill_files::Location;
use lakemill_metastore::{Buckets, Database, DeclaredFormat, Definition, Kind, Table, TableId};
use lakemill_storage::stored_names;
use lakemill_syntax::ast::Ident;
use lakemill_syntax::{CreateTable, FormatClause, Name, TableBody};
use lakemill_types::{Column, SqlType, fold, same_name};

use super::columns::position_of;
use super::rewrite::by_own_columns;
use super::{Destination, Outcome, Replacing, discard};
use crate::bind::{Binder, Relation};
use crate::error::{At, Result, fail};
use crate::scan::format_of;
use crate::work::Work;

const MAX_NAME_BYTES: usize = 200;
const MAX_COLUMNS: usize = 10_000;
/// Where Hive keeps a table that names no location.
const WAREHOUSE: &str = "/user/hive/warehouse";

/// Of a table or database, which becomes a folder's name.
pub(super) fn check_name(name: &Ident) -> Result<()> {
    if name.value.is_empty()
        || name.value.len() > MAX_NAME_BYTES
        || name.value.contains(|c: char| c.is_control() || "./\\".contains(c))
    {
        fail!(at name, "a name has 1 to {MAX_NAME_BYTES} bytes, and no `.`, `/` or `\\`");
    }
    Ok(())
}

pub(super) fn checked_location(work: &Work, written: &str) -> Result<Location> {
    let location = Location::parse(written)?;
    work.callers_mounts().check(&location)?;
    Ok(location)
}

pub(crate) fn storable(sql_type: &SqlType) -> Result<SqlType> {
    let Some(stored) = sql_type.stored() else { fail!("a table cannot hold an interval; cast it to a string") };
    Ok(stored)
}

/// Checks a new or changed definition, and gives its columns the types that they are stored with.
pub(super) fn validate(definition: &mut Definition) -> Result<()> {
    if !(1..=MAX_COLUMNS).contains(&definition.columns.len()) {
        fail!("a table needs 1 to {MAX_COLUMNS} columns besides those it is partitioned by");
    }
    let mut seen = HashSet::new();
    if let Some(repeated) = definition.all_columns().find(|column| !seen.insert(fold(&column.name))) {
        fail!("there are two columns named `{}`; give one another name", repeated.name);
    }
    if definition.all_columns().any(|column| column.name.is_empty()) {
        fail!("a column's name cannot be empty");
    }
    if matches!(definition.kind, Kind::View(_)) {
        return Ok(());
    }
    // A managed table is Delta whatever it declares, so until LOAD DATA these formats need no reader.
    let is_only_recorded = definition.is_managed()
        && matches!(definition.format.stored_as.as_deref(), Some("sequencefile" | "rcfile" | "avro"));
    let only_strings = !is_only_recorded && format_of(&definition.format, &definition.properties)?.reads_only_strings();
    for column in &mut definition.columns {
        column.sql_type = if only_strings { SqlType::String } else { storable(&column.sql_type)? };
    }
    for key in &mut definition.partition_columns {
        key.sql_type = storable(&key.sql_type)?;
        if key.sql_type.is_nested() || key.sql_type == SqlType::Binary {
            fail!("a table cannot be partitioned by `{}`, which is of type {}", key.name, key.sql_type);
        }
    }
    Ok(())
}

/// An unpartitioned table in the home.
pub(crate) fn managed_definition(work: &Work, name: &Name, columns: Vec<Column>) -> Result<Definition> {
    check_name(&name.name)?;
    Ok(Definition {
        database: work.database_of(name)?.name,
        name: name.name.value.clone(),
        kind: Kind::Managed { stored_names: Vec::new(), query: None },
        columns,
        partition_columns: Vec::new(),
        comment: None,
        format: DeclaredFormat::default(),
        buckets: None,
        indexes: Vec::new(),
        links: Vec::new(),
        properties: Default::default(),
    })
}

/// As it would be if it were created.
pub(crate) fn unregistered(mut definition: Definition) -> Result<Table> {
    validate(&mut definition)?;
    let names = stored_names(definition.all_columns(), &[]);
    if let Kind::Managed { stored_names, .. } = &mut definition.kind {
        *stored_names = names;
    }
    Ok(Table { id: TableId::generate(), version: 0, historical: false, temporary: false, definition })
}

pub(crate) fn register(work: &Work, definition: Definition, temporary: bool, operation: &str) -> Result<Table> {
    let mut catalog = work.transaction.catalog();
    let table = catalog.create_table(unregistered(definition)?.definition, temporary);
    catalog.describe(&table, operation)?;
    Ok(table)
}

/// What stands in the way of a new relation.
pub(super) enum Obstacle {
    None,
    /// It stays, and nothing is made.
    Kept,
    Replaced(Box<Table>),
}

pub(super) fn obstacle(
    work: &Work,
    name: &Name,
    temporary: bool,
    or_replace: bool,
    if_not_exists: bool,
) -> Result<Obstacle> {
    Ok(match work.find_table(name)? {
        Some(other) if other.temporary && !temporary && !if_not_exists => {
            fail!(at & name.name, "the temporary {} {} has this name", other.definition.noun(), other.definition)
        }
        Some(other) if temporary && !other.temporary => Obstacle::None,
        Some(_) if if_not_exists => Obstacle::Kept,
        Some(other) if or_replace => Obstacle::Replaced(Box::new(other)),
        Some(other) => fail!(at & name.name, "{} {} already exists", other.definition.noun(), other.definition),
        None => Obstacle::None,
    })
}

pub(super) fn declared_format(clause: &FormatClause) -> DeclaredFormat {
    let stored_as = match clause.stored_as.as_deref() {
        // Spark's words after USING.
        Some("delta") => Some("parquet"),
        Some("json") => Some("jsonfile"),
        Some("hive" | "text") => None,
        other => other,
    };
    DeclaredFormat {
        serde: clause.serde.clone(),
        stored_as: stored_as.map(str::to_owned),
        properties: clause.properties.clone(),
    }
}

fn default_location(database: &Database, table: &str) -> Result<Location> {
    let of_database = match &database.location {
        Some(location) => Location::parse(location)?,
        None if same_name(&database.name, "default") => Location::parse(WAREHOUSE)?,
        None => Location::parse(WAREHOUSE)?.child(&format!("{}.db", fold(&database.name))),
    };
    Ok(of_database.child(&fold(table)))
}

/// The definition, and the rows that the table starts with, partition columns last.
pub(super) async fn define(work: &Work, create: &CreateTable) -> Result<(Definition, Option<Relation>)> {
    let (mut definition, mut rows) = (managed_definition(work, &create.name, Vec::new())?, None);
    match &create.body {
        TableBody::Columns { columns, partitioned_by } => {
            (definition.columns, definition.partition_columns) = (columns.clone(), partitioned_by.clone())
        }
        TableBody::Like(other) => {
            let Definition { columns, partition_columns, format, buckets, indexes, .. } = work.table(other)?.definition;
            definition = Definition { columns, partition_columns, format, buckets, indexes, ..definition };
        }
        TableBody::LikeParquet(path) => definition.columns = super::feature::parquet_columns(work, path).await?,
        TableBody::Query { query, partitioned_by } => {
            let mut query = Binder::new(work).query(query)?;
            for key in partitioned_by {
                let field = query.fields.remove(position_of(&query.columns(), key)?);
                query.fields.push(field);
            }
            definition.columns = query.columns();
            definition.partition_columns =
                definition.columns.split_off(query.fields.len().saturating_sub(partitioned_by.len()));
            rows = Some(query);
        }
    }
    create.indexes.iter().try_for_each(|index| super::feature::define_index(&mut definition, index))?;
    definition.all_columns().try_for_each(|column| super::insert::default_of(work, column).map(drop))?;
    if create.format != FormatClause::default() {
        definition.format = declared_format(&create.format);
    }
    if let Some(buckets) = &create.buckets {
        let name = |name: &Ident| Ok(definition.columns[position_of(&definition.columns, name)?].name.clone());
        let sorted_by =
            buckets.sorted_by.iter().map(|(key, ascending)| Ok((name(key)?, *ascending))).collect::<Result<_>>()?;
        definition.buckets = Some(Buckets {
            columns: buckets.columns.iter().map(name).collect::<Result<_>>()?,
            sorted_by,
            count: buckets.count,
        });
    }
    definition.properties.clone_from(&create.properties);
    definition.comment = create.comment.clone().or(definition.properties.remove("comment"));
    let external = definition.properties.remove("EXTERNAL").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || create.external;
    if external || create.location.is_some() {
        if create.format.stored_as.as_deref() == Some("delta") {
            fail!("a Delta table at a location of its own is not supported; leave out EXTERNAL and LOCATION");
        }
        let location = create.location.clone().map_or_else(
            || default_location(&work.database_of(&create.name)?, &definition.name).map(|place| place.to_string()),
            Ok,
        )?;
        definition.kind = Kind::Folder { location: checked_location(work, &location)?.to_string(), external };
    }
    Ok((definition, rows))
}

pub(super) async fn table(work: &Work, create: &CreateTable) -> Result<Outcome> {
    let replaced = match obstacle(work, &create.name, create.temporary, create.or_replace, create.if_not_exists)? {
        Obstacle::Kept => return Ok(Outcome::Done),
        Obstacle::Replaced(other) if other.definition.noun().ends_with("view") => {
            fail!(at & create.name.name, "{} is a view", other.definition)
        }
        Obstacle::Replaced(other) => Some(other),
        Obstacle::None => None,
    };
    let (definition, rows) = define(work, create).await?;
    let table = register(work, definition, create.temporary, "CREATE TABLE").at(&create.name.name)?;
    let destination = Destination::of(work, &table)?;
    // The query may read the table that is being replaced.
    let files = match rows {
        Some(rows) => Some(destination.produce(work, rows, by_own_columns(&table)).await?),
        None => None,
    };
    if let Some(replaced) = &replaced {
        discard(work, replaced, false).await?;
    }
    if let Kind::Folder { location, .. } = &table.definition.kind {
        let location = Location::parse(location)?;
        if files.is_some()
            && replaced.is_none()
            && !work.transaction.listing().await?.files(&location, false).await?.is_empty()
        {
            fail!("{location} already holds files, which CREATE TABLE … AS would mix with the query's rows");
        }
        // A table may be declared on storage that we can only read.
        work.mounts().create_folder(&location).await.ok();
    }
    match files {
        Some(files) => Ok(destination.stage(work, files, Replacing::Written).await?.into()),
        None => Ok(Outcome::Done),
    }
}
