//! The process's clusters, kept in step with their definitions.

use std::collections::HashMap;
use std::sync::Arc;

use lakemill_engine::{Cluster, ClusterSize, ClusterState, Engine};
use lakemill_types::fold;
use lakemill_workflows::ClusterDefinition;
use parking_lot::Mutex;

use crate::Result;

pub(crate) struct Clusters {
    engine: Arc<Engine>,
    is_server: bool,
    made: Mutex<HashMap<String, Arc<Cluster>>>,
}

impl Clusters {
    pub fn new(engine: Arc<Engine>, is_server: bool) -> Self {
        Self { engine, is_server, made: Mutex::default() }
    }

    /// As it is defined now.
    pub fn get(&self, name: &str) -> Result<Arc<Cluster>> {
        // Taken first, so that an older definition never replaces a newer one.
        let mut made = self.made.lock();
        let reader = self.engine.warehouse().metastore().read()?;
        let ClusterDefinition { name, threads, memory_bytes, queries, is_distributed } =
            ClusterDefinition::find(&reader, name)?;
        let cluster =
            made.entry(fold(&name)).or_insert_with(|| Arc::new(Cluster::new(&self.engine, &name, self.is_server)));
        // Only a server has anyone to start it again.
        let is_stopped = self.is_server && reader.is_cluster_stopped(&name)?;
        cluster.configure(ClusterSize { threads, memory_bytes, queries, is_distributed }, is_stopped);
        Ok(Arc::clone(cluster))
    }

    /// Also applies any changes to their definitions.
    pub fn states(&self) -> Result<Vec<ClusterState>> {
        let names = ClusterDefinition::names(&self.engine.warehouse().metastore().read()?)?;
        let mut states: Vec<_> =
            names.iter().filter_map(|name| self.get(name).ok()).map(|cluster| cluster.state()).collect();
        // One that was removed finishes the jobs that it has.
        for (_, removed) in self.made.lock().iter().filter(|(key, _)| !names.iter().any(|name| fold(name) == **key)) {
            removed.configure(removed.state().size, false);
            states.extend(Some(removed.state()).filter(|state| !state.jobs.is_empty()));
        }
        Ok(states)
    }
}
