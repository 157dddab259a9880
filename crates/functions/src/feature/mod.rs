//! The functions that OpenMLDB's feature scripts use, beyond Hive's.

pub(crate) mod aggregates;
pub(crate) mod scalars;
pub(crate) mod signatures;
