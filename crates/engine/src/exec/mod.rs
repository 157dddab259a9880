//! Running plans: on DataFusion, within the memory limit.

mod aggregate;
mod buckets;
mod dense_groups;
mod distinct;
mod distinct_counts;
mod distinct_values;
mod feature_windows;
mod first_two;
mod hash_join;
mod inlining;
mod integers;
mod join;
mod last_join;
mod memory;
mod occurrence;
mod operator;
mod pieces;
mod plan;
mod quick_filter;
mod runtime;
mod spilling;
mod streams;
mod substitute;
#[cfg(test)]
mod tests;
mod window;
mod write;

pub(crate) use buckets::used_bytes;
pub(crate) use distinct::repeatable_scan;
pub(crate) use first_two::{first_two, first_two_function};
pub(crate) use memory::MemoryUsage;
pub(crate) use operator::{FeatureNode, FeatureOperator};
pub(crate) use plan::{Prepared, optimize};
pub(crate) use runtime::runtime;
pub(crate) use spilling::spill_where_needed;
pub(crate) use streams::{Batches, Streams, unordered};
pub(crate) use write::{export, write, write_stream, writer_budget};
