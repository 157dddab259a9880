//! Doing no work twice. A result is kept under the `key` of its plan, with digests of the `inputs` that gave it.
//!
//! If the inputs are the same, so is the result. If they only gained rows, `delta` plans the rows that the result
//! gains, and `lanes` sets apart those that it may lose. If partitions were replaced, `partitions` redoes those.
//! Aggregates keep `subtotals`. In doubt, and after any failure, the plan runs as it was written.

mod chart;
mod delta;
mod inputs;
mod key;
mod lanes;
mod partitions;
mod plans;
mod records;
mod subtotals;
mod table;

pub use chart::Refresh;
pub(crate) use chart::plan_chart;
use datafusion::error::DataFusionError;
pub(crate) use inputs::merged_origin;
pub(crate) use records::Keeping;
pub(crate) use table::{Taken, explain, produce};

use crate::Error;

/// Why a shortcut is not taken.
pub(crate) enum Stop {
    Because(String),
    Fault(Error),
}

type Shortcut<T> = Result<T, Stop>;

fn stop<T>(reason: impl Into<String>) -> Shortcut<T> {
    Err(Stop::Because(reason.into()))
}

impl Stop {
    fn reason(self) -> String {
        match self {
            Self::Because(reason) => reason,
            Self::Fault(error) => format!("reuse failed ({})", error.message()),
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

impl From<DataFusionError> for Stop {
    fn from(error: DataFusionError) -> Self {
        Self::Fault(error.into())
    }
}
