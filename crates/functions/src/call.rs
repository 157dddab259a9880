//! A call that is being turned into an expression.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::logical_expr::{Expr, ScalarUDF};
use lakemill_types::{SqlType, Zone, can_cast};

use crate::coerce::unify;
use crate::kernel::{Args, Kernel, adopt};
use crate::{Context, Result, Typed, cast, constant, fail};

pub(crate) struct Call<'a> {
    pub name: &'a str,
    pub args: Vec<Typed>,
    pub cx: &'a Context,
    /// DISTINCT of an aggregate, or IGNORE NULLS of a window function.
    pub modified: bool,
}

impl<'a> Call<'a> {
    pub fn new(name: &'a str, args: Vec<Typed>, cx: &'a Context) -> Self {
        Self { name, args, cx, modified: false }
    }

    pub fn zone(&self) -> Zone {
        self.cx.zone
    }

    pub fn type_of(&self, index: usize) -> &SqlType {
        &self.args[index].sql_type
    }

    /// Supplies the argument at `index` if it is missing.
    pub fn or(mut self, index: usize, default: impl Into<Typed>) -> Self {
        if self.args.len() == index {
            self.args.push(default.into());
        }
        self
    }

    pub fn mismatch<T>(&self, index: usize, wanted: &str) -> Result<T> {
        fail!("argument {} of {}() must be {wanted}, not {}", index + 1, self.name, self.type_of(index))
    }

    pub fn with(mut self, index: usize, sql_type: &SqlType) -> Result<Self> {
        if !can_cast(self.type_of(index), sql_type) || self.type_of(index).is_nested() && !sql_type.is_nested() {
            return self.mismatch(index, &sql_type.to_string());
        }
        let converted = cast(self.args.remove(index), sql_type, self.cx)?;
        self.args.insert(index, converted);
        Ok(self)
    }

    /// Casts the leading arguments.
    pub fn taking(self, types: &[SqlType]) -> Result<Self> {
        let count = self.args.len();
        types.iter().take(count).enumerate().try_fold(self, |call, (index, sql_type)| call.with(index, sql_type))
    }

    pub fn all(self, sql_type: &SqlType) -> Result<Self> {
        (0..self.args.len()).try_fold(self, |call, index| call.with(index, sql_type))
    }

    /// Casts all arguments to their common type.
    pub fn unified(mut self) -> Result<(Self, SqlType)> {
        let common;
        (self.args, common) = unify(self.args, &format!("{}()", self.name), self.cx)?;
        Ok((self, common))
    }

    pub fn constant_text(&self, index: usize) -> Result<String> {
        let value = constant(&cast(self.args[index].clone(), &SqlType::String, self.cx)?)?;
        match value.as_ref().and_then(|value| value.try_as_str().flatten()) {
            Some(text) => Ok(text.to_owned()),
            None => fail!("argument {} of {}() must be a constant that is not NULL", index + 1, self.name),
        }
    }

    pub fn constant<T: std::str::FromStr>(&self, index: usize, wanted: &str) -> Result<T> {
        let Ok(value) = self.constant_text(index)?.to_lowercase().parse() else {
            fail!("argument {} of {}() must be {wanted}", index + 1, self.name);
        };
        Ok(value)
    }

    pub fn first(mut self) -> Typed {
        self.args.swap_remove(0)
    }

    pub fn exprs(self) -> Vec<Expr> {
        self.args.into_iter().map(|arg| arg.expr).collect()
    }

    /// `run` may depend on the session's time zone, the types of the arguments and constant arguments.
    pub fn kernel(self, result: SqlType, run: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static) -> Typed {
        Kernel::new(self.name, result, run).call(self.args)
    }

    /// Hands the call to a function of DataFusion's that does as Hive's does.
    pub fn library(self, function: Arc<ScalarUDF>, result: SqlType) -> Typed {
        adopt(function.call(self.exprs()), result)
    }
}
