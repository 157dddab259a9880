//! Whom a session works for, and what that lets it do.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use lakemill_files::HostAccess;
use lakemill_metastore::users::Role;
use lakemill_syntax::Statement;
use lakemill_types::Zone;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug)]
pub struct Caller {
    /// `None` is whoever started the process.
    pub user: Option<String>,
    pub role: Role,
    /// The process that the session stands in for, if that is not this one.
    pub host: Option<Arc<Host>>,
}

/// What scripts see of the process that runs them.
#[derive(Debug, Deserialize, Serialize)]
pub struct Host {
    pub(crate) folder: PathBuf,
    pub(crate) environment: BTreeMap<String, String>,
    pub(crate) zone: Zone,
}

impl Host {
    pub fn of_process() -> std::io::Result<Self> {
        let environment =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Ok(Self { folder: std::env::current_dir()?, environment: environment.collect(), zone: Zone::of_process() })
    }
}

impl Default for Caller {
    fn default() -> Self {
        Self { user: None, role: Role::Administrator, host: None }
    }
}

impl Caller {
    pub(crate) fn name(&self) -> String {
        let of_process = || self.variable("USER").or_else(|| self.variable("LOGNAME"));
        self.user.clone().or_else(of_process).unwrap_or_else(|| "lakemill".to_owned())
    }

    /// The environment may hold credentials.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        match &self.host {
            _ if self.role < Role::Administrator => None,
            Some(host) => host.environment.get(name).cloned(),
            None => std::env::var(name).ok(),
        }
    }

    pub(crate) fn working_folder(&self) -> Option<PathBuf> {
        match self.host_access() {
            HostAccess::Denied => None,
            HostAccess::AsProcess => std::env::current_dir().ok(),
            HostAccess::From(folder) => Some(folder),
        }
    }

    pub(crate) fn host_access(&self) -> HostAccess {
        match &self.host {
            _ if self.role < Role::Administrator => HostAccess::Denied,
            Some(host) => HostAccess::From(host.folder.clone()),
            None => HostAccess::AsProcess,
        }
    }

    pub(crate) fn require(&self, role: Role, deed: &str) -> Result<()> {
        let refusal =
            || format!("only {role}s may {deed}, and this runs with the rights of {} ({})", self.name(), self.role);
        if self.role >= role { Ok(()) } else { Err(Error::of_kind(ErrorKind::Denied, refusal())) }
    }

    pub(crate) fn allow(&self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::Shell(_) => self.require(Role::Administrator, "run programs"),
            Statement::Source(_) => self.require(Role::Administrator, "read the server's files"),
            _ if statement.only_reads() => Ok(()),
            _ => self.require(Role::Editor, "change tables or files"),
        }
    }
}
