//! One client's statements and transactions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{RecordBatch, StringViewArray};
use futures::{FutureExt, TryStreamExt};
use lakemill_engine::{Caller, Error, Heading, Output};
use lakemill_metastore::users::Role;
use lakemill_types::{Column, SqlType, Zone, arrow_schema};
use pgwire::messages::data::DataRow;
use pgwire::messages::response::TransactionStatus;
use tokio::sync::Mutex;

use super::catalog::{CATALOG, Catalog, conform};
use super::command::{Command, is_settled, setting};
use super::lexer::{Lexeme, Sql};
use super::parameters::Value;
use super::rows::{Formats, encode};
use super::wire::{Outcome, refuse};
use crate::accounts::Credential;
use crate::conversation::{Conversation, Encoder, Event, Running};
use crate::http::App;

pub(super) enum Piece {
    Columns(Vec<Column>),
    Rows(Vec<DataRow>),
    Notice(String),
    Written(Option<u64>),
}

pub(super) enum Started {
    /// With its command tag.
    Done(&'static str),
    Running(Running<Piece, ()>),
}

pub(super) struct Session {
    app: App,
    credential: Credential,
    conversation: Conversation,
    catalog: Arc<Mutex<Option<Catalog>>>,
    transaction: Option<Transaction>,
}

/// The engine's transaction begins at the first write. Until then each query sees the latest commits, as drivers
/// that never leave a transaction expect.
#[derive(Default)]
struct Transaction {
    is_read_only: bool,
    has_failed: bool,
    writes: Arc<AtomicU64>,
    /// Each with the number of writes before it.
    savepoints: Vec<(String, u64)>,
}

impl Transaction {
    fn writes(&self) -> u64 {
        self.writes.load(Relaxed)
    }
}

fn as_pieces(formats: Formats) -> impl Encoder<Piece> {
    let (mut columns, mut zone) = (Vec::new(), Zone::UTC);
    move |event| {
        Ok(match event {
            Event::Heading(heading) => {
                (columns, zone) = (heading.columns.clone(), heading.zone);
                Piece::Columns(heading.columns)
            }
            Event::Rows(batch) => Piece::Rows(encode(&batch, &columns, &formats, zone)?),
            Event::Finished(summary) => Piece::Written(summary.rows_written),
            Event::Notice(message) => Piece::Notice(message),
            Event::Printed(bytes) => Piece::Notice(String::from_utf8_lossy(&bytes).into_owned()),
        })
    }
}

fn heading(columns: Vec<Column>, zone: Zone) -> Heading {
    Heading { columns, tables: Vec::new(), padded: false, is_printed_by_hive: false, zone }
}

impl Session {
    pub async fn open(app: &App, credential: Credential, parameters: &BTreeMap<String, String>) -> Outcome<Self> {
        let options = parameters
            .get("options")
            .into_iter()
            .flat_map(|options| options.split_whitespace())
            .filter(|word| *word != "-c");
        let options = options
            .map(|word| word.trim_start_matches("-c").trim_start_matches('-'))
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let all = parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(options);
        let mut given: BTreeMap<_, _> = all.map(|(name, value)| (name.to_lowercase(), value)).collect();
        let (conversation, user) = (Conversation::open(&app.services, given.remove("cluster"))?, given.remove("user"));
        // Clients fill in the user's name, or `postgres`, where no database is given.
        if let Some(database) = given.remove("database")
            && let Err(error) = conversation.session().await.use_database(database)
            && Some(database) != user
            && ![CATALOG, "postgres"].contains(&database)
        {
            refuse!("3D000", "{error}");
        }
        let own = Self { app: Arc::clone(app), credential, conversation, catalog: Arc::default(), transaction: None };
        // psql asks for the terminal's encoding, and takes the one that it is told.
        for (name, value) in given.iter().filter(|(name, _)| !["options", "client_encoding"].contains(&name.as_str())) {
            own.set(name, value).await?;
        }
        Ok(own)
    }

    pub async fn zone(&self) -> String {
        match self.conversation.session().await.settings().zone() {
            Zone::Named(zone) => zone.to_string(),
            Zone::Fixed(0) => "UTC".to_owned(),
            Zone::Fixed(seconds) => {
                chrono::FixedOffset::east_opt(seconds).map(|offset| offset.to_string()).unwrap_or_default()
            }
        }
    }

    pub fn status(&self) -> TransactionStatus {
        match &self.transaction {
            None => TransactionStatus::Idle,
            Some(transaction) if transaction.has_failed => TransactionStatus::Error,
            Some(_) => TransactionStatus::Transaction,
        }
    }

    pub fn note_failure(&mut self) {
        self.transaction.iter_mut().for_each(|transaction| transaction.has_failed = true);
    }

    fn caller(&self) -> Outcome<Caller> {
        let user = self.app.accounts.user_of(&self.credential)?;
        let is_read_only = self.transaction.as_ref().is_some_and(|transaction| transaction.is_read_only);
        Ok(Caller { user: Some(user.name), role: if is_read_only { Role::Viewer } else { user.role }, host: None })
    }

    async fn set(&self, name: &str, value: &str) -> Outcome {
        let mut session = self.conversation.session().await;
        match name {
            "timezone" => session.settings().set("hive.local.time.zone", value)?,
            "search_path" => session.use_database(value)?,
            _ if is_settled(name, value) => {}
            _ if name.contains('.') => session.settings().set(name, value)?,
            _ => refuse!("0A000", "{name} cannot be set to {value}"),
        }
        Ok(())
    }

    async fn is_for_catalog(&self, command: &Command) -> Outcome<bool> {
        let Command::Catalog { unless_table } = command else { return Ok(false) };
        let Some(name) = unless_table else { return Ok(true) };
        Ok(!self.conversation.session().await.knows(name)?)
    }

    /// The columns that the statement would give.
    pub async fn describe(&self, sql: &Sql, values: &[Value]) -> Outcome<Option<Vec<Column>>> {
        let mut running = match Command::of(sql)? {
            Command::Show(name) => return Ok(Some(vec![Column::new(name, SqlType::String)])),
            command if self.is_for_catalog(&command).await? => self.query_catalog(sql.for_catalog(values)?, None)?,
            Command::Engine | Command::Catalog { .. } => {
                let text = sql.for_engine(values)?;
                self.conversation.start(
                    self.caller()?,
                    &text.clone(),
                    as_pieces(Formats::default()),
                    |session, output| {
                        async move {
                            Ok(session
                                .describe(&text)?
                                .map_or(Ok(()), |columns| output.heading(&heading(columns, Zone::UTC)))?)
                        }
                        .boxed()
                    },
                )
            }
            _ => return Ok(None),
        };
        let first = running.next().await;
        running.end().await?;
        Ok(if let Some(Piece::Columns(columns)) = first { Some(columns) } else { None })
    }

    pub async fn start(&mut self, sql: &Sql, command: Command, values: &[Value], formats: Formats) -> Outcome<Started> {
        let (caller, has_failed) = (self.caller()?, self.status() == TransactionStatus::Error);
        Ok(match command {
            Command::Commit if !has_failed => self.commit(caller),
            Command::Commit | Command::Rollback => {
                self.transaction = None;
                self.conversation.session().await.roll_back().await;
                Started::Done("ROLLBACK")
            }
            Command::RollbackTo(name) => self.roll_back_to(&name).await?,
            _ if has_failed => refuse!("25P02", "the transaction has failed, and takes nothing until ROLLBACK"),
            Command::Begin { is_read_only } => {
                self.transaction.get_or_insert(Transaction { is_read_only, ..Transaction::default() });
                Started::Done("BEGIN")
            }
            Command::Savepoint(name) => {
                let Some(transaction) = &mut self.transaction else {
                    refuse!("25P01", "SAVEPOINT needs a transaction")
                };
                transaction.savepoints.push((name, transaction.writes()));
                Started::Done("SAVEPOINT")
            }
            Command::Release(name) => self
                .savepoint(&name)
                .map(|(transaction, at)| transaction.savepoints.truncate(at))
                .map(|()| Started::Done("RELEASE"))?,
            Command::Deallocate(name) => Started::Done(if name.is_some() { "DEALLOCATE" } else { "DEALLOCATE ALL" }),
            Command::Set(name, value) => self.set(&name, &value).await.map(|()| Started::Done("SET"))?,
            Command::Show(name) => Started::Running(self.show(name, caller, formats).await),
            _ if self.is_for_catalog(&command).await? => {
                Started::Running(self.query_catalog(sql.for_catalog(values)?, Some(formats))?)
            }
            Command::Engine | Command::Catalog { .. } => {
                Started::Running(self.run(sql.for_engine(values)?, caller, formats))
            }
        })
    }

    fn run(&self, text: String, caller: Caller, formats: Formats) -> Running<Piece, ()> {
        let writes = self.transaction.as_ref().map(|transaction| Arc::clone(&transaction.writes));
        self.conversation.start(caller, &text.clone(), as_pieces(formats), |session, output| {
            async move {
                // A COMMIT that was cancelled while it waited for a place has left its writes behind.
                if writes.as_ref().is_none_or(|writes| writes.load(Relaxed) == 0) {
                    session.roll_back().await;
                }
                if let Some(writes) = writes
                    && !lakemill_syntax::parse(&text)?.only_reads()
                {
                    writes.fetch_add(1, Relaxed);
                    session.begin()?;
                }
                session.run_verbatim(&text, output).await.map(drop)
            }
            .boxed()
        })
    }

    fn commit(&mut self, caller: Caller) -> Started {
        if self.transaction.take().is_none_or(|transaction| transaction.writes() == 0) {
            return Started::Done("COMMIT");
        }
        Started::Running(
            self.conversation
                .start(caller, "COMMIT", as_pieces(Formats::default()), |session, _| session.commit(None).boxed()),
        )
    }

    fn savepoint(&mut self, name: &str) -> Outcome<(&mut Transaction, usize)> {
        let found = self
            .transaction
            .as_mut()
            .and_then(|own| own.savepoints.iter().rposition(|(known, _)| known == name).map(|at| (own, at)));
        found.map_or_else(|| refuse!("3B001", "there is no savepoint {name}"), Ok)
    }

    async fn roll_back_to(&mut self, name: &str) -> Outcome<Started> {
        let (transaction, at) = self.savepoint(name)?;
        let earlier_writes = transaction.savepoints[at].1;
        if ![0, transaction.writes()].contains(&earlier_writes) {
            refuse!("0A000", "undoing only some of a transaction's writes is not supported; ROLLBACK undoes all");
        }
        transaction.savepoints.truncate(at + 1);
        (transaction.has_failed, transaction.writes) = (false, Arc::new(earlier_writes.into()));
        if earlier_writes == 0 {
            self.conversation.session().await.roll_back().await;
        }
        Ok(Started::Done("ROLLBACK"))
    }

    async fn show(&self, name: &'static str, caller: Caller, formats: Formats) -> Running<Piece, ()> {
        let value = match (name, setting(name)) {
            (_, Some((_, value))) => value.to_owned(),
            ("TimeZone", None) => self.zone().await,
            _ => self.conversation.session().await.database().to_owned(),
        };
        self.conversation.start(caller, name, as_pieces(formats), move |_, output| {
            async move {
                let columns = vec![Column::new(name, SqlType::String)];
                let batch =
                    RecordBatch::try_new(arrow_schema(&columns), vec![Arc::new(StringViewArray::from(vec![value]))])?;
                Ok(output.heading(&heading(columns, Zone::UTC)).and_then(|()| output.rows(&batch))?)
            }
            .boxed()
        })
    }

    /// Without `formats`, it gives only the columns.
    fn query_catalog(&self, text: String, formats: Option<Formats>) -> Outcome<Running<Piece, ()>> {
        let (slot, metastore, caller) =
            (Arc::clone(&self.catalog), self.app.services.metastore().clone(), self.caller()?);
        let (user, wants_rows) = (caller.user.clone().unwrap_or_default(), formats.is_some());
        Ok(self.conversation.start(
            caller,
            &text.clone(),
            as_pieces(formats.unwrap_or_default()),
            move |session, output: &mut dyn Output| {
                let (cancel, database, zone) =
                    (session.cancellation(), session.database().to_owned(), session.settings().zone());
                let querying = async move {
                    let mut slot = slot.lock().await;
                    let catalog = slot.take().map_or_else(|| Catalog::new(&user), Ok)?;
                    let catalog = slot.insert(catalog);
                    catalog.catch_up(&metastore, &database).await?;
                    let (columns, frame) = catalog.plan(&text).await?;
                    output.heading(&heading(columns.clone(), zone))?;
                    let mut batches = if wants_rows { frame.execute_stream().await? } else { return Ok(()) };
                    while let Some(batch) = batches.try_next().await? {
                        output.rows(&conform(&batch, &columns)?)?;
                        output.drain().await?;
                    }
                    Ok(())
                };
                async move { cancel.run_until_cancelled(querying).await.unwrap_or_else(|| Err(Error::cancelled())) }
                    .boxed()
            },
        ))
    }
}

/// What a client is told of a statement that has ended, as `INSERT 0 3`.
pub(super) fn tag(sql: &Sql, returned: Option<u64>, written: Option<u64>) -> String {
    let mut words =
        sql.significant().filter_map(|own| if let Lexeme::Word(word) = own { Some(word.to_uppercase()) } else { None });
    let first = words.next().unwrap_or_default();
    match (first.as_str(), returned.or(written)) {
        ("UPDATE" | "DELETE" | "MERGE", Some(rows)) => format!("{first} {rows}"),
        (_, Some(rows)) if returned.is_some() || first == "CREATE" => format!("SELECT {rows}"),
        (_, Some(rows)) => format!("INSERT 0 {rows}"),
        ("CREATE" | "DROP" | "ALTER", None) => format!("{first} {}", words.next().unwrap_or_default()),
        _ => first,
    }
}
