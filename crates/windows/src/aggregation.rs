//! From an aggregate's call to the code that slides it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, downcast_primitive};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use crate::distinct::{Distinct, can_count};
use crate::fold::{Combine, Count, Folding, MAX, MIN, SUM};
use crate::moments::{Spread, Total};
use crate::pick::{Collect, Extreme, Nth};
use crate::recompute::Recompute;
use crate::{FrameFunction, Partial, Sliding, Span};

/// An expression that no optimizer has seen, ready to run.
pub fn physical(expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build());
    let simplified = simplifier.simplify(simplifier.coerce(expr.clone(), schema)?)?;
    create_physical_expr(&simplified, schema, &ExecutionProps::new(), &Default::default())
}

/// For each row, and for the end, how many rows before it are set.
pub(crate) fn counts_before(set: &BooleanBuffer) -> Vec<u32> {
    let counts = set.iter().scan(0, |count, is_set| Some(*count + u32::from(is_set)).inspect(|next| *count = *next));
    std::iter::once(0).chain(counts).collect()
}

pub struct Aggregation {
    sliding: Box<dyn Sliding>,
    args: Vec<Arc<dyn PhysicalExpr>>,
    filter: Option<Arc<dyn PhysicalExpr>>,
    /// A column that the first argument equals, at least where the column has no NULL.
    plain_column: Option<usize>,
    pub result: DataType,
}

impl Aggregation {
    pub fn new(call: &AggregateFunction, schema: &DFSchema) -> Result<Self> {
        let (params, result) = (&call.params, Expr::AggregateFunction(call.clone()).get_type(schema)?);
        let args = params.args.iter().map(|arg| physical(arg, schema)).collect::<Result<Vec<_>>>()?;
        let skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let sliding = match native(call, &params.args[0].get_type(schema)?, &result) {
            Some(sliding) => sliding,
            None => {
                let builder =
                    AggregateExprBuilder::new(Arc::clone(&call.func), args.clone()).schema(Arc::clone(schema.inner()));
                Box::new(Recompute(
                    builder
                        .alias(call.func.name())
                        .with_distinct(params.distinct)
                        .with_ignore_nulls(skips_nulls)
                        .build()?,
                ))
            }
        };
        let conditions = params
            .filter
            .as_deref()
            .cloned()
            .into_iter()
            .chain(skips_nulls.then(|| params.args[0].clone().is_not_null()));
        let filter = conditions.reduce(Expr::and).map(|condition| physical(&condition, schema)).transpose()?;
        Ok(Self { sliding, args, filter, plain_column: plain_column(&params.args[0], schema), result })
    }

    /// A value for each span of `rows`.
    pub fn slide(&self, rows: &RecordBatch, spans: &[Span]) -> Result<ArrayRef> {
        let args = evaluate_all(&self.args, rows)?;
        let Some(kept) = self.kept(rows)? else { return self.sliding.slide(&args, spans) };
        let (before, chosen) = (counts_before(&kept), BooleanArray::new(kept, None));
        let moved = spans.iter().map(|span| Span {
            start: before[span.start as usize],
            end: before[span.end as usize],
            current: span.current.filter(|row| chosen.value(*row as usize)).map(|row| before[row as usize]),
        });
        // A constant default must outlast the filter.
        let is_default = |index| index == 1 && self.sliding.takes_default();
        let args = args
            .iter()
            .enumerate()
            .map(|(index, arg)| Ok(if is_default(index) { Arc::clone(arg) } else { filter(arg, &chosen)? }));
        self.sliding.slide(&args.collect::<Result<Vec<_>>>()?, &moved.collect::<Vec<_>>())
    }

    /// `None` if it needs its rows in order, or all at once.
    pub fn partial(&self) -> Option<Box<dyn Partial>> {
        self.sliding.partial()
    }

    /// Adds some of `rows` to one of its partial results.
    pub fn add_to(&self, partial: &mut dyn Partial, rows: &RecordBatch, range: Range<usize>) -> Result<()> {
        let plain = self.plain_column.map(|column| rows.column(column)).filter(|values| values.null_count() == 0);
        if let (Some(values), None) = (plain, &self.filter) {
            partial.add(values, range);
            return Ok(());
        }
        let part = if range.len() == rows.num_rows() { rows } else { &rows.slice(range.start, range.len()) };
        let values = evaluate(&self.args[0], part)?;
        match self.kept(part)? {
            Some(kept) => kept.set_slices().for_each(|(start, end)| partial.add(&values, start..end)),
            None => partial.add(&values, 0..range.len()),
        }
        Ok(())
    }

    fn kept(&self, rows: &RecordBatch) -> Result<Option<BooleanBuffer>> {
        let Some(condition) = &self.filter else { return Ok(None) };
        let holds = evaluate(condition, rows)?;
        let holds = holds.as_boolean();
        Ok(Some(holds.nulls().map_or_else(|| holds.values().clone(), |known| holds.values() & known.inner())))
    }
}

pub fn evaluate(expr: &Arc<dyn PhysicalExpr>, rows: &RecordBatch) -> Result<ArrayRef> {
    expr.evaluate(rows)?.into_array(rows.num_rows())
}

pub fn evaluate_all<'a>(
    exprs: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>,
    rows: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    exprs.into_iter().map(|expr| evaluate(expr, rows)).collect()
}

fn plain_column(value: &Expr, schema: &DFSchema) -> Option<usize> {
    match value {
        Expr::Column(column) => schema.maybe_index_of_column(column),
        Expr::ScalarFunction(call) if call.name() == "coalesce" => plain_column(&call.args[0], schema)
            .filter(|column| value.get_type(schema).is_ok_and(|own| own == *schema.field(*column).data_type())),
        _ => None,
    }
}

fn native(call: &AggregateFunction, input: &DataType, result: &DataType) -> Option<Box<dyn Sliding>> {
    if let Some(own) = call.func.inner().downcast_ref::<FrameFunction>() {
        return Some(own.measure.sliding());
    }
    let spread = |is_of_sample, is_deviation| Folding::boxed(Spread { is_of_sample, is_deviation }, result);
    macro_rules! extreme {
        ($arrow:ty, $name:expr) => {
            if $name == "min" {
                Folding::boxed(Combine::<$arrow, MIN>::NEW, result)
            } else {
                Folding::boxed(Combine::<$arrow, MAX>::NEW, result)
            }
        };
    }
    Some(match (call.func.name(), input) {
        (name @ ("min" | "max"), DataType::Utf8View | DataType::BinaryView | DataType::Boolean) => {
            Box::new(Extreme { is_least: name == "min" })
        }
        (name @ ("min" | "max"), _) => downcast_primitive! { input => (extreme, name), _ => return None },
        ("count", _) if call.params.distinct && can_count(input) => Box::new(Distinct::default()),
        _ if call.params.distinct => return None,
        ("count", _) => Box::new(Count::default()),
        ("sum", DataType::Int64) => Folding::boxed(Combine::<Int64Type, SUM>::NEW, result),
        ("sum", DataType::Decimal128(..)) => Folding::boxed(Combine::<Decimal128Type, SUM>::NEW, result),
        (name @ ("sum" | "avg"), DataType::Float64) => Folding::boxed(Total { is_mean: name == "avg" }, result),
        ("var", DataType::Float64) => spread(true, false),
        ("var_pop", DataType::Float64) => spread(false, false),
        ("stddev", DataType::Float64) => spread(true, true),
        ("stddev_pop", DataType::Float64) => spread(false, true),
        ("first_value", _) => Box::new(Nth(1)),
        ("last_value", _) => Box::new(Nth(-1)),
        ("array_agg", _) if let DataType::List(item) = result => Box::new(Collect(Arc::clone(item))),
        _ => return None,
    })
}
