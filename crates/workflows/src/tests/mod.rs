//! The scheduler on a clock that the test moves, with a runner that does as each script's text says.

mod crashes;
mod runs;
mod triggers;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::DateTime;
use lakemill_metastore::Metastore;
use lakemill_metastore::objects::{Object, ObjectKind};
use lakemill_metastore::runs::Run;
use lakemill_metastore::users::User;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::{Clock, Driver, Failure, Job, Place, RunRequest, Runner, Scheduler, Success, Workspace};

struct TestClock(watch::Sender<i64>);

#[async_trait]
impl Clock for TestClock {
    fn now(&self) -> i64 {
        *self.0.borrow()
    }

    async fn sleep_until(&self, time: i64) {
        self.0.subscribe().wait_for(|now| *now >= time).await.unwrap();
    }
}

/// `ok` succeeds, `fail` fails, and `flaky` fails twice. `hang` waits to be let go, and `commit, hang` commits first.
#[derive(Clone)]
struct Puppet {
    metastore: Metastore,
    is_let_go: watch::Sender<bool>,
    starts: Arc<Mutex<HashMap<String, u32>>>,
    /// What has committed, or for a shell script begun: each job's text with its variables filled in.
    done: Arc<Mutex<Vec<String>>>,
    /// With whether the call was taken.
    calls: Arc<Mutex<(Vec<String>, bool)>>,
}

impl Puppet {
    async fn hang(&self, job: &Job) -> Result<(), Failure> {
        let let_go = async { self.is_let_go.subscribe().wait_for(|is_let_go| *is_let_go).await.map(drop) };
        job.cancel.run_until_cancelled(let_go).await.map(drop).ok_or_else(|| Failure::new("cancelled"))
    }
}

#[async_trait]
impl Runner for Puppet {
    async fn admit(&self, _: &str, _: &Job) -> Result<Arc<dyn Place>, Failure> {
        Ok(Arc::new(self.clone()))
    }

    fn webhooks(&self) -> Vec<String> {
        vec!["oncall".to_owned()]
    }

    async fn call_webhook(&self, _: &str, body: String) -> Result<(), Failure> {
        let mut calls = self.calls.lock();
        calls.0.push(body);
        if calls.1 { Ok(()) } else { Err(Failure::new("down")) }
    }
}

#[async_trait]
impl Place for Puppet {
    async fn write(&self, job: Job, success: Success) -> Result<(), Failure> {
        let starts = *self.starts.lock().entry(job.text.clone()).and_modify(|count| *count += 1).or_insert(1);
        tokio::task::yield_now().await;
        match job.text.as_str() {
            "fail" => return Err(Failure::new("it failed")),
            "flaky" if starts <= 2 => return Err(Failure::new("not yet")),
            "hang" => self.hang(&job).await?,
            _ => {}
        }
        self.metastore.write(success(1)).map_err(Failure::new)?;
        let variable =
            |name: &str| if name == "user" { Some(job.user.name.clone()) } else { job.variables.get(name).cloned() };
        self.done.lock().push(lakemill_syntax::substitute(&job.text, &variable).unwrap());
        tokio::task::yield_now().await;
        if job.text == "commit, hang" { self.hang(&job).await } else { Ok(()) }
    }

    async fn read(&self, _: Job) -> Result<crate::Rows, Failure> {
        Err(Failure::new("these tests have no queries"))
    }

    async fn chart(&self, _: crate::ChartJob) -> Result<crate::ChartRows, Failure> {
        Err(Failure::new("these tests have no charts"))
    }

    async fn flow(&self, job: Job, _: crate::FlowRun, success: Success) -> Result<(), Failure> {
        self.write(job, success).await
    }

    async fn notebook(
        &self,
        _: Job,
        _: crate::notebook::Notebook,
        _: crate::CellRuns,
        _: Success,
    ) -> Result<(), Failure> {
        Err(Failure::new("these tests have no notebooks"))
    }

    async fn shell(&self, job: Job, _: &str) -> Result<(), Failure> {
        self.done.lock().push(job.text.clone());
        self.hang(&job).await
    }
}

struct Bench {
    workspace: Workspace,
    clock: Arc<TestClock>,
    puppet: Puppet,
    /// On one thread, so that nothing happens between two steps.
    server: (Scheduler, Runtime),
    _folder: TempDir,
}

fn at(time: &str) -> i64 {
    DateTime::parse_from_str(time, "%F %T %#z").unwrap().timestamp_millis()
}

fn new_server(workspace: &Workspace) -> (Scheduler, Runtime) {
    (
        Scheduler::new(workspace.clone(), Driver::Server),
        tokio::runtime::Builder::new_current_thread().event_interval(u32::MAX).enable_all().build().unwrap(),
    )
}

impl Bench {
    /// With the workflow `flow`.
    fn new(now: &str, workflow: &str) -> Self {
        let (folder, clock) = (TempDir::new().unwrap(), Arc::new(TestClock(watch::Sender::new(at(now)))));
        let metastore = Metastore::open(&folder.path().join("metastore.db")).unwrap();
        let (is_let_go, starts, done, calls) = Default::default();
        let puppet = Puppet { metastore: metastore.clone(), is_let_go, starts, done, calls };
        let workspace = Workspace::new(metastore, folder.path().to_owned(), Arc::new(puppet.clone()), clock.clone());
        let bench = Self { server: new_server(&workspace), workspace, clock, puppet, _folder: folder };
        let plain = ["ok", "fail", "flaky", "hang"].map(|name| (name, name));
        for (name, text) in plain.into_iter().chain([("late", "commit, hang"), ("dt", "${dt}"), ("user", "${user}")]) {
            bench.save(ObjectKind::Worksheet, name, text).unwrap();
        }
        bench.save(ObjectKind::Workflow, "flow", workflow).unwrap();
        bench
    }

    fn save(&self, kind: ObjectKind, name: &str, text: &str) -> crate::Result<()> {
        self.workspace.apply(&[Object { kind, name: name.to_owned(), text: text.to_owned() }], &User::owner()).map(drop)
    }

    fn step(&mut self) {
        let (scheduler, runtime) = &mut self.server;
        runtime.block_on(async {
            scheduler.look().await.unwrap();
            tokio::task::yield_now().await;
        });
    }

    /// Steps until nothing more happens.
    fn settle(&mut self) {
        let (mut last, mut quiet) = (-1, 0);
        while quiet < 6 {
            self.step();
            let change = self.workspace.metastore.read().unwrap().last_change().unwrap();
            quiet = if std::mem::replace(&mut last, change) == change { quiet + 1 } else { 0 };
        }
    }

    /// Lets time pass with the server up, looking once in each step.
    fn pass(&mut self, steps: u32, minutes_each: i64) {
        for _ in 0..steps {
            self.clock.0.send_modify(|now| *now += minutes_each * 60_000);
            self.settle();
        }
    }

    /// Drops all that the server holds, wherever it stands, and starts another.
    fn kill(&mut self) {
        self.server = new_server(&self.workspace);
    }

    fn let_go(&mut self) {
        self.puppet.is_let_go.send_replace(true);
        self.settle();
    }

    fn start(&self) -> i64 {
        self.workspace.start("flow", &RunRequest::default(), "owner", &Driver::Server).unwrap()
    }

    /// Oldest first.
    fn runs(&self) -> Vec<Run> {
        self.workspace.metastore.read().unwrap().runs(None, i64::MAX, u32::MAX).unwrap().into_iter().rev().collect()
    }

    /// Each run's scheduled time in UTC, and its state.
    fn history(&self, format: &str) -> Vec<String> {
        let time = |run: &Run| DateTime::from_timestamp_millis(run.scheduled_at).unwrap().format(format).to_string();
        self.runs().iter().map(|run| format!("{} {}", time(run), run.state)).collect()
    }

    /// As `failed: succeeded failed blocked`.
    fn states(&self, id: i64) -> String {
        let (run, tasks) = self.workspace.run(id).unwrap();
        tasks.iter().fold(format!("{}:", run.state), |text, task| format!("{text} {}", task.state))
    }

    fn done(&self) -> Vec<String> {
        self.puppet.done.lock().clone()
    }
}
