//! What a flow's file says.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use lakemill_types::{did_you_mean, fold};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Error, Kind, Result, fail, form, kinds};

const MAX_NODES: usize = 200;
pub(crate) const REST: &str = ".rest";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flow {
    /// Variables for expressions and SQL, with the values that they have unless a run gives others.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    /// After parsing, each comes after its inputs.
    pub(crate) nodes: IndexMap<String, Node>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Node {
    kind: String,
    pub title: Option<String>,
    /// Each is a node's id, perhaps with `.rest`. An empty one is not connected.
    #[serde(default)]
    pub inputs: Vec<String>,
    #[serde(rename = "at")]
    _at: Option<[i32; 2]>,
    #[serde(flatten)]
    pub settings: Map<String, Value>,
}

pub(crate) fn node_of(port: &str) -> &str {
    port.strip_suffix(REST).unwrap_or(port)
}

impl Node {
    pub fn kind(&self) -> Result<&'static Kind> {
        let hint = || did_you_mean(&self.kind, kinds().iter().map(|kind| kind.name));
        kinds()
            .iter()
            .find(|kind| kind.name == self.kind)
            .map_or_else(|| fail!("unknown kind `{}`{}", self.kind, hint()), Ok)
    }
}

impl Flow {
    /// Adds the warehouse's tables that its sources and targets name, and gives the SQL that may name more.
    pub fn add_tables(&self, tables: &mut lakemill_syntax::Tables) -> Vec<String> {
        let text = |node: &Node, key| node.settings.get(key)?.as_str().filter(|own| !own.is_empty()).map(str::to_owned);
        for node in self.nodes.values().filter(|node| text(node, "connection").is_none()) {
            let table =
                text(node, "schema").zip(text(node, "table")).map(|(schema, table)| (fold(&schema), fold(&table)));
            if node.kind == "target" { &mut tables.written } else { &mut tables.read }.extend(table);
        }
        self.nodes.values().filter_map(|node| text(node, "sql")).collect()
    }

    /// Checks all that needs no tables. A node may be unfinished.
    pub fn parse(text: &str) -> Result<Self> {
        // `y`, `no` and `off` are likelier to be names than truths.
        let mut options = serde_saphyr::Options::default();
        options.strict_booleans = true;
        let mut own: Self =
            serde_saphyr::from_str_with_options(text, options).map_err(|error| Error::Invalid(error.to_string()))?;
        if own.nodes.len() > MAX_NODES {
            fail!("a flow has at most {MAX_NODES} nodes");
        }
        for (id, node) in &own.nodes {
            own.validate(id, node).map_err(|error| Error::Invalid(format!("node `{id}`: {error}")))?;
        }
        let mut waiting = std::mem::take(&mut own.nodes);
        while let Some(first) = waiting.keys().next() {
            let is_ready = |node: &Node| node.inputs.iter().all(|input| !waiting.contains_key(node_of(input)));
            let Some(ready) = waiting.values().position(is_ready) else {
                fail!("node `{first}` is in a cycle, or follows one")
            };
            own.nodes.extend(waiting.shift_remove_index(ready));
        }
        Ok(own)
    }

    fn validate(&self, id: &str, node: &Node) -> Result<()> {
        let kind = node.kind()?;
        if id.is_empty()
            || id.contains('.')
            || self.nodes.keys().any(|other| other != id && lakemill_types::same_name(other, id))
        {
            fail!("an id has no `.`, and differs from the others by more than case");
        }
        if node.inputs.len() > kind.inputs[1] {
            fail!("it takes at most {} inputs", kind.inputs[1]);
        }
        for input in node.inputs.iter().filter(|input| !input.is_empty()) {
            match self.nodes.get(node_of(input)) {
                Some(from) if !input.ends_with(REST) || from.kind()?.rest.is_some() => {}
                _ => fail!("there is no output `{input}`{}", did_you_mean(input, self.nodes.keys())),
            }
        }
        form::validate(&kind.fields, &node.settings)
    }

    /// Whether a run may do what no rollback undoes.
    pub fn writes_outside(&self) -> bool {
        self.nodes
            .values()
            .any(|node| node.kind == "target" && node.settings.get("connection").is_some_and(|name| name != ""))
    }
}
