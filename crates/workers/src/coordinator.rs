//! Ballista's scheduler, inside the server.

use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::{default_config_producer, default_session_builder};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::error::Result;
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tonic::transport::server::TcpIncoming;

use crate::codec::Both;
use crate::credentials::Credentials;
use crate::roster::{self, Roster, SILENCE};
use crate::{MAX_MESSAGE_BYTES, Secret, WorkerState, fault};

/// The most of a join's build side that is sent to every worker, in place of shuffling both sides.
const BROADCAST_BYTES: usize = 64 << 20;

pub(crate) type Scheduler = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

pub struct Coordinator {
    pub(crate) scheduler: Scheduler,
    credentials: Credentials,
    roster: Roster,
    /// Outlives any statement, so it can clean up after one that is dropped.
    pub(crate) runtime: tokio::runtime::Handle,
}

impl Coordinator {
    /// Serves on the current runtime, for as long as that lasts.
    pub async fn start(
        listener: std::net::TcpListener,
        secret: &Secret,
        codec: Arc<dyn PhysicalExtensionCodec>,
    ) -> Result<Self> {
        let credentials = Credentials::new(secret)?;
        let config = SchedulerConfig {
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            override_physical_codec: Some(Both::with(codec)),
            override_create_grpc_client_endpoint: Some(credentials.for_ballista()),
            executor_timeout_seconds: SILENCE.as_secs(),
            no_executors_grace_period_seconds: SILENCE.as_secs(),
            expire_dead_executor_interval_seconds: 1,
            // A result is removed when its reader has done with it, however long that takes.
            finished_job_data_clean_up_interval_seconds: 0,
            finished_job_state_clean_up_interval_seconds: 10,
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_memory(
            "lakemill",
            Arc::new(default_session_builder),
            Arc::new(default_config_producer),
        );
        let scheduler: Scheduler = create_scheduler(cluster, Arc::new(config)).await.map_err(fault)?;
        let service = SchedulerGrpcServer::new(scheduler.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        listener.set_nonblocking(true)?;
        let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener)?).with_nodelay(Some(true));
        tokio::spawn(credentials.server()?.serve_with_incoming(service, incoming));
        let roster = Roster::default();
        tokio::spawn(roster::follow(scheduler.clone(), credentials.clone(), Arc::clone(&roster)));
        Ok(Self { scheduler, credentials, roster, runtime: tokio::runtime::Handle::current() })
    }

    /// By address.
    pub async fn workers(&self) -> Vec<WorkerState> {
        let joined = self.scheduler.state.executor_manager.get_executors_state().await.unwrap_or_default();
        let mut all = Vec::from_iter(joined.into_iter().map(|(worker, ..)| WorkerState {
            address: format!("{}:{}", worker.host, worker.port),
            threads: worker.specification.vcores as usize,
            load: self.roster.lock().get(&worker.id).copied().unwrap_or_default(),
        }));
        all.sort_by(|left, right| left.address.cmp(&right.address));
        all
    }

    /// What a plan must be made with, if it is to be cut into stages.
    pub fn configure(&self, config: SessionConfig) -> SessionConfig {
        let mut config =
            connected(config, &self.credentials).with_ballista_broadcast_join_threshold_bytes(BROADCAST_BYTES);
        let optimizer = &mut config.options_mut().optimizer;
        // Each of these needs its operators to share one process.
        optimizer.enable_round_robin_repartition = false;
        optimizer.enable_physical_uncorrelated_scalar_subquery = false;
        config.set_bool("datafusion.optimizer.enable_dynamic_filter_pushdown", false)
    }
}

/// Able to fetch shuffled rows from workers.
pub(crate) fn connected(config: SessionConfig, credentials: &Credentials) -> SessionConfig {
    config
        .with_option_extension(ballista_core::config::BallistaConfig::default())
        .with_ballista_override_create_grpc_client_endpoint(credentials.for_ballista())
        .with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES)
        // A lost worker is found out by its port, and its rows are computed again.
        .set_u64("ballista.client.io_retry_wait_time_ms", 100)
}
