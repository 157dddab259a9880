//! Reading and writing runs.

use lakemill_types::fold;
use rusqlite::Params;

use crate::catalog::json;
use crate::runs::{Attempt, Run, State, TaskRun};
use crate::{Reader, Result, Writer};

/// As the index has it.
const OPEN: &str = "state IN ('waiting', 'running')";

impl Reader {
    pub fn run(&self, id: i64) -> Result<Option<Run>> {
        Ok(self.runs_where("id = ?", [id])?.pop())
    }

    /// Newest first, of those with an id below `before`.
    pub fn runs(&self, workflow: Option<&str>, before: i64, limit: u32) -> Result<Vec<Run>> {
        match workflow {
            Some(name) => {
                self.runs_where("workflow_key = ? AND id < ? ORDER BY id DESC LIMIT ?", (fold(name), before, limit))
            }
            None => self.runs_where("id < ? ORDER BY id DESC LIMIT ?", (before, limit)),
        }
    }

    /// Of those that began.
    pub fn last_ended_run(&self, workflow: &str) -> Result<Option<Run>> {
        let ended = "record ->> 'started_at' IS NOT NULL AND state NOT IN ('waiting', 'running')";
        Ok(self.runs_where(&format!("workflow_key = ? AND {ended} ORDER BY id DESC LIMIT 1"), [fold(workflow)])?.pop())
    }

    /// Oldest first.
    pub fn jobs(&self) -> Result<Vec<Run>> {
        self.runs_where("workflow_key = '' ORDER BY id", [])
    }

    /// Oldest first.
    pub fn open_runs(&self) -> Result<Vec<Run>> {
        let mut runs = self.runs_where(OPEN, [])?;
        runs.sort_by_key(|run| run.id);
        Ok(runs)
    }

    /// With `trigger`, only those that it made.
    pub fn count_open_runs(&self, workflow: &str, state: State, trigger: Option<&str>) -> Result<u32> {
        let sql = format!(
            "SELECT count(*) FROM runs WHERE {OPEN} AND workflow_key = ? AND state = ? AND (?3 IS NULL OR trigger = ?3)"
        );
        Ok(self.number(&sql, (fold(workflow), state.to_string(), trigger))? as u32)
    }

    pub fn runs_scheduled_at(&self, workflow: &str, time: i64) -> Result<Vec<Run>> {
        self.runs_where("workflow_key = ? AND scheduled_at = ?", (fold(workflow), time))
    }

    /// In the workflow's order.
    pub fn task_runs(&self, run: i64) -> Result<Vec<TaskRun>> {
        Ok(self.tasks_where("run_id = ? ORDER BY position", [run])?.into_iter().map(|(_, task)| task).collect())
    }

    pub fn task_run(&self, run: i64, position: usize) -> Result<Option<TaskRun>> {
        Ok(self.tasks_where("run_id = ? AND position = ?", (run, position as i64))?.pop().map(|(_, task)| task))
    }

    pub fn attempts(&self, run: i64, position: usize) -> Result<Vec<Attempt>> {
        let sql = "SELECT record FROM task_attempts WHERE run_id = ? AND position = ? ORDER BY number";
        self.records(sql, (run, position as i64))
    }

    /// Grows whenever a run changes, but not when only its tasks do.
    pub fn last_run_change(&self) -> Result<i64> {
        self.number("SELECT coalesce(max(changed), 0) FROM runs", [])
    }

    /// Grows whenever a run or a task changes.
    pub fn last_change(&self) -> Result<i64> {
        Ok(self.number("SELECT coalesce(max(changed), 0) FROM run_tasks", [])?.max(self.last_run_change()?))
    }

    pub fn runs_changed_since(&self, change: i64) -> Result<Vec<Run>> {
        self.runs_where("changed > ? ORDER BY changed", [change])
    }

    /// Each with the id of its run.
    pub fn tasks_changed_since(&self, change: i64) -> Result<Vec<(i64, TaskRun)>> {
        self.tasks_where("changed > ? ORDER BY changed", [change])
    }

    fn runs_where(&self, condition: &str, params: impl Params) -> Result<Vec<Run>> {
        let sql = format!("SELECT id, record FROM runs WHERE {condition}");
        self.rows(&sql, params, |row| Ok(Run { id: row.get(0)?, ..json(row, 1)? }))
    }

    fn tasks_where(&self, condition: &str, params: impl Params) -> Result<Vec<(i64, TaskRun)>> {
        self.rows(&format!("SELECT run_id, position, record FROM run_tasks WHERE {condition}"), params, |row| {
            Ok((row.get(0)?, TaskRun { position: row.get::<_, u32>(1)? as usize, ..json(row, 2)? }))
        })
    }
}

impl Writer {
    /// Sets its id.
    pub fn add_run(&self, run: &mut Run) -> Result<()> {
        let values = (fold(&run.workflow), self.last_change()? + 1, serde_json::to_string(run)?);
        run.id =
            self.number("INSERT INTO runs (workflow_key, changed, record) VALUES (?, ?, ?) RETURNING id", values)?;
        Ok(())
    }

    pub fn save_run(&self, run: &Run) -> Result<()> {
        let values = (self.last_change()? + 1, serde_json::to_string(run)?, run.id);
        self.execute("UPDATE runs SET changed = ?, record = ? WHERE id = ?", values).map(drop)
    }

    pub fn save_task_run(&self, run: i64, task: &TaskRun) -> Result<()> {
        let values = (run, task.position as i64, self.last_change()? + 1, serde_json::to_string(task)?);
        self.execute("INSERT OR REPLACE INTO run_tasks VALUES (?, ?, ?, ?)", values).map(drop)
    }

    /// An attempt that has ended stays as it is.
    pub fn save_attempt(&self, run: i64, position: usize, attempt: &Attempt) -> Result<()> {
        let sql = "INSERT INTO task_attempts VALUES (?, ?, ?, ?4)
                   ON CONFLICT DO UPDATE SET record = ?4 WHERE record ->> 'state' = 'running'";
        self.execute(sql, (run, position as i64, attempt.number, serde_json::to_string(attempt)?)).map(drop)
    }
}
