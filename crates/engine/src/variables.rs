//! OpenMLDB's `@@` variables. A session's own are among its settings, and the defaults are in the catalog.

use lakemill_metastore::entries::Variable;
use lakemill_types::did_you_mean;

use crate::error::{Result, fail};
use crate::work::Work;

type IsValid = fn(&str) -> bool;

const IS_FLAG: IsValid = |value| value.parse::<bool>().is_ok();

/// Each with its default, and what it may be.
pub(crate) const VARIABLES: &[(&str, &str, &str, IsValid)] = &[
    ("enable_trace", "false", "true or false", IS_FLAG),
    ("execute_mode", "offline", "offline, online or request", |value| {
        ["offline", "online", "request"].contains(&value)
    }),
    ("insert_memory_usage_limit", "0", "a percentage", |value| value.parse::<u8>().is_ok_and(|percent| percent <= 100)),
    ("job_timeout", "60000", "a number of milliseconds", |value| value.parse::<u32>().is_ok()),
    ("preview_rows", "10000", "a positive number", |value| value.parse::<std::num::NonZeroU32>().is_ok()),
    ("spark_config", "", "any text", |_| true),
    ("sync_job", "true", "true or false", IS_FLAG),
];

/// The value as it is kept.
pub(crate) fn checked(name: &str, value: &str) -> Result<String> {
    let Some((.., wanted, is_valid)) = VARIABLES.iter().find(|(known, ..)| *known == name) else {
        fail!("unknown variable @@{name}{}", did_you_mean(name, VARIABLES.iter().map(|(known, ..)| known)));
    };
    let value = if name == "spark_config" { value.to_owned() } else { value.to_lowercase() };
    if is_valid(&value) { Ok(value) } else { fail!("@@{name} must be {wanted}, not '{value}'") }
}

impl Work {
    pub fn global_variable(&self, name: &str) -> Result<String> {
        let default =
            || VARIABLES.iter().find(|(known, ..)| *known == name).map_or("", |(_, default, ..)| default).to_owned();
        Ok(self.transaction.catalog().entry("", name)?.map_or_else(default, |Variable(value)| value))
    }

    pub fn variable(&self, name: &str) -> Result<String> {
        self.settings.get(&format!("@@{name}")).map_or_else(|| self.global_variable(name), Ok)
    }

    pub fn number_variable(&self, name: &str) -> Result<u32> {
        Ok(self.variable(name)?.parse().unwrap_or_default())
    }

    pub fn is_online(&self) -> Result<bool> {
        Ok(self.variable("execute_mode")? != "offline")
    }
}
