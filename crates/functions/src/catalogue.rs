//! The functions by name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::call::Call;
use crate::recipe::{Maker, Making};
use crate::{Context, Generated, Result, Typed, fail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    Scalar,
    Aggregate,
    Window,
    /// Makes rows or several columns.
    Generator,
}

/// Its names, separated by spaces; its parameters, from which their number is checked; and its builder.
pub(crate) type Function<T = Typed> = (&'static str, &'static str, fn(Call) -> Result<T>);

const SCALARS: &[&[Function]] = &[
    crate::array::FUNCTIONS,
    crate::codec::FUNCTIONS,
    crate::conditional::FUNCTIONS,
    crate::date::FUNCTIONS,
    crate::feature::scalars::FUNCTIONS,
    crate::feature::signatures::FUNCTIONS,
    crate::hash::FUNCTIONS,
    crate::json::FUNCTIONS,
    crate::map::FUNCTIONS,
    crate::math::FUNCTIONS,
    crate::pattern::FUNCTIONS,
    crate::structure::FUNCTIONS,
    crate::text::FUNCTIONS,
    crate::time::FUNCTIONS,
    crate::url::FUNCTIONS,
];

static PARAMETERS: LazyLock<BTreeMap<&str, (Kind, &str)>> = LazyLock::new(|| {
    fn entries<T>(kind: Kind, functions: &[Function<T>]) -> impl Iterator<Item = (&'static str, (Kind, &'static str))> {
        functions
            .iter()
            .flat_map(move |&(names, parameters, _)| names.split(' ').map(move |name| (name, (kind, parameters))))
    }
    let scalars = SCALARS.iter().flat_map(|family| entries(Kind::Scalar, family));
    scalars
        .chain(entries(Kind::Aggregate, crate::aggregate::FUNCTIONS))
        .chain(entries(Kind::Aggregate, crate::feature::aggregates::FUNCTIONS))
        .chain(entries(Kind::Window, crate::window::FUNCTIONS))
        .chain(entries(Kind::Generator, crate::generator::FUNCTIONS))
        .collect()
});

/// In alphabetical order.
pub fn names() -> impl Iterator<Item = &'static str> {
    PARAMETERS.keys().copied()
}

/// Here and below, `name` is in lower case.
pub fn kind(name: &str) -> Option<Kind> {
    PARAMETERS.get(name).map(|(kind, _)| *kind)
}

pub fn usage(name: &str) -> Option<String> {
    PARAMETERS.get(name).map(|(_, parameters)| format!("{name}({parameters})"))
}

fn build<'f, T: 'f>(kind: Kind, functions: impl IntoIterator<Item = &'f Function<T>>, call: Call) -> Result<T> {
    let found = functions.into_iter().find(|(names, ..)| names.split(' ').any(|name| name == call.name));
    let Some((_, parameters, build)) = found else { fail!("unknown function `{}`", call.name) };
    let count = |list: &str| list.split(',').filter(|name| name.contains(char::is_alphabetic)).count();
    let least = count(parameters.split('[').next().unwrap_or_default());
    let most = if parameters.contains("...") { usize::MAX } else { count(parameters) };
    if !(least..=most).contains(&call.args.len()) {
        fail!("{0}() cannot take {1} arguments: write {0}({parameters})", call.name, call.args.len());
    }
    let _making = Making::begin(Maker::Function(kind, call.name.to_owned(), call.modified), &call.args, Some(call.cx));
    build(call)
}

pub fn scalar(name: &str, args: Vec<Typed>, cx: &Context) -> Result<Typed> {
    build(Kind::Scalar, SCALARS.iter().copied().flatten(), Call::new(name, args, cx))
}

/// An expression over aggregate nodes, which can also run over a window. `count(*)` has no arguments.
pub fn aggregate(name: &str, args: Vec<Typed>, distinct: bool, cx: &Context) -> Result<Typed> {
    build(
        Kind::Aggregate,
        crate::aggregate::FUNCTIONS.iter().chain(crate::feature::aggregates::FUNCTIONS),
        Call { modified: distinct, ..Call::new(name, args, cx) },
    )
}

/// An expression over window nodes whose OVER clause is yet to be filled in.
pub fn window(name: &str, args: Vec<Typed>, ignore_nulls: bool, cx: &Context) -> Result<Typed> {
    build(Kind::Window, crate::window::FUNCTIONS, Call { modified: ignore_nulls, ..Call::new(name, args, cx) })
}

pub fn generator(name: &str, args: Vec<Typed>, cx: &Context) -> Result<Generated> {
    build(Kind::Generator, crate::generator::FUNCTIONS, Call::new(name, args, cx))
}
