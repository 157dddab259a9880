//! What serves a home: HTTP, the PostgreSQL wire protocol, the command line's socket, and logins.
//!
//! Each protocol turns its requests into a [`conversation::Conversation`] on a cluster, or into calls on the
//! workspace. A command line that finds no server uses the same [`Services`] in its own process.

mod accounts;
mod clusters;
mod conversation;
mod error;
mod flow;
#[expect(unused_qualifications, reason = "utoipa's macros write them")]
mod http;
mod jobs;
mod json_rows;
mod local;
mod metrics;
mod notebook;
mod postgres;
mod runner;
mod serve;
mod services;
mod shell;
mod spool;
mod streams;
mod throttle;
pub mod views;

pub use accounts::{Accounts, UserChange};
pub use conversation::Import;
pub use error::{Error, Result};
pub use http::{Studio, description};
pub use jobs::JobQueue;
pub use local::Remote;
pub use serve::{Listeners, Server, Tls, join_url};
pub use services::Services;
