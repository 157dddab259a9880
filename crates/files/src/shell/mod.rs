//! `hadoop fs` and `hdfs dfs`, with Hadoop's flags, messages and exit codes.

mod change;
mod commands;
mod inspect;
mod invocation;
#[cfg(test)]
mod tests;
mod transfer;

pub use commands::run_fs;
