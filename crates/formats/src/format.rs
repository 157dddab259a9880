//! From a table's declaration to the code that reads and writes its files.

use std::collections::BTreeMap;
use std::io::Write;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use lakemill_types::{Column, Zone, arrow_schema, did_you_mean};
use parquet::basic::Compression;
use serde::{Deserialize, Serialize};

use crate::columnar::{Matching, Wanted};
use crate::lines::{Csv, Delimited, Json, Lines, Pattern, Syntax};
use crate::parquet_writer::ParquetWriter;
use crate::properties::Properties;
use crate::{Encoder, Error, PlainCsv, Result, Split, orc, parquet_reader};

/// It is serialized as its declaration.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Declaration", into = "Declaration")]
pub struct Format(Kind, Declaration);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Declaration {
    Hive { serde: Option<String>, stored_as: String, properties: BTreeMap<String, String>, gzip: bool },
    Csv(PlainCsv),
}

impl From<Format> for Declaration {
    fn from(format: Format) -> Self {
        format.1
    }
}

impl TryFrom<Declaration> for Format {
    type Error = Error;

    fn try_from(declaration: Declaration) -> Result<Self> {
        match declaration {
            Declaration::Hive { serde, stored_as, properties, gzip } => {
                Self::resolve(serde.as_deref(), &stored_as, &properties)
                    .map(|format| if gzip { format.with_gzip() } else { format })
            }
            Declaration::Csv(csv) => Ok(csv.into()),
        }
    }
}

#[derive(Clone, Debug)]
enum Kind {
    Lines(Box<Lines>),
    Orc(Matching, orc::Codec),
    Parquet(Matching, Compression),
    Csv(PlainCsv),
}

impl From<PlainCsv> for Format {
    fn from(csv: PlainCsv) -> Self {
        Self(Kind::Csv(csv.clone()), Declaration::Csv(csv))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Serde {
    Simple,
    MultiDelimit,
    Csv,
    Json,
    Regex,
    Orc,
    Parquet,
}

const SERDES: &[(&str, Serde)] = &[
    ("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe", Serde::Simple),
    ("org.apache.hadoop.hive.serde2.MultiDelimitSerDe", Serde::MultiDelimit),
    ("org.apache.hadoop.hive.contrib.serde2.MultiDelimitSerDe", Serde::MultiDelimit),
    ("org.apache.hadoop.hive.serde2.OpenCSVSerde", Serde::Csv),
    ("org.apache.hadoop.hive.serde2.JsonSerDe", Serde::Json),
    ("org.apache.hive.hcatalog.data.JsonSerDe", Serde::Json),
    ("org.openx.data.jsonserde.JsonSerDe", Serde::Json),
    ("org.apache.hadoop.hive.serde2.RegexSerDe", Serde::Regex),
    ("org.apache.hadoop.hive.contrib.serde2.RegexSerDe", Serde::Regex),
    ("org.apache.hadoop.hive.ql.io.orc.OrcSerde", Serde::Orc),
    ("org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe", Serde::Parquet),
    ("parquet.hive.serde.ParquetHiveSerDe", Serde::Parquet),
];

/// What may follow `STORED AS` or `INPUTFORMAT`, and the SerDe that it implies.
const FILE_FORMATS: &[(&str, Serde)] = &[
    ("TEXTFILE", Serde::Simple),
    ("JSONFILE", Serde::Json),
    ("ORC", Serde::Orc),
    ("ORCFILE", Serde::Orc),
    ("PARQUET", Serde::Parquet),
    ("PARQUETFILE", Serde::Parquet),
    ("org.apache.hadoop.mapred.TextInputFormat", Serde::Simple),
    ("org.apache.hadoop.mapreduce.lib.input.TextInputFormat", Serde::Simple),
    ("com.hadoop.mapred.DeprecatedLzoTextInputFormat", Serde::Simple),
    ("com.hadoop.mapreduce.LzoTextInputFormat", Serde::Simple),
    ("org.apache.hadoop.hive.ql.io.orc.OrcInputFormat", Serde::Orc),
    ("org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat", Serde::Parquet),
    ("parquet.hive.DeprecatedParquetInputFormat", Serde::Parquet),
];

impl Serde {
    fn named(name: &str, what: &str, known: &[(&str, Self)]) -> Result<Self> {
        let found = known.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        found.map(|(_, serde)| *serde).ok_or_else(|| {
            let hint = did_you_mean(name, known.iter().map(|(known, _)| known).filter(|known| same_class(known, name)));
            Error::Declaration(format!("the {what} {name} is not supported{hint}"))
        })
    }

    fn is_columnar(self) -> bool {
        matches!(self, Self::Orc | Self::Parquet)
    }
}

/// Class names share long packages, so only their last parts tell a typo from another class.
fn same_class(known: &str, name: &str) -> bool {
    !did_you_mean(name.rsplit('.').next().unwrap_or(name), known.rsplit('.').next()).is_empty()
}

impl Format {
    /// `serde` is a class name. `stored_as` is a word such as `TEXTFILE`, or an input format's class name.
    /// `properties` holds the SerDe's and the table's, with `ROW FORMAT DELIMITED` as `field.delim` and its kin.
    pub fn resolve(serde: Option<&str>, stored_as: &str, properties: &BTreeMap<String, String>) -> Result<Self> {
        let declaration = Declaration::Hive {
            serde: serde.map(str::to_owned),
            stored_as: stored_as.to_owned(),
            properties: properties.clone(),
            gzip: false,
        };
        let implied = Serde::named(stored_as, "file format", FILE_FORMATS)?;
        let name = serde.unwrap_or_default();
        let serde = match serde.map(|name| Serde::named(name, "SerDe", SERDES)).transpose()? {
            None | Some(Serde::Simple) => implied,
            Some(serde) if serde == implied || !(serde.is_columnar() || implied.is_columnar()) => serde,
            Some(_) => return Err(Error::Declaration(format!("the SerDe {name} cannot be stored as {stored_as}"))),
        };
        let properties = Properties(properties);
        let lines = |syntax| Lines::new(syntax, properties).map(|lines| Kind::Lines(Box::new(lines)));
        let matching = |key| if properties.flag(key) { Matching::ByPosition } else { Matching::ByName };
        let kind = match serde {
            Serde::Simple => lines(Syntax::Delimited(Delimited::new(properties)?))?,
            Serde::MultiDelimit => lines(Syntax::Delimited(Delimited::with_long_field_separator(properties)?))?,
            Serde::Csv => lines(Syntax::Csv(Csv::new(properties)?))?,
            Serde::Json => lines(Syntax::Json(Json::new(properties)?))?,
            Serde::Regex => lines(Syntax::Pattern(Pattern::new(properties)?))?,
            Serde::Orc => {
                Kind::Orc(matching("orc.force.positional.evolution"), properties.choice("orc.compress", orc::CODECS)?)
            }
            Serde::Parquet => {
                let codecs = [
                    ("SNAPPY", Compression::SNAPPY),
                    ("UNCOMPRESSED", Compression::UNCOMPRESSED),
                    ("NONE", Compression::UNCOMPRESSED),
                    ("GZIP", Compression::GZIP(Default::default())),
                    ("ZSTD", Compression::ZSTD(Default::default())),
                    ("LZ4", Compression::LZ4),
                    // A codec changes no row, and few readers have this one.
                    ("LZO", Compression::SNAPPY),
                ];
                Kind::Parquet(
                    matching("parquet.column.index.access"),
                    properties.choice("parquet.compression", &codecs)?,
                )
            }
        };
        Ok(Self(kind, declaration))
    }

    /// For messages.
    pub fn name(&self) -> &'static str {
        match &self.0 {
            Kind::Lines(lines) => lines.syntax.name(),
            Kind::Csv(_) => "CSV",
            Kind::Orc(..) => "ORC",
            Kind::Parquet(..) => "Parquet",
        }
    }

    pub fn is_columnar(&self) -> bool {
        matches!(self.0, Kind::Orc(..) | Kind::Parquet(..))
    }

    /// Whether Hive makes every column a STRING, whatever its declared type.
    pub fn reads_only_strings(&self) -> bool {
        matches!(&self.0, Kind::Lines(lines) if matches!(lines.syntax, Syntax::Csv(_)))
    }

    /// The end of a new file's name, with its dot. As in Hive, plain text has none.
    pub fn extension(&self) -> &'static str {
        match &self.0 {
            Kind::Lines(lines) if lines.gzip => ".gz",
            Kind::Lines(_) => "",
            Kind::Csv(_) => ".csv",
            Kind::Orc(..) => ".orc",
            Kind::Parquet(..) => ".parquet",
        }
    }

    /// Compresses new files of lines. ORC and Parquet keep their own compression.
    pub fn with_gzip(mut self) -> Self {
        if let Self(Kind::Lines(lines), Declaration::Hive { gzip, .. }) = &mut self {
            (lines.gzip, *gzip) = (true, true);
        }
        self
    }

    /// Whether several splits share the work. If not, the split that starts at 0 reads the whole file.
    pub fn splittable(&self, file_name: &str) -> bool {
        match &self.0 {
            Kind::Lines(lines) => lines.splittable(file_name),
            Kind::Csv(_) => false,
            Kind::Orc(..) | Kind::Parquet(..) => true,
        }
    }

    /// The split's rows, in file order and bounded memory. `projection` holds positions in `columns`,
    /// and the batches have exactly the [`arrow_schema`] of those columns.
    pub fn read(
        &self,
        split: Split,
        columns: &[Column],
        projection: &[usize],
        zone: Zone,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        if split.size == 0 || split.range.is_empty() {
            return stream::empty().boxed();
        }
        let (file, format, wanted) = (split.label.clone(), self.name(), Wanted::new(columns, projection, zone));
        let batches = match &self.0 {
            Kind::Lines(lines) => lines.clone().read(split, wanted).try_flatten_stream().boxed(),
            Kind::Csv(csv) => csv.clone().read(split, wanted).boxed(),
            Kind::Orc(matching, _) => orc::read(split, wanted, *matching).try_flatten_stream().boxed(),
            Kind::Parquet(matching, _) => parquet_reader::read(split, wanted, *matching).try_flatten_stream().boxed(),
        };
        // The decoders of ORC and Parquet panic on some damaged files.
        let batches = std::panic::AssertUnwindSafe(batches).catch_unwind();
        let batches = batches.map(|batch| batch.unwrap_or_else(|_| Err("it is damaged".into())));
        batches.map_err(move |cause| Error::Read { file: file.clone(), format, cause }).boxed()
    }

    pub fn encoder(&self, sink: Box<dyn Write + Send>, columns: &[Column], zone: Zone) -> Result<Box<dyn Encoder>> {
        Ok(match &self.0 {
            Kind::Lines(lines) => Box::new(lines.encoder(sink, columns, zone)?),
            Kind::Csv(csv) => Box::new(csv.encoder(sink, columns, zone)?),
            Kind::Orc(_, codec) => Box::new(orc::Writer::new(sink, columns, *codec, zone)?),
            Kind::Parquet(_, codec) => Box::new(ParquetWriter::portable(sink, arrow_schema(columns), *codec)?),
        })
    }
}
