//! Runs a workflow's SQL on the engine.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use lakemill_engine::{Engine, Heading, Output, Session, Summary};
use lakemill_metastore::Record;
use lakemill_types::Zone;
use lakemill_types::render::json_rows;
use lakemill_workflows::{Failure, Job, Runner, Workspace};

/// A chart's rows are stored, and read, as one text.
const MAX_RESULT_BYTES: usize = 256 << 20;

pub fn workspace(engine: Arc<Engine>) -> Workspace {
    let (metastore, lock_folder) = (engine.warehouse().metastore().clone(), engine.warehouse().lock_folder());
    Workspace { metastore, lock_folder, runner: Arc::new(Sessions(engine)) }
}

struct Sessions(Arc<Engine>);

impl Sessions {
    /// Without `record`, nothing is committed.
    async fn run(
        &self,
        job: Job,
        results: &mut Results,
        record: Option<Box<dyn FnOnce(u64) -> Record + Send>>,
    ) -> Result<(), Failure> {
        let mut session = Session::new(Arc::clone(&self.0));
        let outcome: lakemill_engine::Result<()> = async {
            session.cancel_with(job.cancel);
            job.variables
                .iter()
                .try_for_each(|(name, value)| session.settings().set(&format!("hivevar:{name}"), value))?;
            session.begin()?;
            session.run(&job.source, &job.sql, results).await?;
            if let Some(record) = record {
                session.commit(Some(record(results.rows_written))).await?;
            }
            Ok(())
        }
        .await;
        session.close().await;
        outcome.map_err(|error| Failure { message: error.to_string(), is_conflict: error.is_retryable() })
    }
}

#[async_trait]
impl Runner for Sessions {
    async fn write(&self, job: Job, record: Box<dyn FnOnce(u64) -> Record + Send>) -> Result<(), Failure> {
        self.run(job, &mut Results::new(None), Some(record)).await
    }

    async fn read(&self, job: Job) -> Result<String, Failure> {
        let mut results = Results::new(Some(String::new()));
        self.run(job, &mut results, None).await?;
        Ok(format!("[{}]", results.json.unwrap_or_default()))
    }
}

struct Results {
    /// The last result's rows, if they are wanted.
    json: Option<String>,
    zone: Zone,
    rows_written: u64,
    messages: io::Stderr,
}

impl Results {
    fn new(json: Option<String>) -> Self {
        Self { json, zone: Zone::UTC, rows_written: 0, messages: io::stderr() }
    }
}

impl Output for Results {
    fn heading(&mut self, heading: &Heading) -> io::Result<()> {
        self.zone = heading.zone();
        self.json.iter_mut().for_each(String::clear);
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let Some(json) = &mut self.json else { return Ok(()) };
        json_rows(batch, self.zone, json.is_empty(), json).map_err(io::Error::other)?;
        if json.len() > MAX_RESULT_BYTES {
            return Err(io::Error::other(format!(
                "a chart's rows may take at most {} MB; choose an axis with fewer values",
                MAX_RESULT_BYTES >> 20
            )));
        }
        Ok(())
    }

    fn finished(&mut self, summary: &Summary) -> io::Result<()> {
        self.rows_written += summary.rows_written.unwrap_or(0);
        Ok(())
    }

    fn notice(&mut self, message: &str) {
        eprintln!("note: {message}");
    }

    fn raw(&mut self) -> &mut (dyn Write + Send) {
        &mut self.messages
    }

    fn wants_rows(&self) -> bool {
        self.json.is_some()
    }
}
