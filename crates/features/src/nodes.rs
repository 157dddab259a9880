//! The two plan nodes. They show the optimizer no expressions, only which columns they need.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use itertools::Itertools;
use lakemill_types::frame::Frame;

use crate::schema_of;

/// What orders the rows of one key, oldest first. Rows that still tie stay in the order in which they came.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ranking {
    /// An integer or a timestamp.
    pub time: Option<Column>,
    /// Which branch of a union the row is from.
    pub source: Option<Column>,
    /// Its place in its table's order of insertion.
    pub position: Option<Column>,
}

impl Ranking {
    pub(crate) fn columns(&self) -> impl Iterator<Item = &Column> {
        [&self.time, &self.source, &self.position].into_iter().flatten()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowCall {
    pub name: String,
    /// The result of an earlier call of the node, as a column here, is the current row's throughout the frame.
    pub aggregate: AggregateFunction,
    pub frame: Frame,
}

impl WindowCall {
    pub(crate) fn columns(&self) -> impl Iterator<Item = &Column> {
        let params = &self.aggregate.params;
        params.args.iter().chain(params.filter.as_deref()).flat_map(Expr::column_refs).sorted().dedup()
    }

    pub(crate) fn result(&self) -> Column {
        Column::new_unqualified(&self.name)
    }
}

/// Adds a column for each call. The calls share their keys, their order and their history.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Windows {
    /// The union of the query's own rows, as its first branch, and those of the window's UNION, if it has one.
    pub input: LogicalPlan,
    pub keys: Vec<Column>,
    pub ranking: Ranking,
    /// Rows of a lesser source only supply history.
    pub first_own_source: i64,
    pub calls: Vec<WindowCall>,
    pub schema: DFSchemaRef,
}

impl Windows {
    /// Works out the schema.
    pub fn plan(self) -> Result<LogicalPlan> {
        Ok(LogicalPlan::Extension(Extension {
            node: Arc::new(self.with_exprs_and_inputs(Vec::new(), vec![self.input.clone()])?),
        }))
    }

    /// Those of the input that `calls` read.
    pub(crate) fn values(&self, calls: &[&WindowCall]) -> Vec<Column> {
        let read = calls.iter().flat_map(|call| call.columns());
        read.filter(|column| self.input.schema().has_column(column)).unique().cloned().collect()
    }

    /// Those of the input that it takes to work out `calls`.
    pub(crate) fn inputs_of(&self, calls: &[&WindowCall]) -> Vec<Column> {
        self.keys.iter().chain(self.ranking.columns()).cloned().chain(self.values(calls)).unique().collect()
    }

    pub(crate) fn leaves_out_own_rows(&self) -> bool {
        self.calls.iter().any(|call| call.frame.instance_not_in_window)
    }
}

/// Gives each row of `left` the last by `ranking` of the rows of `right` that meet the condition, or NULLs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LastJoin {
    pub left: LogicalPlan,
    pub right: LogicalPlan,
    pub condition: Expr,
    pub ranking: Ranking,
    /// A table that is named directly never holds a request's row.
    pub right_is_table: bool,
    pub schema: DFSchemaRef,
}

impl LastJoin {
    /// Works out the schema.
    pub fn plan(self) -> Result<LogicalPlan> {
        let sides = vec![self.left.clone(), self.right.clone()];
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(self.with_exprs_and_inputs(Vec::new(), sides)?) }))
    }
}

pub fn node_of<N: 'static>(plan: &LogicalPlan) -> Option<&N> {
    if let LogicalPlan::Extension(extension) = plan { extension.node.as_any().downcast_ref() } else { None }
}

/// Where the input has the columns that the node or its reader needs. Its first is the node's column `offset`.
fn needed(input: &LogicalPlan, offset: usize, read: &[usize], own: &[&Column]) -> Vec<usize> {
    let columns = input.schema().columns().into_iter().enumerate();
    columns.filter(|(at, column)| read.contains(&(at + offset)) || own.contains(&column)).map(|(at, _)| at).collect()
}

impl UserDefinedLogicalNodeCore for Windows {
    fn name(&self) -> &str {
        "FeatureWindows"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        let others = self.schema.columns().into_iter().filter(|column| !self.keys.contains(column));
        others.map(|column| column.name).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (keys, order) = (self.keys.iter().join(", "), self.ranking.columns().join(", "));
        let calls = self.calls.iter().map(|call| Expr::AggregateFunction(call.aggregate.clone())).join(", ");
        write!(f, "FeatureWindows: keys=[{keys}], order=[{order}], calls=[{calls}]")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.remove(0);
        let mut schema = schema_of(input.schema(), &input.schema().columns())?;
        for call in &self.calls {
            let result =
                Field::new(&call.name, Expr::AggregateFunction(call.aggregate.clone()).get_type(&schema)?, true);
            schema = schema.join(&DFSchema::from_unqualified_fields(vec![result].into(), Default::default())?)?;
        }
        Ok(Self { input, schema: Arc::new(schema), ..self.clone() })
    }

    fn necessary_children_exprs(&self, read: &[usize]) -> Option<Vec<Vec<usize>>> {
        let own = self.inputs_of(&self.calls.iter().collect_vec());
        Some(vec![needed(&self.input, 0, read, &own.iter().collect_vec())])
    }
}

impl UserDefinedLogicalNodeCore for LastJoin {
    fn name(&self) -> &str {
        "LastJoin"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.left, &self.right]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "LastJoin: on={}, order=[{}]", self.condition, self.ranking.columns().join(", "))
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let (right, left) = (inputs.remove(1), inputs.remove(0));
        let both = left.schema().join(right.schema())?;
        Ok(Self { schema: Arc::new(schema_of(&both, &both.columns())?), left, right, ..self.clone() })
    }

    fn necessary_children_exprs(&self, read: &[usize]) -> Option<Vec<Vec<usize>>> {
        let own = self.condition.column_refs().into_iter().chain(self.ranking.columns()).collect_vec();
        Some(vec![
            needed(&self.left, 0, read, &own),
            needed(&self.right, self.left.schema().fields().len(), read, &own),
        ])
    }
}

macro_rules! unordered {
    ($($node:ty),*) => {$(
        impl PartialOrd for $node {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                (self == other).then_some(std::cmp::Ordering::Equal)
            }
        }
    )*};
}
unordered!(Windows, LastJoin);
