//! A closure over arrays, as a DataFusion function.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Datum, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature, TypeSignature, Volatility, lit,
};
use lakemill_types::SqlType;

use crate::recipe::{Maker, Making};
use crate::{Result, Typed};

/// A function's arguments for one batch. A constant is an array of one value.
pub(crate) struct Args {
    pub arrays: Vec<ArrayRef>,
    pub rows: usize,
    pub result: DataType,
}

/// An argument as Arrow's binary kernels take it.
pub(crate) struct Operand<'a>(&'a dyn Array, bool);

impl Datum for Operand<'_> {
    fn get(&self) -> (&dyn Array, bool) {
        (self.0, self.1)
    }
}

impl Args {
    pub fn is_constant(&self, index: usize) -> bool {
        self.arrays[index].len() != self.rows
    }

    /// Where an argument holds a row's value.
    pub fn place(&self, index: usize, row: usize) -> usize {
        if self.is_constant(index) { 0 } else { row }
    }

    pub fn operand(&self, index: usize) -> Operand<'_> {
        Operand(&self.arrays[index], self.is_constant(index))
    }

    /// With a value for each row.
    pub fn full(&self, index: usize) -> Result<ArrayRef> {
        match self.is_constant(index) {
            true => Ok(take(&self.arrays[index], &UInt32Array::from_value(0, self.rows), None)?),
            false => Ok(Arc::clone(&self.arrays[index])),
        }
    }

    /// The rows in which any argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        let with_nulls =
            self.arrays.iter().filter_map(|array| array.logical_nulls()).filter(|nulls| nulls.null_count() > 0);
        with_nulls.fold(None, |all, own| match own.len() == self.rows {
            true => NullBuffer::union(all.as_ref(), Some(&own)),
            false => Some(NullBuffer::new_null(self.rows)),
        })
    }
}

type Run = dyn Fn(&Args) -> Result<ArrayRef> + Send + Sync;

pub(crate) struct Kernel {
    /// Two kernels of one name and type must compute the same, so it holds whatever the closure captures.
    name: String,
    result: SqlType,
    parameters: Vec<DataType>,
    signature: Signature,
    run: Box<Run>,
    pub origin: Option<crate::recipe::Origin>,
}

impl Kernel {
    pub fn new(
        name: impl Into<String>,
        result: SqlType,
        run: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let signature =
            Signature::one_of(vec![TypeSignature::VariadicAny, TypeSignature::Nullary], Volatility::Immutable);
        Self { name: name.into(), result, parameters: Vec::new(), signature, run: Box::new(run), origin: None }
    }

    pub fn volatile(mut self) -> Self {
        self.signature.volatility = Volatility::Volatile;
        self
    }

    /// A call on constants is worked out at once, unless it fails: its branch may never be taken.
    pub fn call(mut self, args: impl IntoIterator<Item = Typed>) -> Typed {
        let (args, parameters): (Vec<_>, _) = args.into_iter().map(|arg| (arg.expr, arg.sql_type.arrow())).unzip();
        let sql_type = self.result.clone();
        self.parameters = parameters;
        let constants =
            args.iter().map(|arg| arg.as_literal().cloned().map(ColumnarValue::Scalar)).collect::<Option<Vec<_>>>();
        match constants
            .filter(|_| self.signature.volatility != Volatility::Volatile)
            .map(|constants| self.evaluate(constants, 1))
        {
            Some(Ok(ColumnarValue::Scalar(value))) => Typed::new(lit(value), sql_type),
            _ => Typed::new(crate::recipe::register(self).call(args), sql_type),
        }
    }

    fn evaluate(&self, args: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        let varies = self.signature.volatility == Volatility::Volatile
            || args.iter().any(|arg| matches!(arg, ColumnarValue::Array(_)));
        let as_declared = |(arg, declared): (ColumnarValue, &DataType)| match arg.into_array(1)? {
            array if array.data_type() == declared => Ok(array),
            // The optimizer tries predicates on an untyped NULL.
            array => Ok(cast(&array, declared)?),
        };
        let arrays = args.into_iter().zip(&self.parameters).map(as_declared).collect::<Result<_>>()?;
        let result = (self.run)(&Args { arrays, rows: if varies { rows } else { 1 }, result: self.result.arrow() })?;
        Ok(if varies {
            ColumnarValue::Array(result)
        } else {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        })
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.evaluate(call.args, call.number_rows)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.result, &self.parameters) == (&other.name, &other.result, &other.parameters)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, self.result.arrow(), &self.parameters).hash(state);
    }
}

/// Gives the result of one of DataFusion's own functions our Arrow type for `sql_type`.
pub(crate) fn adopt(expr: Expr, sql_type: SqlType) -> Typed {
    Typed::new(datafusion::logical_expr::cast(expr, sql_type.arrow()), sql_type)
}

/// The same value, in a form that the optimizer will not copy or move.
pub fn opaque(value: Typed) -> Typed {
    let _making = Making::begin(Maker::Opaque, [&value], None);
    Kernel::new("opaque", value.sql_type.clone(), |args| args.full(0)).volatile().call([value])
}
