//! SHOW, and SET without a value.

use itertools::Itertools;
use lakemill_functions as functions;
use lakemill_metastore::entries::Function;
use lakemill_syntax::ast::Ident;
use lakemill_syntax::{RelationKind, Show};
use regex::RegexBuilder;

use super::{Rows, describe, partition_spec};
use crate::Settings;
use crate::error::{At, Error, Result, fail};
use crate::work::Work;

pub(super) fn name_pattern(pattern: Option<&str>) -> Result<regex::Regex> {
    let choices = pattern
        .unwrap_or("*")
        .split('|')
        .map(|choice| choice.trim().split(['*', '%']).map(regex::escape).join(".*"))
        .join("|");
    RegexBuilder::new(&format!("^(?:{choices})$"))
        .case_insensitive(true)
        .build()
        .map_err(|error| Error::new(error.to_string()))
}

fn matching(title: &str, names: impl IntoIterator<Item = String>, pattern: Option<&str>) -> Result<Rows> {
    let pattern = name_pattern(pattern)?;
    Ok(Rows::of_lines(title, names.into_iter().filter(|name| pattern.is_match(name))))
}

pub(super) fn show(work: &Work, show: &Show) -> Result<Rows> {
    let catalog = || work.transaction.catalog();
    Ok(match show {
        Show::Databases { pattern } => matching(
            "database_name",
            catalog().databases()?.into_iter().map(|database| database.name),
            pattern.as_deref(),
        )?,
        Show::Tables { kind, database, pattern } => {
            let database = work.database(&database.clone().unwrap_or_else(|| Ident::new(&work.context.database)))?;
            let noun = kind
                .map_or("", |kind| if kind == RelationKind::MaterializedView { "materialized view" } else { "view" });
            let tables = catalog().tables(Some(&database.name))?.into_iter().map(|table| table.definition);
            matching(
                "tab_name",
                tables.filter(|table| table.noun().ends_with(noun)).map(|table| table.name).dedup(),
                pattern.as_deref(),
            )?
        }
        Show::Functions { pattern } => {
            let created =
                catalog().entries::<Function>()?.into_iter().map(|(database, name, _)| format!("{database}.{name}"));
            let all =
                functions::names().map(str::to_owned).chain(work.temporary_functions.keys().cloned()).chain(created);
            matching("function_name", all.sorted(), pattern.as_deref())?
        }
        Show::Function(name) => {
            let database = name.database.as_ref().map(|database| database.value.as_str());
            let (built_in, _) = work.function(database, &name.name.value, &work.context.database).at(&name.name)?;
            Rows::of_lines("usage", functions::usage(&built_in))
        }
        Show::Columns(name) => {
            Rows::of_lines("field", work.table(name)?.definition.all_columns().map(|column| column.name.clone()))
        }
        Show::Partitions { table: name, partition } => {
            let table = work.table(name)?;
            if table.definition.partition_columns.is_empty() {
                fail!(at & name.name, "{} is not partitioned", table.definition);
            }
            Rows::of_lines(
                "partition",
                partition_spec::matching(work, &table, partition)?.into_iter().map(|partition| partition.name),
            )
        }
        Show::Properties { table, key } => {
            let definition = work.table(table)?.definition;
            let mut properties = definition.properties.clone();
            properties.extend(definition.comment.clone().map(|comment| ("comment".to_owned(), comment)));
            match key {
                None => Rows::of_text(["prpt_name", "prpt_value"], properties.into_iter().map(<[String; 2]>::from)),
                Some(key) => Rows::of_lines(
                    "prpt_value",
                    [properties
                        .remove(key)
                        .unwrap_or_else(|| format!("Table {definition} does not have property: {key}"))],
                ),
            }
        }
        Show::Database(name) => {
            let database = work.database(name)?;
            Rows::of_text(
                ["db_name", "comment", "location"],
                [[database.name, database.comment.unwrap_or_default(), database.location.unwrap_or_default()]],
            )
        }
        Show::CreateTable(name) => Rows::of_lines("createtab_stmt", describe::create_statement(&work.table(name)?)),
        Show::Table { table, detailed, partition, column } => {
            describe::table(work, &work.table(table)?, *detailed, partition, column.as_ref())?
        }
        Show::History(name) => {
            describe::history(work, &super::rewrite::managed_table(work, name, "DESCRIBE HISTORY")?)?
        }
    })
}

pub(super) fn settings(settings: &Settings, key: Option<&str>) -> Rows {
    match key {
        Some(key) => Rows::of_lines(
            "set",
            [settings.get(key).map_or_else(|| format!("{key} is undefined"), |value| format!("{key}={value}"))],
        ),
        None => Rows::of_lines("set", settings.all().map(|(key, value)| format!("{key}={value}"))),
    }
}
