//! Flows: graphs of nodes that become SQL for the one engine.
//!
//! A [`Flow`] is what its file says. [`Flow::plan`] turns it into a query for each node's outputs, with their
//! columns, and into the checks and writes of a run. Each kind of node is one entry in `nodes`, which holds its form
//! and its SQL; the studio draws the forms from [`kinds`].

mod form;
mod graph;
mod nodes;
mod plan;
mod step;

pub use form::{Field, Kind};
pub use graph::Flow;
pub use nodes::kinds;
pub use plan::{Catalog, Finding, NodePlan, Output, Plan, Severity, Watermark, Write};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something has yet to be chosen or connected.
    #[error("{0}")]
    Unconfigured(String),
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::Error::Invalid(format!($($message)*)))
    };
}
use fail;

impl From<lakemill_syntax::Error> for Error {
    fn from(error: lakemill_syntax::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}
