//! Runs a workflow's tasks on the engine.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::future::BoxFuture;
use itertools::Itertools;
use lakemill_engine::{Caller, Engine, ErrorKind, Heading, Output, Refresh, Session, Summary};
use lakemill_types::Zone;
use lakemill_types::render::{json_rows, printers};
use lakemill_workflows::notebook::Notebook;
use lakemill_workflows::{CellRuns, ChartJob, ChartRows, Failure, Job, Log, Place, Rows, Runner, Success};

use crate::clusters::Clusters;
use crate::notebook::{Cells, Occasion};

/// A chart's rows are stored, and read, as one text.
const MAX_RESULT_BYTES: usize = 256 << 20;
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Sessions {
    pub engine: Arc<Engine>,
    pub clusters: Arc<Clusters>,
}

#[async_trait]
impl Runner for Sessions {
    async fn admit(&self, cluster: &str, job: &Job) -> Result<Arc<dyn Place>, Failure> {
        let cluster = self.clusters.get(cluster).map_err(Failure::new)?;
        let place = cluster.admit(&job.user.name, &job.source, &job.cancel).await.map_err(Failure::new)?;
        Ok(Arc::new(Turn { engine: Arc::clone(&self.engine), place }))
    }

    fn webhooks(&self) -> Vec<String> {
        self.engine.webhooks().keys().cloned().collect()
    }

    async fn call_webhook(&self, name: &str, body: String) -> Result<(), Failure> {
        let address = self
            .engine
            .webhooks()
            .get(name)
            .ok_or_else(|| Failure::new("lakemill.toml did not name it at start-up"))?;
        let call = async {
            let client = reqwest::Client::builder()
                .timeout(WEBHOOK_TIMEOUT)
                .redirect(reqwest::redirect::Policy::none())
                .build()?;
            client.post(address).header("content-type", "application/json").body(body).send().await
        };
        // The address is often a secret.
        let status = call.await.map_err(|error| Failure::new(format!("{:?}", error.without_url())))?.status();
        if status.is_success() { Ok(()) } else { Err(Failure::new(format!("it answered {status}"))) }
    }
}

struct Turn {
    engine: Arc<Engine>,
    place: lakemill_engine::Place,
}

impl Turn {
    /// Does `work` on the cluster's threads, in a transaction of a session of its own.
    async fn in_session<T: Send + 'static>(
        &self,
        job: &Job,
        work: impl for<'a> FnOnce(&'a mut Session) -> BoxFuture<'a, lakemill_engine::Result<T>> + Send + 'static,
    ) -> Result<T, Failure> {
        let mut session = Session::new(Arc::clone(&self.engine));
        session.work_on(&self.place);
        session.work_for(Caller { user: Some(job.user.name.clone()), role: job.user.role, host: None });
        session.cancel_with(job.cancel.clone());
        session.reuses = Arc::clone(&job.reuses);
        session.writer = if job.statement.is_some() { String::new() } else { job.source.clone() };
        job.is_full.then(|| session.settings().set("lakemill.reuse", "rebuild")).transpose().map_err(failure)?;
        let running = self.place.run(async move {
            let outcome = async { session.begin().map(|()| work(&mut session))?.await }.await;
            session.close().await;
            outcome
        });
        running.await.map_err(failure)
    }

    /// Without `success`, nothing is committed, and the last result is returned.
    async fn run(
        &self,
        job: Job,
        success: Option<Success>,
        refresh: Option<Refresh>,
    ) -> Result<(Rows, Refresh), Failure> {
        let mut results = Results {
            columns: Vec::new(),
            json: success.is_none().then(String::new),
            zone: Zone::UTC,
            rows_written: 0,
            logs_rows: job.statement.is_some(),
            log: job.log.clone(),
        };
        self.in_session(&job.clone(), move |session| {
            Box::pin(async move {
                job.variables
                    .iter()
                    .try_for_each(|(name, value)| session.settings().set(&format!("hivevar:{name}"), value))?;
                session.refresh = refresh;
                match &job.statement {
                    Some(statement) => {
                        statement.settings.iter().try_for_each(|(key, value)| session.settings().set(key, value))?;
                        session.use_database(&statement.database)?;
                        session.run_verbatim(&job.text, &mut results).await?
                    }
                    None => session.run(&job.source, &job.text, &mut results).await?,
                };
                if let Some(success) = success {
                    session.commit(Some(success(results.rows_written))).await?;
                }
                let rows = Rows { columns: results.columns, json: format!("[{}]", results.json.unwrap_or_default()) };
                Ok((rows, session.refresh.take().unwrap_or_default()))
            })
        })
        .await
    }
}

fn failure(error: lakemill_engine::Error) -> Failure {
    Failure { message: error.to_string(), is_conflict: error.kind() == ErrorKind::Conflict }
}

#[async_trait]
impl Place for Turn {
    async fn write(&self, job: Job, success: Success) -> Result<(), Failure> {
        self.run(job, Some(success), None).await.map(drop)
    }

    async fn read(&self, job: Job) -> Result<Rows, Failure> {
        self.run(job, None, None).await.map(|(rows, _)| rows)
    }

    async fn chart(&self, ChartJob { job, fingerprint }: ChartJob) -> Result<ChartRows, Failure> {
        let before = Refresh { target: job.source.clone(), fingerprint, ..Refresh::default() };
        let (rows, Refresh { fingerprint, is_unchanged, lineage, .. }) = self.run(job, None, Some(before)).await?;
        Ok(ChartRows { json: (!is_unchanged).then_some(rows.json), fingerprint, lineage })
    }

    async fn notebook(&self, job: Job, mut notebook: Notebook, ran: CellRuns, success: Success) -> Result<(), Failure> {
        let mut cells = Cells::new(&self.engine.python);
        notebook.parameters.extend(job.variables.clone());
        self.in_session(&job.clone(), move |session| {
            Box::pin(async move {
                let occasion = Occasion { user: &job.user, parameters: &notebook.parameters };
                for position in 0..notebook.cells.len() {
                    let (run, outcome) = cells.run(session, &notebook.cells, position, &occasion).await;
                    job.log.line(format_args!("-- cell {}: {:.3} s", position + 1, run.ran_ms as f64 / 1000.0));
                    ran.lock().push(run);
                    outcome?;
                }
                session.commit(Some(success(cells.rows_written))).await
            })
        })
        .await
    }

    async fn flow(&self, job: Job, run: lakemill_workflows::FlowRun, success: Success) -> Result<(), Failure> {
        let (engine, writes_outside, own) = (Arc::clone(&self.engine), run.flow.writes_outside(), job.clone());
        let running = self.in_session(&own, move |session| {
            Box::pin(async move {
                let (rows, move_watermarks) = crate::flow::run(session, &engine, run, &job.variables, &job.log).await?;
                job.reuses.lock().iter().for_each(|reuse| job.log.line(reuse));
                session
                    .commit(Some(Box::new(move |writer| move_watermarks(writer).and_then(|()| success(rows)(writer)))))
                    .await
            })
        });
        // Running it again unasked could append the same rows to another database.
        running.await.map_err(|own| Failure { is_conflict: own.is_conflict && !writes_outside, ..own })
    }

    async fn shell(&self, job: Job, cluster: &str) -> Result<(), Failure> {
        crate::shell::run(self.engine.warehouse(), job, cluster).await.map_err(Failure::new)
    }
}

struct Results {
    columns: Vec<lakemill_types::Column>,
    /// The last result's rows, if they are wanted.
    json: Option<String>,
    zone: Zone,
    rows_written: u64,
    logs_rows: bool,
    log: Log,
}

impl Output for Results {
    fn starting(&mut self, sql: &str) {
        self.log.line(format_args!("{sql};"));
    }

    fn heading(&mut self, heading: &Heading) -> io::Result<()> {
        (self.zone, self.columns) = (heading.zone, heading.columns.clone());
        if self.logs_rows {
            self.log.line(heading.columns.iter().map(|column| &column.name).join("\t"));
        }
        self.json.iter_mut().for_each(String::clear);
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        if self.logs_rows {
            let printers = printers(batch, self.zone).map_err(io::Error::other)?;
            for row in 0..batch.num_rows() {
                let mut line = String::new();
                for printer in &printers {
                    printer.text(row, &mut line);
                    line.push('\t');
                }
                self.log.line(line.strip_suffix('\t').unwrap_or_default());
            }
        }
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
        summary.reuses.iter().for_each(|reuse| self.log.line(format_args!("-- {reuse}")));
        let written = summary.rows_written.map_or(String::new(), |rows| format!(", {rows} rows written"));
        self.log.line(format_args!("-- {:.3} s{written}", summary.elapsed.as_secs_f64()));
        Ok(())
    }

    fn notice(&mut self, message: &str) {
        self.log.line(format_args!("-- note: {message}"));
    }

    fn raw(&mut self) -> &mut (dyn Write + Send) {
        &mut self.log
    }

    fn wants_rows(&self) -> bool {
        self.json.is_some() || self.logs_rows
    }
}
