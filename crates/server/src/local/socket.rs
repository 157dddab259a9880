//! The server's end of the socket.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use lakemill_engine::Caller;
use serde::Serialize;
use serde_json::{Value, to_value};
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::protocol::{Reply, Request, VERSION, Wire, wire};
use super::socket_path;
use crate::conversation::{Conversation, Running};
use crate::error::fail;
use crate::serve::rest_after;
use crate::{Result, Services};

/// The least that systems allow a socket's path.
const MAX_PATH_BYTES: usize = 100;

pub(crate) struct Socket {
    listener: UnixListener,
    _elsewhere: Option<TempDir>,
}

impl Socket {
    /// The caller holds the server's lock.
    pub fn bind(home: &Path) -> io::Result<Self> {
        let path = socket_path(home);
        let folder = path.parent().unwrap_or(home);
        fs::remove_dir_all(folder).ok();
        DirBuilder::new().mode(0o700).create(folder)?;
        if path.as_os_str().len() <= MAX_PATH_BYTES {
            return Ok(Self { listener: UnixListener::bind(path)?, _elsewhere: None });
        }
        let elsewhere = tempfile::Builder::new().permissions(folder.metadata()?.permissions()).tempdir()?;
        let listener = UnixListener::bind(elsewhere.path().join("socket"))?;
        std::os::unix::fs::symlink(elsewhere.path().join("socket"), path)?;
        Ok(Self { listener, _elsewhere: Some(elsewhere) })
    }

    pub async fn serve(self, services: Services) -> Result<()> {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    drop(tokio::spawn(Client { services: services.clone(), wire: wire(stream), session: None }.serve()))
                }
                Err(error) => rest_after(error).await,
            }
        }
    }
}

struct Client {
    services: Services,
    wire: Wire,
    session: Option<(Arc<Conversation>, Caller)>,
}

impl Client {
    async fn serve(mut self) -> io::Result<()> {
        self.wire.send(Bytes::from(VERSION)).await?;
        while let Some(frame) = self.wire.next().await {
            let reply = match serde_json::from_slice(&frame?)? {
                // It crossed the end of its work.
                Request::Cancel => continue,
                request => self.answer(request).await.map_or_else(|error| Reply::Failed(error.message), Reply::Done),
            };
            self.wire.send(reply.encode()?).await?;
        }
        Ok(())
    }

    async fn answer(&mut self, request: Request) -> Result<Value> {
        let (encode, (progress, progressed)) = (|event| Reply::Event(event).encode(), watch::channel(0.0));
        Ok(match (request, self.session.clone()) {
            (Request::Open { host, cluster, settings }, _) => {
                let conversation = Conversation::open(&self.services, cluster.as_deref())?;
                for (key, value) in settings {
                    conversation.session().await.settings().set(&key, &value)?;
                }
                self.session =
                    Some((Arc::new(conversation), Caller { host: Some(Arc::new(host)), ..Caller::default() }));
                Value::Null
            }
            (Request::Run { source, script }, Some((conversation, caller))) => {
                let flow = self.relay(conversation.run_script(caller, source, script, encode), progressed).await?;
                to_value((flow, conversation.session().await.database()))?
            }
            (Request::Import(import), Some((conversation, caller))) => {
                let running =
                    conversation.import(caller, *import, move |done| progress.send(done).unwrap_or_default(), encode);
                self.relay(running, progressed).await?
            }
            (Request::Names, Some((conversation, _))) => to_value(conversation.session().await.names()?)?,
            (Request::Clusters, _) => to_value(self.services.clusters.states()?)?,
            (Request::Refresh { dashboard }, _) => {
                let cancel = CancellationToken::new();
                let _abandoned = cancel.clone().drop_guard();
                tokio::select! {
                    refreshed = self.services.workspace.refresh(&dashboard, None, cancel) => to_value(refreshed?)?,
                    _ = self.wire.next() => fail!(Cancelled: "cancelled"),
                }
            }
            _ => fail!(Invalid: "no session is open"),
        })
    }

    async fn relay<R: Serialize>(
        &mut self,
        mut running: Running<Bytes, R>,
        mut progress: watch::Receiver<f64>,
    ) -> Result<Value> {
        loop {
            tokio::select! {
                frame = running.next() => match frame {
                    Some(frame) => self.wire.send(frame).await?,
                    None => return Ok(to_value(running.end().await?)?),
                },
                Ok(()) = progress.changed() => {
                    let done = *progress.borrow();
                    self.wire.send(Reply::Progress(done).encode()?).await?;
                }
                // A cancel, or the client's end.
                _ = self.wire.next(), if !running.cancel.is_cancelled() => running.cancel.cancel(),
            }
        }
    }
}
