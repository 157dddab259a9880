//! What each kind of statement does. Changes are staged in the work's transaction; the session commits them.

mod alter;
mod columns;
mod create;
mod database;
mod describe;
mod drop;
mod explain;
mod feature;
mod function;
mod host;
mod insert;
mod load;
mod modify;
mod partition_spec;
mod partitions;
mod query;
mod rewrite;
mod show;
mod store;
mod view;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use futures::{StreamExt, stream};
use lakemill_syntax::Statement;
use lakemill_types::{Column, SqlType, TextColumn, Zone, arrow_schema};

pub(crate) use self::create::{managed_definition, register, storable, unregistered};
pub(crate) use self::drop::discard;
pub use self::feature::Jobs;
pub(crate) use self::feature::{job_of, submit};
pub(crate) use self::rewrite::{by_own_columns, compact_after};
pub(crate) use self::store::{Destination, Replacing, Written};
use crate::error::{Result, fail};
use crate::exec::Batches;
use crate::work::Work;
use crate::{Output, Session};

pub(crate) enum Outcome {
    Done,
    /// With the number of rows.
    Written(u64),
    Rows(Rows),
}

/// The fields are those of a [`crate::Heading`].
pub(crate) struct Rows {
    pub columns: Vec<Column>,
    pub tables: Vec<Option<String>>,
    pub padded: bool,
    pub batches: Batches,
}

impl Rows {
    fn of_text<const N: usize>(names: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let (columns, rows) = (names.map(|name| Column::new(name, SqlType::String)), Vec::from_iter(rows));
        let arrays = (0..N)
            .map(|index| Arc::new(StringViewArray::from_iter_values(rows.iter().map(|row| &row[index]))) as ArrayRef);
        let batch = RecordBatch::try_new(arrow_schema(&columns), arrays.collect()).map_err(Into::into);
        Self { columns: columns.into(), tables: Vec::new(), padded: false, batches: stream::iter([batch]).boxed() }
    }

    fn of_batch(columns: Vec<Column>, batch: RecordBatch) -> Self {
        Self { columns, tables: Vec::new(), padded: false, batches: stream::iter([Ok(batch)]).boxed() }
    }

    /// A timestamp is given in milliseconds.
    fn of_cells(columns: &[(&str, SqlType)], rows: Vec<Vec<Option<String>>>) -> Result<Self> {
        let array = |(index, (name, sql_type)): (usize, &(&str, SqlType))| {
            let mut values = TextColumn::new(sql_type, Zone::UTC, rows.len());
            if rows.iter().all(|row| values.push(row[index].as_deref())) {
                Ok(values.finish())
            } else {
                fail!("a value does not fit `{name}`")
            }
        };
        let (arrays, columns) = (columns.iter().enumerate().map(array).collect::<Result<_>>()?, typed_columns(columns));
        Ok(Self::of_batch(columns.clone(), RecordBatch::try_new(arrow_schema(&columns), arrays)?))
    }

    fn of_lines(name: &str, lines: impl IntoIterator<Item = String>) -> Self {
        Self::of_text([name], lines.into_iter().map(|line| [line]))
    }
}

fn typed_columns(columns: &[(&str, SqlType)]) -> Vec<Column> {
    columns.iter().map(|(name, sql_type)| Column::new(*name, sql_type.clone())).collect()
}

impl From<()> for Outcome {
    fn from((): ()) -> Self {
        Self::Done
    }
}

impl From<u64> for Outcome {
    fn from(rows: u64) -> Self {
        Self::Written(rows)
    }
}

impl From<Rows> for Outcome {
    fn from(rows: Rows) -> Self {
        Self::Rows(rows)
    }
}

/// The columns that [`run`] would give.
pub(crate) fn columns(work: &Work, statement: &Statement) -> Result<Option<Vec<Column>>> {
    Ok(Some(match statement {
        Statement::Query(query) => crate::bind::Binder::new(work).query(query)?.columns(),
        Statement::Feature(statement) => return feature::columns(work, statement),
        Statement::Explain { .. } => explain::plan_rows("").columns,
        Statement::Show(show) => show::show(work, show)?.columns,
        Statement::Set { value: None, .. } => show::settings(&work.settings, None).columns,
        _ => return Ok(None),
    }))
}

pub(crate) async fn run(
    session: &mut Session,
    work: &Work,
    statement: &Statement,
    output: &mut dyn Output,
) -> Result<Outcome> {
    use Statement as S;
    Ok(match statement {
        S::Query(query) => query::query(work, query, session.refresh.as_mut(), output).await?,
        S::Feature(statement) => feature::run(session, work, statement, output).await?,
        S::Delete { table, alias, filter } if work.is_online()? => {
            feature::delete_online(work, table, alias.as_ref(), filter.as_deref()).await?.into()
        }
        S::Truncate { table, partition } if partition.is_empty() && work.is_online()? => {
            feature::clear_online(work, table)?.into()
        }
        S::Update { .. } | S::Merge(_) | S::Load { .. } | S::Truncate { .. } if work.is_online()? => {
            fail!(
                "this statement changes offline rows, and @@execute_mode is not offline; online rows take INSERT, DELETE and LOAD DATA INFILE"
            )
        }
        S::Explain { analyze, verbose, statement } => {
            explain::explain(work, statement, *analyze, *verbose).await?.into()
        }
        S::Show(show) => show::show(work, show)?.into(),

        S::Insert(inserts) => insert::insert(work, inserts).await?.into(),
        S::Load { path, local, overwrite, table, partition } => {
            load::load(work, path, *local, *overwrite, table, partition).await?
        }
        S::Update { table, alias, assignments, filter } => {
            modify::update(work, table, alias.as_ref(), Some(assignments), filter.as_deref()).await?.into()
        }
        S::Delete { table, alias, filter } => {
            modify::update(work, table, alias.as_ref(), None, filter.as_deref()).await?.into()
        }
        S::Merge(merge) => modify::merge(work, merge).await?.into(),
        S::Truncate { table, partition } => drop::truncate(work, table, partition).await?.into(),

        S::CreateDatabase { name, if_not_exists, comment, location, properties } => {
            database::create(work, name, *if_not_exists, comment.clone(), location.as_deref(), properties)?.into()
        }
        S::AlterDatabase { name, location, properties } => {
            database::alter(work, name, location.as_deref(), properties)?.into()
        }
        S::DropDatabase { name, if_exists, cascade } => database::drop(work, name, *if_exists, *cascade).await?.into(),
        S::CreateTable(table) => create::table(work, table).await?,
        S::CreateView(view) => view::create(work, view).await?,
        S::Refresh(name) => view::refresh(work, name).await?.into(),
        S::Alter { table, change } => alter::alter(work, table, change).await?.into(),
        S::Drop { kind, name, if_exists, purge } => {
            drop::drop(work, *kind, name, *if_exists, *purge, output).await?.into()
        }
        S::Undrop(name) => drop::undrop(work, name)?.into(),
        S::Repair { table, add, drop } => partitions::repair(work, table, *add, *drop, output).await?.into(),
        S::Analyze(name) => work.table(name).map(|_| Outcome::Done)?,
        S::Compact { table, partition } => rewrite::compact(work, table, partition).await?.into(),
        S::Vacuum { table, retain_hours } => rewrite::vacuum(work, table, *retain_hours)?.into(),
        S::CreateFunction { name, temporary, or_replace, if_not_exists, class, resources: _ } => {
            function::create(session, work, name, *temporary, (*or_replace, *if_not_exists), class)?.into()
        }
        S::DropFunction { name, temporary, if_exists } => {
            function::drop(session, work, name, *temporary, *if_exists)?.into()
        }
        S::AddResource { kind, paths } => function::add_resource(kind, paths, output)?.into(),

        S::Use(name) => {
            session.database = work.database(name)?.name;
            Outcome::Done
        }
        S::Set { key: Some(key), value: Some(value) } => session.settings.set(key, value)?.into(),
        S::Set { key, .. } => show::settings(&work.settings, key.as_deref()).into(),
        S::SetTimeZone(zone) => session.settings.set_zone(zone.as_deref())?.into(),
        S::Reset(keys) => {
            let defaults = session.default_settings();
            session.settings.reset(keys, &defaults)?.into()
        }
        S::Dfs(args) => host::dfs(work, args, output).await?.into(),
        S::Shell(line) => host::shell(work, line, output).await?.into(),
        S::Source(_) | S::Quit => fail!("this command must stand alone"),
    })
}
