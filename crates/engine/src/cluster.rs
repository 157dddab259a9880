//! Compute clusters: each has threads of its own, a share of the memory, and a queue.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
use lakemill_syntax::STACK_BYTES;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use crate::exec::MemoryUsage;
use crate::{Engine, Error, Result};

const LABEL_CHARACTERS: usize = 500;

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
pub struct ClusterSize {
    pub threads: usize,
    pub memory_bytes: usize,
    /// How many jobs run at once.
    pub queries: usize,
    /// Whether its large statements run on the workers.
    pub is_distributed: bool,
}

impl ClusterSize {
    /// No more than the machine has.
    pub fn within(self, most_memory: usize) -> Self {
        Self { threads: self.threads.min(*CORES), memory_bytes: self.memory_bytes.min(most_memory), ..self }
    }
}

/// What a session's statements may use.
#[derive(Clone)]
pub(crate) struct Allotment {
    pub threads: usize,
    pub memory: Arc<MemoryUsage>,
    pub memory_limit: usize,
    pub is_distributed: bool,
}

impl Allotment {
    pub fn of_process(engine: &Engine) -> Self {
        Self { threads: *CORES, memory: Arc::clone(&engine.memory), memory_limit: usize::MAX, is_distributed: false }
    }
}

/// A script, an import or a task, running or waiting for its turn.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Job {
    pub id: i64,
    pub user: String,
    /// The start of its SQL, or what else it is.
    pub label: String,
    pub queued_at: DateTime<Utc>,
    /// Absent while it waits.
    pub started_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub cancel: CancellationToken,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct ClusterState {
    pub name: String,
    /// As enforced, which is never more than the machine has.
    pub size: ClusterSize,
    pub is_stopped: bool,
    pub memory_in_use: usize,
    /// In the order of their arrival.
    pub jobs: Vec<Job>,
}

pub struct Cluster {
    name: String,
    memory: Arc<MemoryUsage>,
    most_memory: usize,
    yields_to_server: bool,
    queue: Mutex<Queue>,
    /// By their number of threads. None is ended by a resize, since connections to storage live on them.
    runtimes: Mutex<HashMap<usize, Runtime>>,
}

struct Queue {
    size: ClusterSize,
    is_stopped: bool,
    jobs: BTreeMap<i64, Job>,
    waiting: BTreeMap<i64, oneshot::Sender<()>>,
}

impl Queue {
    fn start_jobs(&mut self) {
        while !self.is_stopped
            && self.jobs.len() - self.waiting.len() < self.size.queries
            && let Some((id, turn)) = self.waiting.pop_first()
        {
            self.jobs.entry(id).and_modify(|job| job.started_at = Some(Utc::now()));
            turn.send(()).ok();
        }
    }
}

impl Cluster {
    /// It starts nothing until it is configured. With `yields_to_server`, its threads have a low priority.
    pub fn new(engine: &Engine, name: &str, yields_to_server: bool) -> Self {
        let size = ClusterSize { threads: 1, memory_bytes: 0, queries: 0, is_distributed: false };
        Self {
            name: name.to_owned(),
            memory: Arc::new(MemoryUsage::within(&engine.memory, engine.memory_limit())),
            most_memory: engine.memory_limit(),
            yields_to_server,
            queue: Mutex::new(Queue { size, is_stopped: false, jobs: BTreeMap::new(), waiting: BTreeMap::new() }),
            runtimes: Mutex::default(),
        }
    }

    /// Jobs that are running go on as they began.
    pub fn configure(&self, size: ClusterSize, is_stopped: bool) {
        let mut queue = self.queue.lock();
        (queue.size, queue.is_stopped) = (size.within(self.most_memory), is_stopped);
        queue.start_jobs();
    }

    pub fn state(&self) -> ClusterState {
        let queue = self.queue.lock();
        ClusterState {
            name: self.name.clone(),
            size: queue.size,
            is_stopped: queue.is_stopped,
            memory_in_use: self.memory.total(),
            jobs: queue.jobs.values().cloned().collect(),
        }
    }

    pub fn jobs_of(&self, user: &str) -> usize {
        self.queue.lock().jobs.values().filter(|job| job.user == user).count()
    }

    /// Waits for a place; first come, first served.
    pub async fn admit(self: &Arc<Self>, user: &str, label: &str, cancel: &CancellationToken) -> Result<Place> {
        static LAST_ID: AtomicI64 = AtomicI64::new(0);
        let (id, (turn, has_turn)) = (LAST_ID.fetch_add(1, Ordering::Relaxed) + 1, oneshot::channel());
        let (user, label) = (user.to_owned(), label.trim().chars().take(LABEL_CHARACTERS).collect());
        let ticket = Ticket { cluster: Arc::clone(self), id };
        {
            let mut queue = self.queue.lock();
            queue
                .jobs
                .insert(id, Job { id, user, label, queued_at: Utc::now(), started_at: None, cancel: cancel.clone() });
            queue.waiting.insert(id, turn);
            queue.start_jobs();
        }
        cancel.run_until_cancelled(has_turn).await.and_then(Result::ok).ok_or_else(Error::cancelled)?;
        let ClusterSize { threads, memory_bytes, is_distributed, .. } = self.queue.lock().size;
        let allotment =
            Allotment { threads, memory: Arc::clone(&self.memory), memory_limit: memory_bytes, is_distributed };
        Ok(Place { allotment, ticket: Arc::new(ticket) })
    }

    fn runtime(&self, threads: usize) -> std::io::Result<Handle> {
        let mut runtimes = self.runtimes.lock();
        if let Some(runtime) = runtimes.get(&threads) {
            return Ok(runtime.handle().clone());
        }
        let mut builder = Builder::new_multi_thread();
        builder
            .enable_all()
            .worker_threads(threads)
            .thread_stack_size(STACK_BYTES)
            .thread_name(format!("on {}", self.name));
        // Elsewhere a priority belongs to the whole process.
        if self.yields_to_server && cfg!(target_os = "linux") {
            builder.on_thread_start(|| rustix::process::setpriority_process(None, 19).unwrap_or_default());
        }
        Ok(runtimes.entry(threads).insert_entry(builder.build()?).get().handle().clone())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.runtimes.get_mut().drain().for_each(|(_, runtime)| runtime.shutdown_background());
    }
}

struct Ticket {
    cluster: Arc<Cluster>,
    id: i64,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut queue = self.cluster.queue.lock();
        queue.jobs.remove(&self.id);
        queue.waiting.remove(&self.id);
        queue.start_jobs();
    }
}

/// A job's turn on its cluster, until the last clone is dropped.
#[derive(Clone)]
pub struct Place {
    pub(crate) allotment: Allotment,
    ticket: Arc<Ticket>,
}

impl Place {
    /// Runs `work` on the cluster's threads, to its end even if nobody waits for it.
    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let place = self.clone();
        let running = self.ticket.cluster.runtime(self.allotment.threads)?.spawn(async move {
            let _held = place;
            work.await
        });
        running.await?
    }
}
