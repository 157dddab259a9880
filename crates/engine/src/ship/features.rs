//! Feature windows and LAST JOIN without their inputs. Columns go by their number among those of all inputs.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::logical_plan::from_proto::parse_expr;
use datafusion_proto::logical_plan::to_proto::serialize_expr;
use datafusion_proto::protobuf::LogicalExprNode;
use itertools::Itertools;
use lakemill_features::{LastJoin, Ranking, WindowCall, Windows};
use lakemill_types::frame::Frame;
use serde::{Deserialize, Serialize};
use tonic_prost::prost::Message;

use super::codec::Expressions;
use crate::exec::FeatureNode;

/// Time, source and position.
type Order = [Option<usize>; 3];

#[derive(Serialize, Deserialize)]
pub(super) enum Feature {
    Windows { keys: Vec<usize>, order: Order, first_own_source: i64, calls: Vec<(Vec<u8>, Frame)> },
    LastJoin { condition: Vec<u8>, order: Order, right_is_table: bool },
}

fn column(number: usize) -> Column {
    Column::new_unqualified(format!("c{number}"))
}

fn encode(expr: Expr, schema: &DFSchema) -> Result<Vec<u8>> {
    let numbered = expr.transform_up(|part| match part {
        Expr::Column(own) => Ok(Transformed::yes(Expr::Column(column(schema.index_of_column(&own)?)))),
        other => Ok(Transformed::no(other)),
    })?;
    Ok(serialize_expr(&numbered.data, &Expressions)?.encode_to_vec())
}

fn decode(bytes: &[u8], context: &TaskContext) -> Result<Expr> {
    Ok(parse_expr(
        &LogicalExprNode::decode(bytes).map_err(|error| plan_datafusion_err!("{error}"))?,
        context,
        &Expressions,
    )?)
}

fn order(Ranking { time, source, position }: &Ranking, schema: &DFSchema) -> Order {
    [time, source, position].map(|own| own.as_ref().and_then(|own| schema.maybe_index_of_column(own)))
}

fn ranking(order: Order) -> Ranking {
    let [time, source, position] = order.map(|number| number.map(column));
    Ranking { time, source, position }
}

/// Stands for an input whose first column has this number.
fn stand_in(input: &Arc<dyn ExecutionPlan>, first: usize) -> Result<LogicalPlan> {
    let schema = input.schema();
    let fields = schema
        .fields()
        .iter()
        .zip(first..)
        .map(|(field, number)| field.as_ref().clone().with_name(column(number).name));
    let schema = Arc::new(DFSchema::from_unqualified_fields(fields.collect(), Default::default())?);
    Ok(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema }))
}

impl Feature {
    pub fn of(node: &FeatureNode) -> Result<Self> {
        Ok(match node {
            FeatureNode::Windows(own) => {
                let call = |call: &WindowCall| {
                    Ok((encode(Expr::AggregateFunction(call.aggregate.clone()), &own.schema)?, call.frame))
                };
                Self::Windows {
                    keys: own.keys.iter().map(|key| own.schema.index_of_column(key)).try_collect()?,
                    order: order(&own.ranking, &own.schema),
                    first_own_source: own.first_own_source,
                    calls: own.calls.iter().map(call).collect::<Result<_>>()?,
                }
            }
            FeatureNode::LastJoin(own) => Self::LastJoin {
                condition: encode(own.condition.clone(), &own.schema)?,
                order: order(&own.ranking, &own.schema),
                right_is_table: own.right_is_table,
            },
        })
    }

    pub fn node(self, inputs: &[Arc<dyn ExecutionPlan>], context: &TaskContext) -> Result<FeatureNode> {
        let schema = Arc::new(DFSchema::empty());
        match (self, inputs) {
            (Self::Windows { keys, order, first_own_source, calls }, [input]) => {
                let call = |((bytes, frame), number): ((Vec<u8>, _), _)| match decode(&bytes, context)? {
                    Expr::AggregateFunction(aggregate) => {
                        Ok(WindowCall { name: column(number).name, aggregate, frame })
                    }
                    other => plan_err!("{other} is no aggregate"),
                };
                let calls = calls.into_iter().zip(input.schema().fields().len()..).map(call).try_collect()?;
                let (input, keys) = (stand_in(input, 0)?, keys.into_iter().map(column).collect());
                let own =
                    Windows { input: input.clone(), keys, ranking: ranking(order), first_own_source, calls, schema };
                own.with_exprs_and_inputs(Vec::new(), vec![input]).map(FeatureNode::Windows)
            }
            (Self::LastJoin { condition, order, right_is_table }, [left, right]) => {
                let (right, left) = (stand_in(right, left.schema().fields().len())?, stand_in(left, 0)?);
                let (sides, condition) = (vec![left.clone(), right.clone()], decode(&condition, context)?);
                let own = LastJoin { left, right, condition, ranking: ranking(order), right_is_table, schema };
                own.with_exprs_and_inputs(Vec::new(), sides).map(FeatureNode::LastJoin)
            }
            _ => plan_err!("a feature operator has the wrong number of inputs"),
        }
    }
}
