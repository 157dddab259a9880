//! Rows that are kept to be read again, in a file that has no name and so goes with the process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, RecordBatch};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

const MAX_BYTES: u64 = 4 << 30;

pub(crate) struct Spool {
    file: File,
    length: AtomicU64,
}

/// Where a batch lies.
#[derive(Clone, Copy)]
pub(crate) struct Chunk {
    position: u64,
    length: usize,
}

/// A whole Arrow stream.
pub(crate) fn to_arrow(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    // A view would bring along the whole of every buffer that it shares.
    let own = batch
        .columns()
        .iter()
        .map(|column| column.as_string_view_opt().map_or_else(|| Arc::clone(column), |texts| Arc::new(texts.gc())));
    writer.write(&RecordBatch::try_new(batch.schema(), own.collect())?)?;
    writer.into_inner()
}

impl Spool {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, length: AtomicU64::new(0) })
    }

    pub fn add(&self, batch: &RecordBatch) -> io::Result<Chunk> {
        let bytes = to_arrow(batch).map_err(io::Error::other)?;
        let position = self.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        if position + bytes.len() as u64 > MAX_BYTES {
            return Err(io::Error::other(format!(
                "kept results may take {} GB; /api/sql streams any number",
                MAX_BYTES >> 30
            )));
        }
        self.file.write_all_at(&bytes, position).map(|()| Chunk { position, length: bytes.len() })
    }

    pub fn read(&self, chunk: Chunk) -> io::Result<RecordBatch> {
        let mut bytes = vec![0; chunk.length];
        self.file.read_exact_at(&mut bytes, chunk.position)?;
        let batch = StreamReader::try_new(&bytes[..], None).and_then(|mut batches| batches.next().transpose());
        batch.map_err(io::Error::other)?.ok_or(io::ErrorKind::InvalidData.into())
    }
}
