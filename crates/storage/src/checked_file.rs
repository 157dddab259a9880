//! Reads a managed table's file, and gives no byte that fails its checksum.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakemill_formats::checksums::{Checksums, TRAILER_BYTES};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use tokio::sync::OnceCell;

/// Most footers come with one request of this size.
const FOOTER_GUESS: u64 = 64 << 10;
const CHECKED_AT_ONCE: u64 = 16 << 20;

/// Clones share the footer.
#[derive(Clone, Debug)]
pub struct CheckedFile {
    store: Arc<dyn ObjectStore>,
    key: Path,
    /// Read in place: the file cache is quicker than handing each read to another thread.
    on_host: Option<PathBuf>,
    size: u64,
    footer: Arc<OnceCell<(Arc<ParquetMetaData>, Checksums)>>,
}

impl CheckedFile {
    /// `size` is the one that was recorded.
    pub fn new(store: Arc<dyn ObjectStore>, key: Path, is_on_host: bool, size: u64) -> Self {
        let on_host = is_on_host.then(|| LocalFileSystem::new().path_to_filesystem(&key).ok()).flatten();
        Self { store, key, on_host, size, footer: Arc::default() }
    }

    async fn raw(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let all = match &self.on_host {
            Some(path) => {
                // Tokio runs a task that this one has woken on the same thread, so it would wait while others idle.
                tokio::task::yield_now().await;
                let mut file = File::open(path)?;
                let read = |range: &Range<u64>| {
                    let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
                    file.seek(SeekFrom::Start(range.start))?;
                    (&file).take(range.end - range.start).read_to_end(&mut bytes).map(|_| bytes.into())
                };
                ranges.iter().map(read).collect::<io::Result<_>>()?
            }
            None if let [range] = ranges => vec![self.store.get_range(&self.key, range.clone()).await?],
            None => self.store.get_ranges(&self.key, ranges).await?,
        };
        match all.iter().zip(ranges).all(|(bytes, range): (&Bytes, _)| bytes.len() as u64 == range.end - range.start) {
            true => Ok(all),
            false => Err(io::Error::other(format!("it is damaged: it had {} bytes, and is shorter", self.size))),
        }
    }

    async fn footer(&self) -> io::Result<&(Arc<ParquetMetaData>, Checksums)> {
        let last = async |count: u64| {
            Ok::<_, io::Error>(
                self.raw(std::slice::from_ref(&(self.size.saturating_sub(count)..self.size))).await?.remove(0),
            )
        };
        let damaged = |error: ParquetError| io::Error::other(format!("it is damaged: {error}"));
        let read = async || {
            let mut end = last(FOOTER_GUESS).await?;
            let trailer = FooterTail::try_from(&end[end.len().saturating_sub(TRAILER_BYTES)..]).map_err(damaged)?;
            let length = trailer.metadata_length() + TRAILER_BYTES;
            if length > end.len() {
                end = last(length as u64).await?;
            }
            let footer = &end[end.len().saturating_sub(length)..];
            let checksums = Checksums::of_footer(footer, self.size)?;
            let metadata =
                ParquetMetaDataReader::decode_metadata(&footer[..footer.len() - TRAILER_BYTES]).map_err(damaged)?;
            Ok((Arc::new(metadata), checksums))
        };
        self.footer.get_or_try_init(read).await
    }

    async fn checked(&self, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>> {
        let (_, checksums) = self.footer().await?;
        let blocks = Vec::from_iter(ranges.iter().map(|range| checksums.around(range)));
        let cut = |((bytes, blocks), wanted): ((Bytes, &Range<u64>), Range<u64>)| {
            checksums.check(blocks.start, &bytes)?;
            Ok(bytes.slice((wanted.start - blocks.start) as usize..(wanted.end - blocks.start) as usize))
        };
        self.raw(&blocks).await?.into_iter().zip(&blocks).zip(ranges).map(cut).collect()
    }

    /// Reads all of it, and gives the number of its rows.
    pub async fn verify(&self) -> io::Result<u64> {
        let (metadata, checksums) = self.footer().await?;
        for start in (0..checksums.data_bytes()).step_by(CHECKED_AT_ONCE as usize) {
            self.checked(Vec::from_iter(Some(start..checksums.data_bytes().min(start + CHECKED_AT_ONCE)))).await?;
        }
        Ok(metadata.file_metadata().num_rows().cast_unsigned())
    }

    fn named(&self, error: io::Error) -> ParquetError {
        ParquetError::External(Box::new(crate::Error::Io { path: format!("/{}", self.key).into(), source: error }))
    }
}

impl AsyncFileReader for CheckedFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        self.get_byte_ranges(vec![range]).map(|all| Ok(all?.remove(0))).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, parquet::errors::Result<Vec<Bytes>>> {
        async { self.checked(ranges).await.map_err(|error| self.named(error)) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, parquet::errors::Result<Arc<ParquetMetaData>>> {
        async { self.footer().await.map(|(metadata, _)| Arc::clone(metadata)).map_err(|error| self.named(error)) }
            .boxed()
    }
}
