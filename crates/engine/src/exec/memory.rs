//! The memory pool that all statements of a process share.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

#[derive(Debug, Default)]
pub(crate) struct MemoryUsage {
    total: AtomicUsize,
    /// The part that is held by operators that cannot spill.
    pinned: AtomicUsize,
}

/// DataFusion's own pools let operators that could spill starve those that cannot. Here the first kind is
/// told to spill well before the limit, and the second is refused only when it alone exceeds the limit.
#[derive(Debug)]
pub(super) struct Pool {
    pub usage: Arc<MemoryUsage>,
    pub limit: usize,
}

/// A merge of spilled runs cannot spill, but takes fewer runs at once when it is refused.
fn is_merge(reservation: &MemoryReservation) -> bool {
    reservation.consumer().name().starts_with("ExternalSorterMerge")
}

fn is_pinned(reservation: &MemoryReservation) -> bool {
    !reservation.consumer().can_spill() && !is_merge(reservation)
}

impl Pool {
    /// What an operator may hold however full the pool is, so that it can always make progress.
    fn allowance(&self, reservation: &MemoryReservation) -> usize {
        if is_merge(reservation) { (self.limit / 8).max(16 << 20) } else { (self.limit / 16).max(8 << 20) }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "lakemill"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.usage.total.fetch_add(bytes, Relaxed);
        self.usage.pinned.fetch_add(if is_pinned(reservation) { bytes } else { 0 }, Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.usage.total.fetch_sub(bytes, Relaxed);
        self.usage.pinned.fetch_sub(if is_pinned(reservation) { bytes } else { 0 }, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let has_room = match is_pinned(reservation) {
            // With nothing to spill yet, a refusal would fail the statement.
            false if reservation.size() == 0 && !is_merge(reservation) => bytes <= self.limit,
            false => self.reserved() + bytes <= self.limit / 2,
            true => self.usage.pinned.load(Relaxed) + bytes <= self.limit,
        };
        if !has_room && reservation.size() + bytes > self.allowance(reservation) {
            let wanted = bytesize::ByteSize((reservation.size() + bytes) as u64);
            return Err(DataFusionError::ResourcesExhausted(format!(
                "{} asked for {wanted}",
                reservation.consumer().name()
            )));
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.usage.total.load(Relaxed)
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
