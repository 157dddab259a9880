//! Gathers a driver's values into batches. A value that would not arrive intact is an error.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewBuilder, RecordBatch, RecordBatchOptions};
use lakemill_types::{SqlType, TextColumn, Zone, arrow_schema};
use tokio::sync::mpsc::Sender;

use crate::{RemoteColumn, Result, fail};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;

enum Values<'a> {
    Parsed(TextColumn<'a>),
    Bytes(BinaryViewBuilder),
}

pub(crate) struct Batcher<'a> {
    pub columns: &'a [RemoteColumn],
    values: Vec<Values<'a>>,
    rows: usize,
    bytes: usize,
    pub zone: Zone,
    pub sender: Sender<RecordBatch>,
}

fn empty(columns: &[RemoteColumn], zone: Zone) -> Vec<Values<'_>> {
    let own = columns.iter().map(|own| match &own.column.sql_type {
        SqlType::Binary => Values::Bytes(BinaryViewBuilder::new()),
        other => Values::Parsed(TextColumn::new(other, if own.is_wall_time { zone } else { Zone::UTC }, BATCH_ROWS)),
    });
    own.collect()
}

impl<'a> Batcher<'a> {
    pub fn new(columns: &'a [RemoteColumn], zone: Zone, sender: Sender<RecordBatch>) -> Self {
        Self { columns, values: empty(columns, zone), rows: 0, bytes: 0, zone, sender }
    }

    pub fn unfit<T>(&self, at: usize, value: impl std::fmt::Display) -> Result<T> {
        let column = &self.columns[at].column;
        fail!("column `{}` holds {value}, which is no {}; cast it in a view there", column.name, column.sql_type)
    }

    /// A value as text, or a binary one as it is.
    pub fn push(&mut self, at: usize, value: Option<&[u8]>) -> Result<()> {
        self.bytes += value.map_or(0, <[u8]>::len);
        let is_too_fine = |text: &str| match self.columns[at].column.sql_type {
            SqlType::Decimal(_, scale) => {
                text.split_once('.').is_some_and(|(_, rest)| rest.trim_end_matches('0').len() > scale.into())
            }
            _ => false,
        };
        let fits = match &mut self.values[at] {
            Values::Parsed(values) => value
                .map(str::from_utf8)
                .transpose()
                .is_ok_and(|text| !text.is_some_and(is_too_fine) && values.push(text)),
            Values::Bytes(values) => {
                values.append_option(value);
                true
            }
        };
        if fits { Ok(()) } else { self.unfit(at, String::from_utf8_lossy(value.unwrap_or_default())) }
    }

    /// A value as [`TextColumn::push_number`] takes it, but that a time without a zone is as on the wall.
    pub fn push_number(&mut self, at: usize, number: i128) {
        let number = if self.columns[at].is_wall_time { self.zone.to_instant(number as i64).into() } else { number };
        if let Values::Parsed(values) = &mut self.values[at] {
            values.push_number(number);
        }
    }

    /// Whether it is time to [`Self::send`].
    pub fn end_row(&mut self) -> bool {
        self.rows += 1;
        self.rows == BATCH_ROWS || self.bytes > BATCH_BYTES
    }

    pub async fn send(&mut self) -> Result<()> {
        let array = |values| match values {
            Values::Parsed(values) => values.finish(),
            Values::Bytes(mut values) => Arc::new(values.finish()) as ArrayRef,
        };
        let arrays =
            std::mem::replace(&mut self.values, empty(self.columns, self.zone)).into_iter().map(array).collect();
        let (schema, rows) = (arrow_schema(self.columns.iter().map(|own| &own.column)), std::mem::take(&mut self.rows));
        let batch =
            RecordBatch::try_new_with_options(schema, arrays, &RecordBatchOptions::new().with_row_count(Some(rows)))?;
        self.bytes = 0;
        self.sender.send(batch).await.or_else(|_| fail!("nobody reads the rows any more"))
    }
}
