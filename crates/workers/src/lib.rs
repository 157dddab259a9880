//! Plans run on several machines. Apache Ballista schedules, shuffles and retries.
//!
//! Ballista's own servers have no login, so its services are mounted here, behind mutual TLS. Workers ask the
//! [`Coordinator`] for tasks: that is the one mode in which Ballista opens no port by itself.

mod codec;
mod coordinator;
mod credentials;
mod failure;
mod job;
mod roster;
mod worker;

pub use coordinator::Coordinator;
pub use credentials::{JoinUrl, Secret};
use datafusion::error::DataFusionError;
pub use roster::{Load, WorkerState};
pub use worker::{Abilities, Worker};

/// Of one gRPC message, which may hold a plan with a long list of files, or a batch of wide rows.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// With its causes, since tonic's own message is only "transport error".
fn fault(error: impl std::error::Error) -> DataFusionError {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    DataFusionError::Execution(causes.last().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
}
