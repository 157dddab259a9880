//! Which columns of which tables and views each column of a bound plan comes from.

use std::collections::{BTreeSet, HashMap};

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use lakemill_features::{Windows, node_of};
use lakemill_metastore::Table;
use lakemill_metastore::lineage::{ColumnLink, Lineage};

use crate::bind::Relation;
use crate::work::Work;

/// Each a table and its column.
type Sources = BTreeSet<(String, String)>;

/// The tables and views that a statement names, as its binder met them.
#[derive(Default)]
pub(crate) struct Reads {
    tables: BTreeSet<String>,
    columns: HashMap<Column, Sources>,
}

impl Work {
    pub fn note_read(&self, name: String, rows: &Relation) {
        let mut reads = self.reads.lock();
        for field in &rows.fields {
            reads.columns.insert(field.column.clone(), [(name.clone(), field.name.clone())].into());
        }
        reads.tables.insert(name);
    }

    /// A temporary table stands for whatever it was made from.
    pub fn note_temporary_read(&self, table: &Table, rows: &Relation) {
        let (mut reads, own) = (self.reads.lock(), self.notes.temporary_lineage(table));
        for field in &rows.fields {
            let links = own.columns.iter().filter(|link| link.column == field.name);
            let sources = links.map(|link| (link.source.clone(), link.source_column.clone()));
            reads.columns.insert(field.column.clone(), sources.collect());
        }
        reads.tables.extend(own.reads);
    }

    /// `names` are those that the fields of `rows` go by where they end up.
    pub fn lineage<'a>(&self, rows: &Relation, names: impl IntoIterator<Item = &'a String>) -> Lineage {
        let reads = self.reads.lock();
        let (all, schema, mut columns) = (reads.trace(&rows.plan), rows.plan.schema(), BTreeSet::new());
        for (field, name) in rows.fields.iter().zip(names) {
            let sources = schema.maybe_index_of_column(&field.column).into_iter().flat_map(|at| all[at].clone());
            columns.extend(sources.map(|(source, source_column)| ColumnLink {
                column: name.clone(),
                source,
                source_column,
            }));
        }
        Lineage { reads: reads.tables.clone(), columns }
    }
}

impl Reads {
    /// For each of the plan's columns.
    fn trace(&self, plan: &LogicalPlan) -> Vec<Sources> {
        let inputs = plan.inputs().into_iter().map(|input| (input.schema().columns(), self.trace(input))).collect_vec();
        let below: HashMap<_, _> = inputs.iter().flat_map(|(columns, sources)| columns.iter().zip(sources)).collect();
        let of_value = |value: &Expr| {
            let mut sources = Sources::new();
            let walk = value.apply(|part| {
                match part {
                    Expr::Column(column) => sources.extend(below.get(column).copied().into_iter().flatten().cloned()),
                    Expr::ScalarSubquery(subquery)
                    | Expr::InSubquery(InSubquery { subquery, .. })
                    | Expr::Exists(Exists { subquery, .. }) => {
                        sources.extend(self.trace(&subquery.subquery).into_iter().flatten())
                    }
                    _ => {}
                }
                Ok(TreeNodeRecursion::Continue)
            });
            walk.map_or_else(|_| Sources::new(), |_| sources)
        };
        // The node's last columns are these.
        let computed = match plan {
            LogicalPlan::Projection(own) => own.expr.clone(),
            LogicalPlan::Aggregate(own) => own.aggr_expr.clone(),
            LogicalPlan::Window(own) => own.window_expr.clone(),
            _ if let Some(own) = node_of::<Windows>(plan) => {
                own.calls.iter().map(|call| Expr::AggregateFunction(call.aggregate.clone())).collect()
            }
            _ => Vec::new(),
        };
        let columns = plan.schema().columns();
        let first_computed = columns.len().saturating_sub(computed.len());
        let of_column = |(at, column): (usize, &Column)| match plan {
            _ if let Some(own) = self.columns.get(column) => own.clone(),
            _ if at >= first_computed => of_value(&computed[at - first_computed]),
            _ if let Some(own) = below.get(column).filter(|_| !matches!(plan, LogicalPlan::Union(_))) => (*own).clone(),
            LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => {
                inputs.iter().flat_map(|input| input.1[at].clone()).collect()
            }
            LogicalPlan::Unnest(own) => inputs[0].1[own.dependency_indices[at]].clone(),
            LogicalPlan::Aggregate(own) => own.group_expr.get(at).map(of_value).unwrap_or_default(),
            _ => Sources::new(),
        };
        columns.iter().enumerate().map(of_column).collect()
    }
}
