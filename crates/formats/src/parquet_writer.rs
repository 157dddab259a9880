//! Writes Parquet for managed and external tables alike.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

const ROW_GROUP_ROWS: usize = 256 * 1024;

pub struct ParquetWriter<W: Write + Send>(ArrowWriter<W>);

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(sink: W, schema: SchemaRef, compression: Compression) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_coerce_types(true)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_max_row_group_bytes(Some(64 << 20))
            .build();
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        ArrowWriter::try_new_with_options(sink, schema, options).map(Self)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.write(batch)
    }

    pub fn buffered_bytes(&self) -> usize {
        self.0.memory_size()
    }

    /// Ends the row group, which frees its memory.
    pub fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }

    pub fn finish(self) -> Result<ParquetMetaData> {
        self.0.close()
    }
}

impl<W: Write + Send> crate::Encoder for ParquetWriter<W> {
    fn write(&mut self, batch: &RecordBatch) -> crate::Result<()> {
        Ok(Self::write(self, batch)?)
    }

    fn buffered_bytes(&self) -> usize {
        Self::buffered_bytes(self)
    }

    fn finish(self: Box<Self>) -> crate::Result<()> {
        Ok(Self::finish(*self).map(drop)?)
    }
}
