//! The command line's end of the socket.

use std::io;
use std::path::Path;

use bytes::Bytes;
use futures::{FutureExt, SinkExt, StreamExt};
use lakemill_engine::{ClusterState, Flow, Host, Output};
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

use super::protocol::{Ran, Reply, Request, VERSION, Wire, wire};
use super::socket_path;
use crate::conversation::{Event, Import};

const SERVER_GONE: &str = "the server stopped; the statement that was running is wholly done or not at all";

pub struct Remote {
    wire: Wire,
    database: String,
}

impl Remote {
    /// `None` if the home has no server that this account can reach. Working beside one is safe too.
    pub async fn connect(home: &Path) -> io::Result<Option<Self>> {
        let Ok(path) = socket_path(home).canonicalize() else { return Ok(None) };
        let Ok(mut wire) = UnixStream::connect(path).await.map(wire) else { return Ok(None) };
        match wire.next().await {
            Some(Ok(version)) if version == VERSION => Ok(Some(Self { wire, database: "default".to_owned() })),
            Some(Ok(version)) => Err(io::Error::other(format!(
                "the home's server is Lakemill {}, and this is {VERSION}; restart the server",
                String::from_utf8_lossy(&version)
            ))),
            _ => Ok(None),
        }
    }

    /// Begins a session that sees this process's working folder, environment and time zone.
    pub async fn open(&mut self, cluster: Option<String>, settings: Vec<(String, String)>) -> io::Result<()> {
        self.ask(Request::Open { host: Host::of_process()?, cluster, settings }).await
    }

    pub fn has_gone(&mut self) -> bool {
        self.wire.next().now_or_never().is_some()
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    pub async fn run(
        &mut self,
        source: &str,
        script: &str,
        output: &mut dyn Output,
        cancel: &CancellationToken,
    ) -> io::Result<Flow> {
        let show = |reply| match reply {
            Reply::Event(Event::Heading(heading)) => output.heading(&heading),
            Reply::Event(Event::Rows(batch)) => output.rows(&batch),
            Reply::Event(Event::Finished(summary)) => output.finished(&summary),
            Reply::Event(Event::Printed(bytes)) => output.raw().write_all(&bytes),
            Reply::Event(Event::Notice(message)) => {
                output.notice(&message);
                Ok(())
            }
            _ => Ok(()),
        };
        let ran: Ran =
            self.call(Request::Run { source: source.to_owned(), script: script.to_owned() }, cancel, show).await?;
        self.database = ran.1;
        Ok(ran.0)
    }

    pub async fn import(
        &mut self,
        import: Import,
        progress: impl Fn(f64),
        cancel: &CancellationToken,
    ) -> io::Result<lakemill_import::Summary> {
        let import = Import { path: std::path::absolute(&import.path)?, ..import };
        let show = |reply| {
            if let Reply::Progress(done) = reply {
                progress(done);
            }
            Ok(())
        };
        self.call(Request::Import(Box::new(import)), cancel, show).await
    }

    pub async fn refresh(&mut self, dashboard: &str, cancel: &CancellationToken) -> io::Result<()> {
        self.call(Request::Refresh { dashboard: dashboard.to_owned() }, cancel, |_| Ok(())).await
    }

    pub async fn names(&mut self) -> io::Result<Vec<String>> {
        self.ask(Request::Names).await
    }

    pub async fn clusters(&mut self) -> io::Result<Vec<ClusterState>> {
        self.ask(Request::Clusters).await
    }

    async fn ask<T: DeserializeOwned>(&mut self, request: Request) -> io::Result<T> {
        self.call(request, &CancellationToken::new(), |_| Ok(())).await
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        request: Request,
        cancel: &CancellationToken,
        mut show: impl FnMut(Reply) -> io::Result<()>,
    ) -> io::Result<T> {
        self.send(&request).await?;
        let mut has_cancelled = false;
        loop {
            let frame = tokio::select! {
                frame = self.wire.next() => frame.and_then(Result::ok).ok_or_else(|| io::Error::other(SERVER_GONE))?,
                () = cancel.cancelled(), if !has_cancelled => {
                    has_cancelled = true;
                    self.send(&Request::Cancel).await?;
                    continue;
                }
            };
            match Reply::decode(&frame)? {
                Reply::Done(value) => return Ok(serde_json::from_value(value)?),
                Reply::Failed(message) => return Err(io::Error::other(message)),
                other => show(other)?,
            }
        }
    }

    async fn send(&mut self, request: &Request) -> io::Result<()> {
        self.wire.send(Bytes::from(serde_json::to_vec(request)?)).await.map_err(|_| io::Error::other(SERVER_GONE))
    }
}
