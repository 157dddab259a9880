//! A series of statements that share settings, a current database and temporary tables.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use lakemill_functions::Context;
use lakemill_metastore::Record;
use lakemill_storage::{Scratch, Transaction};
use lakemill_syntax::{Statement, split, substitute};
use lakemill_types::Column;
use tokio_util::sync::CancellationToken;

use crate::cluster::Allotment;
use crate::command::{self, Outcome, Rows};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::work::Work;
use crate::{Caller, Engine, Heading, Output, Place, Settings, Summary};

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
    /// While this is held, no sweep takes the session's temporary tables.
    scratch: Option<Scratch>,
    cancel: CancellationToken,
    allotment: Allotment,
    source_depth: usize,
}

impl Session {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            id: uuid::Uuid::now_v7().to_string(),
            database: "default".to_owned(),
            settings: engine.settings.clone(),
            temporary_functions: BTreeMap::new(),
            transaction: None,
            scratch: None,
            cancel: CancellationToken::new(),
            allotment: Allotment::of_process(&engine),
            source_depth: 0,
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
        let transaction = self.current_transaction()?;
        self.transaction = None;
        self.finish(&transaction, record).await
    }

    pub async fn roll_back(&mut self) {
        if self.transaction.take().is_some() {
            self.engine.warehouse.sweep().await;
        }
    }

    async fn finish(&self, transaction: &Transaction, record: Option<Record>) -> Result<()> {
        for change in transaction.commit(record).await? {
            // The rows are committed, so a failure here only leaves small files for the next time.
            if let Ok(work) = self.work()
                && command::compact_after(&work, &change).await.unwrap_or(false)
            {
                work.transaction.commit(None).await.ok();
            }
        }
        Ok(())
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
                // A variable may hold whole statements.
                let texts = if text == piece.text {
                    vec![text]
                } else {
                    split(&text).statements.into_iter().map(|part| part.text).collect()
                };
                for text in texts {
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
        self.statement(text, output).await
    }

    /// The columns that a statement would give, if it gives rows.
    pub fn describe(&self, text: &str) -> Result<Option<Vec<Column>>> {
        command::columns(&self.work()?, &lakemill_syntax::parse(text)?)
    }

    fn substituted(&self, text: &str) -> Result<String> {
        match self.settings.is("hive.variable.substitute", "true") {
            true => Ok(substitute(text, &|name| self.settings.variable(name))?),
            false => Ok(text.to_owned()),
        }
    }

    async fn statement(&mut self, text: &str, output: &mut dyn Output) -> Result<Flow> {
        output.starting(text);
        let (started, statement) = (Instant::now(), lakemill_syntax::parse(text)?);
        self.settings.caller.allow(&statement)?;
        match &statement {
            Statement::Quit => return Ok(Flow::Quit),
            Statement::Source(path) => return self.source(path, output).await,
            Statement::CreateTable(table) if table.temporary => self.keep_temporary_tables()?,
            Statement::CreateView(view) if view.temporary => self.keep_temporary_tables()?,
            _ => {}
        }
        let mut summary = Summary::default();
        for attempt in 1.. {
            match self.attempt(&statement, output, &mut summary).await {
                Err(error)
                    if error.kind() == ErrorKind::Conflict
                        && self.transaction.is_none()
                        && summary.rows_returned.is_none()
                        && attempt < MAX_ATTEMPTS =>
                {
                    tokio::time::sleep(Duration::from_millis(rand::random_range(0..10_u64 << attempt.min(7)))).await;
                }
                Err(error) => return Err(error),
                Ok(()) => break,
            }
        }
        output.finished(&Summary { elapsed: started.elapsed(), ..summary })?;
        self.cancel.run_until_cancelled(output.drain()).await.transpose()?;
        Ok(Flow::Continue)
    }

    async fn attempt(&mut self, statement: &Statement, output: &mut dyn Output, summary: &mut Summary) -> Result<()> {
        let (work, cancel) = (self.work()?, self.cancel.clone());
        let running = async {
            match command::run(self, &work, statement, output).await? {
                Outcome::Done => {}
                Outcome::Written(rows) => summary.rows_written = Some(rows),
                Outcome::Rows(rows) => deliver(rows, &work.settings, output, summary).await?,
            }
            Ok(())
        };
        cancel.run_until_cancelled(running).await.unwrap_or_else(|| Err(Error::cancelled()))?;
        self.settle(&work).await
    }

    /// Commits a statement's work, unless it is part of something longer.
    pub(crate) async fn settle(&self, work: &Work) -> Result<()> {
        if self.transaction.is_some() { Ok(()) } else { self.finish(&work.transaction, None).await }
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
