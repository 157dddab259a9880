//! How the files of `LOAD DATA INFILE` and `INTO OUTFILE` are spelled.

use lakemill_formats::{Format, PlainCsv};
use lakemill_metastore::Properties;

use crate::error::{Result, fail};
use crate::options::Options;

pub(crate) const FORMAT_OPTIONS: &[&str] = &["format", "delimiter", "header", "null_value", "quote"];

pub(crate) fn format_of_options(options: &Properties) -> Result<Format> {
    let options = Options(options);
    if options.choice("format", &["csv", "parquet"])? == "parquet" {
        return Ok(Format::resolve(
            None,
            "parquet",
            &[("parquet.column.index.access".to_owned(), "true".to_owned())].into(),
        )?);
    }
    let character = |name: &str, default: &str| match options.text(name).unwrap_or(default).as_bytes() {
        [] | [0] if name == "quote" => Ok(None),
        [byte] if !b"\r\n".contains(byte) => Ok(Some(*byte)),
        _ => fail!("the option `{name}` must be one ASCII character"),
    };
    let (delimiter, quote) = (character("delimiter", ",")?.unwrap_or_default(), character("quote", "\"")?);
    if quote == Some(delimiter) {
        fail!("the options `delimiter` and `quote` must differ");
    }
    let null_value = options.text("null_value").unwrap_or("null").to_owned();
    Ok(PlainCsv { delimiter, quote, has_header: options.flag("header", true)?, null_value }.into())
}
