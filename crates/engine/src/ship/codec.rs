//! Our operators and functions, as bytes.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, Extension, LogicalPlan, ScalarUDF};
use datafusion::physical_plan::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use serde::{Deserialize, Serialize};

use super::features::Feature;
use super::step::{Site, Step, StepExec};
use crate::exec::{FeatureOperator, first_two_function};

/// Only a worker's has a site.
#[derive(Debug, Default)]
pub(super) struct Codec(pub Option<Site>);

#[derive(Serialize, Deserialize)]
enum Operator {
    Step(Box<Step>),
    /// With its columns' names.
    Feature(Feature, Vec<String>),
}

fn aggregate(name: &str) -> Result<Arc<AggregateUDF>> {
    let found = lakemill_functions::own_aggregate(name).or(Some(first_two_function()).filter(|own| own.name() == name));
    found.map(Arc::new).ok_or_else(|| plan_datafusion_err!("{name}() runs only on the server"))
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match (serde_json::from_slice(bytes).map_err(|error| plan_datafusion_err!("{error}"))?, inputs) {
            (Operator::Step(step), [input]) => {
                Ok(StepExec::over(*step, String::new(), self.0.clone(), Arc::clone(input)))
            }
            (Operator::Step(_), _) => plan_err!("a step has one input"),
            (Operator::Feature(feature, names), _) => {
                let numbered = FeatureOperator::plan(feature.node(inputs, context)?, inputs, None)?;
                let schema = numbered.schema();
                let column = |at: usize| Arc::new(Column::new(schema.field(at).name(), at)) as Arc<dyn PhysicalExpr>;
                Ok(Arc::new(ProjectionExec::try_new((0..names.len()).map(column).zip(names), numbered)?))
            }
        }
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let operator = match (node.downcast_ref::<StepExec>(), node.downcast_ref::<FeatureOperator>()) {
            (Some(own), _) => Operator::Step(Box::new(own.step.clone())),
            (_, Some(own)) => {
                let names = own.schema().fields().iter().map(|field| field.name().clone()).collect();
                Operator::Feature(Feature::of(&own.node)?, names)
            }
            _ => return plan_err!("{} runs only on the server", node.name()),
        };
        serde_json::to_writer(bytes, &operator).map_err(|error| plan_datafusion_err!("{error}"))
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        lakemill_functions::decode(bytes)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        lakemill_functions::encode(function).map(|own| bytes.extend(own))
    }

    fn try_decode_udaf(&self, name: &str, _: &[u8]) -> Result<Arc<AggregateUDF>> {
        aggregate(name)
    }
}

/// For the expressions of feature nodes, which hold no plans.
#[derive(Debug)]
pub(super) struct Expressions;

impl LogicalExtensionCodec for Expressions {
    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        plan_err!("a subquery here runs only on the server")
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
        plan_err!("a subquery here runs only on the server")
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        plan_err!("a subquery here runs only on the server")
    }

    fn try_encode_table_provider(&self, _: &TableReference, _: Arc<dyn TableProvider>, _: &mut Vec<u8>) -> Result<()> {
        plan_err!("a subquery here runs only on the server")
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        lakemill_functions::decode(bytes)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        lakemill_functions::encode(function).map(|own| bytes.extend(own))
    }

    fn try_decode_udaf(&self, name: &str, _: &[u8]) -> Result<Arc<AggregateUDF>> {
        aggregate(name)
    }
}
