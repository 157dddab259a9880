//! Ballista's executor, with one port for its shuffled rows, cancellations and load.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::serde::protobuf::executor_grpc_server::{ExecutorGrpc, ExecutorGrpcServer};
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{self, ExecutorRegistration, PollWorkParams, ShuffleWritePartition};
use ballista_core::serde::scheduler::{ExecutorOperatingSystemSpecification, ExecutorSpecification};
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_core::{BALLISTA_PROTOCOL_VERSION, JobId};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::metrics::ExecutorMetricsCollector;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tonic::transport::Channel;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use crate::codec::Both;
use crate::coordinator::connected;
use crate::credentials::Credentials;
use crate::roster::LOAD_PATH;
use crate::{JoinUrl, Load, MAX_MESSAGE_BYTES, failure, fault};

/// How long a worker with a free thread waits before it asks for work again: soon after a task, and later.
const PAUSES: [Duration; 2] = [Duration::from_millis(3), Duration::from_millis(40)];
const EAGER_FOR: Duration = Duration::from_secs(2);

type Plan = Arc<dyn ExecutionPlan>;

/// What the caller's plans need of a worker.
pub struct Abilities {
    pub codec: Arc<dyn PhysicalExtensionCodec>,
    pub runtime: Arc<RuntimeEnv>,
    /// Applied to each task's plan.
    pub adapt: fn(Plan, &RuntimeEnv) -> Result<Plan>,
    pub describe: fn(DataFusionError) -> String,
}

pub struct Worker {
    pub address: SocketAddr,
    executor: Arc<Executor>,
    scheduler: SchedulerGrpcClient<Channel>,
    codec: BallistaCodec,
    tally: Arc<Tally>,
}

impl Worker {
    /// By default it listens on a free port of the address by which it reaches the server.
    pub async fn join(
        url: &JoinUrl,
        listen: Option<&str>,
        threads: usize,
        folder: &Path,
        own: Abilities,
    ) -> Result<Self> {
        let failed =
            |what: &str, error: DataFusionError| DataFusionError::Execution(format!("{what}: {}", error.message()));
        let probe = TcpStream::connect(&url.address).await.and_then(|stream| stream.local_addr());
        let near = probe.map_err(|error| failed(&format!("cannot reach {}", url.address), fault(error)))?.ip();
        let listener =
            TcpListener::bind(listen.map_or_else(|| SocketAddr::new(near, 0).to_string(), str::to_owned)).await?;
        let mut address = listener.local_addr()?;
        address.set_ip(if address.ip().is_unspecified() { near } else { address.ip() });
        let metadata = ExecutorRegistration {
            id: uuid::Uuid::new_v4().to_string(),
            host: address.to_string().rsplit_once(':').map(|(host, _)| host.to_owned()),
            port: address.port().into(),
            grpc_port: address.port().into(),
            specification: Some(ExecutorSpecification::default().with_vcores(threads as u32).into()),
            os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
            ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
        };
        let (credentials, tally, folder) =
            (Credentials::new(&url.secret)?, Arc::new(Tally::default()), folder.to_string_lossy());
        let (config, runtime) = (connected(SessionConfig::new(), &credentials), Arc::clone(&own.runtime));
        let codec =
            BallistaCodec::new(Arc::new(BallistaLogicalExtensionCodec::default()), Both::with(Arc::clone(&own.codec)));
        let memory = Arc::clone(&runtime.memory_pool);
        let executor = Arc::new(Executor::new(
            metadata.clone(),
            &folder,
            Arc::new(move |_| Ok(Arc::clone(&runtime))),
            Arc::new(move || config.clone()),
            Arc::default(),
            Arc::clone(&tally) as _,
            threads,
            Arc::new(own),
        ));

        let flight = FlightServiceServer::new(BallistaFlightService::new(folder.into_owned()));
        let mut routes = tonic::service::Routes::new(flight.max_encoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(ExecutorGrpcServer::new(Cancelling(Arc::clone(&executor))));
        let (counted, finished) = (Arc::clone(&executor), Arc::clone(&tally));
        let load = move || {
            let finished_tasks = finished.0.load(Ordering::Relaxed);
            std::future::ready(axum::Json(Load {
                running_tasks: counted.active_task_count(),
                finished_tasks,
                memory_in_use: memory.reserved(),
            }))
        };
        *routes.axum_router_mut() = routes.axum_router_mut().clone().route(LOAD_PATH, axum::routing::get(load));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(credentials.server()?.add_routes(routes).serve_with_incoming(incoming));

        let mut scheduler = SchedulerGrpcClient::new(credentials.endpoint(&url.address)?.connect_lazy())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let greeting = PollWorkParams { metadata: Some(metadata), num_free_vcores: 0, task_status: Vec::new() };
        let refusal = format!("{} has another secret, or another version of Lakemill", url.address);
        scheduler.poll_work(greeting).await.map_err(|error| failed(&refusal, fault(error)))?;
        Ok(Self { address, executor, scheduler, codec, tally })
    }

    /// Without end: it outlasts a restart of the server.
    pub async fn work(self) -> Result<()> {
        let (Self { executor, scheduler, codec, tally, .. }, news) = (self, Arc::new(Notify::new()));
        let prompting = async {
            let (mut finished, mut since) = (0, Instant::now());
            loop {
                if std::mem::replace(&mut finished, tally.0.load(Ordering::Relaxed)) != finished
                    || executor.active_task_count() > 0
                {
                    since = Instant::now();
                }
                tokio::time::sleep(PAUSES[usize::from(since.elapsed() > EAGER_FOR)]).await;
                news.notify_one();
            }
        };
        let polling =
            poll_loop(scheduler, Arc::clone(&executor), codec, Some(Arc::clone(&news)), None, Default::default());
        tokio::select! {
            ended = polling => ended.map_err(fault),
            ended = prompting => ended,
        }
    }
}

/// The tasks that have ended.
#[derive(Default)]
struct Tally(AtomicU64);

impl ExecutorMetricsCollector for Tally {
    fn record_stage(&self, _: &JobId, _: usize, _: usize, _: Arc<dyn QueryStageExecutor>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl ExecutionEngine for Abilities {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        folder: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let plan = (self.adapt)(plan, &self.runtime)?;
        let stage = DefaultExecutionEngine::new()
            .create_query_stage_exec(job, stage, task, partitions, plan, folder, config)?;
        Ok(Arc::new(Described(stage, self.describe)))
    }
}

#[derive(Debug)]
struct Described(Arc<dyn QueryStageExecutor>, fn(DataFusionError) -> String);

#[tonic::async_trait]
impl QueryStageExecutor for Described {
    async fn execute_query_stage(&self, task: usize, context: Arc<TaskContext>) -> Result<Vec<ShuffleWritePartition>> {
        self.0.execute_query_stage(task, context).await.map_err(|error| failure::wrap(error, self.1))
    }

    /// The scheduler would pair them with the operators of its own plan, which is not the adapted one.
    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}

impl fmt::Display for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// The one call that the scheduler makes of a worker that fetches its own tasks.
struct Cancelling(Arc<Executor>);

type Answer<T> = std::result::Result<Response<T>, Status>;

fn refused<T>() -> Answer<T> {
    Err(Status::unimplemented("a worker fetches its own tasks"))
}

#[tonic::async_trait]
impl ExecutorGrpc for Cancelling {
    async fn cancel_tasks(&self, request: Request<protobuf::CancelTasksParams>) -> Answer<protobuf::CancelTasksResult> {
        let mut cancelled = true;
        for task in request.into_inner().task_infos {
            cancelled &=
                self.0.cancel_task(task.job_id.into(), task.stage_id as usize, task.task_id as usize).await.is_ok();
        }
        Ok(Response::new(protobuf::CancelTasksResult { cancelled }))
    }

    async fn launch_task(&self, _: Request<protobuf::LaunchTaskParams>) -> Answer<protobuf::LaunchTaskResult> {
        refused()
    }

    async fn launch_multi_task(
        &self,
        _: Request<protobuf::LaunchMultiTaskParams>,
    ) -> Answer<protobuf::LaunchMultiTaskResult> {
        refused()
    }

    async fn stop_executor(&self, _: Request<protobuf::StopExecutorParams>) -> Answer<protobuf::StopExecutorResult> {
        refused()
    }

    async fn remove_job_data(
        &self,
        _: Request<protobuf::RemoveJobDataParams>,
    ) -> Answer<protobuf::RemoveJobDataResult> {
        refused()
    }
}
