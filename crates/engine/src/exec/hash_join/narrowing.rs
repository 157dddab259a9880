//! Tells the probe side's scan which keys the table has, so that it can skip files and row groups.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::concat;
use datafusion::common::{NullEquality, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, in_list, lit};
use datafusion::physical_expr::{PhysicalExpr, conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use itertools::Itertools;

/// DataFusion prunes by no longer list.
const MOST_LISTED: usize = 20;
const MOST_ROWS_TO_LIST: usize = 1024;

/// `batches` has the key columns of each batch of the build side.
pub(super) fn narrow_probe(join: &HashJoinExec, batches: &[Vec<ArrayRef>]) -> Result<()> {
    let produced = join.dynamic_expressions_produced();
    let Some(filter) = produced.iter().find_map(|own| own.downcast_ref::<DynamicFilterPhysicalExpr>()) else {
        return Ok(());
    };
    let mut tests: Vec<Arc<dyn PhysicalExpr>> = Vec::new();
    for (column, (_, key)) in join.on().iter().enumerate() {
        let kind = batches[0][column].data_type();
        // Files' bounds leave out NULL and NaN.
        if join.null_equality() == NullEquality::NullEqualsNull || kind.is_floating() || kind.is_nested() {
            continue;
        }
        let values = concat(&batches.iter().map(|keys| keys[column].as_ref()).collect_vec())?;
        let ends: [(_, Box<dyn Accumulator>); 2] = [
            (Operator::GtEq, Box::new(MinAccumulator::try_new(kind)?)),
            (Operator::LtEq, Box::new(MaxAccumulator::try_new(kind)?)),
        ];
        for (sign, mut end) in ends {
            end.update_batch(std::slice::from_ref(&values))?;
            tests.push(Arc::new(BinaryExpr::new(Arc::clone(key), sign, lit(end.evaluate()?))));
        }
        if values.len() <= MOST_ROWS_TO_LIST {
            let all: Vec<_> = (0..values.len()).map(|row| ScalarValue::try_from_array(&values, row)).try_collect()?;
            let listed = all.into_iter().filter(|value| !value.is_null()).unique().map(lit).collect_vec();
            if (1..=MOST_LISTED).contains(&listed.len()) {
                tests.push(in_list(Arc::clone(key), listed, &false, &join.right().schema())?);
            }
        }
    }
    filter.update(conjunction(tests))?;
    filter.mark_complete();
    Ok(())
}
