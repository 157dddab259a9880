//! A session, in this process or on the home's server.

use std::sync::Arc;

use anyhow::Result;
use lakemill_engine::{Flow, Output, Session};
use lakemill_server::{Import, JobQueue, Remote};
use tokio_util::sync::CancellationToken;

use crate::home::Home;

pub enum Link {
    Own(Box<Session>, Arc<JobQueue>),
    Server(Box<Remote>),
}

impl Link {
    pub async fn open(home: &Home, cluster: Option<String>, mut settings: Vec<(String, String)>) -> Result<Self> {
        // A shell task passes its cluster, and the `--full` of its run, on to the commands that it calls.
        settings.extend(std::env::var("LAKEMILL_REUSE").map(|value| ("lakemill.reuse".to_owned(), value)));
        let cluster = cluster.or_else(|| std::env::var("LAKEMILL_CLUSTER").ok());
        if let Some(mut server) = home.server().await? {
            server.open(cluster, settings).await?;
            return Ok(Self::Server(Box::new(server)));
        }
        let services = home.services().await?;
        let mut session = services.session();
        if let Some(cluster) = cluster {
            services.size_to_cluster(&mut session, &cluster).await?;
        }
        settings.iter().try_for_each(|(key, value)| session.settings().set(key, value))?;
        Ok(Self::Own(Box::new(session), services.jobs))
    }

    pub fn database(&self) -> &str {
        match self {
            Self::Own(session, _) => session.database(),
            Self::Server(server) => server.database(),
        }
    }

    pub async fn names(&mut self) -> Result<Vec<String>> {
        Ok(match self {
            Self::Own(session, _) => session.names()?,
            Self::Server(server) => server.names().await?,
        })
    }

    pub async fn run(
        &mut self,
        source: &str,
        script: &str,
        output: &mut dyn Output,
        cancel: &CancellationToken,
    ) -> Result<Flow> {
        Ok(match self {
            Self::Own(session, _) => {
                session.cancel_with(cancel.clone());
                session.run(source, script, output).await?
            }
            Self::Server(server) => server.run(source, script, output, cancel).await?,
        })
    }

    pub async fn import(
        &mut self,
        import: Import,
        progress: impl Fn(f64) + Send + Sync + 'static,
        cancel: &CancellationToken,
    ) -> Result<lakemill_import::Summary> {
        Ok(match self {
            Self::Own(session, _) => {
                session.cancel_with(cancel.clone());
                session.import(import.path, &import.table, import.mode, import.options, progress).await?
            }
            Self::Server(server) => server.import(import, progress, cancel).await?,
        })
    }

    /// With no server, it waits for the session's jobs.
    pub async fn close(self) {
        if let Self::Own(session, jobs) = self {
            session.close().await;
            jobs.finish().await.unwrap_or_else(|error| eprintln!("note: a job did not end: {error}"));
        }
    }
}
