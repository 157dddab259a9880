//! Statements as runs. A job has no workflow, and one task.

use lakemill_metastore::runs::{Attempt, Cause, Run, SqlJob, State, TaskRun};

use crate::{DEFAULT_CLUSTER, Driver, Result, Workspace};

pub(crate) const JOB_TASK: &str = "job";

fn job_run(job: SqlJob, user: &str, queued_at: i64) -> (Run, TaskRun) {
    let run = Run {
        cause: Cause::Job,
        job: Some(job),
        started_by: Some(user.to_owned()),
        scheduled_at: queued_at,
        queued_at,
        ..Run::default()
    };
    (run, TaskRun { name: JOB_TASK.to_owned(), cluster: DEFAULT_CLUSTER.to_owned(), ..TaskRun::default() })
}

impl Workspace {
    /// `driver`'s scheduler then starts it. Returns its id.
    pub fn submit_job(&self, job: SqlJob, user: &str, driver: &Driver) -> Result<i64> {
        self.change(|writer, now| {
            let (mut run, task) = job_run(job, user, now);
            run.driver = driver.name();
            writer.add_run(&mut run)?;
            Ok(writer.save_task_run(run.id, &task).map(|()| run.id)?)
        })
    }

    /// Of one that a session has run by itself, and that has just ended.
    pub fn record_job(&self, job: SqlJob, user: &str, started_at: i64, error: Option<String>) -> Result<()> {
        self.change(|writer, now| {
            let (state, log) =
                (if error.is_some() { State::Failed } else { State::Succeeded }, format!("{};\n", job.sql));
            let ((run, task), ended_at) = (job_run(job, user, started_at), Some(now));
            let mut run = Run { state, started_at: Some(started_at), ended_at, ..run };
            writer.add_run(&mut run)?;
            writer.save_task_run(
                run.id,
                &TaskRun { state, started_at: run.started_at, ended_at, attempts: 1, error: error.clone(), ..task },
            )?;
            Ok(writer.save_attempt(
                run.id,
                0,
                &Attempt { number: 1, state, user: user.to_owned(), started_at, ended_at, rows_written: 0, error, log },
            )?)
        })
    }
}
