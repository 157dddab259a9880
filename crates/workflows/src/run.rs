//! Runs of a workflow: each task starts as soon as those it needs have succeeded.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use chrono::NaiveDate;
use itertools::Itertools;
use lakemill_metastore::objects::ObjectKind;
use lakemill_metastore::runs::{Run, State, TaskRun};
use lakemill_types::{did_you_mean, fold};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::check::{followers, needs};
use crate::dashboard::PinnedDashboard;
use crate::definitions::{Cluster, Workflow, parse};
use crate::task::{PinnedTask, Slot};
use crate::{Error, Job, Result, Workspace, fail, find, now};

/// `None` is today.
pub(crate) fn date_variables(date: Option<NaiveDate>) -> BTreeMap<String, String> {
    let date = date.unwrap_or_else(|| chrono::Local::now().date_naive());
    [("date", "%Y-%m-%d"), ("dt", "%Y%m%d")]
        .map(|(name, pattern)| (name.to_owned(), date.format(pattern).to_string()))
        .into()
}

/// A workflow and all that it runs, as they were when the run began.
struct Pinned {
    run: Run,
    tasks: Vec<PinnedTask>,
    needs: Vec<Vec<usize>>,
}

impl Workspace {
    /// Runs the workflow to its end; `report` hears of each task as it ends.
    pub async fn run(
        &self,
        workflow: &str,
        date: Option<NaiveDate>,
        parameters: BTreeMap<String, String>,
        cancel: CancellationToken,
        report: impl Fn(&TaskRun),
    ) -> Result<Run> {
        let Pinned { mut run, tasks, needs } = self.pin(workflow, date, parameters, &cancel)?;
        let _alive = self
            .metastore
            .write(|writer| writer.add_run(&mut run).map_err(Error::from).and_then(|()| self.lock(run.id)))?;
        let (mut unmet, followers) = (needs.iter().map(Vec::len).collect_vec(), followers(&needs));
        let (mut tasks, mut running) = (tasks.into_iter().map(Some).collect_vec(), JoinSet::new());
        let mut ready = unmet.iter().positions(|count| *count == 0).collect_vec();
        loop {
            for position in ready.drain(..) {
                let (slot, state) =
                    (Slot { workspace: self.clone(), run: run.id, position }, run.tasks[position].clone());
                running
                    .extend(tasks[position].take().map(|task| async move { (position, task.run(slot, state).await) }));
            }
            let Some(ended) = running.join_next().await else { break };
            let (position, state) = ended.map_err(|error| Error::Invalid(error.to_string()))?;
            run.tasks[position] = state?;
            report(&run.tasks[position]);
            for follower in followers[position].iter().filter(|_| run.tasks[position].state == State::Succeeded) {
                unmet[*follower] -= 1;
                ready.extend((unmet[*follower] == 0).then_some(*follower));
            }
        }
        let has_succeeded = run.tasks.iter().all(|task| task.state == State::Succeeded);
        let (own, of_the_rest) =
            if cancel.is_cancelled() { (State::Cancelled, State::Cancelled) } else { (State::Failed, State::Skipped) };
        for task in run.tasks.iter_mut().filter(|task| !task.state.has_ended()) {
            task.state = of_the_rest;
            report(task);
        }
        (run.state, run.ended_at) = (if has_succeeded { State::Succeeded } else { own }, Some(now()));
        self.metastore.write(|writer| writer.end_run(&run))?;
        fs::remove_file(self.lock_path(run.id)).ok();
        Ok(run)
    }

    /// Newest first.
    pub fn runs(&self, workflow: Option<&str>, limit: u32) -> Result<Vec<Run>> {
        let open = self.metastore.read()?.open_runs()?;
        for id in open.into_iter().filter(|id| self.lock(*id).is_ok()) {
            self.metastore.write(|writer| {
                let Some(mut run) = writer.run(id)?.filter(|run| !run.state.has_ended()) else { return Ok(()) };
                let states = run.tasks.iter_mut().map(|task| &mut task.state).chain([&mut run.state]);
                states.filter(|state| !state.has_ended()).for_each(|state| *state = State::Interrupted);
                writer.end_run(&run)
            })?;
            fs::remove_file(self.lock_path(id)).ok();
        }
        let reader = self.metastore.read()?;
        workflow.map(|name| find(&reader, ObjectKind::Workflow, name)).transpose()?;
        Ok(reader.runs(workflow, limit)?)
    }

    fn lock_path(&self, run: i64) -> PathBuf {
        self.lock_folder.join(format!("run-{run}"))
    }

    /// Fails while the run's process lives.
    fn lock(&self, run: i64) -> Result<File> {
        let path = self.lock_path(run);
        let file = fs::create_dir_all(&self.lock_folder).and_then(|()| File::create(&path));
        file.and_then(|file| file.try_lock().map(|()| file).map_err(Into::into))
            .map_err(|source| Error::File { path, source })
    }

    fn pin(
        &self,
        name: &str,
        date: Option<NaiveDate>,
        given: BTreeMap<String, String>,
        cancel: &CancellationToken,
    ) -> Result<Pinned> {
        let reader = self.metastore.read()?;
        let (object, version) = find(&reader, ObjectKind::Workflow, name)?;
        let workflow: Workflow = parse(&object)?;
        if let Some(unknown) = given.keys().find(|name| !workflow.parameters.contains_key(*name)) {
            fail!(
                "workflow `{}` has no parameter `{unknown}`{}",
                object.name,
                did_you_mean(unknown, workflow.parameters.keys())
            );
        }
        // A default yields to --date, and today to a default.
        let layers = [
            date_variables(None),
            workflow.parameters.clone(),
            date.map(|date| date_variables(Some(date))).unwrap_or_default(),
            given,
        ];
        let parameters: BTreeMap<_, _> = layers.into_iter().flatten().collect();
        let (mut clusters, mut tasks, mut states) = (HashMap::new(), Vec::new(), Vec::new());
        for (name, task) in &workflow.tasks {
            let (target, version) = task.object().and_then(|(kind, name)| find(&reader, kind, name))?;
            let cluster: Option<Cluster> =
                task.cluster.as_ref().map(|name| parse(&find(&reader, ObjectKind::Cluster, name)?.0)).transpose()?;
            let places = || Arc::new(Semaphore::new(cluster.unwrap_or_default().size.tasks_at_once()));
            tasks.push(PinnedTask {
                definition: task.clone(),
                dashboard: (target.kind == ObjectKind::Dashboard)
                    .then(|| PinnedDashboard::new(&reader, &target))
                    .transpose()?,
                job: Job {
                    source: format!("worksheet {}", target.name),
                    sql: target.text,
                    variables: parameters.clone(),
                    cancel: cancel.clone(),
                },
                cluster: Arc::clone(clusters.entry(task.cluster.as_deref().map(fold)).or_insert_with(places)),
            });
            states.push(TaskRun {
                name: name.clone(),
                kind: target.kind,
                object: target.name,
                version,
                cluster: task.cluster.clone(),
                state: State::Waiting,
                ready_at: None,
                started_at: None,
                ended_at: None,
                attempts: 0,
                rows_written: 0,
                error: None,
            });
        }
        let run = Run {
            id: 0,
            workflow: object.name,
            version,
            parameters,
            state: State::Running,
            started_at: now(),
            ended_at: None,
            tasks: states,
        };
        Ok(Pinned { run, tasks, needs: needs(&workflow.tasks)? })
    }
}
