//! What a user can say about a file.

use std::path::Path;

use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use lakemill_types::SqlType;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Result, fail};

#[derive(Args, Clone, Debug, Default, Deserialize, Serialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[command(next_help_heading = "Reading the file")]
pub struct Options {
    /// The file's format, if its name does not tell
    #[arg(long)]
    #[param(inline)]
    pub format: Option<FileFormat>,
    /// The sheet of a workbook
    #[arg(long)]
    pub sheet: Option<String>,
    /// The encoding of a text file that is not UTF-8, such as gbk or gb18030
    #[arg(long)]
    #[param(value_type = Option<String>)]
    pub encoding: Option<Charset>,
    /// The character between fields, or `tab`
    #[arg(long)]
    #[param(value_type = Option<String>)]
    pub delimiter: Option<Delimiter>,
    /// Whether quotes enclose values, as in CSV, or are only text, as in a database's dump
    #[arg(long, value_name = "BOOL")]
    pub quotes: Option<bool>,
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
    #[param(inline)]
    pub date_order: Option<DateOrder>,
    /// The mark before a number's fraction: . or ,
    #[arg(long, value_name = "MARK")]
    #[param(value_type = Option<String>)]
    pub decimal_mark: Option<DecimalMark>,
    /// A text that stands for NULL, as an empty field does
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    #[serde(rename = "null")]
    pub nulls: Vec<String>,
    /// A column's type, in place of the one that its values suggest
    #[arg(long = "type", value_name = "COLUMN=TYPE")]
    #[serde(rename = "type")]
    #[param(value_type = Vec<String>)]
    pub types: Vec<ColumnType>,
    /// Another name for a column; --type goes by the new one
    #[arg(long = "rename", value_name = "COLUMN=NAME")]
    #[serde(rename = "rename")]
    #[param(value_type = Vec<String>)]
    pub renames: Vec<Rename>,
    /// Leave out up to this many rows that do not fit, and list them
    #[arg(long, value_name = "ROWS")]
    #[param(maximum = 65535)]
    pub max_bad_rows: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    Csv,
    Tsv,
    Excel,
    /// JSON objects, on lines of their own or in an array
    Json,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
}

impl Options {
    pub(crate) fn mark(&self) -> Option<u8> {
        self.decimal_mark.as_ref().map(|given| given.0)
    }
}

impl FileFormat {
    pub(crate) fn of(path: &Path, options: &Options) -> Result<Self> {
        let name = path.to_string_lossy().to_lowercase();
        let format = match (options.format, name.trim_end_matches(".gz").rsplit('.').next().unwrap_or_default()) {
            _ if path.is_dir() => {
                fail!("this is a folder; import its files one by one, or make an external table of it")
            }
            (_, "zip" | "zst" | "bz2" | "xz" | "7z" | "rar" | "tar" | "tgz") => {
                fail!("only gzip is unpacked; unpack this first")
            }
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
            ("--quotes", options.quotes.is_some() && !(is_text && has_header)),
            ("--header-row", options.header_row.is_some() && !has_header),
            ("--first-row or --last-row", options.first_row.or(options.last_row).is_some() && format == Self::Parquet),
            ("--date-order, --decimal-mark or --null", spellings && format == Self::Parquet),
            ("--max-bad-rows", options.max_bad_rows.is_some() && format == Self::Parquet),
        ];
        match misplaced.iter().find(|(_, is_misplaced)| *is_misplaced) {
            Some((option, _)) => fail!("{option} does not apply to a file in {format:?} format"),
            None => Ok(format),
        }
    }
}

/// A value that is written as text, on the command line and in requests alike.
macro_rules! written {
    ($name:ident($inner:ty), $parse:path, $print:expr) => {
        #[derive(Clone, Debug, Deserialize, Serialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name(pub $inner);

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $parse(text).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                $print(value.0).into()
            }
        }
    };
}
written!(Charset(&'static Encoding), encoding, Encoding::name);
written!(Delimiter(u8), delimiter, char::from);
written!(DecimalMark(u8), decimal_mark, char::from);
written!(ColumnType((String, SqlType)), column_type, |(name, sql_type)| format!("{name}={sql_type}"));
written!(Rename((String, String)), rename, |(old, new)| format!("{old}={new}"));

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

fn rename(text: &str) -> Result<(String, String), String> {
    let (old, new) = text.rsplit_once('=').filter(|(_, new)| !new.trim().is_empty()).ok_or("write COLUMN=NAME")?;
    Ok((old.to_owned(), new.trim().to_owned()))
}
