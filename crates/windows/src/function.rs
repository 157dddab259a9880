//! The aggregates that only this crate has, as DataFusion functions, so that they work with GROUP BY too.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility};
use lakemill_types::Zone;

use crate::fold::Folding;
use crate::pick::Nth;
use crate::series::{Drawdown, WeightedMean};
use crate::tally::Tally;
use crate::{Report, Sliding, Span, Statistic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    Tally(Statistic, Report, Zone),
    /// 1 is the oldest row and -1 the newest. A second argument is a constant for frames that have no such row.
    Nth(i64),
    /// With the bits of its alpha.
    WeightedMean(u64),
    Drawdown,
}

impl Measure {
    pub fn call(self, args: Vec<Expr>, filter: Option<Expr>) -> AggregateFunction {
        let function = FrameFunction {
            name: format!("{self:?}"),
            measure: self,
            signature: Signature::variadic_any(Volatility::Immutable),
        };
        AggregateFunction::new_udf(
            Arc::new(AggregateUDF::from(function)),
            args,
            false,
            filter.map(Box::new),
            Vec::new(),
            None,
        )
    }

    pub(crate) fn sliding(self) -> Box<dyn Sliding> {
        match self {
            Self::Tally(statistic, report, zone) => Box::new(Tally { statistic, report, zone }),
            Self::Nth(position) => Box::new(Nth(position)),
            Self::WeightedMean(alpha) => {
                Folding::boxed(WeightedMean { decay: 1.0 - f64::from_bits(alpha) }, &DataType::Float64)
            }
            Self::Drawdown => Folding::boxed(Drawdown, &DataType::Float64),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FrameFunction {
    name: String,
    pub measure: Measure,
    signature: Signature,
}

impl AggregateUDFImpl for FrameFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match self.measure {
            Measure::Nth(_) => types[0].clone(),
            Measure::Tally(_, Report::TopShare | Report::Entropy, _) | Measure::WeightedMean(_) | Measure::Drawdown => {
                DataType::Float64
            }
            Measure::Tally(..) => DataType::Utf8View,
        })
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let columns = args.expr_fields.iter().map(|field| vec![new_empty_array(field.data_type())]);
        Ok(Box::new(Gathered { measure: self.measure, columns: columns.collect(), bytes: 0 }))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let list = |(index, field): (usize, &FieldRef)| {
            Arc::new(Field::new_list(
                format!("{}[{index}]", args.name),
                Field::new_list_field(field.data_type().clone(), true),
                true,
            ))
        };
        Ok(args.input_fields.iter().enumerate().map(list).collect())
    }
}

/// Holds its rows, and takes them as one frame.
#[derive(Debug)]
struct Gathered {
    measure: Measure,
    columns: Vec<Vec<ArrayRef>>,
    bytes: usize,
}

impl Gathered {
    fn whole(&mut self) -> Result<Vec<ArrayRef>> {
        for parts in &mut self.columns {
            *parts = vec![concat(&parts.iter().map(|part| &**part).collect::<Vec<_>>())?];
        }
        Ok(self.columns.concat())
    }
}

impl Accumulator for Gathered {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.columns.iter_mut().zip(values).for_each(|(parts, values)| parts.push(Arc::clone(values)));
        self.bytes += values.iter().map(|values| 128 + values.len() * 16).sum::<usize>();
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let gone = values[0].len();
        self.columns = self.whole()?.iter().map(|all| vec![all.slice(gone, all.len() - gone)]).collect();
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let args = self.whole()?;
        ScalarValue::try_from_array(&self.measure.sliding().slide(&args, &[Span::new(0..args[0].len(), None)])?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self.whole()?.into_iter().map(|values| SingleRowListArrayBuilder::new(values).build_list_scalar()).collect())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        (0..states[0].len()).filter(|row| states[0].is_valid(*row)).try_for_each(|row| {
            self.update_batch(&states.iter().map(|lists| lists.as_list::<i32>().value(row)).collect::<Vec<_>>())
        })
    }
}
