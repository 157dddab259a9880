//! SQL types, time zones, and values to and from text.
//!
//! Casts, file formats and result output all go through this crate, so they cannot disagree on
//! how a value is spelled.

pub mod calendar;
mod cast;
pub mod date_pattern;
pub mod frame;
mod java_regex;
mod names;
pub mod parse;
pub mod print;
pub mod render;
mod sql_type;
mod text_column;
pub mod views;
pub mod words;
mod write_mode;
mod zone;

pub use cast::{can_cast, cast, rescale};
pub use java_regex::java_regex;
pub use names::{did_you_mean, fold, quote_name, quote_text, same_name};
pub use sql_type::{Column, MAX_PRECISION, SqlType, arrow_schema, check_nulls};
pub use text_column::TextColumn;
pub use write_mode::WriteMode;
pub use zone::Zone;
