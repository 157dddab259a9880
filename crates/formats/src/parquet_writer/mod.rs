//! Writes Parquet for managed and external tables alike.
//!
//! Encoding is half of most loads' time. So for managed tables, strings and numbers have encoders of their own
//! here, which work on whole Arrow arrays; the parquet crate encodes all else and writes the file's structure.

mod chunk;
mod doubles;
mod integers;
mod packing;
mod strings;
#[cfg(test)]
mod tests;

use std::io::Write;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;

use self::chunk::Chunk;
use self::doubles::Doubles;
use self::integers::Integers;
use self::strings::Strings;
use crate::checksums::{self, Summing};

const ROW_GROUP_ROWS: usize = 256 << 10;
const ROW_GROUP_BYTES: usize = 64 << 20;
const PAGE_ROWS: usize = 8192;
/// Of a dictionary.
const MOST_ENTRIES: usize = 64 << 10;

/// One column of the row group that is being written.
enum Column {
    Own(Box<dyn Values>, Box<Chunk>),
    /// A writer for each of its leaves.
    Library(Vec<ArrowColumnWriter>),
}

/// Encodes the values of a column that is not nested.
trait Values: Send {
    /// Adds those that are not NULL to the page.
    fn add(&mut self, array: &ArrayRef, chunk: &mut Chunk) -> Result<()>;

    fn buffered_bytes(&self) -> usize;

    fn end_page(&mut self, chunk: &mut Chunk) -> Result<()>;

    /// Gives the chunk its statistics and any dictionary.
    fn finish(&mut self, chunk: &mut Chunk) -> Result<()>;
}

pub struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<Summing<W>>,
    library: ArrowRowGroupWriterFactory,
    uses_own_encoders: bool,
    columns: Vec<Column>,
    rows: usize,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// With the delta encodings, which Spark reads from version 3.3.
    pub fn fast(sink: W, schema: SchemaRef) -> Result<Self> {
        Ok(Self { uses_own_encoders: true, ..Self::portable(sink, schema, Compression::SNAPPY)? })
    }

    /// With only the encodings that every reader knows.
    pub fn portable(sink: W, schema: SchemaRef, compression: Compression) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_coerce_types(true)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_dictionary_page_size_limit(256 << 10)
            .build();
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let (file, library) =
            ArrowWriter::try_new_with_options(Summing::new(sink), schema, options)?.into_serialized_writer()?;
        Ok(Self { file, library, uses_own_encoders: false, columns: Vec::new(), rows: 0 })
    }

    fn start_row_group(&mut self, first: &RecordBatch) -> Result<()> {
        let leaves = self.library.create_column_writers(self.file.flushed_row_groups().len())?;
        let schema = self.file.schema_descr();
        let mut leaves = leaves.into_iter().enumerate().peekable();
        for (root, array) in first.columns().iter().enumerate() {
            let own: Vec<_> =
                std::iter::from_fn(|| leaves.next_if(|(leaf, _)| schema.get_column_root_idx(*leaf) == root)).collect();
            let descriptor = own.first().map(|(leaf, _)| schema.column(*leaf)).filter(|_| self.uses_own_encoders);
            self.columns.push(
                match descriptor.and_then(|descriptor| Some((encoder_for(array, &descriptor)?, descriptor))) {
                    Some((values, descriptor)) => Column::Own(values, Box::new(Chunk::new(descriptor))),
                    None => Column::Library(own.into_iter().map(|(_, writer)| writer).collect()),
                },
            );
        }
        Ok(())
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for start in (0..batch.num_rows()).step_by(PAGE_ROWS) {
            let batch = batch.slice(start, PAGE_ROWS.min(batch.num_rows() - start));
            if self.columns.is_empty() {
                self.start_row_group(&batch)?;
            }
            for ((column, array), field) in
                self.columns.iter_mut().zip(batch.columns()).zip(batch.schema_ref().fields())
            {
                match column {
                    Column::Own(values, chunk) => {
                        values.add(array, chunk)?;
                        chunk.add_rows(array);
                        if chunk.page_rows() >= PAGE_ROWS {
                            values.end_page(chunk)?;
                        }
                    }
                    Column::Library(writers) => writers
                        .iter_mut()
                        .zip(compute_leaves(field, array)?)
                        .try_for_each(|(writer, leaf)| writer.write(&leaf))?,
                }
            }
            self.rows += batch.num_rows();
            if self.rows >= ROW_GROUP_ROWS || self.buffered_bytes() >= ROW_GROUP_BYTES {
                self.end_row_group()?;
            }
        }
        Ok(())
    }

    pub fn buffered_bytes(&self) -> usize {
        let of_column = |column: &Column| match column {
            Column::Own(values, chunk) => values.buffered_bytes() + chunk.buffered_bytes(),
            Column::Library(writers) => writers.iter().map(ArrowColumnWriter::memory_size).sum(),
        };
        self.columns.iter().map(of_column).sum()
    }

    fn end_row_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for column in self.columns.drain(..) {
            match column {
                Column::Own(mut values, mut chunk) => {
                    if chunk.page_rows() > 0 {
                        values.end_page(&mut chunk)?;
                    }
                    values.finish(&mut chunk)?;
                    chunk.append_to(&mut group)?;
                }
                Column::Library(writers) => {
                    writers.into_iter().try_for_each(|writer| writer.close()?.append_to_row_group(&mut group))?
                }
            }
        }
        self.rows = 0;
        group.close().map(drop)
    }

    /// Ends the file, and flushes the sink.
    pub fn close(&mut self) -> Result<ParquetMetaData> {
        if self.rows > 0 {
            self.end_row_group()?;
        }
        self.file.flush()?;
        let checksums = self.file.inner_mut().begin_footer();
        self.file.append_key_value_metadata(KeyValue::new(checksums::KEY.to_owned(), checksums));
        let metadata = self.file.finish()?;
        Ok(self.file.inner_mut().end_footer().map(|()| metadata)?)
    }
}

fn dictionary_pays(entries: usize, uses: usize) -> bool {
    entries < MOST_ENTRIES && (uses < 2048 || entries * 20 < uses * 19)
}

fn encoder_for(first: &ArrayRef, descriptor: &ColumnDescPtr) -> Option<Box<dyn Values>> {
    match first.data_type() {
        _ if descriptor.max_def_level() != 1 || descriptor.max_rep_level() != 0 => None,
        DataType::Utf8View => Some(Box::new(Strings::default())),
        DataType::Float64 => Some(Box::new(Doubles::new())),
        _ => Some(Box::new(Integers::suited_to(first, descriptor.physical_type())?)),
    }
}

impl<W: Write + Send> crate::Encoder for ParquetWriter<W> {
    fn write(&mut self, batch: &RecordBatch) -> crate::Result<()> {
        Ok(Self::write(self, batch)?)
    }

    fn buffered_bytes(&self) -> usize {
        Self::buffered_bytes(self)
    }

    fn finish(mut self: Box<Self>) -> crate::Result<()> {
        Ok(self.close().map(drop)?)
    }
}
