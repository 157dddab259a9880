//! Any other of DataFusion's aggregates. Its state is kept while a frame only grows, and else made anew.

use arrow::array::{ArrayRef, new_empty_array};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use crate::{Sliding, Span};

pub(crate) struct Recompute(pub AggregateFunctionExpr);

impl Sliding for Recompute {
    fn slide(&self, args: &[ArrayRef], spans: &[Span]) -> Result<ArrayRef> {
        let part = |start: u32, end: u32| {
            args.iter().map(|arg| arg.slice(start as usize, (end - start) as usize)).collect::<Vec<_>>()
        };
        let (mut state, mut held, mut results) = (self.0.create_accumulator()?, Some(0..0), Vec::new());
        for span in spans {
            // A current row that follows the others is just one more of them.
            let (end, apart) =
                if span.current == Some(span.end) { (span.end + 1, None) } else { (span.end, span.current) };
            let from = match held.filter(|held| held.start == span.start && held.end <= end) {
                Some(held) => held.end,
                None => {
                    state = self.0.create_accumulator()?;
                    span.start
                }
            };
            state.update_batch(&part(from, end))?;
            apart.map(|row| state.update_batch(&part(row, row + 1))).transpose()?;
            held = apart.is_none().then_some(span.start..end);
            results.push(state.evaluate()?);
        }
        if results.is_empty() {
            Ok(new_empty_array(self.0.field().data_type()))
        } else {
            ScalarValue::iter_to_array(results)
        }
    }
}
