//! A series of statements that share settings, a current database and temporary tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use lakemill_functions::{Context, Typed};
use lakemill_metastore::Record;
use lakemill_storage::{Scratch, Transaction};
use lakemill_syntax::{Statement, split, substitute};
use lakemill_types::Column;
use tokio_util::sync::CancellationToken;

use crate::cluster::Allotment;
use crate::command::{self, Outcome, Rows};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::notes::Notes;
use crate::work::Work;
use crate::{Caller, Engine, Heading, Jobs, Output, Place, Refresh, Settings, Summary};

/// How often a statement is tried when other work keeps changing its tables first.
const MAX_ATTEMPTS: u32 = 20;
const MAX_SOURCE_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub enum Flow {
    Continue,
    /// The script said `quit`.
    Quit,
}

pub struct Session {
    engine: Arc<Engine>,
    id: String,
    pub(crate) database: String,
    pub(crate) settings: Settings,
    pub(crate) temporary_functions: BTreeMap<String, String>,
    /// Open between [`Self::begin`] and [`Self::commit`].
    transaction: Option<Arc<Transaction>>,
    online_writes: Arc<parking_lot::Mutex<Vec<lakemill_online::Write>>>,
    notes: Arc<Notes>,
    /// The worksheet, notebook or flow that is being run, for lineage.
    pub writer: String,
    /// If set, the caller keeps the rows of the next query, which may be those that it already has.
    pub refresh: Option<Refresh>,
    /// What the statements of its transactions have reused.
    pub reuses: Arc<parking_lot::Mutex<Vec<lakemill_metastore::results::Reuse>>>,
    pub(crate) jobs: Option<Arc<dyn Jobs>>,
    parameters: Vec<Typed>,
    /// While this is held, no sweep takes the session's temporary tables.
    scratch: Option<Scratch>,
    cancel: CancellationToken,
    allotment: Allotment,
    source_depth: usize,
    /// The values that its statements have taken from the environment.
    secrets: parking_lot::Mutex<BTreeSet<String>>,
}

impl Session {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            id: uuid::Uuid::now_v7().to_string(),
            database: "default".to_owned(),
            settings: engine.settings.clone(),
            temporary_functions: BTreeMap::new(),
            transaction: None,
            online_writes: Arc::default(),
            notes: Arc::default(),
            writer: String::new(),
            refresh: None,
            reuses: Arc::default(),
            jobs: None,
            parameters: Vec::new(),
            scratch: None,
            cancel: CancellationToken::new(),
            allotment: Allotment::of_process(&engine),
            source_depth: 0,
            secrets: Default::default(),
            engine,
        }
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    pub fn use_database(&mut self, name: &str) -> Result<()> {
        self.database = self.work()?.database(&name.into())?.name;
        Ok(())
    }

    /// As [`Self::use_database`], but it may be one that a statement is yet to create.
    pub fn assume_database(&mut self, name: &str) -> Result<()> {
        self.database =
            self.current_transaction()?.catalog().database(name)?.map_or_else(|| name.to_owned(), |found| found.name);
        Ok(())
    }

    /// Whether it is the name of a database, or of a table in the current one.
    pub fn knows(&self, name: &str) -> Result<bool> {
        let transaction = self.current_transaction()?;
        let catalog = transaction.catalog();
        Ok(catalog.table(&self.database, name)?.is_some() || catalog.database(name)?.is_some())
    }

    pub fn settings(&mut self) -> &mut Settings {
        &mut self.settings
    }

    pub(crate) fn default_settings(&self) -> Settings {
        self.engine.settings.clone()
    }

    /// Once `cancel` is cancelled, the statement that is running fails and changes nothing.
    pub fn cancel_with(&mut self, cancel: CancellationToken) {
        self.cancel = cancel;
    }

    /// A new session works for the home's owner.
    pub fn work_for(&mut self, caller: Caller) {
        self.settings.caller = caller;
    }

    pub fn queue_jobs_with(&mut self, jobs: Arc<dyn Jobs>) {
        self.jobs = Some(jobs);
    }

    /// What each `?` of the statements that follow stands for: one row, with a column for each.
    pub fn set_parameters(&mut self, columns: &[Column], row: &arrow::array::RecordBatch) -> Result<()> {
        let typed = |(column, values): (&Column, _)| {
            Ok(Typed::new(lit(ScalarValue::try_from_array(values, 0)?), column.sql_type.clone()))
        };
        columns
            .iter()
            .zip(row.columns())
            .map(|(column, values)| typed((column, &**values)))
            .collect::<Result<_>>()
            .map(|all| self.parameters = all)
    }

    pub(crate) fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Sizes the statements that follow to the place's cluster. [`Place::run`] keeps them on its threads.
    pub fn work_on(&mut self, place: &Place) {
        self.allotment = place.allotment.clone();
    }

    /// Makes the statements from here to [`Self::commit`] all or nothing. Closing the session rolls them back.
    pub fn begin(&mut self) -> Result<()> {
        self.transaction = Some(self.current_transaction()?);
        Ok(())
    }

    /// `record` is written in the same step.
    pub async fn commit(&mut self, record: Option<Record>) -> Result<()> {
        let work = self.work()?;
        self.transaction = None;
        self.finish(&work, record).await.map(drop)
    }

    pub async fn roll_back(&mut self) {
        self.online_writes.lock().clear();
        self.notes.discard();
        if self.transaction.take().is_some() {
            self.engine.warehouse.sweep().await;
        }
    }

    async fn finish(&self, work: &Work, record: Option<Record>) -> Result<Option<u64>> {
        let writes = std::mem::take(&mut *work.online_writes.lock());
        let (record, results_in_folders) = self.notes.for_commit(&self.writer, record)?;
        let (changes, online_rows) = self.engine.commit(&work.transaction, writes, record).await?;
        for result in results_in_folders {
            // Without its record, it is only computed again.
            if let Ok(work) = self.work() {
                result.record_as_listed(&work).await.ok();
            }
        }
        for change in changes {
            // The rows are committed, so a failure here only leaves small files for the next time.
            if let Ok(work) = self.work()
                && command::compact_after(&work, &change).await.unwrap_or(false)
            {
                work.transaction.commit(None).await.ok();
            }
        }
        Ok(online_rows)
    }

    /// Removes the session's temporary tables and whatever it did not commit.
    pub async fn close(self) {
        let engine = Arc::clone(&self.engine);
        drop(self);
        engine.warehouse.sweep().await;
    }

    /// The names that a shell offers to complete: databases, tables, the columns of the current
    /// database's tables, and functions.
    pub fn names(&self) -> Result<Vec<String>> {
        let transaction = self.current_transaction()?;
        let catalog = transaction.catalog();
        let mut names: Vec<_> = catalog.databases()?.into_iter().map(|database| database.name).collect();
        for table in catalog.tables(None)?.into_iter().map(|table| table.definition) {
            names.push(table.to_string());
            if table.database == self.database {
                names.extend(table.all_columns().map(|column| column.name.clone()).chain([table.name.clone()]));
            }
        }
        Ok(names.into_iter().chain(lakemill_functions::names().map(str::to_owned)).collect())
    }

    /// Runs the statements in turn, until one fails. `source` names the script in errors.
    pub fn run<'a>(
        &'a mut self,
        source: &'a str,
        script: &'a str,
        output: &'a mut dyn Output,
    ) -> BoxFuture<'a, Result<Flow>> {
        async move {
            for piece in split(script).statements {
                let text =
                    self.substituted(&piece.text).map_err(|error| error.placed(source, &piece.text, piece.start))?;
                let shown =
                    (text != piece.text).then(|| self.for_log(&piece.text)).flatten().filter(|own| *own != text);
                // A variable may hold whole statements.
                let texts = if text == piece.text {
                    vec![text]
                } else {
                    split(&text).statements.into_iter().map(|part| part.text).collect()
                };
                for text in texts {
                    output.starting(shown.as_ref().unwrap_or(&text));
                    if self.statement(&text, output).await.map_err(|error| error.placed(source, &text, piece.start))?
                        == Flow::Quit
                    {
                        return Ok(Flow::Quit);
                    }
                }
            }
            Ok(Flow::Continue)
        }
        .boxed()
    }

    /// Runs one statement as it stands: nothing in it is taken for a variable.
    pub async fn run_verbatim(&mut self, text: &str, output: &mut dyn Output) -> Result<Flow> {
        output.starting(text);
        self.statement(text, output).await
    }

    /// The columns that a statement would give, if it gives rows.
    pub fn describe(&self, text: &str) -> Result<Option<Vec<Column>>> {
        command::columns(&self.work()?, &lakemill_syntax::parse(text)?)
    }

    fn substituted(&self, text: &str) -> Result<String> {
        let noting_secrets = |name: &str| {
            let value = self.settings.variable(name)?;
            if name.starts_with("env:") && !value.is_empty() {
                self.secrets.lock().insert(value.clone());
            }
            Some(value)
        };
        match self.settings.is("hive.variable.substitute", "true") {
            true => Ok(substitute(text, &noting_secrets)?),
            false => Ok(text.to_owned()),
        }
    }

    /// The environment is where secrets are kept, and a log is read by more people than it is. So its values stay
    /// variables there, as do the variables that they are copied into.
    fn for_log(&self, text: &str) -> Option<String> {
        let is_public = |value: &String| !self.secrets.lock().iter().any(|secret| value.contains(secret));
        substitute(text, &|name| self.settings.variable(name).filter(is_public)).ok()
    }

    async fn statement(&mut self, text: &str, output: &mut dyn Output) -> Result<Flow> {
        let (started, statement) = (Instant::now(), lakemill_syntax::parse(text)?);
        self.settings.caller.allow(&statement)?;
        match &statement {
            Statement::Quit => return Ok(Flow::Quit),
            Statement::Source(path) => return self.source(path, output).await,
            Statement::CreateTable(table) if table.temporary => self.keep_temporary_tables()?,
            Statement::CreateView(view) if view.temporary => self.keep_temporary_tables()?,
            _ => {}
        }
        let (mut summary, now) = (Summary::default(), chrono::Utc::now().timestamp_millis());
        match (command::job_of(self, &statement, text)?, self.jobs.clone()) {
            (Some((job, false)), Some(jobs)) => {
                let row = command::submit(self, &*jobs, job)?;
                deliver(row, &self.settings, output, &mut summary).await?;
            }
            (Some((job, true)), Some(jobs)) => {
                let outcome = self.attempts(&statement, output, &mut summary).await;
                let user = self.settings.caller.user.as_deref().unwrap_or(lakemill_metastore::users::OWNER);
                // What has been committed must not be reported as failed.
                if let Err(error) = jobs.record(job, user, now, outcome.as_ref().err().map(ToString::to_string)) {
                    output.notice(&format!("SHOW JOBS will not list this statement: {error}"));
                }
                outcome?;
            }
            _ => self.attempts(&statement, output, &mut summary).await?,
        }
        if self.transaction.is_some() {
            self.reuses.lock().extend(summary.reuses.clone());
        }
        output.finished(&Summary { elapsed: started.elapsed(), ..summary })?;
        self.cancel.run_until_cancelled(output.drain()).await.transpose()?;
        Ok(Flow::Continue)
    }

    async fn attempts(&mut self, statement: &Statement, output: &mut dyn Output, summary: &mut Summary) -> Result<()> {
        for attempt in 1..MAX_ATTEMPTS {
            match self.attempt(statement, output, summary).await {
                Err(error)
                    if error.kind() == ErrorKind::Conflict
                        && self.transaction.is_none()
                        && summary.rows_returned.is_none() =>
                {
                    tokio::time::sleep(Duration::from_millis(rand::random_range(0..10_u64 << attempt.min(7)))).await;
                }
                outcome => return outcome,
            }
        }
        self.attempt(statement, output, summary).await
    }

    async fn attempt(&mut self, statement: &Statement, output: &mut dyn Output, summary: &mut Summary) -> Result<()> {
        let (work, cancel) = (self.work()?, self.cancel.clone());
        let running = async {
            match Box::pin(command::run(self, &work, statement, output)).await? {
                Outcome::Done => {}
                Outcome::Written(rows) => summary.rows_written = Some(rows),
                Outcome::Rows(rows) => deliver(rows, &work.settings, output, summary).await?,
            }
            Ok(())
        };
        let outcome = cancel.run_until_cancelled(running).await.unwrap_or_else(|| Err(Error::cancelled()));
        summary.reuses = self.notes.take_reports();
        if outcome.is_err() && self.transaction.is_none() {
            self.notes.discard();
        }
        outcome?;
        summary.rows_written = self.settle(&work).await?.or(summary.rows_written);
        Ok(())
    }

    /// Commits a statement's work, unless it is part of something longer. Gives the online rows inserted, if known only now.
    pub(crate) async fn settle(&self, work: &Work) -> Result<Option<u64>> {
        if self.transaction.is_some() { Ok(None) } else { self.finish(work, None).await }
    }

    pub fn cancellation(&self) -> CancellationToken {
        self.cancel.clone()
    }

    async fn source(&mut self, path: &str, output: &mut dyn Output) -> Result<Flow> {
        if self.source_depth == MAX_SOURCE_DEPTH {
            fail!("scripts source each other more than {MAX_SOURCE_DEPTH} deep");
        }
        let script = std::fs::read_to_string(self.settings.caller.working_folder().unwrap_or_default().join(path))
            .map_err(|error| Error::new(format!("cannot read {path}: {error}")))?;
        self.source_depth += 1;
        let flow = self.run(path, &script, output).await;
        self.source_depth -= 1;
        flow
    }

    fn keep_temporary_tables(&mut self) -> Result<()> {
        if self.scratch.is_none() {
            self.scratch = Some(Scratch::create(&self.engine.warehouse, &self.id)?);
        }
        Ok(())
    }

    fn current_transaction(&self) -> Result<Arc<Transaction>> {
        let begin = || Ok(Arc::new(Transaction::begin(Arc::clone(&self.engine.warehouse), &self.id)?));
        self.transaction.clone().map_or_else(begin, Ok)
    }

    pub(crate) fn work(&self) -> Result<Work> {
        let now = chrono::Utc::now().timestamp_millis() * 1000;
        Ok(Work {
            engine: Arc::clone(&self.engine),
            online_writes: if self.transaction.is_some() { Arc::clone(&self.online_writes) } else { Arc::default() },
            notes: Arc::clone(&self.notes),
            reads: Default::default(),
            parameters: self.parameters.clone(),
            transaction: self.current_transaction()?,
            context: Context {
                zone: self.settings.zone(),
                now,
                has_read_clock: Arc::default(),
                database: self.database.clone(),
                user: self.settings.caller.name(),
            },
            settings: self.settings.clone(),
            allotment: self.allotment.clone(),
            temporary_functions: self.temporary_functions.clone(),
            names_made: Default::default(),
            one_stream: Default::default(),
        })
    }
}

/// The heading waits for the first rows, so that a query that fails at once prints nothing and can be retried.
async fn deliver(rows: Rows, settings: &Settings, output: &mut dyn Output, summary: &mut Summary) -> Result<()> {
    let Rows { columns, tables, padded, mut batches } = rows;
    let mut next = batches.try_next().await?;
    let tables = tables.into_iter().filter(|_| settings.is("hive.resultset.use.unique.column.names", "true"));
    let tables = tables.chain(std::iter::repeat(None)).take(columns.len()).collect();
    let is_printed_by_hive = settings.is("hive.cli.print.header", "true");
    output.heading(&Heading { columns, tables, padded, is_printed_by_hive, zone: settings.zone() })?;
    let count = summary.rows_returned.insert(0);
    while let Some(batch) = next {
        *count += batch.num_rows() as u64;
        output.rows(&batch)?;
        output.drain().await?;
        // Lets a cancellation in, however fast the rows come.
        tokio::task::consume_budget().await;
        next = batches.try_next().await?;
    }
    Ok(())
}
