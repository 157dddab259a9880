//! Where a session's results go.

use std::io::{self, Write};
use std::time::Duration;

use arrow::array::RecordBatch;
use futures::future::BoxFuture;
use lakemill_types::{Column, Zone};
use serde::{Deserialize, Serialize};

/// What is known of a result before its rows.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Heading {
    pub columns: Vec<Column>,
    /// For each column, the table that Hive puts before its name.
    pub tables: Vec<Option<String>>,
    /// Whether Hive pads these rows' values, as it does DESCRIBE's.
    pub padded: bool,
    pub is_printed_by_hive: bool,
    pub zone: Zone,
}

/// Of a statement that has succeeded.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Summary {
    pub rows_returned: Option<u64>,
    pub rows_written: Option<u64>,
    pub elapsed: Duration,
    /// For each table whose rows it replaced.
    pub reuses: Vec<lakemill_metastore::results::Reuse>,
}

/// For each statement: perhaps a heading and its rows, and then, if it succeeds, its summary.
pub trait Output: Send {
    /// The statement, with its variables filled in, but for the environment's.
    fn starting(&mut self, _sql: &str) {}

    fn heading(&mut self, heading: &Heading) -> io::Result<()>;

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()>;

    fn finished(&mut self, summary: &Summary) -> io::Result<()>;

    /// Something that the user should know, and that is no result.
    fn notice(&mut self, message: &str);

    /// For what `dfs` and `!` commands print.
    fn raw(&mut self) -> &mut (dyn Write + Send);

    /// Waits for a slow reader to catch up. Called after each batch and each statement.
    fn drain(&mut self) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Whether the rows of queries are wanted. Unwanted ones are planned, which checks them, and not run.
    fn wants_rows(&self) -> bool {
        true
    }
}
