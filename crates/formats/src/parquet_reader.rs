//! Reads the Parquet files of an external table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt};
use lakemill_types::{Column, SqlType};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::columnar::{Mapping, Matching, Wanted, map_leaves};
use crate::error::Cause;
use crate::{BATCH_ROWS, Split};

/// Most footers then take one request.
const FOOTER_GUESS: usize = 64 << 10;

pub async fn parquet_columns(split: Split) -> crate::Result<Vec<Column>> {
    let (label, options) = (split.label.clone(), ArrowReaderOptions::new().with_skip_arrow_metadata(true));
    let unreadable = |cause: Cause| crate::Error::Read { file: label.clone(), format: "Parquet", cause };
    let stored =
        ArrowReaderMetadata::load_async(&mut File(split), options).await.map_err(|cause| unreadable(cause.into()))?;
    let column = |field: &Arc<Field>| match SqlType::from_arrow(field.data_type()) {
        Some(sql_type) => Ok(Column::new(field.name(), sql_type)),
        None => Err(unreadable(
            format!("no SQL type holds column `{}`, of type {}", field.name(), field.data_type()).into(),
        )),
    };
    preferred_schema(&stored).fields().iter().map(column).collect()
}

pub(crate) async fn read(
    split: Split,
    wanted: Wanted,
    matching: Matching,
) -> Result<impl Stream<Item = Result<RecordBatch, Cause>>, Cause> {
    let (range, mut file) = (split.range.clone(), File(split));
    let stored =
        ArrowReaderMetadata::load_async(&mut file, ArrowReaderOptions::new().with_skip_arrow_metadata(true)).await?;
    let options = ArrowReaderOptions::new().with_schema(Arc::new(preferred_schema(&stored)));
    let metadata = ArrowReaderMetadata::try_new(stored.metadata().clone(), options)?;
    let mapping = Mapping::new(wanted, metadata.schema().fields(), matching, |_, array| array.clone());
    let groups = metadata.metadata().row_groups().iter().enumerate().filter_map(|(position, group)| {
        let first = group.columns().first()?;
        let start = first.dictionary_page_offset().filter(|start| *start > 0).unwrap_or(first.data_page_offset());
        range.contains(&start.cast_unsigned()).then_some(position)
    });
    let batches = ParquetRecordBatchStreamBuilder::new_with_metadata(file, metadata.clone())
        .with_projection(ProjectionMask::roots(metadata.parquet_schema(), mapping.roots.iter().copied()))
        .with_row_groups(groups.collect())
        .with_batch_size(BATCH_ROWS)
        .build()?;
    let schema = batches.schema().clone();
    Ok(batches.map(move |batch| mapping.apply(schema.fields(), &batch?)))
}

/// Strings decode straight to views. Hive's INT96 timestamps are instants, and as nanoseconds would end in 2262.
pub fn preferred_schema(stored: &ArrowReaderMetadata) -> Schema {
    let mut leaves = stored.parquet_schema().columns().iter();
    let mut prefer = |field: Field| match (leaves.next().map(|leaf| leaf.physical_type()), field.data_type()) {
        (Some(Type::INT96), _) => field.with_data_type(SqlType::Timestamp.arrow()),
        (_, DataType::Utf8) => field.with_data_type(DataType::Utf8View),
        (_, DataType::Binary) => field.with_data_type(DataType::BinaryView),
        _ => field,
    };
    Schema::new(stored.schema().fields().iter().map(|field| map_leaves(field, &mut prefer)).collect::<Fields>())
}

struct File(Split);

impl AsyncFileReader for File {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.0.fetch(range).map_err(ParquetError::External).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move { Ok(self.0.store.get_ranges(&self.0.path, &ranges).await?) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let (reader, size) = (ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_GUESS)), self.0.size);
        reader.load_and_finish(self, size).map_ok(Arc::new).boxed()
    }
}
