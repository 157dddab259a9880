//! What `SET` changes: settings, and the variables that scripts substitute.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bytesize::ByteSize;
use lakemill_metastore::DEFAULT_PARTITION;
use lakemill_types::{Zone, did_you_mean};

use crate::Caller;
use crate::error::{Result, fail};

const MEMORY_LIMIT: &str = "lakemill.memory_limit";
const LEAST_MEMORY: u64 = 32 << 20;
const REUSE: &str = "lakemill.reuse";
const DISTRIBUTE: &str = "lakemill.distribute";
const OWN_KEYS: &[&str] = &[MEMORY_LIMIT, REUSE, DISTRIBUTE];
const CHOICES: &[(&str, &[&str])] =
    &[(REUSE, &["true", "false", "rebuild"]), (DISTRIBUTE, &["auto", "always", "never"])];
const ZONE_KEYS: &[&str] = &["hive.local.time.zone", "spark.sql.session.timeZone"];

const DEFAULTS: &[(&str, &str)] = &[
    ("hive.cli.print.header", "false"),
    ("hive.exec.dynamic.partition", "true"),
    ("hive.exec.dynamic.partition.mode", "nonstrict"),
    ("hive.resultset.use.unique.column.names", "true"),
    ("hive.variable.substitute", "true"),
    (DISTRIBUTE, "auto"),
    (REUSE, "true"),
];

/// Keys whose other values would change results in ways that are not built.
const FIXED: &[(&str, &str)] = &[
    ("hive.exec.default.partition.name", DEFAULT_PARTITION),
    ("spark.sql.ansi.enabled", "false"),
    ("spark.sql.caseSensitive", "false"),
    ("spark.sql.sources.partitionOverwriteMode", "dynamic"),
];

/// Half of what the machine, or the container, has: the rest is for buffers, the file cache and other programs.
static DEFAULT_MEMORY_LIMIT: LazyLock<u64> = LazyLock::new(|| (memory_and_free().0 / 2).max(LEAST_MEMORY));

fn memory_and_free() -> (u64, u64) {
    let Ok(mut system) = sysinfo::System::new() else { return (0, 0) };
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    (
        total,
        system
            .cgroup_limits()
            .filter(|_| total < system.total_memory())
            .map_or(system.available_memory(), |limits| total.saturating_sub(limits.rss)),
    )
}

pub(crate) fn percent_of_memory_in_use() -> u64 {
    let (total, free) = memory_and_free();
    100 - free * 100 / total.max(1)
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Keys carry their `hivevar:` or `system:`, but not `hiveconf:`.
    values: BTreeMap<String, String>,
    zone: Option<Zone>,
    memory_limit: Option<u64>,
    /// Whether results are kept, and yet none is taken.
    pub(crate) rebuilds: bool,
    pub(crate) caller: Caller,
}

impl Settings {
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let key = key.strip_prefix("hiveconf:").unwrap_or(key);
        let unquoted = value.trim_matches(['\'', '"']);
        if let Some((_, only)) =
            FIXED.iter().find(|(known, only)| *known == key && !only.eq_ignore_ascii_case(unquoted))
        {
            fail!("{key}={value} is not supported; it is always {only}");
        }
        if let Some((_, choices)) = CHOICES.iter().find(|(known, _)| *known == key)
            && !choices.iter().any(|choice| choice.eq_ignore_ascii_case(unquoted))
        {
            fail!("{key} must be one of {}", choices.join(", "));
        }
        // It lasts, so that no script can undo the `--full` of its run.
        self.rebuilds |= key == REUSE && unquoted.eq_ignore_ascii_case("rebuild");
        if key == MEMORY_LIMIT {
            let Ok(ByteSize(bytes @ LEAST_MEMORY..)) = unquoted.parse() else {
                fail!("{key} needs a size such as 4GB, and at least 32MiB")
            };
            self.memory_limit = Some(bytes);
        } else if ZONE_KEYS.contains(&key) {
            self.set_zone(Some(unquoted).filter(|name| !name.eq_ignore_ascii_case("local")))?;
        } else if key.starts_with("lakemill.") && !OWN_KEYS.contains(&key) {
            fail!("unknown setting {key}{}", did_you_mean(key, OWN_KEYS));
        } else if let Some(name) = key.strip_prefix("@@") {
            return crate::variables::checked(name, unquoted)
                .map(|value| drop(self.values.insert(key.to_owned(), value)));
        } else if key.starts_with("env:") {
            fail!("{key} cannot be set");
        }
        self.values.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// Takes the keys, or with none all but the variables, back to what they are in `defaults`.
    pub(crate) fn reset(&mut self, keys: &[String], defaults: &Self) -> Result<()> {
        let is_reset = |key: &String| if keys.is_empty() { !key.contains(':') } else { keys.contains(key) };
        let own =
            std::mem::replace(self, Self { caller: self.caller.clone(), rebuilds: self.rebuilds, ..defaults.clone() });
        if !keys.is_empty() && !keys.iter().any(|key| ZONE_KEYS.contains(&key.as_str())) {
            self.zone = own.zone;
        }
        own.values.iter().filter(|(key, _)| !is_reset(key)).try_for_each(|(key, value)| self.set(key, value))
    }

    /// `None` is the process's zone.
    pub(crate) fn set_zone(&mut self, name: Option<&str>) -> Result<()> {
        self.zone = match name.map(|name| (name, Zone::parse(name))) {
            Some((name, None)) => fail!("unknown time zone '{name}'; write one such as 'Asia/Shanghai' or '+08:00'"),
            known => known.and_then(|(_, zone)| zone),
        };
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<String> {
        let key = key.strip_prefix("hiveconf:").unwrap_or(key);
        self.values.get(key).cloned().or_else(|| match key {
            MEMORY_LIMIT => Some(ByteSize(self.memory_limit() as u64).to_string()),
            "system:user.name" => Some(self.caller.name()),
            "system:user.dir" => Some(self.caller.working_folder()?.display().to_string()),
            "system:java.io.tmpdir" => Some(std::env::temp_dir().display().to_string()),
            _ if key.starts_with("env:") => self.caller.variable(&key["env:".len()..]),
            _ => DEFAULTS.iter().chain(FIXED).find(|(known, _)| *known == key).map(|(_, value)| (*value).to_owned()),
        })
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&String, &String)> {
        self.values.iter()
    }

    /// What `${name}` stands for.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        if name.contains(':') { self.get(name) } else { self.get(&format!("hivevar:{name}")) }
    }

    pub fn is(&self, key: &str, wanted: &str) -> bool {
        self.get(key).is_some_and(|value| value.trim_matches(['\'', '"']).eq_ignore_ascii_case(wanted))
    }

    pub fn zone(&self) -> Zone {
        static OF_PROCESS: LazyLock<Zone> = LazyLock::new(Zone::of_process);
        self.zone.or(self.caller.host.as_ref().map(|host| host.zone)).unwrap_or_else(|| *OF_PROCESS)
    }

    pub(crate) fn memory_limit(&self) -> usize {
        self.memory_limit.unwrap_or_else(|| *DEFAULT_MEMORY_LIMIT) as usize
    }

    pub(crate) fn reuses(&self) -> bool {
        !self.is(REUSE, "false")
    }

    pub(crate) fn distributes(&self, when: &str) -> bool {
        self.is(DISTRIBUTE, when)
    }

    pub(crate) fn reads_subfolders(&self) -> bool {
        ["mapreduce.input.fileinputformat.input.dir.recursive", "mapred.input.dir.recursive"]
            .iter()
            .any(|key| self.is(key, "true"))
    }

    /// Whatever codec is named, it is gzip, which every reader of text folders knows.
    pub(crate) fn compresses_text(&self) -> bool {
        self.is("hive.exec.compress.output", "true")
    }
}
