//! Ballista's operators and the caller's, in one encoding.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

const BALLISTAS: u8 = 0;
const CALLERS: u8 = 1;

#[derive(Debug)]
pub(crate) struct Both(BallistaPhysicalExtensionCodec, Arc<dyn PhysicalExtensionCodec>);

impl Both {
    pub fn with(own: Arc<dyn PhysicalExtensionCodec>) -> Arc<dyn PhysicalExtensionCodec> {
        Arc::new(Self(BallistaPhysicalExtensionCodec::default(), own))
    }
}

impl PhysicalExtensionCodec for Both {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match bytes {
            [rest @ .., CALLERS] => self.1.try_decode(rest, inputs, context, converter),
            _ => self.0.try_decode(&bytes[..bytes.len().saturating_sub(1)], inputs, context, converter),
        }
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        match self.0.try_encode(Arc::clone(&node), bytes, converter) {
            Ok(()) => bytes.push(BALLISTAS),
            Err(_) => self.1.try_encode(node, bytes, converter).map(|()| bytes.push(CALLERS))?,
        }
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.1.try_decode_udf(name, bytes)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.1.try_encode_udf(function, bytes)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        self.1.try_decode_udaf(name, bytes)
    }
}
