//! Backing up, checking and closing a home.

use std::path::Path;

use crate::Engine;
use crate::engine::{CONFIGURATION_FILE, TABLES_KEY};
use crate::error::{Error, Result};

impl Engine {
    pub async fn back_up(&self, to: &Path) -> Result<()> {
        let path = self.warehouse.home().join(CONFIGURATION_FILE);
        let text = if path.exists() { std::fs::read_to_string(path)? } else { String::new() };
        // The copy holds its own tables. With the original's, each home would delete the other's files.
        let mut settings: toml::Table = text.parse().map_err(|error: toml::de::Error| Error::new(error.to_string()))?;
        let nested = settings.get_mut("lakemill").and_then(|own| own.as_table_mut()?.remove("tables"));
        let text = if nested.or(settings.remove(TABLES_KEY)).is_some() { settings.to_string() } else { text };
        Ok(self.warehouse.back_up(to, &text).await?)
    }

    /// One line for each fault. It reads all stored data.
    pub async fn faults(&self) -> Result<Vec<String>> {
        let mut faults = self.warehouse.faults().await?;
        faults.extend(lakemill_online::Store::check(self.warehouse.home()).err().map(|fault| fault.to_string()));
        Ok(faults)
    }

    /// Moves all commits out of the write-ahead logs, in which SQLite takes damage for the log's end.
    pub async fn settle_logs(&self) -> Result<()> {
        if let Some(store) = self.store.get() {
            store.checkpoint().await?;
        }
        Ok(self.warehouse.metastore().checkpoint()?)
    }
}
