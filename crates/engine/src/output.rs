//! Where a session's results go.

use std::io::{self, Write};
use std::time::Duration;

use arrow::array::RecordBatch;
use lakemill_types::{Column, Zone};

use crate::Settings;

/// What is known of a result before its rows.
pub struct Heading<'a> {
    pub columns: Vec<Column>,
    /// For each column that a `*` gave, its table.
    pub tables: Vec<Option<String>>,
    /// Whether Hive pads these rows' values, as it does DESCRIBE's.
    pub padded: bool,
    pub settings: &'a Settings,
}

impl Heading<'_> {
    pub fn zone(&self) -> Zone {
        self.settings.zone()
    }
}

/// Of a statement that has succeeded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub rows_returned: Option<u64>,
    pub rows_written: Option<u64>,
    pub elapsed: Duration,
}

/// For each statement: perhaps a heading and its rows, and then, if it succeeds, its summary.
pub trait Output: Send {
    fn heading(&mut self, heading: &Heading) -> io::Result<()>;

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()>;

    fn finished(&mut self, summary: &Summary) -> io::Result<()>;

    /// Something that the user should know, and that is no result.
    fn notice(&mut self, message: &str);

    /// For what `dfs` and `!` commands print.
    fn raw(&mut self) -> &mut (dyn Write + Send);

    /// Whether the rows of queries are wanted. Unwanted ones are planned, which checks them, and not run.
    fn wants_rows(&self) -> bool {
        true
    }
}
