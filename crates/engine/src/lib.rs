//! Sessions: statements planned, run and committed.
//!
//! A [`Session`] splits a script and parses each statement. `bind` turns its queries into typed plans over
//! the tables that `scan` reads, `exec` runs them, and `command` stages their changes in a transaction,
//! which the session then commits.

mod bind;
mod caller;
mod cluster;
mod command;
mod connections;
mod deployment;
mod engine;
mod error;
mod exec;
mod import;
mod joins;
mod lineage;
mod notes;
mod online;
mod options;
mod output;
mod reuse;
mod scan;
mod session;
mod settings;
mod ship;
mod traffic;
mod upkeep;
mod variables;
mod work;

pub use caller::{Caller, Host};
pub use cluster::{Cluster, ClusterSize, ClusterState, Job, Place};
pub use command::Jobs;
pub use deployment::Deployed;
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use import::ImportMode;
pub use output::{Heading, Output, Summary};
pub use reuse::Refresh;
pub use session::{Flow, Session};
pub use settings::Settings;
pub use ship::join_as_worker;
pub use traffic::{Interval, Traffic};
