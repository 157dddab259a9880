//! Takes a run from wherever its record stands to its end.

use std::collections::VecDeque;
use std::sync::Arc;

use itertools::Itertools;
use lakemill_metastore::runs::{Run, State, TaskRun};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::definitions::{RunIf, Workflow};
use crate::runs::{end_run, find_run};
use crate::task::Attempts;
use crate::{Error, Result, Workspace, graph};

/// What the tasks of one run share.
pub(crate) struct Context {
    pub workspace: Workspace,
    pub run: Run,
    pub workflow: Workflow,
    pub cancel: CancellationToken,
}

/// After an error nothing of the run is still at work, so it can be driven again.
pub(crate) async fn drive(workspace: Workspace, run: Run, cancel: CancellationToken) -> Result<()> {
    let (workflow, mut tasks) = {
        let reader = workspace.metastore.read()?;
        // The scheduler's view may be a moment old.
        if find_run(&reader, run.id)?.state != State::Running {
            return Ok(());
        }
        (Workflow::of_run(&reader, &run)?, reader.task_runs(run.id)?)
    };
    if run.job.is_some() && tasks.iter().any(|task| task.state == State::Running) {
        return workspace.change(|writer, now| end_run(writer, find_run(writer, run.id)?, State::Interrupted, now));
    }
    let context = Arc::new(Context { workspace, run, workflow, cancel });
    let mut running = JoinSet::new();
    let outcome = run_tasks(&context, &mut tasks, &mut running).await;
    while running.join_next().await.is_some() {}
    outcome?;

    let has = |state| tasks.iter().any(|task| task.state == state);
    let state = match () {
        () if has(State::Cancelled) || has(State::Waiting) || has(State::Running) => State::Cancelled,
        () if has(State::Failed) => State::Failed,
        () => State::Succeeded,
    };
    let Context { workspace, run, .. } = &*context;
    workspace.change(|writer, now| end_run(writer, find_run(writer, run.id)?, state, now))?;
    tracing::info!(run = run.id, workflow = run.workflow, %state, "run ended");
    Ok(())
}

async fn run_tasks(
    context: &Arc<Context>,
    tasks: &mut [TaskRun],
    running: &mut JoinSet<Result<TaskRun>>,
) -> Result<()> {
    let needs = graph::needs(&context.workflow.tasks)?;
    let followers = graph::followers(&needs);
    let is_open = |task: &usize| !tasks[*task].state.has_ended();
    let mut unmet = needs.iter().map(|needed| needed.iter().copied().filter(is_open).count()).collect_vec();
    let mut ready: VecDeque<_> = unmet.iter().positions(|count| *count == 0).filter(is_open).collect();
    loop {
        let ended = match ready.pop_front().filter(|_| !context.cancel.is_cancelled()) {
            Some(position) => {
                let (rule, task) = (context.workflow.tasks[position].run_if, tasks[position].clone());
                let Some((state, reason)) = hindrance(rule, needs[position].iter().map(|needed| &tasks[*needed]))
                else {
                    running.spawn(Attempts::new(Arc::clone(context), task).run());
                    continue;
                };
                let task = TaskRun { state, reason: Some(reason), ..task };
                context.workspace.metastore.write(|writer| writer.save_task_run(context.run.id, &task))?;
                task
            }
            None => match running.join_next().await {
                Some(joined) => joined.map_err(|error| Error::Invalid(error.to_string()))??,
                None => return Ok(()),
            },
        };
        let position = ended.position;
        tasks[position] = ended;
        for &follower in &followers[position] {
            unmet[follower] -= 1;
            ready.extend((unmet[follower] == 0 && !tasks[follower].state.has_ended()).then_some(follower));
        }
    }
}

/// Why a task is not to run, now that all that it needs have ended.
fn hindrance<'a>(rule: RunIf, needed: impl Iterator<Item = &'a TaskRun> + Clone) -> Option<(State, String)> {
    let first = |states: &[State]| needed.clone().find(|task| states.contains(&task.state));
    match (rule, first(&[State::Failed, State::Blocked]), first(&[State::Skipped])) {
        (RunIf::AllSucceeded, Some(failed), _) => Some((State::Blocked, format!("{} did not succeed", failed.name))),
        (RunIf::AllSucceeded, None, Some(skipped)) => Some((State::Skipped, format!("{} was skipped", skipped.name))),
        (RunIf::AnyFailed, None, _) => Some((State::Skipped, "nothing that it needs has failed".to_owned())),
        _ => None,
    }
}
