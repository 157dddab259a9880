//! An ORC file: stripes, then the footer.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use lakemill_types::{Column, SqlType, Zone};
use orc_rust::proto::{self, CompressionKind};
use prost::Message;

use super::column::ColumnWriter;
use crate::{Encoder, Error, Result};

const MAGIC: &str = "ORC";
const STRIPE_BYTES: usize = 32 << 20;
const BLOCK_BYTES: usize = 256 << 10;

pub(crate) type Codec = CompressionKind;

/// A codec changes no row, so two that we cannot write are replaced by their nearest kin.
pub(crate) const CODECS: &[(&str, Codec)] = &[
    ("ZLIB", Codec::Zlib),
    ("SNAPPY", Codec::Snappy),
    ("ZSTD", Codec::Zstd),
    ("NONE", Codec::None),
    ("LZO", Codec::Snappy),
    ("LZ4", Codec::Snappy),
];

pub(crate) struct Writer {
    sink: Box<dyn Write + Send>,
    codec: Codec,
    zone: Zone,
    root: ColumnWriter,
    footer: proto::Footer,
    written: u64,
    stripe_rows: u64,
}

impl Writer {
    pub fn new(mut sink: Box<dyn Write + Send>, columns: &[Column], codec: Codec, zone: Zone) -> Result<Self> {
        let root = ColumnWriter::new(&SqlType::Struct(
            columns.iter().map(|column| (column.name.clone(), column.sql_type.clone())).collect(),
        ));
        let mut footer =
            proto::Footer { header_length: Some(MAGIC.len() as u64), row_index_stride: Some(0), ..Default::default() };
        footer.set_calendar(proto::CalendarKind::ProlepticGregorian);
        root.describe(&mut footer.types).map_err(Error::Declaration)?;
        sink.write_all(MAGIC.as_bytes())?;
        Ok(Self { sink, codec, zone, root, footer, written: MAGIC.len() as u64, stripe_rows: 0 })
    }

    /// Returns how many bytes that took.
    fn put(&mut self, bytes: &[u8]) -> Result<u64> {
        let before = self.written;
        for block in bytes.chunks(BLOCK_BYTES) {
            let packed = match self.codec {
                Codec::None => Vec::new(),
                Codec::Snappy => snap::raw::Encoder::new().compress_vec(block).map_err(std::io::Error::from)?,
                Codec::Zstd => zstd::bulk::compress(block, 1)?,
                _ => {
                    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(2));
                    encoder.write_all(block).and_then(|()| encoder.finish())?
                }
            };
            let is_original = self.codec == Codec::None || packed.len() >= block.len();
            let body = if is_original { block } else { &packed };
            let header = ((body.len() as u32) << 1 | u32::from(is_original)).to_le_bytes();
            for part in [&header[..if self.codec == Codec::None { 0 } else { 3 }], body] {
                self.sink.write_all(part)?;
                self.written += part.len() as u64;
            }
        }
        Ok(self.written - before)
    }

    fn end_stripe(&mut self) -> Result<()> {
        let (offset, mut columns) = (self.written, Vec::new());
        // Wall-clock times are stored as if in UTC, which has no gaps or repeats.
        let mut footer = proto::StripeFooter { writer_timezone: Some("UTC".to_owned()), ..Default::default() };
        self.root.take_streams(&mut columns);
        for (column, streams) in (0..).zip(columns) {
            footer.columns.push(proto::ColumnEncoding {
                kind: Some(proto::column_encoding::Kind::Direct.into()),
                ..Default::default()
            });
            for (kind, bytes) in streams {
                footer.streams.push(proto::Stream {
                    kind: Some(kind.into()),
                    column: Some(column),
                    length: Some(self.put(&bytes)?),
                });
            }
        }
        let stripe = proto::StripeInformation {
            offset: Some(offset),
            index_length: Some(0),
            data_length: Some(self.written - offset),
            footer_length: Some(self.put(&footer.encode_to_vec())?),
            number_of_rows: Some(std::mem::take(&mut self.stripe_rows)),
            ..Default::default()
        };
        self.footer.stripes.push(stripe);
        Ok(())
    }
}

impl Encoder for Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.root.write(&(Arc::new(StructArray::from(batch.clone())) as ArrayRef), self.zone)?;
        self.stripe_rows += batch.num_rows() as u64;
        if self.buffered_bytes() >= STRIPE_BYTES { self.end_stripe() } else { Ok(()) }
    }

    fn buffered_bytes(&self) -> usize {
        self.root.buffered_bytes()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.stripe_rows > 0 {
            self.end_stripe()?;
        }
        let mut footer = std::mem::take(&mut self.footer);
        footer.content_length = Some(self.written);
        footer.number_of_rows = Some(footer.stripes.iter().map(|stripe| stripe.number_of_rows()).sum());
        self.root.statistics(&mut footer.statistics);
        let postscript = proto::PostScript {
            footer_length: Some(self.put(&footer.encode_to_vec())?),
            compression: Some(self.codec.into()),
            compression_block_size: Some(BLOCK_BYTES as u64),
            version: vec![0, 12],
            metadata_length: Some(0),
            // HIVE-4243: from this version on, the file has its columns' real names.
            writer_version: Some(2),
            magic: Some(MAGIC.to_owned()),
            ..Default::default()
        };
        let mut tail = postscript.encode_to_vec();
        tail.push(tail.len() as u8);
        Ok(self.sink.write_all(&tail).and_then(|()| self.sink.flush())?)
    }
}
