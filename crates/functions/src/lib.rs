//! Hive's semantics as one layer: its functions, operators and coercions.
//!
//! Everything here takes typed DataFusion expressions and returns one whose casts are all explicit,
//! so DataFusion's own coercion rules never decide a result.

mod aggregate;
mod arithmetic;
mod array;
mod call;
mod catalogue;
mod codec;
mod coerce;
mod collect_set;
mod conditional;
mod date;
mod decimal;
mod feature;
mod generator;
mod hash;
mod interval;
mod json;
mod kernel;
mod lists;
mod literal;
mod map;
mod math;
mod operator;
mod pattern;
mod recipe;
mod rows;
mod structure;
mod text;
mod time;
mod typed;
mod url;
mod window;

pub use array::{index, only_item};
pub use catalogue::{Kind, aggregate, generator, kind, names, scalar, usage, window};
pub use coerce::{cast, common_type, comparable, condition};
pub use conditional::case;
pub use date::extract;
pub use feature::aggregates::{aggregate_of_list, filtered, is_window_list, needs_window};
pub use generator::Generated;
pub use interval::interval;
pub use json::share_json_parses;
pub use kernel::opaque;
pub use literal::{constant, literal_bool, literal_null, literal_number, literal_text};
pub use operator::{between, binary, in_list, like, unary};
pub use recipe::{decode, encode, own_aggregate};
pub use structure::field;
pub use typed::{Context, Typed};

type Result<T> = datafusion::error::Result<T>;

/// Returns an error that the user can mend.
macro_rules! fail {
    ($($message:tt)*) => {
        return Err(datafusion::error::DataFusionError::Plan(format!($($message)*)))
    };
}
use fail;
