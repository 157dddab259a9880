//! One new data file, of a managed table or for a folder.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use lakemill_files::{Location, create_folder_durably, sync_folder};
use lakemill_formats::parquet_writer::ParquetWriter;
use lakemill_formats::{Encoder, Format};
use lakemill_metastore::{DataFile, Origin, TableId};
use lakemill_types::{Column, SqlType, Zone, arrow_schema};
use serde::{Deserialize, Serialize};

use crate::appender::{Appender, CacheShare};
use crate::error::AtPath;
use crate::{FileStatistics, Result, Workplace};

/// Stored after a managed table's columns, and left out of its Delta schema. With its file's
/// `position_base` it gives a row's place in insertion order, and it moves with the row.
pub const POSITION_COLUMN: &str = "_lakemill_position";

/// How rows become files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Layout {
    /// `columns` have their stored names.
    Managed { table: TableId, folder: Location, columns: Vec<Column>, last: Option<LastColumn> },
    /// These files wait for [`crate::Transaction::put_file`]. Each one's path is the whole location where it does.
    Folder { format: Format, columns: Vec<Column>, zone: Zone },
}

/// What rows may bring after their own columns and their partition's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LastColumn {
    /// They are being rewritten, and keep their places.
    Position,
    /// Those for which it is true get files of their own.
    IsProvisional,
}

impl Layout {
    pub fn last_column(&self) -> Option<LastColumn> {
        if let Self::Managed { last, .. } = self { *last } else { None }
    }

    pub fn with_last_column(mut self, wanted: Option<LastColumn>) -> Self {
        if let Self::Managed { last, .. } = &mut self {
            *last = wanted;
        }
        self
    }

    pub fn columns(&self) -> &[Column] {
        let (Self::Managed { columns, .. } | Self::Folder { columns, .. }) = self;
        columns
    }

    pub(crate) fn file_schema(&self) -> SchemaRef {
        let position = matches!(self, Self::Managed { .. }).then(|| Column::new(POSITION_COLUMN, SqlType::BigInt));
        arrow_schema(self.columns().iter().chain(&position))
    }
}

pub(crate) struct OutputFile {
    path: PathBuf,
    encoder: FileEncoder,
    record: DataFile,
}

enum FileEncoder {
    Managed(Box<ParquetWriter<Sink>>),
    Declared(Box<dyn Encoder>),
}

type Sink = BufWriter<Appender>;

/// A name that no other data file has.
pub(crate) fn fresh_name(tag: &str, extension: &str) -> String {
    format!("part-{tag}{}{extension}", uuid::Uuid::now_v7())
}

impl OutputFile {
    pub fn create(
        layout: &Layout,
        (partition, is_provisional): &(String, bool),
        workplace: &Workplace,
        cache: &CacheShare,
    ) -> Result<Self> {
        let sink = |path: &Path| {
            File::create_new(path).at(path).map(|_| Sink::with_capacity(256 << 10, Appender::new(path, cache.clone())))
        };
        let (name, path, encoder) = match layout {
            Layout::Managed { table, folder, .. } => {
                let name = workplace.name_data_file(table, partition)?;
                let folder = folder.on_host().unwrap_or(workplace.folder());
                create_folder_durably(folder).at(folder)?;
                let path = folder.join(&name);
                let writer = ParquetWriter::fast(sink(&path)?, layout.file_schema())?;
                (name, path, FileEncoder::Managed(Box::new(writer)))
            }
            Layout::Folder { format, columns, zone } => {
                let path = workplace.folder().join(fresh_name("", format.extension()));
                let encoder = format.encoder(Box::new(sink(&path)?), columns, *zone)?;
                (Location::local(&path)?.to_string(), path, FileEncoder::Declared(encoder))
            }
        };
        let origin = Origin { is_provisional: *is_provisional, pieces: Vec::new() };
        let record = DataFile { partition: partition.clone(), path: name, origin, ..DataFile::default() };
        Ok(Self { path, encoder, record })
    }

    /// `batch` has the layout's file schema, and at least one row.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match &mut self.encoder {
            FileEncoder::Managed(writer) => {
                if self.record.rows == 0 {
                    self.record.first_position =
                        batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>().value(0);
                }
                writer.write(batch)?;
            }
            FileEncoder::Declared(encoder) => encoder.write(batch)?,
        }
        self.record.rows += batch.num_rows() as u64;
        Ok(())
    }

    pub fn rows(&self) -> u64 {
        self.record.rows
    }

    pub fn buffered_bytes(&self) -> usize {
        match &self.encoder {
            FileEncoder::Managed(writer) => writer.buffered_bytes(),
            FileEncoder::Declared(encoder) => encoder.buffered_bytes(),
        }
    }

    /// The file is on disk when this returns.
    pub fn finish(self, layout: &Layout) -> Result<DataFile> {
        let Self { path, encoder, mut record } = self;
        match encoder {
            FileEncoder::Managed(mut writer) => {
                record.statistics = serde_json::to_string(&FileStatistics::of(layout.columns(), &writer.close()?))?;
            }
            FileEncoder::Declared(encoder) => encoder.finish()?,
        }
        let file = File::open(&path).at(&path)?;
        record.size = file.sync_data().and_then(|()| file.metadata()).at(&path)?.len();
        if let Layout::Managed { folder, .. } = layout
            && let Some(folder) = folder.on_host()
        {
            sync_folder(folder).at(folder)?;
        }
        Ok(record)
    }
}
