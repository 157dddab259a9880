//! Running plans: on DataFusion, within the memory limit.

mod aggregate;
mod buckets;
mod distinct;
mod distinct_values;
mod feature_windows;
mod first_two;
mod inlining;
mod join;
mod last_join;
mod memory;
mod operator;
mod plan;
mod spilling;
mod streams;
mod window;
mod write;

pub(crate) use buckets::used_bytes;
pub(crate) use first_two::first_two;
pub(crate) use memory::MemoryUsage;
pub(crate) use plan::Prepared;
pub(crate) use streams::{Batches, Streams};
pub(crate) use write::{export, write, writer_budget};
