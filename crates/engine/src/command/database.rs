//! Databases.

use lakemill_metastore::{Database, Properties};
use lakemill_syntax::ast::Ident;
use lakemill_types::same_name;

use super::create::{check_name, checked_location};
use super::discard;
use crate::error::{Result, fail};
use crate::work::Work;

fn location(work: &Work, written: Option<&str>) -> Result<Option<String>> {
    written.map(|written| Ok(checked_location(work, written)?.to_string())).transpose()
}

pub(super) fn create(
    work: &Work,
    name: &Ident,
    if_not_exists: bool,
    comment: Option<String>,
    place: Option<&str>,
    properties: &Properties,
) -> Result<()> {
    check_name(name)?;
    let mut catalog = work.transaction.catalog();
    match catalog.database(&name.value)? {
        Some(_) if if_not_exists => {}
        Some(existing) => fail!(at name, "database `{}` already exists", existing.name),
        None => catalog.put_database(Database {
            name: name.value.clone(),
            comment,
            location: location(work, place)?,
            properties: properties.clone(),
        }),
    }
    Ok(())
}

pub(super) fn alter(work: &Work, name: &Ident, place: Option<&str>, properties: &Properties) -> Result<()> {
    let mut database = work.database(name)?;
    database.location = location(work, place)?.or(database.location);
    database.properties.extend(properties.clone());
    work.transaction.catalog().put_database(database);
    Ok(())
}

pub(super) async fn drop(work: &Work, name: &Ident, if_exists: bool, cascade: bool) -> Result<()> {
    if if_exists && work.transaction.catalog().database(&name.value)?.is_none() {
        return Ok(());
    }
    let database = work.database(name)?.name;
    if same_name(&database, "default") {
        fail!(at name, "the default database cannot be dropped");
    }
    let tables = work.transaction.catalog().tables(Some(&database))?;
    if !cascade && !tables.is_empty() {
        fail!(at name, "database `{database}` still has {} tables or views; add CASCADE to drop them too", tables.len());
    }
    if super::feature::drop_all_in(work, &database)? && !cascade {
        fail!(at name, "database `{database}` still has deployments or streams; add CASCADE to drop them too");
    }
    for table in tables {
        discard(work, &table, false).await?;
    }
    work.transaction.catalog().drop_database(&database);
    Ok(())
}
