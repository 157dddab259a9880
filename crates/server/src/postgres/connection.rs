//! The simple and the extended query protocol.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use itertools::Itertools;
use pgwire::api::Type;
use pgwire::messages::data::{DataRow, NoData, ParameterDescription};
use pgwire::messages::extendedquery::*;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Answer, PgWireFrontendMessage as Question};
use tokio_util::sync::CancellationToken;

use super::Cancels;
use super::command::Command;
use super::lexer::{Sql, statements};
use super::parameters::{Value, type_of};
use super::rows::{Formats, description};
use super::session::{Piece, Session, Started, tag};
use super::wire::{Outcome, Wire, notice, refuse};
use crate::conversation::Running;

const MAX_KEPT: usize = 1000;
/// How many messages are read ahead while a statement runs, so that a client's end is noticed.
const MAX_READ_AHEAD: usize = 8;
const MAX_PARKED_BYTES: usize = 64 << 20;

pub(super) struct Connection {
    wire: Wire,
    ahead: VecDeque<Question>,
    session: Session,
    prepared: HashMap<String, Arc<Prepared>>,
    portals: HashMap<String, Portal>,
    cancels: Cancels,
    key: (i32, i32),
}

struct Prepared {
    /// `None` if the text held no statement.
    sql: Option<Sql>,
    types: Vec<Type>,
}

#[derive(Default)]
struct Portal {
    sql: Option<Sql>,
    values: Vec<Value>,
    formats: Formats,
    has_started: bool,
    running: Option<Running<Piece, ()>>,
    /// Taken from `running`, and not sent yet.
    rows: VecDeque<DataRow>,
    gives_rows: bool,
    written: Option<u64>,
}

impl Connection {
    pub fn new(wire: Wire, session: Session, cancels: Cancels, key: (i32, i32)) -> Self {
        Self { wire, ahead: VecDeque::new(), session, prepared: HashMap::new(), portals: HashMap::new(), cancels, key }
    }

    pub async fn serve(mut self) -> Outcome {
        let outcome = self.answer_all().await;
        self.cancels.lock().remove(&self.key);
        if let Err(failure) = &outcome {
            self.wire.send(failure.answer("FATAL")).await.ok();
        }
        outcome
    }

    async fn answer_all(&mut self) -> Outcome {
        // After an error, the extended protocol skips all messages up to the next Sync.
        let mut is_skipping = false;
        self.ready().await?;
        loop {
            let question = match self.ahead.pop_front() {
                Some(question) => Some(question),
                None => self.wire.next().await.transpose()?,
            };
            let ends_turn = matches!(question, Some(Question::Sync(_) | Question::Query(_)));
            let outcome = match question {
                None | Some(Question::Terminate(_)) => return Ok(()),
                Some(_) if is_skipping => Ok(()),
                Some(question) => self.answer(question).await,
            };
            match outcome {
                Err(failure) if failure.is_fatal() => return Err(failure),
                Err(failure) => {
                    self.session.note_failure();
                    self.wire.send(failure.answer("ERROR")).await?;
                    is_skipping = true;
                }
                Ok(()) => {}
            }
            if ends_turn {
                is_skipping = false;
                self.ready().await?;
            }
        }
    }

    async fn ready(&mut self) -> Outcome {
        if self.session.status() != TransactionStatus::Transaction {
            self.portals.clear();
        }
        self.wire.send(Answer::ReadyForQuery(ReadyForQuery::new(self.session.status()))).await
    }

    async fn answer(&mut self, question: Question) -> Outcome {
        match question {
            Question::Query(query) => self.simple_query(&query.query).await,
            Question::Parse(parse) => self.parse(parse).await,
            Question::Bind(bind) => self.bind(bind).await,
            Question::Describe(describe) => self.describe(describe).await,
            Question::Execute(Execute { name, max_rows, .. }) => {
                let name = name.unwrap_or_default();
                let Some(mut portal) = self.portals.remove(&name) else {
                    refuse!("34000", "there is no portal \"{name}\"")
                };
                self.execute(&mut portal, u64::try_from(max_rows).ok().filter(|most| *most > 0), false).await?;
                self.portals.insert(name, portal);
                Ok(())
            }
            Question::Close(Close { target_type, name, .. }) => {
                match target_type {
                    TARGET_TYPE_BYTE_STATEMENT => drop(self.prepared.remove(&name.unwrap_or_default())),
                    _ => drop(self.portals.remove(&name.unwrap_or_default())),
                }
                self.wire.feed(Answer::CloseComplete(CloseComplete::new())).await
            }
            Question::Flush(_) => self.wire.flush().await,
            Question::Sync(_) => Ok(()),
            _ => refuse!("08P01", "this message is not supported here"),
        }
    }

    async fn simple_query(&mut self, script: &str) -> Outcome {
        let all = statements(script)?;
        let none = all.is_empty().then_some(None);
        for sql in all.into_iter().map(Some).chain(none) {
            self.execute(&mut Portal { sql, ..Portal::default() }, None, true).await?;
        }
        Ok(())
    }

    async fn parse(&mut self, Parse { name, query, type_oids, .. }: Parse) -> Outcome {
        let Ok(sql) = statements(&query)?.into_iter().at_most_one() else {
            refuse!("42601", "a prepared statement is one statement")
        };
        let casts = sql.as_ref().map(Sql::parameter_casts).unwrap_or_default();
        let typed = |index| type_of(type_oids.get(index).copied(), casts.get(index).copied().flatten());
        let types = (0..casts.len().max(type_oids.len())).map(typed).try_collect()?;
        if self.prepared.len() >= MAX_KEPT {
            refuse!("54000", "a connection may keep {MAX_KEPT} prepared statements");
        }
        self.prepared.insert(name.unwrap_or_default(), Arc::new(Prepared { sql, types }));
        self.wire.feed(Answer::ParseComplete(ParseComplete::new())).await
    }

    fn statement(&self, name: &str) -> Outcome<Arc<Prepared>> {
        self.prepared
            .get(name)
            .cloned()
            .map_or_else(|| refuse!("26000", "there is no prepared statement \"{name}\""), Ok)
    }

    async fn bind(&mut self, bind: Bind) -> Outcome {
        let (prepared, given) =
            (self.statement(&bind.statement_name.unwrap_or_default())?, Formats(bind.parameter_format_codes));
        if bind.parameters.len() != prepared.types.len() {
            refuse!(
                "42P02",
                "the statement has {} parameters, and {} were bound",
                prepared.types.len(),
                bind.parameters.len()
            );
        }
        if self.portals.len() >= MAX_KEPT {
            refuse!("54000", "a connection may keep {MAX_KEPT} portals");
        }
        let parameters = prepared.types.iter().zip(&bind.parameters).enumerate();
        let values = parameters
            .map(|(index, (pg_type, bytes))| Value::read(pg_type, bytes.as_deref(), given.is_binary(index)))
            .try_collect()?;
        let portal = Portal {
            sql: prepared.sql.clone(),
            values,
            formats: Formats(bind.result_column_format_codes),
            ..Portal::default()
        };
        self.portals.insert(bind.portal_name.unwrap_or_default(), portal);
        self.wire.feed(Answer::BindComplete(BindComplete::new())).await
    }

    async fn describe(&mut self, Describe { target_type, name, .. }: Describe) -> Outcome {
        let name = name.unwrap_or_default();
        let (sql, values, formats) = if target_type == TARGET_TYPE_BYTE_STATEMENT {
            let prepared = self.statement(&name)?;
            let oids = prepared.types.iter().map(Type::oid).collect();
            self.wire.feed(Answer::ParameterDescription(ParameterDescription::new(oids))).await?;
            (prepared.sql.clone(), prepared.types.iter().map(Value::placeholder).collect(), Formats::default())
        } else {
            let Some(portal) = self.portals.get(&name) else { refuse!("34000", "there is no portal \"{name}\"") };
            (portal.sql.clone(), portal.values.clone(), portal.formats.clone())
        };
        self.park_portals().await?;
        let columns = if let Some(sql) = sql { self.session.describe(&sql, &values).await? } else { None };
        self.wire.feed(columns.map_or(Answer::NoData(NoData::new()), |columns| description(&columns, &formats))).await
    }

    /// A session runs one statement at a time, so a portal that was left half read is read to its end.
    async fn park_portals(&mut self) -> Outcome {
        let mut bytes: usize = self.portals.values().flat_map(|portal| &portal.rows).map(|row| row.data.len()).sum();
        for portal in self.portals.values_mut() {
            let Some(mut running) = portal.running.take() else { continue };
            while let Some(piece) = running.next().await {
                let Piece::Rows(rows) = piece else { continue };
                bytes += rows.iter().map(|row| row.data.len()).sum::<usize>();
                portal.rows.extend(rows);
                if bytes > MAX_PARKED_BYTES {
                    refuse!(
                        "54000",
                        "over {} MB of an earlier result are unread; read or close it first",
                        MAX_PARKED_BYTES >> 20
                    );
                }
            }
            running.end().await?;
        }
        Ok(())
    }

    async fn execute(&mut self, portal: &mut Portal, max_rows: Option<u64>, describes: bool) -> Outcome {
        let Some(sql) = portal.sql.clone() else {
            return self.wire.feed(Answer::EmptyQueryResponse(EmptyQueryResponse::new())).await;
        };
        if !std::mem::replace(&mut portal.has_started, true) {
            let command = Command::of(&sql)?;
            match &command {
                Command::Commit | Command::Rollback => self.portals.clear(),
                Command::Deallocate(name) => {
                    self.prepared.retain(|own, _| name.as_ref().is_some_and(|name| name != own))
                }
                _ => self.park_portals().await?,
            }
            match self.session.start(&sql, command, &portal.values, portal.formats.clone()).await? {
                Started::Done(tag) => return self.complete(tag.to_owned()).await,
                Started::Running(running) => portal.running = Some(running),
            }
        }
        let cancel = portal.running.as_ref().map_or_else(CancellationToken::new, |running| running.cancel.clone());
        self.cancels.lock().insert(self.key, cancel);
        let mut sent = 0;
        loop {
            while let Some(row) = portal.rows.pop_front_if(|_| Some(sent) != max_rows) {
                self.wire.feed(Answer::DataRow(row)).await?;
                sent += 1;
            }
            if !portal.rows.is_empty() {
                return self.wire.feed(Answer::PortalSuspended(PortalSuspended::new())).await;
            }
            match self.next_piece(&mut portal.running).await? {
                Some(Piece::Columns(columns)) => {
                    portal.gives_rows = true;
                    if describes {
                        self.wire.feed(description(&columns, &portal.formats)).await?;
                    }
                }
                Some(Piece::Rows(rows)) => portal.rows = rows.into(),
                Some(Piece::Notice(message)) => self.wire.feed(notice(&message)).await?,
                Some(Piece::Written(rows)) => portal.written = rows,
                None => return self.complete(tag(&sql, portal.gives_rows.then_some(sent), portal.written)).await,
            }
        }
    }

    async fn next_piece(&mut self, slot: &mut Option<Running<Piece, ()>>) -> Outcome<Option<Piece>> {
        let Some(running) = slot else { return Ok(None) };
        loop {
            tokio::select! {
                piece = running.next() => {
                    if piece.is_none() {
                        running.end().await?;
                        *slot = None;
                    }
                    return Ok(piece);
                }
                question = self.wire.next(), if self.ahead.len() < MAX_READ_AHEAD => match question {
                    Some(question) => self.ahead.push_back(question?),
                    None => refuse!("08006", "the client has gone"),
                },
            }
        }
    }

    async fn complete(&mut self, tag: String) -> Outcome {
        self.wire.feed(Answer::CommandComplete(CommandComplete::new(tag))).await
    }
}
