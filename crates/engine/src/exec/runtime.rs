//! What running plans are given: memory, a folder to spill to, and the stores of managed tables.

use std::path::Path;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use lakemill_files::{Location, Mounts};
use object_store::ObjectStore;
use url::Url;

use super::memory::{MemoryUsage, Pool};
use crate::Error;

/// `places` takes each location for its own place.
pub(crate) fn runtime(
    usage: &Arc<MemoryUsage>,
    limit: usize,
    streams: usize,
    spills: Option<&Path>,
    places: Mounts,
) -> Result<Arc<RuntimeEnv>> {
    let spills =
        spills.map_or(DiskManagerMode::OsTmpDirectory, |folder| DiskManagerMode::Directories(vec![folder.to_owned()]));
    let runs_merged_at_once = (limit / streams / (32 << 20)).clamp(4, 64);
    let disk = DiskManagerBuilder::default()
        .with_mode(spills)
        .with_max_temp_directory_size(u64::MAX)
        .with_max_spill_merge_fan_in(runs_merged_at_once);
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(Pool::new(usage, limit)))
        .with_disk_manager_builder(disk)
        .with_object_store_registry(Arc::new(Stores(places)))
        .build_arc()
}

#[derive(Debug)]
struct Stores(Mounts);

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, _: &Url, _: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let opened = Location::parse(url.as_str()).and_then(|root| self.0.open(&root));
        Ok(opened.map_err(Error::from)?.0)
    }
}
