//! The sizes of compute clusters.

use bytesize::ByteSize;
use lakemill_metastore::Reader;
use lakemill_metastore::objects::{LATEST, Object, ObjectKind};
use lakemill_types::{did_you_mean, same_name};
use serde::Deserialize;

use crate::definitions::parse;
use crate::{Result, Workspace, fail};

/// For tasks that name none.
pub const DEFAULT_CLUSTER: &str = "default";
/// For sessions that name none, so that people never queue behind tasks.
pub const INTERACTIVE_CLUSTER: &str = "interactive";
/// Shell scripts wait for SQL of their own, so they must not hold the places that it needs.
pub(crate) const SCRIPTS_CLUSTER: &str = "scripts";

const BUILT_IN: [&str; 3] = [DEFAULT_CLUSTER, INTERACTIVE_CLUSTER, SCRIPTS_CLUSTER];
const BUILT_IN_QUERIES: usize = 8;
const LEAST_MEMORY: ByteSize = ByteSize::mib(32);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    size: Size,
    threads: Option<usize>,
    memory: Option<ByteSize>,
    queries: Option<usize>,
    #[serde(default)]
    distributed: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Size {
    XSmall,
    Small,
    Medium,
    Large,
    XLarge,
}

#[derive(Clone, Debug)]
pub struct ClusterDefinition {
    pub name: String,
    pub threads: usize,
    pub memory_bytes: usize,
    pub queries: usize,
    pub is_distributed: bool,
}

impl ClusterDefinition {
    pub fn find(reader: &Reader, name: &str) -> Result<Self> {
        match (reader.object(ObjectKind::Cluster, name, LATEST)?, BUILT_IN.iter().find(|own| same_name(own, name))) {
            (Some(saved), _) => Self::parse(&saved.object),
            (None, Some(&name)) => Ok(Self {
                name: name.into(),
                threads: usize::MAX,
                memory_bytes: usize::MAX,
                queries: BUILT_IN_QUERIES,
                is_distributed: false,
            }),
            (None, None) => fail!(Unknown: "unknown cluster `{name}`{}", did_you_mean(name, Self::names(reader)?)),
        }
    }

    pub fn names(reader: &Reader) -> Result<Vec<String>> {
        let mut defined = reader.object_names(ObjectKind::Cluster)?;
        defined.retain(|name| !BUILT_IN.iter().any(|own| same_name(own, name)));
        Ok(BUILT_IN.into_iter().map(str::to_owned).chain(defined).collect())
    }

    /// One of each size, named by it.
    pub fn sizes() -> Result<Vec<Self>> {
        let of_size =
            |size: &str| Object { kind: ObjectKind::Cluster, name: size.to_owned(), text: format!("size: {size}") };
        ["x-small", "small", "medium", "large", "x-large"].into_iter().map(|size| Self::parse(&of_size(size))).collect()
    }

    pub(crate) fn parse(object: &Object) -> Result<Self> {
        let Written { size, threads, memory, queries, distributed } = parse(object)?;
        if threads == Some(0) || queries == Some(0) || memory.is_some_and(|memory| memory < LEAST_MEMORY) {
            fail!("a cluster needs at least 1 thread, 1 query and {LEAST_MEMORY} of memory");
        }
        let units = 2 << size as usize;
        Ok(Self {
            name: object.name.clone(),
            threads: threads.unwrap_or(units),
            memory_bytes: memory.unwrap_or(ByteSize::gib(2 * units as u64)).0 as usize,
            queries: queries.unwrap_or(units),
            is_distributed: distributed,
        })
    }
}

impl Workspace {
    pub fn set_cluster_stopped(&self, name: &str, is_stopped: bool) -> Result<()> {
        self.metastore
            .write(|writer| Ok(writer.set_cluster_stopped(&ClusterDefinition::find(writer, name)?.name, is_stopped)?))
    }
}
