//! What a user can say about a file.

use std::path::Path;

use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use lakemill_types::SqlType;

use crate::{Result, fail};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Reading the file")]
pub struct Options {
    /// The file's format, if its name does not tell
    #[arg(long)]
    pub format: Option<FileFormat>,
    /// The sheet of a workbook
    #[arg(long)]
    pub sheet: Option<String>,
    /// The encoding of a text file that is not UTF-8, such as gbk or gb18030
    #[arg(long, value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// The character between fields, or `tab`
    #[arg(long, value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// The line that has the columns' names; 0 if none has
    #[arg(long, value_name = "LINE")]
    pub header_row: Option<u64>,
    /// The first line of data
    #[arg(long, value_name = "LINE")]
    pub first_row: Option<u64>,
    /// The last line of data
    #[arg(long, value_name = "LINE")]
    pub last_row: Option<u64>,
    /// How to read a date such as 01/02/2024
    #[arg(long)]
    pub date_order: Option<DateOrder>,
    /// The mark before a number's fraction: . or ,
    #[arg(long, value_name = "MARK", value_parser = decimal_mark)]
    pub decimal_mark: Option<u8>,
    /// A text that stands for NULL, as an empty field does
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    pub nulls: Vec<String>,
    /// A column's type, in place of the one that its values suggest
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_type)]
    pub types: Vec<(String, SqlType)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum FileFormat {
    Csv,
    Tsv,
    Excel,
    /// One JSON object on each line
    Json,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
}

impl FileFormat {
    pub(crate) fn of(path: &Path, options: &Options) -> Result<Self> {
        let name = path.to_string_lossy().to_lowercase();
        let format = match (options.format, name.trim_end_matches(".gz").rsplit('.').next().unwrap_or_default()) {
            (Some(format), _) => format,
            (_, "csv" | "txt" | "tbl" | "psv") => Self::Csv,
            (_, "tsv" | "tab") => Self::Tsv,
            (_, "xlsx" | "xlsm" | "xlsb" | "xls" | "ods") => Self::Excel,
            (_, "json" | "jsonl" | "ndjson") => Self::Json,
            (_, "parquet" | "pq") => Self::Parquet,
            _ => fail!("the file's name does not tell its format; give --format"),
        };
        let (is_text, has_header) =
            (!matches!(format, Self::Excel | Self::Parquet), !matches!(format, Self::Json | Self::Parquet));
        let spellings = options.date_order.is_some() || options.decimal_mark.is_some() || !options.nulls.is_empty();
        let misplaced = [
            ("--sheet", options.sheet.is_some() && format != Self::Excel),
            ("--encoding", options.encoding.is_some() && !is_text),
            ("--delimiter", options.delimiter.is_some() && !(is_text && has_header)),
            ("--header-row", options.header_row.is_some() && !has_header),
            ("--first-row or --last-row", options.first_row.or(options.last_row).is_some() && format == Self::Parquet),
            ("--date-order, --decimal-mark or --null", spellings && format == Self::Parquet),
        ];
        match misplaced.iter().find(|(_, is_misplaced)| *is_misplaced) {
            Some((option, _)) => fail!("{option} does not apply to a file in {format:?} format"),
            None => Ok(format),
        }
    }
}

fn encoding(name: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or_else(|| "unknown encoding; try utf-8, gb18030, big5, shift_jis, utf-16le or latin1".to_owned())
}

fn delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"\\001" => Ok(1),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("write one ASCII character, or `tab`".to_owned()),
    }
}

fn decimal_mark(text: &str) -> Result<u8, String> {
    if let [mark @ (b'.' | b',')] = text.as_bytes() { Ok(*mark) } else { Err("write . or ,".to_owned()) }
}

fn column_type(text: &str) -> Result<(String, SqlType), String> {
    let (name, sql_type) = text.rsplit_once('=').ok_or("write COLUMN=TYPE")?;
    Ok((name.to_owned(), lakemill_syntax::parse_type(sql_type).map_err(|error| error.message)?))
}
