//! Reads the ORC files of an external table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Decimal128Type, Field, Fields, Schema, TimeUnit, TimestampMicrosecondType};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt};
use orc_rust::ArrowReaderBuilder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::AsyncChunkReader;

use crate::columnar::{Mapping, Matching, Wanted, map_leaves};
use crate::error::Cause;
use crate::{BATCH_ROWS, Split};

/// Marks a timestamp that is read as a count of nanoseconds, and holds its time zone if it has one.
const TIMESTAMP_ZONE: &str = "timestamp_zone";

pub(crate) async fn read(
    split: Split,
    wanted: Wanted,
    matching: Matching,
) -> Result<impl Stream<Item = Result<RecordBatch, Cause>>, Cause> {
    let range = split.range.start as usize..split.range.end as usize;
    let builder = ArrowReaderBuilder::try_new_async(File(split)).await?;
    let stored: Fields =
        builder.schema().fields().iter().map(|field| map_leaves(field, &mut widen_timestamp)).collect();
    // Old Hive versions wrote no names.
    let unnamed = stored.iter().enumerate().all(|(position, field)| *field.name() == format!("_col{position}"));
    let mapping =
        Mapping::new(wanted, &stored, if unnamed { Matching::ByPosition } else { matching }, restore_timestamp);
    let root = builder.file_metadata().root_data_type();
    let projection =
        ProjectionMask::roots(root, mapping.roots.iter().map(|at| root.children()[*at].data_type().column_index()));
    let schema = Arc::new(Schema::new(mapping.roots.iter().map(|at| stored[*at].clone()).collect::<Fields>()));
    let batches = builder
        .with_projection(projection)
        .with_schema(schema.clone())
        .with_file_byte_range(range)
        .with_batch_size(BATCH_ROWS);
    Ok(batches.build_async().map(move |batch| mapping.apply(schema.fields(), &batch?)))
}

/// As microseconds orc-rust refuses finer values, and as nanoseconds the years past 2262.
fn widen_timestamp(field: Field) -> Field {
    let DataType::Timestamp(_, zone) = field.data_type() else { return field };
    let mark = HashMap::from([(TIMESTAMP_ZONE.to_owned(), zone.as_deref().unwrap_or_default().to_owned())]);
    field.with_data_type(DataType::Decimal128(38, 9)).with_metadata(mark)
}

fn restore_timestamp(field: &Field, array: &ArrayRef) -> ArrayRef {
    let Some(zone) = field.metadata().get(TIMESTAMP_ZONE) else { return array.clone() };
    let micros = array
        .as_primitive::<Decimal128Type>()
        .unary::<_, TimestampMicrosecondType>(|nanos| unwrapped(nanos).div_euclid(1000) as i64);
    Arc::new(
        micros.with_data_type(DataType::Timestamp(
            TimeUnit::Microsecond,
            (!zone.is_empty()).then(|| zone.as_str().into()),
        )),
    )
}

/// Arrow's writer gives a time before 1970 a negative fraction, which orc-rust takes as unsigned: the time comes
/// out 2^64 ns late, less a second. Whole microseconds then end in 616 ns, after 2262, as no real time does.
fn unwrapped(nanos: i128) -> i128 {
    const SECOND: i128 = 1_000_000_000;
    match nanos - (1 << 64) {
        early if nanos < 1 << 63 || early >= 0 || early % 1000 != 0 => nanos,
        early if early > -SECOND => early,
        early => early + SECOND,
    }
}

struct File(Split);

impl AsyncChunkReader for File {
    fn len(&mut self) -> BoxFuture<'_, std::io::Result<u64>> {
        std::future::ready(Ok(self.0.size)).boxed()
    }

    fn get_bytes(&mut self, offset: u64, length: u64) -> BoxFuture<'_, std::io::Result<Bytes>> {
        self.0.fetch(offset..offset.saturating_add(length)).map_err(std::io::Error::other).boxed()
    }
}
