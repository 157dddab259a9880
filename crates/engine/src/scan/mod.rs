//! Tables as DataFusion reads them.

mod folder;
mod managed;
mod partitions;
mod range;
mod source;
mod splits;

pub(crate) use folder::format_of;
pub(crate) use partitions::{matching_partitions, partition_batch};
pub(crate) use range::RangeSource;
pub(crate) use source::{Contents, FILE_COLUMN, POSITION_BASE_COLUMN, TableSource};
