//! The pages of one column of one row group.

use std::cell::RefCell;
use std::io::Write;

use arrow::array::{Array, ArrayRef, NullBufferBuilder};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::packing::hybrid;
use crate::varint::varint;

const KEPT_ROOM_BYTES: usize = 2 << 20;

pub(super) struct Chunk {
    descriptor: ColumnDescPtr,
    /// Of the page that is being filled.
    presence: NullBufferBuilder,
    pages: Vec<CompressedPage>,
    /// Decided by the first page: unless Snappy saves a third, it costs more time than the disk does.
    is_compressed: Option<bool>,
    page: Vec<u8>,
    rows: u64,
    pub nulls: u64,
    pub statistics: Option<Statistics>,
}

impl Chunk {
    pub fn new(descriptor: ColumnDescPtr) -> Self {
        Self {
            descriptor,
            presence: NullBufferBuilder::new(0),
            pages: Vec::new(),
            is_compressed: None,
            page: Vec::new(),
            rows: 0,
            nulls: 0,
            statistics: None,
        }
    }

    pub fn add_rows(&mut self, array: &ArrayRef) {
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => self.presence.append_buffer(nulls),
            None => self.presence.append_n_non_nulls(array.len()),
        }
        self.rows += array.len() as u64;
        self.nulls += array.null_count() as u64;
    }

    pub fn page_rows(&self) -> usize {
        self.presence.len()
    }

    pub fn has_pages(&self) -> bool {
        !self.pages.is_empty()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.page.capacity() + self.pages.iter().map(CompressedPage::compressed_size).sum::<usize>()
    }

    fn stored(&mut self) -> Result<Bytes> {
        if self.is_compressed == Some(false) {
            return Ok(Bytes::copy_from_slice(&self.page));
        }
        // Snappy wants room for the worst case, which would otherwise be zeroed for each page.
        thread_local!(static ROOM: RefCell<Vec<u8>> = RefCell::default());
        ROOM.with_borrow_mut(|room| {
            room.resize(room.len().max(snap::raw::max_compress_len(self.page.len())), 0);
            let length = snap::raw::Encoder::new().compress(&self.page, room)?;
            let pays = *self.is_compressed.get_or_insert(self.page.len() < 256 || length * 3 <= self.page.len() * 2);
            let stored = Bytes::copy_from_slice(if pays { &room[..length] } else { &self.page });
            room.truncate(KEPT_ROOM_BYTES);
            room.shrink_to(KEPT_ROOM_BYTES);
            Ok(stored)
        })
    }

    pub fn end_page_of_codes(&mut self, codes: &[u32], entries: usize) -> Result<()> {
        let width = (entries - 1).bit_width().max(1);
        self.end_page(Encoding::RLE_DICTIONARY, |out| {
            out.push(width as u8);
            hybrid(codes, width, out);
        })
    }

    /// `values` appends the page's values to its definition levels.
    pub fn end_page(&mut self, encoding: Encoding, values: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let rows = self.presence.len();
        self.page.clear();
        self.page.extend([0; 4]);
        // At one bit each, the levels are Arrow's own bitmap.
        match self.presence.finish() {
            Some(nulls) => {
                varint(rows.div_ceil(8) as u128 * 2 + 1, &mut self.page);
                self.page.extend(&nulls.validity()[..rows.div_ceil(8)]);
            }
            None => {
                varint(rows as u128 * 2, &mut self.page);
                self.page.push(1);
            }
        }
        let levels = (self.page.len() as u32 - 4).to_le_bytes();
        self.page[..4].copy_from_slice(&levels);
        values(&mut self.page);
        let (buf, levels) = (self.stored()?, Encoding::RLE);
        let page = Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: levels,
            rep_level_encoding: levels,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, self.page.len()));
        Ok(())
    }

    pub fn set_dictionary(&mut self, plain: Vec<u8>, entries: usize) -> Result<()> {
        self.page = plain;
        let page = Page::DictionaryPage {
            buf: self.stored()?,
            num_values: entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        self.pages.insert(0, CompressedPage::new(page, self.page.len()));
        Ok(())
    }

    pub fn append_to<W: Write + Send>(self, group: &mut SerializedRowGroupWriter<'_, W>) -> Result<()> {
        let mut bytes = TrackedWrite::new(Vec::with_capacity(self.buffered_bytes() + 64 * self.pages.len()));
        let (mut writer, mut encodings) = (SerializedPageWriter::new(&mut bytes), vec![Encoding::RLE]);
        let (mut plain_size, mut first_data_page) = (0, None);
        for page in self.pages {
            let is_data = page.compressed_page().is_data_page();
            encodings.push(page.encoding());
            let written = writer.write_page(page)?;
            plain_size += written.uncompressed_size as i64;
            first_data_page = first_data_page.or(is_data.then_some(written.offset.cast_signed()));
        }
        let (bytes, first_data_page) = (Bytes::from(bytes.into_inner()?), first_data_page.unwrap_or(0));
        let mut metadata = ColumnChunkMetaData::builder(self.descriptor)
            .set_compression(if self.is_compressed == Some(true) {
                Compression::SNAPPY
            } else {
                Compression::UNCOMPRESSED
            })
            .set_encodings(encodings)
            .set_num_values(self.rows.cast_signed())
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_size)
            .set_data_page_offset(first_data_page)
            .set_dictionary_page_offset((first_data_page > 0).then_some(0));
        if let Some(statistics) = self.statistics {
            metadata = metadata.set_statistics(statistics);
        }
        let (bytes_written, rows_written, metadata) = (bytes.len() as u64, self.rows, metadata.build()?);
        group.append_column(
            &bytes,
            ColumnCloseResult {
                bytes_written,
                rows_written,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            },
        )
    }
}
