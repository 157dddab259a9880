//! The edges that a workflow lacks: one task reads what another writes, and does not wait for it.

use std::collections::BTreeMap;

use itertools::Itertools;
use lakemill_flows::Flow;
use lakemill_metastore::objects::{LATEST, Object, ObjectKind};
use lakemill_metastore::{Kind, Reader, Transaction};
use lakemill_syntax::{Tables, substitute};
use serde::Serialize;

use crate::definitions::{Dashboard, Task, Workflow, parse};
use crate::notebook::Notebook;
use crate::{Result, Workspace, find, graph};

#[derive(Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct MissingNeed {
    pub task: String,
    pub needs: String,
    /// One that the first reads and the second writes.
    pub table: String,
}

/// A variable without a default is taken for a plain word, since it seldom names a table.
fn scripts_of(reader: &Reader, task: &Task, variables: &BTreeMap<String, String>) -> Result<Tables> {
    let mut tables = Tables::default();
    let Some(saved) = task.object(reader, LATEST)? else { return Ok(tables) };
    let scripts = match saved.object.kind {
        ObjectKind::Worksheet => vec![saved.object.text],
        ObjectKind::Notebook => {
            vec![Notebook::parse(&saved.object)?.cells.into_iter().filter_map(|cell| cell.sql).join("\n;")]
        }
        ObjectKind::Flow => Flow::parse(&saved.object.text)?.add_tables(&mut tables),
        _ => {
            let charts = parse::<Dashboard>(&saved.object)?.charts.into_iter().map(|chart| chart.worksheet).unique();
            charts
                .map(|name| find(reader, ObjectKind::Worksheet, &name, LATEST).map(|own| own.object.text))
                .try_collect()?
        }
    };
    let value =
        |name: &str| Some(variables.get(name.trim_start_matches("hivevar:")).cloned().unwrap_or("x".to_owned()));
    scripts
        .iter()
        .filter_map(|script| substitute(script, &value).ok())
        .for_each(|own| tables.add_script(&own, "default"));
    Ok(tables)
}

/// Adds what the views among them read, and the materialized views that it refreshes.
fn look_through_views(catalog: &Transaction, tables: &mut Tables) -> Result<()> {
    let mut waiting = Vec::from_iter(tables.read.clone());
    while let Some(name) = waiting.pop() {
        let query = match catalog.table(&name.0, &name.1)?.map(|table| table.definition.kind) {
            Some(Kind::View(query)) => query,
            Some(Kind::Managed { query: Some(query), .. }) if tables.written.contains(&name) => query,
            _ => continue,
        };
        let mut own = Tables::default();
        own.add_script(&query.sql, &query.database);
        waiting.extend(own.read.into_iter().filter(|name| tables.read.insert(name.clone())));
    }
    Ok(())
}

impl Workspace {
    /// Of a workflow's text, saved or not. None follows from the others, and together they make no cycle.
    pub fn missing_needs(&self, text: String) -> Result<Vec<MissingNeed>> {
        let workflow: Workflow = parse(&Object { kind: ObjectKind::Workflow, name: String::new(), text })?;
        let (reader, catalog) = (self.metastore.read()?, Transaction::begin(&self.metastore, "")?);
        // A task that is unfinished just has no tables yet.
        let mut tables = workflow
            .tasks
            .values()
            .map(|task| scripts_of(&reader, task, &workflow.parameters).unwrap_or_default())
            .collect_vec();
        tables.iter_mut().try_for_each(|own| look_through_views(&catalog, own))?;
        let writers = tables
            .iter()
            .enumerate()
            .flat_map(|(task, own)| own.written.iter().map(move |name| (name, task)))
            .into_group_map();
        let (mut needs, mut missing) = (graph::needs(&workflow.tasks)?, Vec::new());
        for (task, own) in tables.iter().enumerate() {
            for (table, writer) in own
                .read
                .iter()
                .flat_map(|table| writers.get(table).into_iter().flatten().map(move |writer| (table, *writer)))
            {
                if !graph::reached(&needs, &[task])[writer] && !graph::reached(&needs, &[writer])[task] {
                    needs[task].push(writer);
                    missing.push((task, writer, table));
                }
            }
        }
        missing.retain(|(task, writer, _)| {
            let others = needs[*task].iter().copied().filter(|other| other != writer).collect_vec();
            !graph::reached(&needs, &others)[*writer]
        });
        let names = workflow.tasks.keys().collect_vec();
        let named = |(task, writer, (database, table)): (usize, usize, &(String, String))| MissingNeed {
            task: names[task].clone(),
            needs: names[writer].clone(),
            table: format!("{database}.{table}"),
        };
        Ok(missing.into_iter().map(named).collect())
    }
}
