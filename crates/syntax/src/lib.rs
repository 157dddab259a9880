//! The SQL dialect: scripts, variables and statements.
//!
//! sqlparser supplies the tokens, the operator grammar and the trees. The clauses are read here, because
//! Hive's differ from every dialect it knows, and so that an error inside a subquery keeps its place.

mod alter;
mod command;
mod create;
mod cursor;
mod data_type;
mod dialect;
mod error;
mod feature;
mod from;
mod modify;
mod query;
mod script;
mod show;
mod statement;
mod tables;
#[cfg(test)]
mod tests;
mod tokens;
mod window;

pub use command::{keywords, parse, parse_expression, parse_query, parse_type};
pub use data_type::{MAX_TYPE_DEPTH, sql_type};
pub use error::{Error, Position};
pub use feature::FeatureStatement;
pub use script::{Piece, Script, split, substitute};
pub use sqlparser::ast;
pub use statement::*;
pub use tables::Tables;
pub use window::{feature_frame, milliseconds};

/// The stack that a thread needs to parse, plan and run the deepest statement that the limits allow.
pub const STACK_BYTES: usize = 256 << 20;
