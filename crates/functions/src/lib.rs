//! Hive's semantics as one layer: its functions, operators and coercions.
//!
//! Everything here takes typed DataFusion expressions and returns one whose casts are all explicit,
//! so DataFusion's own coercion rules never decide a result.

mod typed;

pub use typed::{Context, Typed};
