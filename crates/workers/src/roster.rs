//! The workers that have joined, and their load.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tonic::codegen::http::Request;
use tonic::transport::Channel;
use tower::ServiceExt;
use utoipa::ToSchema;

use crate::coordinator::Scheduler;
use crate::credentials::Credentials;

/// A worker that says nothing for this long is lost. A busy one asks for work every five seconds.
pub(crate) const SILENCE: Duration = Duration::from_secs(20);
pub(crate) const LOAD_PATH: &str = "/load";
const ASK_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Load {
    pub running_tasks: usize,
    pub finished_tasks: u64,
    pub memory_in_use: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerState {
    pub address: String,
    pub threads: usize,
    pub load: Load,
}

pub(crate) type Roster = Arc<Mutex<HashMap<String, Load>>>;

/// Fails with whether the worker's port is closed.
async fn ask(channel: Channel) -> Result<Load, bool> {
    let request = Request::get(LOAD_PATH).body(tonic::body::Body::empty()).map_err(|_| false)?;
    let answer = tokio::time::timeout(4 * ASK_EVERY, channel.oneshot(request)).await.map_err(|_| false)?;
    let answer = answer.map_err(|error| {
        let mut causes = std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
        causes
            .any(|cause| cause.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::ConnectionRefused))
    })?;
    let body = axum::body::to_bytes(axum::body::Body::new(answer.into_body()), 1 << 10).await.map_err(|_| false)?;
    serde_json::from_slice(&body).map_err(|_| false)
}

/// Also tells Ballista at once of a worker that was killed, where it would wait out the silence.
pub(crate) async fn follow(scheduler: Scheduler, credentials: Credentials, roster: Roster) {
    let mut channels = HashMap::<String, Channel>::new();
    loop {
        tokio::time::sleep(ASK_EVERY).await;
        let workers = scheduler.state.executor_manager.get_executors_state().await.unwrap_or_default();
        let reach = |(worker, ..): (ballista_core::serde::scheduler::ExecutorMetadata, _, _)| {
            let fresh = || Some(credentials.endpoint(&format!("{}:{}", worker.host, worker.port)).ok()?.connect_lazy());
            channels.get(&worker.id).cloned().or_else(fresh).map(|channel| (worker.id, channel))
        };
        channels = workers.into_iter().filter_map(reach).collect();
        let loads = futures::future::join_all(channels.values().cloned().map(ask)).await;
        roster.lock().retain(|id, _| channels.contains_key(id));
        for (id, load) in channels.keys().zip(loads) {
            match load {
                Ok(load) => drop(roster.lock().insert(id.clone(), load)),
                Err(true) => {
                    let stop =
                        ExecutorStoppedParams { executor_id: id.clone(), reason: "its port is closed".to_owned() };
                    tracing::warn!(worker = id, "a worker is lost");
                    scheduler.executor_stopped(tonic::Request::new(stop)).await.ok();
                }
                Err(false) => {}
            }
        }
    }
}
