//! Parquet files, whose columns have their types already.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray, make_comparator};
use arrow::datatypes::DataType;
use itertools::Itertools;
use lakemill_types::render::Printer;
use lakemill_types::{Column, MAX_PRECISION, SqlType, Zone, arrow_schema, cast, same_name};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::LogicalType;
use serde_json::Value;

use crate::header::match_columns;
use crate::{Error, Import, Result, Summary, fail, parallel};

/// Row groups are gathered into parts of about this many rows.
const PART_ROWS: i64 = 1 << 20;

pub(crate) fn import(import: &Import) -> Result<Summary> {
    let stored = ArrowReaderMetadata::load(&File::open(import.path)?, Default::default())?;
    let options = ArrowReaderOptions::new().with_schema(lakemill_formats::preferred_parquet_schema(&stored).into());
    let metadata = ArrowReaderMetadata::try_new(stored.metadata().clone(), options)?;
    let (fields, leaves) = (metadata.schema().fields(), metadata.parquet_schema());
    let (mut columns, mut sources) = (Vec::new(), Vec::new());
    for (name, at, given) in match_columns(&fields.iter().map(|field| field.name().clone()).collect_vec(), import)? {
        let is_uuid = (0..leaves.num_columns()).any(|leaf| {
            leaves.column(leaf).path().parts() == [fields[at].name().as_str()]
                && leaves.column(leaf).logical_type_ref() == Some(&LogicalType::Uuid)
        });
        let Some(own) = SqlType::from_arrow(if is_uuid { &DataType::Utf8 } else { readable(fields[at].data_type()) })
        else {
            fail!("column `{name}` is of type {}, which no table can hold", fields[at].data_type())
        };
        if let Some(given) = given.as_ref().filter(|given| !has_same_fields(&own, given)) {
            fail!(
                "column `{name}` is {own} in the file and {given} in the table; fields must have the same names in the same order"
            );
        }
        columns.push(Column::new(name, given.or(own.stored()).unwrap_or(own.clone())));
        sources.push((at, own, is_uuid));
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
    let (schema, notes) = (arrow_schema(&columns), pandas_notes(&stored));
    parallel::map(import.threads, parts.into_iter(), |number, (mut row, groups)| {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(import.path)?, metadata.clone());
        let mut part = import.destination.part(number)?;
        for batch in reader.with_row_groups(groups).with_batch_size(8192).build()? {
            let batch = batch?;
            let convert = |(column, (at, own, is_uuid)): (&Column, &(usize, SqlType, bool))| {
                let stored = batch.column(*at);
                let values =
                    if *is_uuid { uuids(stored) } else { arrow::compute::cast(stored, readable(stored.data_type()))? };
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
    Ok(Summary { columns, rows: rows.cast_unsigned(), notes, bad_rows: Vec::new() })
}

/// What has no type that a table can hold becomes text.
fn readable(stored: &DataType) -> &DataType {
    match stored {
        DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) | DataType::Interval(_) => &DataType::Utf8,
        DataType::Decimal256(precision, _) if *precision > MAX_PRECISION => &DataType::Utf8,
        _ => stored,
    }
}

fn uuids(values: &ArrayRef) -> ArrayRef {
    let text = |bytes: Option<&[u8]>| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string());
    Arc::new(values.as_fixed_size_binary().iter().map(text).collect::<StringViewArray>())
}

/// A cast takes a struct's fields by their places.
fn has_same_fields(own: &SqlType, wanted: &SqlType) -> bool {
    match (own, wanted) {
        (SqlType::Struct(own), SqlType::Struct(wanted)) => own
            .iter()
            .zip(wanted.iter())
            .all(|(own, wanted)| same_name(&own.0, &wanted.0) && has_same_fields(&own.1, &wanted.1)),
        (SqlType::Array(own), SqlType::Array(wanted)) | (SqlType::Map(_, own), SqlType::Map(_, wanted)) => {
            has_same_fields(own, wanted)
        }
        _ => true,
    }
}

/// What pandas keeps only in a note of its own.
fn pandas_notes(file: &ArrowReaderMetadata) -> Vec<String> {
    let own: Value = file.schema().metadata().get("pandas").and_then(|json| json.parse().ok()).unwrap_or_default();
    let listed = |key: &str| own[key].as_array().into_iter().flatten();
    let indexes = listed("index_columns").filter_map(|index| index["name"].as_str());
    let indexes =
        indexes.map(|name| format!("pandas did not store its index `{name}`; call reset_index() before saving"));
    let periods =
        listed("columns").filter(|column| column["numpy_type"].as_str().is_some_and(|own| own.starts_with("period")));
    let periods = periods.filter_map(|column| column["name"].as_str());
    indexes
        .chain(periods.map(|name| format!("column `{name}` counts periods from 1970, as pandas stores them")))
        .collect()
}

/// The values in the column's type, if each can be turned back into what it was.
fn exactly(values: &ArrayRef, own: &SqlType, column: &Column, first_row: i64, zone: Zone) -> Result<ArrayRef> {
    let converted =
        cast(values, &column.sql_type, zone).map_err(|error| Error(format!("column `{}`: {error}", column.name)))?;
    if own.stored().as_ref() == Some(&column.sql_type)
        || *own == SqlType::Void
        || column.sql_type == SqlType::String && *own != SqlType::Binary
    {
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
