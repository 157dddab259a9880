//! A client's session, whose work runs on a cluster and comes back as a stream of events.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakemill_engine::{Caller, Flow, Heading, ImportMode, Output, Session, Summary};
use lakemill_workflows::INTERACTIVE_CLUSTER;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard, mpsc};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::fail;
use crate::{Result, Services};

/// On one cluster, running or waiting.
const MAX_JOBS_OF_A_USER: usize = 64;
/// A client on the network that reads nothing for this long loses its place.
const MAX_STALL: Duration = Duration::from_secs(600);
const MAX_PRINTED_BYTES: usize = 256 << 20;

#[derive(Deserialize, Serialize)]
pub(crate) enum Event {
    Heading(Heading),
    #[serde(skip)]
    Rows(RecordBatch),
    Finished(Summary),
    Notice(String),
    /// By `dfs` or `!`.
    #[serde(skip)]
    Printed(Vec<u8>),
}

#[derive(Deserialize, Serialize)]
pub struct Import {
    pub path: PathBuf,
    pub table: String,
    pub mode: ImportMode,
    pub options: lakemill_import::Options,
}

pub(crate) struct Conversation {
    services: Services,
    session: Arc<Mutex<Session>>,
    pub cluster: String,
}

/// Work under way, whose events have been encoded as `T`. Dropping this cancels it.
pub(crate) struct Running<T, R = Flow> {
    events: mpsc::Receiver<T>,
    ending: JoinHandle<Result<R>>,
    pub cancel: CancellationToken,
    _abandoned: DropGuard,
}

impl<T, R> Running<T, R> {
    pub async fn next(&mut self) -> Option<T> {
        self.events.recv().await
    }

    /// Call once, after the last event.
    pub async fn end(&mut self) -> Result<R> {
        (&mut self.ending).await?
    }
}

pub(crate) trait Encoder<T>: FnMut(Event) -> io::Result<T> + Send + 'static {}

impl<T, F: FnMut(Event) -> io::Result<T> + Send + 'static> Encoder<T> for F {}

impl Conversation {
    pub fn open(services: &Services, cluster: Option<&str>) -> Result<Self> {
        let cluster = cluster.unwrap_or(INTERACTIVE_CLUSTER).to_owned();
        services.clusters.get(&cluster)?;
        Ok(Self { services: services.clone(), session: Arc::new(Mutex::new(services.session())), cluster })
    }

    /// For what takes no time. Waits for any work under way.
    pub async fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().await
    }

    /// `encode` runs on the cluster too, so that large results cost the server's own threads nothing.
    pub fn start<T: Send + 'static, R: Send + 'static>(
        &self,
        caller: Caller,
        label: &str,
        encode: impl Encoder<T>,
        work: impl for<'a> FnOnce(&'a mut Session, &'a mut dyn Output) -> BoxFuture<'a, lakemill_engine::Result<R>>
        + Send
        + 'static,
    ) -> Running<T, R> {
        let ((sender, events), cancel) = (mpsc::channel(2), CancellationToken::new());
        let patience = if caller.host.is_some() { Duration::MAX } else { MAX_STALL };
        let mut relay = Relay { encode, sender, patience, encoded: VecDeque::new(), printed: Printed::default() };
        let (cluster, session, label, own) =
            (self.services.clusters.get(&self.cluster), Arc::clone(&self.session), label.to_owned(), cancel.clone());
        let ending = tokio::spawn(async move {
            let (cluster, user) = (cluster?, caller.user.as_deref().unwrap_or(lakemill_metastore::users::OWNER));
            let mut session =
                own.run_until_cancelled(session.lock_owned()).await.ok_or_else(lakemill_engine::Error::cancelled)?;
            if caller.host.is_none() && cluster.jobs_of(user) >= MAX_JOBS_OF_A_USER {
                fail!(TooMany: "{user} already has {MAX_JOBS_OF_A_USER} jobs on this cluster");
            }
            let place = cluster.admit(user, &label, &own).await?;
            session.work_on(&place);
            session.work_for(caller);
            session.cancel_with(own.clone());
            let running = place.run(async move {
                let outcome = work(&mut session, &mut relay).await;
                own.run_until_cancelled(relay.drain()).await;
                outcome
            });
            Ok(running.await?)
        });
        Running { events, ending, _abandoned: cancel.clone().drop_guard(), cancel }
    }

    pub fn run_script<T: Send + 'static>(
        &self,
        caller: Caller,
        source: String,
        script: String,
        encode: impl Encoder<T>,
    ) -> Running<T> {
        let label: String = script.trim_start().chars().take(1000).collect();
        self.start(caller, &label, encode, |session, output| {
            async move { session.run(&source, &script, output).await }.boxed()
        })
    }

    pub fn import<T: Send + 'static>(
        &self,
        caller: Caller,
        Import { path, table, mode, options }: Import,
        progress: impl Fn(f64) + Send + Sync + 'static,
        encode: impl Encoder<T>,
    ) -> Running<T, lakemill_import::Summary> {
        self.start(caller, &format!("import into {table}"), encode, move |session, _| {
            async move { session.import(path, &table, mode, options, progress).await }.boxed()
        })
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let (session, engine) = (Arc::clone(&self.session), Arc::clone(&self.services.engine));
        tokio::spawn(async move {
            let last = std::mem::replace(&mut *session.lock().await, Session::new(engine));
            last.close().await;
        });
    }
}

struct Relay<T, E> {
    encode: E,
    sender: mpsc::Sender<T>,
    patience: Duration,
    encoded: VecDeque<io::Result<T>>,
    printed: Printed,
}

impl<T, E: Encoder<T>> Relay<T, E> {
    fn push(&mut self, event: Option<Event>) {
        let printed = Some(std::mem::take(&mut self.printed.0)).filter(|bytes| !bytes.is_empty());
        self.encoded.extend(printed.map(Event::Printed).into_iter().chain(event).map(&mut self.encode));
    }
}

impl<T: Send, E: Encoder<T>> Output for Relay<T, E> {
    fn heading(&mut self, heading: &Heading) -> io::Result<()> {
        self.push(Some(Event::Heading(heading.clone())));
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.push(Some(Event::Rows(batch.clone())));
        Ok(())
    }

    fn finished(&mut self, summary: &Summary) -> io::Result<()> {
        self.push(Some(Event::Finished(summary.clone())));
        Ok(())
    }

    fn notice(&mut self, message: &str) {
        self.push(Some(Event::Notice(message.to_owned())));
    }

    fn raw(&mut self) -> &mut (dyn Write + Send) {
        &mut self.printed
    }

    fn drain(&mut self) -> BoxFuture<'_, io::Result<()>> {
        self.push(None);
        Box::pin(async {
            while let Some(item) = self.encoded.pop_front() {
                let sent =
                    tokio::time::timeout(self.patience, self.sender.send(item?)).await.is_ok_and(|sent| sent.is_ok());
                if !sent {
                    self.encoded.clear();
                    return Err(io::Error::other("the client stopped reading"));
                }
            }
            Ok(())
        })
    }
}

#[derive(Default)]
struct Printed(Vec<u8>);

impl Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_PRINTED_BYTES {
            return Err(io::Error::other(format!(
                "through a server, a command may print {} MB; use `hadoop fs`",
                MAX_PRINTED_BYTES >> 20
            )));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
