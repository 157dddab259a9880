//! One open home, with its clusters and its workspace.

use std::sync::Arc;

use lakemill_engine::{Engine, Session};
use lakemill_metastore::Metastore;
use lakemill_workflows::{SystemClock, Workspace};

use crate::Result;
use crate::clusters::Clusters;
use crate::runner::Sessions;

#[derive(Clone)]
pub struct Services {
    pub engine: Arc<Engine>,
    pub(crate) clusters: Arc<Clusters>,
    pub workspace: Workspace,
    pub jobs: Arc<crate::JobQueue>,
}

impl Services {
    pub fn for_command_line(engine: Arc<Engine>) -> Self {
        Self::new(engine, false)
    }

    pub(crate) fn new(engine: Arc<Engine>, is_server: bool) -> Self {
        let (clusters, home) = (Arc::new(Clusters::new(Arc::clone(&engine), is_server)), engine.warehouse());
        let runner = Arc::new(Sessions { engine: Arc::clone(&engine), clusters: Arc::clone(&clusters) });
        let workspace = Workspace::new(home.metastore().clone(), home.lock_folder(), runner, Arc::new(SystemClock));
        Self { jobs: Arc::new(crate::JobQueue::new(workspace.clone(), is_server)), engine, clusters, workspace }
    }

    pub fn session(&self) -> Session {
        let mut session = Session::new(Arc::clone(&self.engine));
        session.queue_jobs_with(Arc::clone(&self.jobs) as _);
        session
    }

    /// For a command line, which has no other work to queue behind.
    pub async fn size_to_cluster(&self, session: &mut Session, cluster: &str) -> Result<()> {
        session.work_on(&self.clusters.get(cluster)?.admit("", "", &Default::default()).await?);
        Ok(())
    }

    pub fn metastore(&self) -> &Metastore {
        &self.workspace.metastore
    }
}
