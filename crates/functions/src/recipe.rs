//! Functions in a form that another process can take. A kernel is a closure, so what travels is the call that made
//! it, with its arguments reduced to their types and constant values. The other side makes that call again.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use datafusion::common::Column;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, lit};
use datafusion_proto::bytes::Serializeable;
use datafusion_spark::function::{hash, string, url};
use lakemill_types::{SqlType, Zone};
use serde::{Deserialize, Serialize};

use crate::arithmetic::Arithmetic;
use crate::kernel::Kernel;
use crate::{Context, Kind, Result, Typed, constant, fail};

/// Each way into this crate by which kernels are made.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Maker {
    /// With DISTINCT or IGNORE NULLS, or without.
    Function(Kind, String, bool),
    Arithmetic(Arithmetic),
    Cast(SqlType),
    Extract(String),
    Field(String),
    Index,
    Interval(String),
    OnlyItem,
    Opaque,
    ParseJson(Vec<String>),
}

pub(crate) struct Recipe {
    maker: Maker,
    /// Each with its value, unless that depends on rows.
    args: Vec<(SqlType, Option<Expr>)>,
    context: Option<Context>,
}

/// The call that made a kernel, and how many it had made before.
pub(crate) type Origin = (Arc<Recipe>, usize);

thread_local! {
    /// The calls that are under way, outermost first.
    static MAKING: RefCell<Vec<Origin>> = const { RefCell::new(Vec::new()) };
    /// While a call is being made again, the kernels that it makes itself.
    static MADE: RefCell<Option<Vec<Arc<ScalarUDF>>>> = const { RefCell::new(None) };
}

/// Until it is dropped, new kernels are put down to this call.
pub(crate) struct Making(());

impl Making {
    pub fn begin<'a>(maker: Maker, args: impl IntoIterator<Item = &'a Typed>, cx: Option<&Context>) -> Self {
        let shape = |arg: &Typed| (arg.sql_type.clone(), (!arg.expr.any_column_refs()).then(|| arg.expr.clone()));
        let recipe = Recipe { maker, args: args.into_iter().map(shape).collect(), context: cx.cloned() };
        MAKING.with_borrow_mut(|calls| calls.push((Arc::new(recipe), 0)));
        Self(())
    }
}

impl Drop for Making {
    fn drop(&mut self) {
        MAKING.with_borrow_mut(Vec::pop);
    }
}

pub(crate) fn register(mut kernel: Kernel) -> Arc<ScalarUDF> {
    let depth = MAKING.with_borrow_mut(|calls| {
        kernel.origin = calls.last().cloned();
        calls.last_mut().into_iter().for_each(|(_, count)| *count += 1);
        calls.len()
    });
    let function = Arc::new(ScalarUDF::from(kernel));
    MADE.with_borrow_mut(|made| {
        made.iter_mut().filter(|_| depth == 1).for_each(|made| made.push(Arc::clone(&function)))
    });
    function
}

/// The functions of libraries that plans may hold.
static LIBRARY: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
    let spark = [
        url::url_encode(),
        url::url_decode(),
        string::soundex(),
        string::format_string(),
        hash::sha1(),
        hash::sha2(),
        hash::crc32(),
    ];
    spark.into_iter().chain(SessionStateDefaults::default_scalar_functions()).collect()
});

#[derive(Serialize, Deserialize)]
enum Portable {
    Library(usize),
    Made { maker: Maker, args: Vec<(SqlType, Value)>, context: Option<(Zone, i64, String, String)>, number: usize },
}

#[derive(Serialize, Deserialize)]
enum Value {
    Varying,
    Literal(Vec<u8>),
    /// Builders tell these from literals.
    Constant(Vec<u8>),
}

fn external(error: serde_json::Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

/// Fails, naming the function, unless [`decode`] is sure to give it back.
pub fn encode(function: &ScalarUDF) -> Result<Vec<u8>> {
    let value = |(sql_type, expr): &(SqlType, Option<Expr>)| {
        let known = expr.clone().and_then(|expr| constant(&Typed::new(expr, sql_type.clone())).ok()?);
        let value = match (expr, known.map(|value| lit(value).to_bytes()).transpose()?) {
            (Some(Expr::Literal(..)), Some(bytes)) => Value::Literal(bytes.into()),
            (_, bytes) => bytes.map_or(Value::Varying, |bytes| Value::Constant(bytes.into())),
        };
        Ok((sql_type.clone(), value))
    };
    let portable = match function.inner().downcast_ref::<Kernel>().and_then(|kernel| kernel.origin.as_ref()) {
        Some((recipe, number)) => Some(Portable::Made {
            maker: recipe.maker.clone(),
            args: recipe.args.iter().map(value).collect::<Result<_>>()?,
            context: recipe.context.clone().map(|cx| (cx.zone, cx.now, cx.database, cx.user)),
            number: *number,
        }),
        None => LIBRARY.iter().position(|known| **known == *function).map(Portable::Library),
    };
    match portable.map(|portable| serde_json::to_vec(&portable)).transpose().map_err(external)? {
        Some(bytes) if decode(&bytes).is_ok_and(|again| *again == *function) => Ok(bytes),
        _ => fail!("{}() runs only on the server", function.name().split(['<', '[']).next().unwrap_or_default()),
    }
}

pub fn decode(bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
    let found = match serde_json::from_slice(bytes).map_err(external)? {
        Portable::Library(number) => LIBRARY.get(number).cloned(),
        Portable::Made { maker, args, context, number } => {
            let arg = |(at, (sql_type, value)): (usize, (SqlType, Value))| {
                let expr = match value {
                    Value::Varying => Expr::Column(Column::new_unqualified(at.to_string())),
                    Value::Literal(bytes) => Expr::from_bytes(&bytes)?,
                    Value::Constant(bytes) => {
                        datafusion::logical_expr::cast(Expr::from_bytes(&bytes)?, sql_type.arrow())
                    }
                };
                Ok(Typed::new(expr, sql_type))
            };
            let args = args.into_iter().enumerate().map(arg).collect::<Result<_>>()?;
            let (zone, now, database, user) = context.unwrap_or((Zone::UTC, 0, String::new(), String::new()));
            MADE.set(Some(Vec::new()));
            let outcome = maker.call(args, &Context { zone, now, database, user, has_read_clock: Arc::default() });
            let made = MADE.take().unwrap_or_default();
            outcome.map(|()| made.get(number).cloned())?
        }
    };
    found.map_or_else(|| fail!("a function of the plan is unknown here"), Ok)
}

/// An aggregate that DataFusion does not have.
pub fn own_aggregate(name: &str) -> Option<AggregateUDF> {
    Some(crate::collect_set::collect_set()).filter(|own| own.name() == name)
}

impl Maker {
    fn call(self, args: Vec<Typed>, cx: &Context) -> Result<()> {
        let arg = |at: usize| args.get(at).cloned().unwrap_or_else(crate::literal_null);
        match self {
            Self::Function(Kind::Generator, name, _) => return crate::generator(&name, args, cx).map(drop),
            Self::Function(Kind::Scalar, name, _) => crate::scalar(&name, args, cx),
            Self::Function(Kind::Aggregate, name, distinct) => crate::aggregate(&name, args, distinct, cx),
            Self::Function(Kind::Window, name, ignore_nulls) => crate::window(&name, args, ignore_nulls, cx),
            Self::Arithmetic(operation) => crate::arithmetic::arithmetic(operation, arg(0), arg(1), cx),
            Self::Cast(to) => crate::cast(arg(0), &to, cx),
            Self::Extract(unit) => crate::extract(&unit, arg(0), cx),
            Self::Field(name) => crate::field(arg(0), &name),
            Self::Index => crate::index(arg(0), arg(1), cx),
            Self::Interval(unit) => crate::interval(arg(0), &unit, cx),
            Self::OnlyItem => crate::only_item(arg(0), cx),
            Self::Opaque => Ok(crate::opaque(arg(0))),
            Self::ParseJson(paths) => Ok(crate::json::parse_all(arg(0), &paths)),
        }
        .map(drop)
    }
}
