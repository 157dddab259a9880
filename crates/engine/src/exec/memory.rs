//! The memory pool that all statements of a process share, and each cluster's part of it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;

#[derive(Debug, Default)]
pub(crate) struct MemoryUsage {
    total: AtomicUsize,
    /// The part that is held by operators that cannot spill.
    pinned: AtomicUsize,
    /// For a cluster, the process's usage and its limit.
    within: Option<(Arc<Self>, usize)>,
}

impl MemoryUsage {
    pub fn within(whole: &Arc<Self>, limit: usize) -> Self {
        Self { within: Some((Arc::clone(whole), limit)), ..Self::default() }
    }

    pub fn total(&self) -> usize {
        self.total.load(Relaxed)
    }
}

/// DataFusion's own pools let operators that could spill starve those that cannot. Here the first kind is
/// told to spill well before the limit, and the second is refused only when it alone exceeds the limit.
#[derive(Clone, Debug)]
pub(super) struct Pool {
    usage: Arc<MemoryUsage>,
    limit: usize,
    may_spill: bool,
}

#[derive(PartialEq)]
enum Holder {
    Spilling,
    /// A merge of sorted runs, which holds a batch or two of each; their number is limited instead.
    Merging,
    Pinned,
}

impl Pool {
    pub fn new(usage: &Arc<MemoryUsage>, limit: usize) -> Self {
        Self { usage: Arc::clone(usage), limit, may_spill: true }
    }

    /// For an operator whose input is already known to fit.
    pub fn without_spilling(context: &TaskContext) -> Result<Arc<TaskContext>> {
        let mut runtime = RuntimeEnvBuilder::from_runtime_env(&context.runtime_env());
        if let Some(pool) = context.memory_pool().downcast_ref::<Self>() {
            runtime = runtime.with_memory_pool(Arc::new(Self { may_spill: false, ..pool.clone() }));
        }
        Ok(Arc::new(
            TaskContext::default()
                .with_session_config(context.session_config().clone())
                .with_runtime(runtime.build_arc()?),
        ))
    }

    /// Each usage that this pool counts towards, with its limit.
    fn scopes(&self) -> impl Iterator<Item = (&MemoryUsage, usize)> {
        let whole = self.usage.within.as_ref().map(|(usage, limit)| (&**usage, *limit));
        [(&*self.usage, self.limit)].into_iter().chain(whole)
    }

    fn holder(&self, reservation: &MemoryReservation) -> Holder {
        match reservation.consumer() {
            consumer if consumer.can_spill() && self.may_spill => Holder::Spilling,
            consumer if consumer.name().contains("Merge") => Holder::Merging,
            _ => Holder::Pinned,
        }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "lakemill"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        for (usage, _) in self.scopes() {
            usage.total.fetch_add(bytes, Relaxed);
            usage.pinned.fetch_add(if self.holder(reservation) == Holder::Pinned { bytes } else { 0 }, Relaxed);
        }
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        for (usage, _) in self.scopes() {
            usage.total.fetch_sub(bytes, Relaxed);
            usage.pinned.fetch_sub(if self.holder(reservation) == Holder::Pinned { bytes } else { 0 }, Relaxed);
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let wanted = reservation.size() + bytes;
        let has_room = match self.holder(reservation) {
            Holder::Spilling if reservation.consumer().name().starts_with("Repartition") => wanted <= self.limit / 4,
            Holder::Spilling if reservation.size() > 0 => {
                self.scopes().all(|(usage, limit)| usage.total() + bytes <= limit / 2)
            }
            // With nothing to spill, a refusal would fail the statement.
            Holder::Spilling | Holder::Merging => wanted <= self.limit,
            Holder::Pinned => self.scopes().all(|(usage, limit)| usage.pinned.load(Relaxed) + bytes <= limit),
        };
        // However full the pool is, each operator may hold enough to make progress.
        if !has_room && wanted > (self.limit / 16).max(8 << 20) {
            let (name, wanted) = (reservation.consumer().name(), bytesize::ByteSize(wanted as u64));
            return Err(DataFusionError::ResourcesExhausted(format!("{name} asked for {wanted}")));
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.usage.total()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.reserved(), self.limit)
    }
}
