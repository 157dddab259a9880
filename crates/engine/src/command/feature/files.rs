//! LOAD DATA INFILE, INTO OUTFILE, and the files that a table links to.

use lakemill_files::Location;
use lakemill_formats::Split;
use lakemill_metastore::features::Link;
use lakemill_metastore::{Definition, Properties, Table};
use lakemill_storage::FolderFile;
use lakemill_syntax::Name;
use lakemill_syntax::ast::Query;
use lakemill_types::{Column, SqlType};

use super::insert_online;
use crate::bind::Binder;
use crate::command::create::checked_location;
use crate::command::rewrite::by_own_columns;
use crate::command::store::{all_partitions, empty, empty_folder, put_written};
use crate::command::{Destination, Outcome, Replacing};
use crate::error::{At, Result, fail};
use crate::exec::Prepared;
use crate::options::Options;
use crate::scan::{FORMAT_OPTIONS, format_of_options, matching_files};
use crate::work::Work;

const MODES: &[&str] = &["error_if_exists", "overwrite", "append"];
const LOAD_OPTIONS: &[&str] = &[
    "mode",
    "deep_copy",
    "put_if_absent",
    "load_mode",
    "thread",
    "writer_type",
    "execute_mode",
    "sync_job",
    "job_timeout",
];
const MAX_PART_FILES: usize = 1000;

/// Those of a load's options that are variables for its duration.
pub(super) fn variables_among(options: &Properties) -> Properties {
    options
        .clone()
        .into_iter()
        .filter(|(name, _)| crate::variables::VARIABLES.iter().any(|(known, ..)| known == name))
        .collect()
}

pub(super) async fn load(work: &Work, path: &str, name: &Name, given: &Properties) -> Result<Outcome> {
    let (options, work) =
        (Options::of(given, &[FORMAT_OPTIONS, LOAD_OPTIONS].concat())?, &work.configured(&variables_among(given))?);
    let (table, pattern, format, mode) =
        (work.table(name)?, checked_location(work, path)?, format_of_options(given)?, options.choice("mode", MODES)?);
    let (copies, skips_duplicates) = (options.flag("deep_copy", true)?, options.flag("put_if_absent", false)?);
    options.choice("load_mode", &["cluster", "local"])?;
    for file in matching_files(&work.transaction, &pattern).await?.iter().filter(|_| format.is_columnar()) {
        check_columns(&table.definition, file, &columns_of(work, file).await?)?;
    }
    let rows = Binder::new(work).files(&table, pattern.clone(), format)?;
    if work.is_online()? {
        if mode != "append" || !copies {
            fail!("an online load needs OPTIONS (mode='append'), and always copies");
        }
        return Ok(insert_online(work, &table, rows, false, skips_duplicates).await?.into());
    }
    if skips_duplicates {
        fail!("put_if_absent is for online loads");
    }
    let destination = Destination::writable(work, &table, "LOAD DATA").at(&name.name)?;
    let files = if copies { destination.write(work, rows, by_own_columns(&table)).await? } else { Vec::new() };
    if mode == "error_if_exists" && has_offline_rows(work, &table).await? {
        fail!(
            at & name.name,
            "{} has offline rows already; give OPTIONS (mode='append') or (mode='overwrite')",
            table.definition
        );
    }
    let mut definition = table.definition.clone();
    if mode != "append" {
        work.transaction.catalog().claim(&table, None)?;
        definition.links.clear();
        for partition in all_partitions(work, &table)? {
            empty(work, &table, &partition).await?;
        }
    }
    if !copies {
        add_link(
            &mut definition,
            &pattern,
            given.clone().into_iter().filter(|(name, _)| FORMAT_OPTIONS.contains(&name.as_str())).collect(),
        )?;
    }
    let written = destination.stage(work, files, Replacing::Nothing).await?;
    (definition != table.definition).then(|| work.transaction.catalog().redefine(&table, definition)).transpose()?;
    Ok(if copies { written.into() } else { Outcome::Done })
}

async fn has_offline_rows(work: &Work, table: &Table) -> Result<bool> {
    let first = Binder::new(work).table(table)?.build(|plan| plan.limit(0, Some(1)))?;
    Ok(Prepared::new(work, first.plan).await?.collect().await?.iter().any(|rows| rows.num_rows() > 0))
}

async fn columns_of(work: &Work, file: &FolderFile) -> Result<Vec<Column>> {
    let (store, path) = work.mounts().open(&file.stored_at)?;
    Ok(lakemill_formats::parquet_columns(Split {
        store,
        path,
        label: file.location.to_string(),
        size: file.size,
        range: 0..file.size,
    })
    .await?)
}

/// A cast would make NULLs of values that do not fit.
fn check_columns(table: &Definition, file: &FolderFile, stored: &[Column]) -> Result<()> {
    if stored.len() != table.all_columns().count() {
        fail!("{} has {} columns, and {table} has {}", file.location, stored.len(), table.all_columns().count());
    }
    let fits = |from: &SqlType, to: &SqlType| {
        lakemill_functions::common_type(from, to).is_some_and(|common| common == *to || to.is_text())
            || *to == SqlType::Timestamp && from.is_integer()
    };
    match stored.iter().zip(table.all_columns()).find(|(stored, own)| !fits(&stored.sql_type, &own.sql_type)) {
        Some((stored, own)) => fail!(
            "column `{}` of {} is of type {}, and may not fit `{}`, of type {}",
            stored.name,
            file.location,
            stored.sql_type,
            own.name,
            own.sql_type
        ),
        None => Ok(()),
    }
}

pub(in crate::command) async fn parquet_columns(work: &Work, path: &str) -> Result<Vec<Column>> {
    columns_of(work, &matching_files(&work.transaction, &checked_location(work, path)?).await?[0]).await
}

fn add_link(definition: &mut Definition, location: &Location, options: Properties) -> Result<()> {
    if !definition.partition_columns.is_empty()
        || definition.links.iter().any(|link| link.location == location.as_str())
    {
        fail!("{definition} cannot link to {location}: it is partitioned, or does so already");
    }
    definition.links.push(Link { location: location.to_string(), options });
    Ok(())
}

/// A path that is added is read as the others are.
pub(in crate::command) fn edit_links(work: &Work, definition: &mut Definition, edits: &[(bool, String)]) -> Result<()> {
    let known = definition.links.first().map(|link| link.options.clone());
    for (adds, path) in edits {
        let location = checked_location(work, path)?;
        let by_name =
            || Properties::from_iter(path.ends_with(".parquet").then(|| ("format".to_owned(), "parquet".to_owned())));
        if *adds {
            add_link(definition, &location, known.clone().unwrap_or_else(by_name))?;
        } else if definition.links.extract_if(.., |link| link.location == location.as_str()).count() == 0 {
            fail!("{definition} does not link to {location}");
        }
    }
    Ok(())
}

/// For a statement that replaces all of a table's rows.
pub(in crate::command) fn unlink(work: &Work, table: &Table) -> Result<()> {
    if !table.definition.links.is_empty() {
        work.transaction.catalog().redefine(table, Definition { links: Vec::new(), ..table.definition.clone() })?;
    }
    Ok(())
}

pub(super) async fn export(work: &Work, query: &Query, path: &str, given: &Properties) -> Result<Outcome> {
    let (options, target) =
        (Options::of(given, &[FORMAT_OPTIONS, &["mode", "coalesce"]].concat())?, checked_location(work, path)?);
    let (rows, format, mode) =
        (Binder::in_mode(work)?.query(query)?, format_of_options(given)?, options.choice("mode", MODES)?);
    let count @ ..=MAX_PART_FILES = options.parsed("coalesce", "a number")?.unwrap_or(0) else {
        fail!("coalesce may be at most {MAX_PART_FILES}")
    };
    let (is_one_file, existing) = (work.is_online()?, work.mounts().stat(&target).await?);
    match &existing {
        Some(_) if mode == "error_if_exists" => {
            fail!("{target} exists; give OPTIONS (mode='overwrite') or (mode='append')")
        }
        Some(entry) if entry.is_folder == is_one_file => {
            fail!("an offline export writes a folder and an online one a file, and {target} is the other")
        }
        Some(_) if is_one_file && mode == "append" && format.is_columnar() => {
            fail!("a Parquet file cannot be appended to")
        }
        _ => {}
    }
    if !is_one_file {
        let (paths, written) = crate::exec::export(work, rows, &format, count).await?;
        if mode == "overwrite" {
            empty_folder(work, &target).await?;
        }
        for path in paths {
            put_written(work, &target, &Location::local(&path)?, None).await?;
        }
        return Ok(written.into());
    }
    let appends = existing.is_some() && mode == "append";
    let headless = given.clone().into_iter().chain(appends.then(|| ("header".to_owned(), "false".to_owned())));
    let (mut paths, written) = crate::exec::export(work, rows, &format_of_options(&headless.collect())?, 1).await?;
    if appends {
        let whole = paths[0].with_extension("whole");
        work.mounts().copy(&target, &Location::local(&whole)?).await?;
        std::io::copy(&mut std::fs::File::open(&paths[0])?, &mut std::fs::File::options().append(true).open(&whole)?)?;
        paths[0] = whole;
    }
    existing.map(|old| work.transaction.remove_file(&old.into())).transpose()?;
    let folder = target.parent().unwrap_or(target.clone());
    put_written(work, &folder, &Location::local(&paths[0])?, Some(target.name())).await.map(|()| written.into())
}
