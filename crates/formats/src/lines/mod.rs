//! The formats with a row on each line.
//!
//! Reading goes from a split to blocks of whole lines, and from each line, by its syntax, into
//! column builders. Strings stay where they are in the block.

mod blocks;
mod builder;
mod charset;
mod csv;
mod delimited;
mod inflate;
mod json;
mod lzop;
mod pattern;
mod reader;
mod scalars;
mod writer;

use self::charset::Charset;
pub(crate) use self::csv::Csv;
pub(crate) use self::delimited::Delimited;
pub(crate) use self::json::Json;
pub(crate) use self::pattern::Pattern;
use crate::Result;
use crate::properties::Properties;

#[derive(Clone, Debug)]
pub(crate) struct Lines {
    pub syntax: Syntax,
    /// Of new files. Each file that is read has its own compression.
    pub gzip: bool,
    charset: Charset,
    header_lines: usize,
    footer_lines: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Syntax {
    Delimited(Delimited),
    Csv(Csv),
    Json(Json),
    Pattern(Pattern),
}

/// Appends one row's value of a column to a line, or says why it cannot.
type PrintField<'a> = Box<dyn Fn(usize, &mut String) -> Result<(), &'static str> + 'a>;

/// The most header or footer lines.
const MOST_SKIPPED: usize = 1 << 20;

impl Lines {
    pub fn new(syntax: Syntax, properties: Properties) -> Result<Self> {
        for key in ["line.delim", "textinputformat.record.delimiter"] {
            if !matches!(properties.text(key), None | Some("\n" | "\r\n" | "10")) {
                return Err(properties.refusal(key, "lines end in '\\n'"));
            }
        }
        properties.without("timestamp.formats", "declare the column as STRING and convert it in the query")?;
        let skipped = |key| match properties.count(key)? {
            count @ ..=MOST_SKIPPED => Ok(count),
            _ => Err(properties.refusal(key, &format!("the most is {MOST_SKIPPED}"))),
        };
        Ok(Self {
            syntax,
            gzip: false,
            charset: Charset::new(properties)?,
            header_lines: skipped("skip.header.line.count")?,
            footer_lines: skipped("skip.footer.line.count")?,
        })
    }

    pub fn splittable(&self, file_name: &str) -> bool {
        self.footer_lines == 0 && inflate::for_file(file_name).is_none()
    }
}

impl Syntax {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Delimited(_) => "delimited text",
            Self::Csv(_) => "CSV",
            Self::Json(_) => "JSON",
            Self::Pattern(_) => "regex text",
        }
    }
}

const LINE_BREAK_REFUSAL: &str =
    "a value holds a line break, which would split its row; declare ESCAPED BY, or use ORC or Parquet";

fn has_line_break(text: &str) -> bool {
    memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some()
}
