//! The life of a run's record: made, cancelled, repaired and ended.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use itertools::Itertools;
use lakemill_metastore::objects::LATEST;
use lakemill_metastore::runs::{Attempt, Cause, Run, State, TaskRun};
use lakemill_metastore::{Reader, Writer};
use lakemill_types::did_you_mean;
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::backfill::due_times;
use crate::dates::{built_in_dates, start_of_day};
use crate::definitions::{Task, Workflow};
use crate::firing::fire_followers;
use crate::trigger::Trigger;
use crate::{Driver, Result, Workspace, fail, graph};

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunRequest {
    /// Run as the workflow's trigger would have on this day.
    pub date: Option<NaiveDate>,
    pub parameters: BTreeMap<String, String>,
    /// Run only these.
    pub tasks: Vec<String>,
    /// With `tasks`, also all that they need.
    pub upstream: bool,
    /// With `tasks`, also all that need them.
    pub downstream: bool,
    /// Reuse no earlier result.
    pub full: bool,
}

impl Workspace {
    /// Records a run, which `driver`'s scheduler then starts. Returns its id.
    pub fn start(&self, workflow: &str, request: &RunRequest, user: &str, driver: &Driver) -> Result<i64> {
        self.change(|writer, now| {
            let workflow = Workflow::find(writer, workflow, LATEST)?;
            if workflow.tasks.is_empty() {
                fail!("workflow `{}` has no tasks yet", workflow.name);
            }
            let (trigger, is_chosen) = (workflow.first_timed_trigger(), chosen_tasks(&workflow, request)?);
            let time = match request.date {
                Some(date) => due_times(&workflow, trigger, date, date)?
                    .next()
                    .unwrap_or(start_of_day(date, workflow.zone(trigger))),
                None => now,
            };
            let mut run = new_run(writer, &workflow, trigger, time, now)?;
            if request.date.is_some() {
                follow_date(&mut run, &workflow, trigger);
            }
            give_parameters(&mut run, &request.parameters)?;
            (run.started_by, run.driver, run.is_full) = (Some(user.to_owned()), driver.name(), request.full);
            writer.add_run(&mut run)?;
            add_tasks(writer, &workflow, &run, |position| is_chosen[position]).map(|()| run.id)
        })
    }

    /// One that has not begun ends at once.
    pub fn cancel(&self, id: i64) -> Result<()> {
        self.change(|writer, now| {
            let run = Run { is_cancelling: true, ..find_run(writer, id)? };
            match run.state {
                State::Waiting => end_run(writer, run, State::Cancelled, now),
                State::Running => Ok(writer.save_run(&run)?),
                state => fail!(Conflict: "run {id} has ended already: {state}"),
            }
        })
    }

    /// Opens a run again for the tasks that did not succeed. They take their worksheets as those are now.
    pub fn repair(&self, id: i64, driver: &Driver) -> Result<()> {
        self.end_orphans()?;
        self.change(|writer, _| {
            let run = find_run(writer, id)?;
            if run.job.is_some() {
                fail!(Conflict: "run {id} is a job; run its statement again");
            }
            if !matches!(run.state, State::Failed | State::Cancelled | State::Interrupted) {
                fail!(Conflict: "only a run that failed or was cancelled or interrupted can be repaired; run {id} is {}", run.state);
            }
            let (workflow, revision) = (Workflow::of_run(writer, &run)?, writer.revision()?);
            for (old, task) in writer.task_runs(id)?.into_iter().zip(&workflow.tasks) {
                if !matches!(old.state, State::Succeeded | State::Excluded) {
                    writer.save_task_run(id, &TaskRun { attempts: old.attempts, ..new_task(writer, old.position, task, revision)? })?;
                }
            }
            let driver = driver.name();
            Ok(writer.save_run(&Run { state: State::Waiting, is_cancelling: false, reason: None, ended_at: None, driver, ..run })?)
        })
    }

    pub fn run(&self, id: i64) -> Result<(Run, Vec<TaskRun>)> {
        let reader = self.metastore.read()?;
        Ok((find_run(&reader, id)?, reader.task_runs(id)?))
    }

    /// Newest first, of those with an id below `before`.
    pub fn runs(&self, workflow: Option<&str>, before: i64, limit: u32) -> Result<Vec<(Run, Vec<TaskRun>)>> {
        let reader = self.metastore.read()?;
        let runs = reader.runs(workflow, before, limit)?;
        // A workflow that was removed keeps its history.
        workflow.filter(|_| runs.is_empty()).map(|name| Workflow::find(&reader, name, LATEST)).transpose()?;
        Ok(runs.into_iter().map(|run| reader.task_runs(run.id).map(|tasks| (run, tasks))).try_collect()?)
    }

    pub fn attempts(&self, id: i64, task: &str) -> Result<Vec<Attempt>> {
        let reader = self.metastore.read()?;
        let run = find_run(&reader, id)?;
        Ok(reader.attempts(id, position_of(&Workflow::of_run(&reader, &run)?, task)?)?)
    }

    /// What a notebook's cells gave in a task's last attempt.
    pub fn cell_runs(&self, id: i64, task: &str) -> Result<Vec<crate::notebook::CellRun>> {
        let reader = self.metastore.read()?;
        let position = position_of(&Workflow::of_run(&reader, &find_run(&reader, id)?)?, task)?;
        Ok(reader.cell_runs(lakemill_metastore::cell_runs::Owner::Task(id, position))?)
    }
}

pub(crate) fn find_run(reader: &Reader, id: i64) -> Result<Run> {
    reader.run(id)?.map_or_else(|| fail!(Unknown: "there is no run {id}"), Ok)
}

fn position_of(workflow: &Workflow, task: &str) -> Result<usize> {
    let Some(position) = graph::position(&workflow.tasks, task) else {
        fail!(Unknown: "workflow `{}` has no task `{task}`{}", workflow.name, did_you_mean(task, workflow.tasks.keys()))
    };
    Ok(position)
}

fn chosen_tasks(workflow: &Workflow, request: &RunRequest) -> Result<Vec<bool>> {
    let named: Vec<_> = request.tasks.iter().map(|name| position_of(workflow, name)).try_collect()?;
    let needs = graph::needs(&workflow.tasks)?;
    let (before, after) = (graph::reached(&needs, &named), graph::reached(&graph::followers(&needs), &named));
    let is_chosen =
        |task| named.contains(&task) || request.upstream && before[task] || request.downstream && after[task];
    Ok((0..needs.len()).map(|task| named.is_empty() || is_chosen(task)).collect())
}

/// A manual run that waits, with the parameters of its scheduled time.
pub(crate) fn new_run(
    reader: &Reader,
    workflow: &Workflow,
    trigger: Option<&Trigger>,
    time: i64,
    now: i64,
) -> Result<Run> {
    let zone = workflow.zone(trigger);
    let mut parameters = built_in_dates(time, zone);
    parameters.extend(workflow.parameters.clone());
    for (name, date) in &workflow.dates {
        parameters.insert(name.clone(), date.value(time, zone)?);
    }
    Ok(Run {
        workflow: workflow.name.clone(),
        version: workflow.version,
        revision: reader.revision()?,
        scheduled_at: time,
        parameters,
        queued_at: now,
        ..Run::default()
    })
}

/// A fixed default for `date` or `dt` yields to a date that was asked for.
pub(crate) fn follow_date(run: &mut Run, workflow: &Workflow, trigger: Option<&Trigger>) {
    let dates = built_in_dates(run.scheduled_at, workflow.zone(trigger));
    run.parameters.extend(dates.into_iter().filter(|(name, _)| !workflow.dates.contains_key(name)));
}

pub(crate) fn give_parameters(run: &mut Run, given: &BTreeMap<String, String>) -> Result<()> {
    if let Some(unknown) = given.keys().find(|name| !run.parameters.contains_key(*name)) {
        fail!(
            "workflow `{}` has no parameter `{unknown}`{}",
            run.workflow,
            did_you_mean(unknown, run.parameters.keys())
        );
    }
    run.parameters.extend(given.clone());
    run.has_given_parameters = !given.is_empty();
    Ok(())
}

pub(crate) fn add_tasks(
    writer: &Writer,
    workflow: &Workflow,
    run: &Run,
    is_chosen: impl Fn(usize) -> bool,
) -> Result<()> {
    for (position, task) in workflow.tasks.iter().enumerate() {
        let task = new_task(writer, position, task, run.revision)?;
        let task = if is_chosen(position) { task } else { TaskRun { state: State::Excluded, reason: None, ..task } };
        writer.save_task_run(run.id, &task)?;
    }
    Ok(())
}

fn new_task(reader: &Reader, position: usize, (name, task): (&String, &Task), revision: i64) -> Result<TaskRun> {
    Ok(TaskRun {
        position,
        name: name.clone(),
        kind: task.kind()?,
        object: task.object(reader, revision)?.map(|saved| (saved.object.name, saved.version)),
        revision,
        cluster: task.cluster().to_owned(),
        reason: (!task.needs.is_empty()).then(|| format!("waits for {}", task.needs.join(", "))),
        ..TaskRun::default()
    })
}

/// Tasks that have not ended share the run's fate. What the end sets off is recorded with it.
pub(crate) fn end_run(writer: &Writer, run: Run, state: State, now: i64) -> Result<()> {
    let run = Run { state, ended_at: (state != State::Interrupted).then_some(now), ..run };
    let tasks = writer.task_runs(run.id)?;
    writer.save_run(&run)?;
    for task in tasks.iter().filter(|task| !task.state.has_ended()) {
        writer.save_task_run(run.id, &TaskRun { state, reason: None, ..task.clone() })?;
        close_attempt(writer, run.id, task)?;
    }
    if state == State::Failed {
        queue_webhooks(writer, &run, &tasks, now)?;
    }
    let is_whole = tasks.iter().all(|task| task.state != State::Excluded);
    if is_whole && !matches!(run.cause, Cause::Backfill | Cause::Job) {
        fire_followers(writer, &run, now)
    } else {
        Ok(())
    }
}

/// Of a task whose process died.
pub(crate) fn close_attempt(writer: &Writer, run: i64, task: &TaskRun) -> Result<()> {
    let Some(last) = writer.attempts(run, task.position)?.pop() else { return Ok(()) };
    Ok(writer.save_attempt(run, task.position, &Attempt { state: State::Interrupted, ..last })?)
}

fn queue_webhooks(writer: &Writer, run: &Run, tasks: &[TaskRun], now: i64) -> Result<()> {
    let failed = tasks.iter().filter(|task| task.state == State::Failed).collect_vec();
    let body = json!({
        "text": format!("Run {} of {} failed in {}", run.id, run.workflow, failed.iter().map(|task| &task.name).join(", ")),
        "run": run.id,
        "workflow": run.workflow,
        "parameters": run.parameters,
        "failed_tasks": failed.iter().map(|task| json!({"name": task.name, "error": task.error})).collect_vec(),
    });
    let webhooks = Workflow::of_run(writer, run)?.on_failure;
    Ok(webhooks.iter().try_for_each(|webhook| writer.queue_notification(webhook, &body.to_string(), now))?)
}
