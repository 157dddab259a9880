//! From a flow to SQL.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;
use lakemill_types::{Column, WriteMode, fold, quote_name};
use serde::Serialize;
use utoipa::ToSchema;

use crate::graph::{Node, REST, node_of};
use crate::step::{Built, Input, Settings, Step};
use crate::{Error, Flow, Result, fail};

/// What planning asks of the engine. Nothing here writes.
pub trait Catalog {
    fn describe(&self, query: &str) -> Result<Vec<Column>, String>;

    /// A warehouse table's columns and its partition columns, if it exists.
    fn table(&self, database: &str, name: &str) -> Result<Option<[Vec<Column>; 2]>, String>;

    /// As its last successful run left it.
    fn watermark(&self, key: &str) -> Option<String>;

    /// Where a run has fixed it to stop.
    fn high_mark(&self, key: &str) -> Option<String>;
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Counted only for whoever looks at the node.
    Note,
    Warning,
    /// Stops a run before it writes.
    Failure,
}

/// A count of rows that is worth telling unless it is 0.
#[derive(Serialize, ToSchema)]
pub struct Finding {
    pub severity: Severity,
    pub label: String,
    pub sql: String,
}

pub struct Watermark {
    pub key: String,
    /// Gives the next one as text, or NULL if there are no new rows.
    pub sql: String,
}

pub enum Write {
    /// Statements for the warehouse. One that has two parts gets the node's query between them.
    Statements {
        all: Vec<(String, Option<String>)>,
        skips_empty: bool,
    },
    Remote {
        connection: String,
        schema: String,
        table: String,
        mode: WriteMode,
        creates: bool,
        skips_empty: bool,
    },
}

pub struct Output {
    pub columns: Vec<Column>,
    /// A whole query.
    pub sql: String,
    /// The same over the node's inputs.
    own_sql: String,
}

#[derive(Default)]
pub struct NodePlan {
    pub title: String,
    /// The main one, and perhaps the rest. None if it has an error, or follows a node that has.
    pub outputs: Vec<Output>,
    pub findings: Vec<Finding>,
    pub write: Option<Write>,
    pub watermark: Option<Watermark>,
    pub error: Option<Error>,
}

/// Each node comes after its inputs.
pub type Plan = IndexMap<String, NodePlan>;

fn output<'a>(plan: &'a Plan, port: &str) -> Option<&'a Output> {
    plan.get(node_of(port))?.outputs.get(usize::from(port.ends_with(REST)))
}

/// No table can have such a name, so it hides none.
fn cte_name(port: &str) -> String {
    quote_name(&format!("#{port}"))
}

fn with(ctes: &[String], query: &str) -> String {
    if ctes.is_empty() { query.to_owned() } else { format!("WITH {}\n{query}", ctes.join(",\n")) }
}

impl Flow {
    pub fn plan(&self, variables: &BTreeMap<String, String>, catalog: &dyn Catalog) -> Plan {
        let mut plan = Plan::new();
        for (id, node) in &self.nodes {
            let planned = self.plan_node(id, node, &plan, variables, catalog);
            let own = planned.unwrap_or_else(|error| NodePlan { error: Some(error), ..NodePlan::default() });
            plan.insert(id.clone(), NodePlan { title: node.title.clone().unwrap_or_else(|| id.clone()), ..own });
        }
        plan
    }

    fn plan_node(
        &self,
        id: &str,
        node: &Node,
        plan: &Plan,
        variables: &BTreeMap<String, String>,
        catalog: &dyn Catalog,
    ) -> Result<NodePlan> {
        let kind = node.kind()?;
        if node.inputs.len() < kind.inputs[0] || node.inputs.iter().any(String::is_empty) {
            return Err(Error::Unconfigured("an input is not connected".to_owned()));
        }
        let input = |port: &String| Some(Input { name: cte_name(port), columns: &output(plan, port)?.columns });
        let Some(inputs) = node.inputs.iter().map(input).collect::<Option<Vec<_>>>() else {
            return Err(Error::Unconfigured("a node before it is not ready".to_owned()));
        };
        let settings = Settings { fields: &kind.fields, values: &node.settings, inputs: &inputs, variables };
        let Built { rows, rest, findings, write, watermark } = (kind.build)(&Step { id, settings, catalog })?;

        // Described over stand-ins for its inputs, a node costs the same wherever it is, and has only its own errors.
        let stand_in = |input: &Input| {
            let nulls =
                input.columns.iter().map(|own| format!("cast(NULL AS {}) AS {}", own.sql_type, quote_name(&own.name)));
            format!(
                "{} AS (SELECT {})",
                input.name,
                nulls.map(|own| own.replace("cast(NULL AS void)", "NULL")).join(", ")
            )
        };
        let (stand_ins, before) = (inputs.iter().map(stand_in).unique().collect_vec(), self.before(node, plan));
        let describe = |own_sql: String| {
            let columns = catalog.describe(&with(&stand_ins, &own_sql)).map_err(Error::Invalid)?;
            if let Some(twice) = columns.iter().duplicates_by(|own| fold(&own.name)).next() {
                fail!("two of its columns are called `{}`", twice.name);
            }
            Ok(Output { columns, sql: with(&before, &own_sql), own_sql })
        };
        let whole = |own: Finding| {
            catalog.describe(&with(&stand_ins, &own.sql)).map(|_| Finding { sql: with(&before, &own.sql), ..own })
        };
        Ok(NodePlan {
            outputs: [rows].into_iter().chain(rest).map(describe).try_collect()?,
            findings: findings.into_iter().map(whole).try_collect().map_err(Error::Invalid)?,
            watermark: watermark.map(|own| Watermark { sql: with(&before, &own.sql), ..own }),
            write,
            ..NodePlan::default()
        })
    }

    /// The outputs that a node reads, directly or not, as the items of a WITH.
    fn before(&self, node: &Node, plan: &Plan) -> Vec<String> {
        let (mut read, mut ctes): (HashSet<_>, _) = (node.inputs.iter().cloned().collect(), Vec::new());
        for id in plan.keys().rev() {
            for port in [format!("{id}{REST}"), id.clone()] {
                if let Some(own) = output(plan, &port).filter(|_| read.contains(&port)) {
                    ctes.push(format!("{} AS ({})", cte_name(&port), own.own_sql));
                    read.extend(self.nodes[id].inputs.iter().cloned());
                }
            }
        }
        ctes.into_iter().rev().collect()
    }
}
