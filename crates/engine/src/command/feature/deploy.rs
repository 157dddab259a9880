//! DEPLOY, and what deployments keep others from changing.

use std::sync::atomic::Ordering;

use itertools::Itertools;
use lakemill_metastore::features::{Deployment, Index, Stream};
use lakemill_metastore::{Properties, Table};
use lakemill_syntax::{Name, milliseconds, parse_query};
use lakemill_types::{Column, fold, same_name};

use super::database_of;
use super::index::{add_index, free_name, redefine};
use crate::command::Rows;
use crate::command::create::check_name;
use crate::deployment::{Deployed, shape};
use crate::error::{At, Result, fail};
use crate::options::Options;
use crate::work::Work;

const MINUTE_MS: u64 = 60_000;

pub(super) async fn deploy(work: &Work, name: &Name, if_not_exists: bool, given: &Properties, sql: &str) -> Result<()> {
    // Long windows are pre-aggregated whether or not they are named.
    let options = Options::of(given, &["long_windows", "range_bias", "rows_bias", "skip_index_check", "sync"])?;
    let bias = |name: &str, unit: fn(&str) -> Option<i64>| match options.text(name).unwrap_or("0") {
        text if text.eq_ignore_ascii_case("inf") => Ok(u64::MAX),
        text if let Some(amount) = text.parse().ok().or_else(|| unit(text).map(i64::cast_unsigned)) => Ok(amount),
        text => fail!("the option `{name}` cannot be '{text}'"),
    };
    let (range_bias, rows_bias, keeps_ttls) =
        (bias("range_bias", milliseconds)?, bias("rows_bias", |_| None)?, options.flag("skip_index_check", false)?);
    let database = check_name(&name.name).and_then(|()| database_of(work, name))?;
    match work.transaction.catalog().entry::<Deployment>(&database, &name.name.value)? {
        Some(_) if if_not_exists => return Ok(()),
        Some(other) => fail!(at & name.name, "deployment {database}.{} already exists", other.name),
        None => {}
    }
    let mut entry = Deployment {
        name: name.name.value.clone(),
        sql: sql.to_owned(),
        database: work.context.database.clone(),
        zone: work.context.zone,
        tables: Vec::new(),
        lineage: Default::default(),
    };
    let own = work.for_deployment(&entry);
    let deployed =
        Deployed::compile(&own, &*parse_query(sql)?).map_err(|error| error.inside("the deployment's query"))?;
    if own.context.has_read_clock.load(Ordering::Relaxed) {
        fail!(
            "a deployment cannot read the clock, or its answers would differ from the backfill's; use the request's own time"
        );
    }
    if let Some(table) = deployed.tables.iter().find(|table| table.temporary) {
        fail!("a deployment cannot read the temporary {}", table.definition);
    }
    for needs in deployed.plan.needs.iter().into_group_map_by(|need| &need.table.id).into_values() {
        let (table, mut definition) = (&needs[0].table, needs[0].table.definition.clone());
        for need in needs {
            let biased = |own: u64, bias: u64| if own == 0 { 0 } else { own.saturating_add(bias) };
            let max_age_ms =
                biased(need.max_age_ms, range_bias).checked_next_multiple_of(MINUTE_MS).unwrap_or(u64::MAX);
            match definition.indexes.iter_mut().find(|index| (&index.keys, index.time) == (&need.keys, need.time)) {
                Some(_) if keeps_ttls => {}
                Some(index) => index.ttl = index.ttl.covering(max_age_ms, biased(need.latest, rows_bias)),
                None => {
                    let index = Index { name: free_name(&definition, "deployed"), is_automatic: true, ..shape(need) };
                    add_index(&mut definition, index)?;
                }
            }
        }
        if definition != table.definition {
            redefine(work, table, definition, "DEPLOY").await?;
        }
    }
    entry.lineage = deployed.lineage;
    entry.tables = deployed.tables.into_iter().map(|table| table.id).unique().collect();
    Ok(work.transaction.catalog().put_entry(&database, &name.name.value, Some(entry))?)
}

pub(super) fn drop(work: &Work, name: &Name, if_exists: bool) -> Result<()> {
    let database = database_of(work, name)?;
    if !if_exists {
        work.deployment(&database, &name.name.value).at(&name.name)?;
    }
    Ok(work.transaction.catalog().put_entry::<Deployment>(&database, &name.name.value, None)?)
}

/// Says whether the database had any deployments or streams.
pub(in crate::command) fn drop_all_in(work: &Work, database: &str) -> Result<bool> {
    let mut catalog = work.transaction.catalog();
    let deployments =
        catalog.entries::<Deployment>()?.into_iter().filter(|(own, ..)| *own == fold(database)).collect_vec();
    let streams = catalog.entries::<Stream>()?.into_iter().filter(|(own, ..)| *own == fold(database)).collect_vec();
    deployments.iter().try_for_each(|(_, name, _)| catalog.put_entry::<Deployment>(database, name, None))?;
    streams.iter().try_for_each(|(_, name, _)| catalog.put_entry::<Stream>(database, name, None))?;
    Ok(!deployments.is_empty() || !streams.is_empty())
}

/// Each with its database.
pub(super) fn deployments_that_read(work: &Work, table: &Table) -> Result<Vec<(String, Deployment)>> {
    let all = work.transaction.catalog().entries::<Deployment>()?.into_iter();
    Ok(all
        .filter(|(.., deployment)| deployment.tables.contains(&table.id))
        .map(|(database, _, deployment)| (database, deployment))
        .collect())
}

pub(in crate::command) fn require_undeployed(work: &Work, table: &Table) -> Result<()> {
    if let Some((database, deployment)) = deployments_that_read(work, table)?.first() {
        fail!("deployment {database}.{} reads {}; drop it first", deployment.name, table.definition);
    }
    match work.transaction.catalog().entries::<Stream>()?.iter().find(|(.., stream)| stream.table == table.id) {
        Some((database, _, stream)) => {
            fail!("stream {database}.{} writes to {}; drop it first", stream.name, table.definition)
        }
        None => Ok(()),
    }
}

pub(super) fn compiled(work: &Work, name: &Name) -> Result<(Deployment, Deployed)> {
    let entry = work.deployment(&database_of(work, name)?, &name.name.value).at(&name.name)?;
    Deployed::compile(&work.for_deployment(&entry), &*parse_query(&entry.sql)?).map(|deployed| (entry, deployed))
}

pub(super) fn list(work: &Work) -> Result<Rows> {
    let (all, database) = (work.transaction.catalog().entries::<Deployment>()?.into_iter(), &work.context.database);
    Ok(Rows::of_text(
        ["DB", "Deployment"],
        all.filter(|(own, ..)| same_name(own, database)).map(|(.., deployment)| [database.clone(), deployment.name]),
    ))
}

pub(super) fn show(work: &Work, name: &Name) -> Result<Rows> {
    let ((entry, deployed), listed) = (compiled(work, name)?, |columns: &[Column]| {
        columns.iter().map(|column| format!("{} {}", column.name, column.sql_type)).join(", ")
    });
    let row = [database_of(work, name)?, entry.name, entry.sql, listed(&deployed.input), listed(&deployed.output)];
    Ok(Rows::of_text(["DB", "Deployment", "SQL", "Input", "Output"], [row]))
}
