//! The statements of feature SQL.

mod check;
mod deploy;
mod files;
mod index;
mod jobs;
mod online_rows;
mod query;
mod streams;

use lakemill_metastore::entries::Variable;
use lakemill_syntax::{FeatureStatement, Name};
use lakemill_types::Column;

pub(super) use self::deploy::{drop_all_in, require_undeployed};
pub(super) use self::files::{edit_links, parquet_columns, unlink};
pub(super) use self::index::{define_index, follow_columns, index_clause};
pub use self::jobs::Jobs;
pub(crate) use self::jobs::{job_of, submit};
pub(super) use self::online_rows::{clear_online, delete_online, insert_online};
pub(super) use self::query::preview;
use super::{Outcome, Rows, show};
use crate::bind::Binder;
use crate::error::Result;
use crate::variables::{VARIABLES, checked};
use crate::work::Work;
use crate::{Output, Session};

pub(super) async fn run(
    session: &mut Session,
    work: &Work,
    statement: &FeatureStatement,
    output: &mut dyn Output,
) -> Result<Outcome> {
    use FeatureStatement as F;
    Ok(match statement {
        F::Query { query, outfile, config, requests } => {
            query::configured(&work.configured(config)?, query, outfile.as_ref(), requests, output).await?
        }
        F::Load { path, table, options } => files::load(work, path, table, options).await?,
        F::CreateIndex { name, table, options } => index::create(work, name, table, options).await?.into(),
        F::DropIndex { table, name } => index::drop(work, table, name)?.into(),
        F::Deploy { name, if_not_exists, options, text } => {
            deploy::deploy(work, name, *if_not_exists, options, text).await?.into()
        }
        F::DropDeployment { name, if_exists } => deploy::drop(work, name, *if_exists)?.into(),
        F::CheckDeployment(name) => check::check(work, name, output).await?.into(),
        F::Call { name, row } => query::call(work, name, row).await?.into(),
        F::ShowDeployments => deploy::list(work)?.into(),
        F::ShowDeployment(name) => deploy::show(work, name)?.into(),
        F::ShowJobs { of_name_server, id } => jobs::list(session, work, *of_name_server, *id)?.into(),
        F::ShowJob(id) => jobs::show(session, work, *id)?.into(),
        F::ShowJobLog(id) => jobs::log(session, work, *id)?.into(),
        F::StopJob(id) => jobs::stop(session, work, *id).await?.into(),
        F::CreateStream { name, if_not_exists, table, options } => {
            streams::create(work, name, *if_not_exists, table, options)?.into()
        }
        F::DropStream { name, if_exists } => streams::drop(work, name, *if_exists)?.into(),
        F::ShowStreams => streams::list(work).await?.into(),
        F::ShowRejects(name) => streams::rejects(work, name).await?.into(),
        F::Set { is_global, name, value } => {
            if *is_global {
                work.transaction.catalog().put_entry("", name, Some(Variable(checked(name, value)?)))?;
            }
            session.settings.set(&format!("@@{name}"), value)?.into()
        }
        F::ShowVariables { is_global, pattern } => variables(work, *is_global, pattern.as_deref())?.into(),
    })
}

/// The columns that [`run`] would give.
pub(super) fn columns(work: &Work, statement: &FeatureStatement) -> Result<Option<Vec<Column>>> {
    use FeatureStatement as F;
    Ok(Some(match statement {
        F::Query { query, outfile: None, .. } => Binder::new(work).query(query)?.columns(),
        F::Call { name, .. } => deploy::compiled(work, name)?.1.output,
        F::CheckDeployment(_) => super::typed_columns(check::COLUMNS),
        F::ShowDeployments => deploy::list(work)?.columns,
        F::ShowDeployment(name) => deploy::show(work, name)?.columns,
        F::ShowJobs { .. } | F::ShowJob(_) | F::StopJob(_) => super::typed_columns(jobs::COLUMNS),
        F::ShowJobLog(_) => Rows::of_lines(jobs::LOG_COLUMN, []).columns,
        F::ShowStreams => super::typed_columns(streams::COLUMNS),
        F::ShowRejects(_) => super::typed_columns(streams::REJECT_COLUMNS),
        F::ShowVariables { .. } => variables(work, false, None)?.columns,
        _ => return Ok(None),
    }))
}

fn variables(work: &Work, is_global: bool, pattern: Option<&str>) -> Result<Rows> {
    let pattern = show::name_pattern(pattern)?;
    let row =
        |name: &str| Ok([name.to_owned(), if is_global { work.global_variable(name) } else { work.variable(name) }?]);
    let rows = VARIABLES.iter().filter(|(name, ..)| pattern.is_match(name)).map(|(name, ..)| row(name));
    Ok(Rows::of_text(["Variable_name", "Value"], rows.collect::<Result<Vec<_>>>()?))
}

fn database_of(work: &Work, name: &Name) -> Result<String> {
    Ok(work.database_of(name)?.name)
}
