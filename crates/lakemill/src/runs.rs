//! `lakemill run` and `lakemill runs`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use chrono::NaiveDate;
use itertools::Itertools;
use lakemill_metastore::runs::{Run, State, TaskRun};
use lakemill_workflows::Workspace;
use serde_json::{Value, json};

use crate::cli::{Report, key_and_value};
use crate::interrupt::Interrupt;
use crate::print::{local_time, table};

#[derive(clap::Args, Default)]
pub struct RunArgs {
    pub workflow: String,
    /// The day that ${date} and ${dt} stand for [default: today]
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub date: Option<NaiveDate>,
    /// A value for one of the workflow's parameters
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub parameters: Vec<(String, String)>,
    /// Reuse no earlier result, as every run does
    #[arg(long)]
    pub full: bool,
    #[arg(long, default_value = "table")]
    pub format: Report,
}

#[derive(clap::Args)]
pub struct ListArgs {
    workflow: Option<String>,
    /// How many of the newest to list
    #[arg(long, default_value = "20")]
    limit: u32,
    #[arg(long, default_value = "table")]
    format: Report,
}

fn seconds(milliseconds: i64) -> String {
    format!("{:.2} s", milliseconds as f64 / 1000.0)
}

fn as_json(run: &Run) -> Value {
    let task = |task: &TaskRun| {
        json!({
            "name": task.name, "state": task.state, "reuse": "none", "queued_ms": task.queued_ms(), "ran_ms": task.ran_ms(),
            "object": task.object, "kind": task.kind, "cluster": task.cluster, "version": task.version, "attempts": task.attempts, "rows_written": task.rows_written, "error": task.error,
        })
    };
    json!({
        "id": run.id, "workflow": run.workflow, "version": run.version, "state": run.state, "parameters": run.parameters,
        "started_at": local_time(run.started_at), "tasks": run.tasks.iter().map(task).collect_vec(),
    })
}

pub async fn run(workspace: &Workspace, args: RunArgs) -> Result<ExitCode> {
    let interrupt = Interrupt::watch()?;
    let progress = |task: &TaskRun| {
        eprintln!(
            "{}: {}{}",
            task.name,
            task.state,
            task.error.as_ref().map_or(String::new(), |error| format!(": {error}"))
        )
    };
    let run = workspace
        .run(&args.workflow, args.date, args.parameters.into_iter().collect(), interrupt.token.clone(), progress)
        .await?;
    let row = |task: &TaskRun| {
        vec![
            task.name.clone(),
            task.state.to_string(),
            seconds(task.queued_ms()),
            seconds(task.ran_ms()),
            task.rows_written.to_string(),
        ]
    };
    match args.format {
        Report::Json => writeln!(std::io::stdout(), "{}", as_json(&run))?,
        Report::Table => writeln!(
            std::io::stdout(),
            "{}",
            table(["task", "state", "queued", "ran", "rows written"], run.tasks.iter().map(row), |column| column > 1)
        )?,
    }
    eprintln!(
        "run {} {} after {}",
        run.id,
        run.state,
        seconds(run.ended_at.unwrap_or(run.started_at) - run.started_at)
    );
    Ok(if run.state == State::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn list(workspace: &Workspace, args: &ListArgs) -> Result<()> {
    let runs = workspace.runs(args.workflow.as_deref(), args.limit)?;
    let row = |run: &Run| {
        let failed = run.tasks.iter().filter(|task| task.state == State::Failed).map(|task| &task.name).join(", ");
        let took = run.ended_at.map_or(String::new(), |end| seconds(end - run.started_at));
        vec![run.id.to_string(), run.workflow.clone(), run.state.to_string(), local_time(run.started_at), took, failed]
    };
    match args.format {
        Report::Json => writeln!(std::io::stdout(), "{}", json!({ "runs": runs.iter().map(as_json).collect_vec() }))?,
        Report::Table => writeln!(
            std::io::stdout(),
            "{}",
            table(
                ["run", "workflow", "state", "started", "took", "failed tasks"],
                runs.iter().map(row),
                |column| column == 0 || column == 4
            )
        )?,
    }
    Ok(())
}
