//! Runs a notebook's cells in a session, for an editor and for a task alike.

mod kernel;
mod outputs;

use std::collections::{BTreeMap, HashSet};

use lakemill_engine::{Error, Result, Session};
use lakemill_metastore::users::User;
use lakemill_syntax::{Statement, split};
use lakemill_types::{fold, quote_name};
use lakemill_workflows::notebook::{Cell, CellRun};

use self::kernel::Kernel;
use self::outputs::Outputs;

const SHOWN_ROWS: usize = 1000;
const CHART_ROWS: usize = 50_000;

/// What lasts from one cell to the next, beside the session.
pub(crate) struct Cells {
    interpreter: String,
    kernel: Option<Kernel>,
    /// The named results that the session holds, folded.
    held: HashSet<String>,
    pub rows_written: u64,
}

/// Who runs a cell, and with which variables.
pub(crate) struct Occasion<'a> {
    pub user: &'a User,
    pub parameters: &'a BTreeMap<String, String>,
}

impl Cells {
    pub fn new(interpreter: &str) -> Self {
        Self { interpreter: interpreter.to_owned(), kernel: None, held: HashSet::new(), rows_written: 0 }
    }

    /// The earlier cells whose results this one may read and the session lacks, if they are only a query.
    pub fn missing(&self, cells: &[Cell], position: usize) -> Vec<usize> {
        let text = |cell: &Cell| {
            fold([&cell.sql, &cell.python, &cell.source].into_iter().flatten().next().map_or("", |text| text))
        };
        let (mut reading, mut found) = (text(&cells[position]), Vec::new());
        for (at, cell) in cells[..position].iter().enumerate().rev() {
            let is_wanted = cell
                .name
                .as_deref()
                .map(fold)
                .is_some_and(|name| !self.held.contains(&name) && reading.contains(&name));
            if is_wanted && cell.sql.as_ref().is_some_and(|sql| split(sql).statements.len() == 1) {
                reading += &text(cell);
                found.insert(0, at);
            }
        }
        found
    }

    pub async fn run(
        &mut self,
        session: &mut Session,
        cells: &[Cell],
        position: usize,
        occasion: &Occasion<'_>,
    ) -> (CellRun, Result<()>) {
        let (cell, started_at) = (&cells[position], chrono::Utc::now().timestamp_millis());
        let mut outputs = Outputs::new(if cell.chart.is_some() { CHART_ROWS } else { SHOWN_ROWS });
        let outcome = self.perform(session, cell, &format!("cell {}", position + 1), occasion, &mut outputs).await;
        self.rows_written += outputs.rows_written;
        let run = CellRun {
            cell: cell.clone(),
            parameters: occasion.parameters.clone(),
            started_at,
            ran_ms: chrono::Utc::now().timestamp_millis() - started_at,
            outputs: outputs.finish(),
            error: outcome.as_ref().err().map(ToString::to_string),
        };
        (run, outcome)
    }

    async fn perform(
        &mut self,
        session: &mut Session,
        cell: &Cell,
        source: &str,
        occasion: &Occasion<'_>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let Occasion { user, parameters } = occasion;
        parameters.iter().try_for_each(|(name, value)| session.settings().set(&format!("hivevar:{name}"), value))?;
        if let Some(code) = &cell.python {
            if !user.may_run_python() {
                return Err(Error::new(format!(
                    "{source}: an administrator has not allowed {} to run Python",
                    user.name
                )));
            }
            let kernel = self.kernel.take().map_or_else(|| Kernel::start(&self.interpreter), Ok)?;
            let outcome;
            (self.kernel, outcome) = kernel.execute(code, parameters, session, outputs).await;
            return outcome.map_err(|error| Error::new(format!("{source}: {error}")));
        }
        match (cell.script().map_err(|error| Error::new(error.to_string()))?, &cell.name) {
            (Some(sql), Some(name)) => self.keep(session, source, &sql, name, outputs).await,
            (Some(sql), None) => session.run(source, &sql, outputs).await.map(drop),
            (None, _) => Ok(()),
        }
    }

    /// A named result is a temporary table.
    async fn keep(
        &mut self,
        session: &mut Session,
        source: &str,
        sql: &str,
        name: &str,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let is_query =
            |text: &String| lakemill_syntax::parse(text).map_or(true, |own| matches!(own, Statement::Query(_)));
        let Some(query) = split(sql).statements.pop().map(|last| last.text).filter(is_query) else {
            return Err(Error::new(format!("{source}: a cell that has a name must end in a query")));
        };
        // This only plans the queries, so that an error points into the cell's own text.
        outputs.wants_rows = false;
        session.run(source, sql, outputs).await?;
        if !self.held.contains(&fold(name)) && session.knows(name)? {
            return Err(Error::new(format!(
                "{source}: `{name}` would hide a table or a database; choose another name"
            )));
        }
        let (table, written) = (quote_name(name), outputs.rows_written);
        outputs.wants_rows = true;
        let script = format!("CREATE OR REPLACE TEMPORARY TABLE {table} AS\n{query}\n; SELECT * FROM {table}");
        outputs.is_quiet = true;
        session.run(source, &script, outputs).await?;
        outputs.rows_written = written;
        self.held.insert(fold(name));
        Ok(())
    }
}
