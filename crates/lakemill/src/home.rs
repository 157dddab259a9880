//! Where the home is.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use etcetera::BaseStrategy;
use lakemill_engine::Engine;
use lakemill_server::{Remote, Services};

pub struct Home(pub PathBuf);

impl Home {
    pub fn find(given: Option<PathBuf>) -> Result<Self> {
        Ok(Self(
            match given.or_else(|| std::env::var_os("LAKEMILL_HOME").filter(|home| !home.is_empty()).map(PathBuf::from))
            {
                Some(home) => home,
                None => etcetera::base_strategy::choose_native_strategy()?.data_dir().join("lakemill"),
            },
        ))
    }

    pub async fn open(&self) -> Result<Arc<Engine>> {
        Ok(Engine::open(&self.0).await?)
    }

    /// For commands to which a mistyped home must not look like an empty one.
    pub async fn open_existing(&self) -> Result<Arc<Engine>> {
        anyhow::ensure!(lakemill_storage::Warehouse::exists(&self.0), "there is no home at {}", self.0.display());
        self.open().await
    }

    pub async fn services(&self) -> Result<Services> {
        Ok(Services::for_command_line(self.open().await?))
    }

    pub async fn server(&self) -> Result<Option<Remote>> {
        Ok(Remote::connect(&self.0).await?)
    }
}
