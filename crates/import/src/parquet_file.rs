//! Parquet files, whose columns have their types already.

use std::fs::File;

use arrow::array::{Array, ArrayRef, RecordBatch, make_comparator};
use arrow::datatypes::DataType;
use itertools::Itertools;
use lakemill_types::render::Printer;
use lakemill_types::{Column, SqlType, Zone, arrow_schema, cast};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use crate::header::match_columns;
use crate::{Error, Import, Result, Summary, fail, parallel};

/// Row groups are gathered into parts of about this many rows.
const PART_ROWS: i64 = 1 << 20;

pub(crate) fn import(import: &Import) -> Result<Summary> {
    let stored = ArrowReaderMetadata::load(&File::open(import.path)?, Default::default())?;
    let options = ArrowReaderOptions::new().with_schema(lakemill_formats::preferred_parquet_schema(&stored).into());
    let metadata = ArrowReaderMetadata::try_new(stored.metadata().clone(), options)?;
    let fields = metadata.schema().fields();
    let (mut columns, mut sources) = (Vec::new(), Vec::new());
    for (name, at, given) in match_columns(&fields.iter().map(|field| field.name().clone()).collect_vec(), import)? {
        let Some(own) = SqlType::from_arrow(readable(fields[at].data_type())) else {
            fail!("column `{name}` is of type {}, which no table can hold", fields[at].data_type())
        };
        columns.push(Column::new(name, given.or(own.stored()).unwrap_or(own.clone())));
        sources.push((at, own));
    }
    import.destination.start(&columns)?;

    // Each part's first row, and its row groups.
    let (mut parts, mut rows) = (Vec::<(i64, Vec<usize>)>::new(), 0);
    for (number, group) in metadata.metadata().row_groups().iter().enumerate() {
        match parts.last_mut() {
            Some((first, groups)) if rows - *first < PART_ROWS => groups.push(number),
            _ => parts.push((rows, vec![number])),
        }
        rows += group.num_rows();
    }
    let schema = arrow_schema(&columns);
    parallel::map(import.threads, parts.into_iter(), |number, (mut row, groups)| {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(import.path)?, metadata.clone());
        let mut part = import.destination.part(number)?;
        for batch in reader.with_row_groups(groups).with_batch_size(8192).build()? {
            let batch = batch?;
            let convert = |(column, (at, own)): (&Column, &(usize, SqlType))| {
                let values = arrow::compute::cast(batch.column(*at), readable(batch.column(*at).data_type()))?;
                exactly(&cast(&values, own, import.zone)?, own, column, row, import.zone)
            };
            part.write(&RecordBatch::try_new(
                schema.clone(),
                columns.iter().zip(&sources).map(convert).try_collect()?,
            )?)?;
            row += batch.num_rows() as i64;
        }
        part.finish()?;
        import.destination.progress(row as f64 / rows as f64)
    })?;
    Ok(Summary { columns, rows: rows.cast_unsigned(), notes: Vec::new(), bad_rows: Vec::new() })
}

/// A time of day has no SQL type, and becomes text.
fn readable(stored: &DataType) -> &DataType {
    if matches!(stored, DataType::Time32(_) | DataType::Time64(_)) { &DataType::Utf8 } else { stored }
}

/// The values in the column's type, if each can be turned back into what it was.
fn exactly(values: &ArrayRef, own: &SqlType, column: &Column, first_row: i64, zone: Zone) -> Result<ArrayRef> {
    let converted =
        cast(values, &column.sql_type, zone).map_err(|error| Error(format!("column `{}`: {error}", column.name)))?;
    if own.stored().as_ref() == Some(&column.sql_type) || *own == SqlType::Void || column.sql_type == SqlType::String {
        return Ok(converted);
    }
    let order = make_comparator(values, &cast(&converted, own, zone)?, Default::default())?;
    let Some(row) = (0..values.len()).find(|row| order(*row, *row).is_ne()) else { return Ok(converted) };
    let mut value = String::new();
    Printer::new(values, zone)?.text(row, &mut value);
    fail!(
        "row {}, column `{}`: '{value}' does not fit the type {}",
        first_row + row as i64 + 1,
        column.name,
        column.sql_type
    )
}
