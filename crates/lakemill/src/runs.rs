//! `lakemill run`, `backfill` and `repair`: runs that are started and waited for.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use chrono::NaiveDate;
use itertools::Itertools;
use lakemill_metastore::runs::State;
use lakemill_metastore::users::OWNER;
use lakemill_server::Remote;
use lakemill_server::views::{Changes, Run};
use lakemill_workflows::{Backfill, Driver, RunRequest, Scheduler, Workspace};

use crate::cli::{Report, key_and_value};
use crate::history::{show_run, show_runs};
use crate::home::Home;
use crate::interrupt::Interrupt;
use crate::print::{show_table, zoned_time};

const LOOK_EVERY: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct RunArgs {
    pub workflow: String,
    /// Run as the workflow's trigger would have on this day [default: now]
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub date: Option<NaiveDate>,
    /// A value for one of the workflow's parameters
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub parameters: Vec<(String, String)>,
    /// Run only this task
    #[arg(long = "task", value_name = "NAME")]
    pub tasks: Vec<String>,
    /// With --task, also all that it needs
    #[arg(long, requires = "tasks")]
    pub upstream: bool,
    /// With --task, also all that need it
    #[arg(long, requires = "tasks")]
    pub downstream: bool,
    /// Reuse no earlier result
    #[arg(long)]
    pub full: bool,
    #[arg(long, default_value = "table")]
    pub format: Report,
}

#[derive(clap::Args)]
pub struct BackfillArgs {
    workflow: String,
    #[arg(long, value_name = "YYYY-MM-DD")]
    from: NaiveDate,
    /// The last day, itself included
    #[arg(long, value_name = "YYYY-MM-DD")]
    to: NaiveDate,
    /// Whose due times to take [default: the first timed trigger's, else each midnight]
    #[arg(long)]
    trigger: Option<String>,
    /// How many runs go at once [default: one, in order]
    #[arg(long)]
    parallel: Option<u32>,
    /// Leave out the times whose run has succeeded or is under way
    #[arg(long)]
    only_missing: bool,
    /// Only show what would run
    #[arg(long, conflicts_with = "format")]
    preview: bool,
    /// A value for one of the workflow's parameters
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = key_and_value)]
    parameters: Vec<(String, String)>,
    #[arg(long, default_value = "table")]
    format: Report,
}

pub async fn run(home: &Home, args: RunArgs) -> Result<ExitCode> {
    let RunArgs { workflow, date, parameters, tasks, upstream, downstream, full, format } = args;
    let request = RunRequest { date, parameters: parameters.into_iter().collect(), tasks, upstream, downstream, full };
    let runs =
        see_through(home, |workspace, driver| Ok(vec![workspace.start(&workflow, &request, OWNER, driver)?])).await?;
    runs.iter().try_for_each(|run| show_run(run, format)).map(|()| status(&runs))
}

pub async fn repair(home: &Home, id: i64, format: Report) -> Result<ExitCode> {
    let runs = see_through(home, |workspace, driver| Ok(workspace.repair(id, driver).map(|()| vec![id])?)).await?;
    runs.iter().try_for_each(|run| show_run(run, format)).map(|()| status(&runs))
}

pub async fn backfill(home: &Home, args: BackfillArgs) -> Result<ExitCode> {
    let BackfillArgs { workflow, from, to, trigger, parallel, only_missing, preview, parameters, format } = args;
    let request =
        Backfill { from, to, trigger, parallel, only_missing, preview, parameters: parameters.into_iter().collect() };
    if preview {
        let planned =
            home.services().await?.workspace.backfill(&workflow, &request, OWNER, &Driver::Server)?.into_iter();
        let rows = planned.map(|run| {
            vec![
                zoned_time(run.scheduled_at.timestamp_millis()),
                run.parameters.iter().map(|(name, value)| format!("{name}={value}")).join(" "),
            ]
        });
        return Ok(show_table(["scheduled", "parameters"], rows, &[]).map(|()| ExitCode::SUCCESS)?);
    }
    let queue = |workspace: &Workspace, driver: &Driver| {
        Ok(workspace.backfill(&workflow, &request, OWNER, driver)?.iter().filter_map(|made| made.run).collect())
    };
    let runs = see_through(home, queue).await?;
    show_runs(&runs, format).map(|()| status(&runs))
}

fn status(runs: &[Run]) -> ExitCode {
    if runs.iter().all(|run| run.state == State::Succeeded) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Waits for the runs that `queue` makes. The home's server drives them if there is one, and else this process.
async fn see_through(home: &Home, queue: impl FnOnce(&Workspace, &Driver) -> Result<Vec<i64>>) -> Result<Vec<Run>> {
    let (workspace, interrupt) = (home.services().await?.workspace, Interrupt::watch()?);
    let mut server = home.server().await?;
    let driver = if server.is_some() { Driver::Server } else { workspace.this_process()? };
    let mut changes = Changes::new(&workspace.metastore)?;
    let ids = queue(&workspace, &driver)?;
    let mut driving = matches!(driver, Driver::Process(_)).then(|| {
        crate::serve::log_to_standard_error("off,lakemill=warn");
        tokio::spawn(Scheduler::new(workspace.clone(), driver).finish())
    });
    let (mut open, mut has_cancelled, mut has_warned) = (BTreeSet::from_iter(ids.clone()), false, false);
    while !open.is_empty() || driving.is_some() {
        match &mut driving {
            Some(scheduler) => {
                if let Ok(finished) = tokio::time::timeout(LOOK_EVERY, scheduler).await {
                    driving = finished?.map(|()| None)?;
                }
            }
            None => tokio::time::sleep(LOOK_EVERY).await,
        }
        if interrupt.token.is_cancelled() && !std::mem::replace(&mut has_cancelled, true) {
            // The last first, so that none starts in the place of one that has ended. One may have ended just now.
            open.iter().rev().for_each(|id| drop(workspace.cancel(*id)));
        }
        for run in changes.take()? {
            if open.contains(&run.id) {
                report(&run, ids.len() > 1);
                open.retain(|id| *id != run.id || !run.state.has_ended());
            }
        }
        if driving.is_none() && !open.is_empty() && !has_warned && server.as_mut().is_some_and(Remote::has_gone) {
            has_warned = true;
            eprintln!("note: the server has stopped; the run goes on when it is started again");
        }
    }
    ids.into_iter().map(|id| Ok(workspace.run(id)?.into())).collect()
}

fn report(run: &Run, is_one_of_many: bool) {
    let prefix = if is_one_of_many { format!("run {}, ", run.id) } else { String::new() };
    for task in run.tasks.iter().filter(|task| task.state.has_ended() && task.state != State::Excluded) {
        let detail = task.error.as_ref().or(task.reason.as_ref()).map_or(String::new(), |detail| format!(": {detail}"));
        eprintln!("{prefix}{}: {}{detail}", task.name, task.state);
        task.reuses.iter().for_each(|reuse| eprintln!("{prefix}  {reuse}"));
    }
    if run.state.has_ended() {
        eprintln!("run {} {} after {:.2} s", run.id, run.state, run.ran_ms as f64 / 1000.0);
    }
}
