//! One new data file, of a managed table or for a folder.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use lakemill_files::{create_folder_durably, sync_folder};
use lakemill_formats::parquet_writer::ParquetWriter;
use lakemill_formats::{Encoder, Format};
use lakemill_metastore::{DataFile, TableId};
use lakemill_types::{Column, SqlType, Zone, arrow_schema};

use crate::appender::Appender;
use crate::error::AtPath;
use crate::scratch::Staged;
use crate::{FileStatistics, Result, Scratch};

/// Stored after a managed table's columns, and left out of its Delta schema. With its file's
/// `position_base` it gives a row's place in insertion order, and it moves with the row.
pub const POSITION_COLUMN: &str = "_lakemill_position";

/// How rows become files.
#[derive(Clone, Debug)]
pub enum Layout {
    /// `columns` have their stored names. Rows that are being rewritten bring their positions, as a last column.
    Managed { table: TableId, folder: PathBuf, columns: Vec<Column>, rewriting: bool },
    /// These files wait in the scratch folder for [`crate::Transaction::put_file`].
    Folder { format: Format, columns: Vec<Column>, zone: Zone },
}

impl Layout {
    pub(crate) fn columns(&self) -> &[Column] {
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
pub(crate) fn fresh_name(extension: &str) -> String {
    format!("part-{}{extension}", uuid::Uuid::now_v7())
}

impl OutputFile {
    pub fn create(layout: &Layout, partition: &str, scratch: &Scratch) -> Result<Self> {
        let sink =
            |path: &Path| File::create_new(path).at(path).map(|_| Sink::with_capacity(256 << 10, Appender::new(path)));
        let (name, path, encoder) = match layout {
            Layout::Managed { table, folder, .. } => {
                let name = fresh_name(".parquet");
                scratch.note(&Staged::Data {
                    table: table.clone(),
                    partition: partition.into(),
                    path: name.clone(),
                })?;
                create_folder_durably(folder).at(folder)?;
                let path = folder.join(&name);
                let writer = ParquetWriter::fast(sink(&path)?, layout.file_schema())?;
                (name, path, FileEncoder::Managed(Box::new(writer)))
            }
            Layout::Folder { format, columns, zone } => {
                let name = fresh_name(format.extension());
                let path = scratch.folder().join(&name);
                let encoder = format.encoder(Box::new(sink(&path)?), columns, *zone)?;
                (name, path, FileEncoder::Declared(encoder))
            }
        };
        let record = DataFile {
            partition: partition.to_owned(),
            path: name,
            size: 0,
            rows: 0,
            position_base: 0,
            first_position: 0,
            statistics: String::new(),
        };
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
        if let Layout::Managed { folder, .. } = layout {
            sync_folder(folder).at(folder)?;
        }
        Ok(record)
    }
}
