//! What `/metrics` reports.

use std::time::Duration;

use lakemill_metastore::runs::State;
use lakemill_workers::WorkerState;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::error::Kind;
use crate::{Error, Result, Services};

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    requests: Family<Labels, Counter>,
    request_seconds: Family<Labels, Histogram>,
    ended_runs: Family<Labels, Counter>,
    feature_seconds: Histogram,
    failed_features: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let request_seconds =
            Family::<_, _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
        Self {
            feature_seconds: Histogram::new(exponential_buckets(0.000_025, 4.0, 8)),
            failed_features: Counter::default(),
            requests: Family::default(),
            request_seconds,
            ended_runs: Family::default(),
        }
    }

    pub fn count_request(&self, route: &str, status: u16, took: Duration) {
        self.requests.get_or_create(&vec![("route", route.to_owned()), ("status", status.to_string())]).inc();
        self.request_seconds.get_or_create(&vec![("route", route.to_owned())]).observe(took.as_secs_f64());
    }

    pub fn count_feature_request(&self, has_succeeded: bool, took: Duration) {
        self.feature_seconds.observe(took.as_secs_f64());
        self.failed_features.inc_by((!has_succeeded).into());
    }

    pub fn count_ended_run(&self, workflow: &str, state: State) {
        self.ended_runs.get_or_create(&vec![("workflow", workflow.to_owned()), ("state", state.to_string())]).inc();
    }

    pub fn text(&self, services: &Services, workers: Vec<WorkerState>) -> Result<String> {
        let [open_runs, jobs, memory]: [Family<Labels, Gauge>; 3] = Default::default();
        let open = services.metastore().read()?.open_runs()?;
        for state in [State::Waiting, State::Running] {
            let count = open.iter().filter(|run| run.state == state).count();
            open_runs.get_or_create(&vec![("state", state.to_string())]).set(count as i64);
        }
        for cluster in services.clusters.states()? {
            let (name, running) =
                (("cluster", cluster.name.clone()), cluster.jobs.iter().filter(|job| job.started_at.is_some()).count());
            for (state, count) in [(State::Running, running), (State::Waiting, cluster.jobs.len() - running)] {
                jobs.get_or_create(&vec![name.clone(), ("state", state.to_string())]).set(count as i64);
            }
            memory.get_or_create(&vec![name]).set(cluster.memory_in_use as i64);
        }
        let (running_tasks, finished_tasks): (Family<Labels, Gauge>, Family<Labels, Counter>) = Default::default();
        for WorkerState { address, load, .. } in workers {
            let name = vec![("worker", address)];
            running_tasks.get_or_create(&name).set(load.running_tasks as i64);
            finished_tasks.get_or_create(&name).inc_by(load.finished_tasks);
        }
        let mut registry = Registry::with_prefix("lakemill");
        registry.register("worker_tasks_running", "Tasks on a worker", running_tasks);
        registry.register("worker_tasks_ended", "Tasks that a worker has run", finished_tasks);
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register("http_request_seconds", "Time to the start of the answer", self.request_seconds.clone());
        registry.register("runs_ended", "Runs that ended, and due times that were skipped", self.ended_runs.clone());
        registry.register("runs_open", "Runs that have not ended", open_runs);
        registry.register("cluster_jobs", "Jobs on a cluster", jobs);
        registry.register("cluster_memory_bytes", "Memory that a cluster's queries hold", memory);
        let online: Gauge = Gauge::default();
        online.set(services.engine.online_bytes() as i64);
        registry.register("online_memory_bytes", "Memory that the online rows take", online);
        registry.register(
            "feature_request_seconds",
            "Time to answer a deployment's call",
            self.feature_seconds.clone(),
        );
        registry.register(
            "feature_requests_failed",
            "Calls of deployments that were refused",
            self.failed_features.clone(),
        );
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .map_err(|error| Error::new(Kind::Internal, error))?;
        Ok(text)
    }
}
