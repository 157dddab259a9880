//! One open home, shared by its sessions.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use lakemill_storage::{Keeping, Warehouse};
use serde::Deserialize;

use crate::error::{Error, Result, fail};
use crate::exec::MemoryUsage;
use crate::settings::Settings;

pub(crate) const CONFIGURATION_FILE: &str = "lakemill.toml";
const RETENTION_KEY: &str = "lakemill.retention_hours";
const ONLINE_MEMORY_KEY: &str = "lakemill.online_memory_limit";
const REUSE_BUDGET_KEY: &str = "lakemill.reuse_budget";
const DEFAULT_REUSE_BUDGET: ByteSize = ByteSize::gib(4);
pub(crate) const TABLES_KEY: &str = "lakemill.tables";
const PYTHON_KEY: &str = "lakemill.python";
const REQUEST_RATE_KEY: &str = "lakemill.requests_per_second";
const DEFAULT_REQUEST_RATE: u64 = 10_000;
const DEFAULT_RETENTION_HOURS: u64 = 7 * 24;

pub struct Engine {
    pub(crate) warehouse: Arc<Warehouse>,
    pub(crate) settings: Settings,
    pub(crate) memory: Arc<MemoryUsage>,
    pub(crate) store: tokio::sync::OnceCell<Arc<lakemill_online::Store>>,
    pub(crate) online_memory_limit: usize,
    pub(crate) deployments: crate::deployment::Deployments,
    /// Why a stream is not being read just now, by its id.
    pub stream_faults: parking_lot::Mutex<BTreeMap<String, String>>,
    pub(crate) coordinator: std::sync::OnceLock<Arc<lakemill_workers::Coordinator>>,
    webhooks: BTreeMap<String, String>,
    /// The interpreter of notebooks' Python cells.
    pub python: String,
    /// Of each user of a server.
    pub requests_per_second: u64,
}

#[derive(Default, Deserialize)]
struct Configuration {
    #[serde(default)]
    mounts: BTreeMap<String, String>,
    #[serde(default)]
    webhooks: BTreeMap<String, String>,
    #[serde(skip)]
    online_memory_limit: Option<usize>,
    #[serde(skip)]
    python: String,
    #[serde(skip)]
    requests_per_second: u64,
    #[serde(flatten)]
    settings: toml::Table,
}

impl Engine {
    /// Makes the home on first use, and finishes whatever a killed process had committed.
    pub async fn open(home: &Path) -> Result<Arc<Self>> {
        let path = home.join(CONFIGURATION_FILE);
        let (
            Configuration { mounts, webhooks, online_memory_limit, python, requests_per_second, .. },
            settings,
            keeping,
        ) = configure(&path).map_err(|error| error.inside(path.display()))?;
        let warehouse = Arc::new(Warehouse::open(home, &mounts, keeping)?);
        warehouse.recover().await?;
        let (memory, store, deployments, stream_faults, coordinator) = Default::default();
        let online_memory_limit = online_memory_limit.unwrap_or_else(|| Settings::default().memory_limit() / 2);
        Ok(Arc::new(Self {
            warehouse,
            settings,
            memory,
            store,
            online_memory_limit,
            deployments,
            stream_faults,
            coordinator,
            webhooks,
            python,
            requests_per_second,
        }))
    }

    pub fn warehouse(&self) -> &Warehouse {
        &self.warehouse
    }

    /// The addresses that `lakemill.toml` gives names to.
    pub fn webhooks(&self) -> &BTreeMap<String, String> {
        &self.webhooks
    }

    /// What all clusters together may use, in bytes.
    pub fn memory_limit(&self) -> usize {
        self.settings.memory_limit()
    }
}

fn configure(path: &Path) -> Result<(Configuration, Settings, Keeping)> {
    let text = if path.exists() { std::fs::read_to_string(path)? } else { String::new() };
    let mut configuration: Configuration = toml::from_str(&text).map_err(|error| Error::new(error.to_string()))?;
    let (mut values, mut settings) = (BTreeMap::new(), Settings::default());
    flatten("", std::mem::take(&mut configuration.settings), &mut values);
    let mut number = |key: &str, default: u64| match values.remove(key).map_or(Ok(default), |number| number.parse()) {
        Ok(number) => Ok(number),
        Err(_) => fail!("{key} must be a whole number"),
    };
    let hours = number(RETENTION_KEY, DEFAULT_RETENTION_HOURS)?;
    configuration.requests_per_second = number(REQUEST_RATE_KEY, DEFAULT_REQUEST_RATE)?;
    let mut size = |key: &str| match values.remove(key).map(|size| size.parse::<ByteSize>()).transpose() {
        Ok(size) => Ok(size),
        Err(_) => fail!("{key} needs a size such as 4GB"),
    };
    configuration.online_memory_limit = size(ONLINE_MEMORY_KEY)?.map(|size| size.0 as usize);
    let keeping = Keeping {
        reuse_budget: size(REUSE_BUDGET_KEY)?.unwrap_or(DEFAULT_REUSE_BUDGET).0,
        tables: values.remove(TABLES_KEY),
        retention: Duration::from_secs(hours.saturating_mul(3600)),
    };
    configuration.python = values.remove(PYTHON_KEY).unwrap_or_else(|| "python3".to_owned());
    // Hive's keys all have a dot, and are taken whatever they are. These would be our own, misplaced.
    if let Some(key) = values
        .keys()
        .find(|key| !key.contains(['.', ':', '@']) || key.starts_with("mount.") || key.starts_with("webhook."))
    {
        fail!("unknown key `{key}`; Lakemill's own are under [lakemill], [mounts] and [webhooks]");
    }
    values.iter().try_for_each(|(key, value)| settings.set(key, value))?;
    Ok((configuration, settings, keeping))
}

/// TOML reads a dotted key as nested tables.
fn flatten(prefix: &str, table: toml::Table, values: &mut BTreeMap<String, String>) {
    for (key, value) in table {
        match value {
            toml::Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner, values),
            toml::Value::String(text) => drop(values.insert(format!("{prefix}{key}"), text)),
            other => drop(values.insert(format!("{prefix}{key}"), other.to_string())),
        }
    }
}
