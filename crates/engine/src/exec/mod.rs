//! Running plans: on DataFusion, within the memory limit.

mod buckets;
mod distinct;
mod first_two;
mod join;
mod memory;
mod plan;
mod streams;
mod window;
mod write;

pub(crate) use first_two::first_two;
pub(crate) use memory::MemoryUsage;
pub(crate) use plan::Prepared;
pub(crate) use streams::{Batches, Streams};
pub(crate) use write::{write, writer_budget};
