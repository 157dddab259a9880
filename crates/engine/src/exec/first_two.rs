//! An aggregate for correlated subqueries, which may have at most one row for each outer row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility};

/// Gives the list of a group's first two values, so that only a group that is used can fail.
pub(crate) fn first_two(value: Expr) -> Expr {
    first_two_function().call(vec![value])
}

pub(crate) fn first_two_function() -> AggregateUDF {
    FirstTwo(Signature::any(1, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FirstTwo(Signature);

impl AggregateUDFImpl for FirstTwo {
    fn name(&self) -> &str {
        "first_two"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(types[0].clone(), true))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[values]", args.name), args.return_type().clone(), true))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Values(args.expr_fields[0].data_type().clone(), Vec::new())))
    }
}

#[derive(Debug)]
struct Values(DataType, Vec<ScalarValue>);

impl Accumulator for Values {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for row in 0..values[0].len().min(2 - self.1.len()) {
            self.1.push(ScalarValue::try_from_array(&values[0], row)?.compacted());
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::List(ScalarValue::new_list_nullable(&self.1, &self.0)))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of_val(self) + ScalarValue::size_of_vec(&self.1)
    }
}
