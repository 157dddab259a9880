//! `lakemill runs` and `lakemill logs`, and how runs are shown.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use lakemill_metastore::runs::State;
use lakemill_server::views::{Run, Task};
use lakemill_workflows::Workspace;
use serde_json::json;

use crate::cli::Report;
use crate::print::{local_time, show_table};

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

pub fn list(workspace: &Workspace, args: &ListArgs) -> Result<()> {
    workspace.end_orphans()?;
    let runs = workspace.runs(args.workflow.as_deref(), i64::MAX, args.limit)?;
    show_runs(&runs.into_iter().map(Run::from).collect_vec(), args.format)
}

pub fn show_runs(runs: &[Run], format: Report) -> Result<()> {
    let row = |run: &Run| {
        let failed =
            run.tasks.iter().filter(|task| task.state == State::Failed).map(|task| format!("{} failed", task.name));
        let (scheduled, note) =
            (local_time(run.scheduled_at.timestamp_millis()), run.reason.clone().into_iter().chain(failed).join(", "));
        let took = if run.started_at.and(run.ended_at).is_some() { seconds(run.ran_ms) } else { String::new() };
        vec![run.id.to_string(), run.workflow.clone(), run.state.to_string(), scheduled, took, note]
    };
    Ok(match format {
        Report::Json => writeln!(std::io::stdout(), "{}", json!({ "runs": runs })),
        Report::Table => {
            show_table(["run", "workflow", "state", "scheduled", "took", "note"], runs.iter().map(row), &[0, 4])
        }
    }?)
}

pub fn show_run(run: &Run, format: Report) -> Result<()> {
    let row = |task: &Task| {
        vec![
            task.name.clone(),
            task.state.to_string(),
            seconds(task.queued_ms),
            seconds(task.ran_ms),
            task.rows_written.to_string(),
            task.reuse.to_string(),
        ]
    };
    Ok(match format {
        Report::Json => writeln!(std::io::stdout(), "{}", json!(run)),
        Report::Table => show_table(
            ["task", "state", "queued", "ran", "rows written", "reuse"],
            run.tasks.iter().map(row),
            &[2, 3, 4],
        ),
    }?)
}

pub fn logs(workspace: &Workspace, run: i64, task: Option<String>) -> Result<()> {
    let (all, mut out) = (workspace.run(run)?.1.into_iter().map(|task| task.name), std::io::stdout().lock());
    for task in task.map_or_else(|| all.collect(), |name| vec![name]) {
        for attempt in workspace.attempts(run, &task)? {
            let (number, time) = (attempt.number, local_time(attempt.started_at));
            writeln!(out, "== {task}, attempt {number}, at {time} as {}: {}", attempt.user, attempt.state)?;
            writeln!(out, "{}", (attempt.log + &attempt.error.unwrap_or_default()).trim_end())?;
        }
    }
    Ok(())
}
