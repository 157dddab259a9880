//! A data file's statistics, in Delta's form.

use std::collections::BTreeMap;

use lakemill_types::{Column, SqlType};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Bounds are kept for integers and dates, whose JSON is exact; Parquet's footers have the rest.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileStatistics {
    pub num_records: i64,
    pub min_values: BTreeMap<String, Value>,
    pub max_values: BTreeMap<String, Value>,
    pub null_count: BTreeMap<String, u64>,
}

impl FileStatistics {
    /// Each column that has bounds in this JSON, with them. A date is a number of days.
    pub fn bounds(json: &str) -> Vec<(String, f64, f64)> {
        let own: Self = serde_json::from_str(json).unwrap_or_default();
        let days = |value: &Value| Some(value.as_str()?.parse::<chrono::NaiveDate>().ok()?.to_epoch_days().into());
        let number = |value: &Value| value.as_f64().or_else(|| days(value));
        let of_column =
            |(name, least): (String, Value)| Some((number(own.max_values.get(&name)?)?, number(&least)?, name));
        own.min_values
            .clone()
            .into_iter()
            .filter_map(of_column)
            .map(|(most, least, name)| (name, least, most))
            .collect()
    }

    /// `columns` have their stored names.
    pub(crate) fn of(columns: &[Column], footer: &ParquetMetaData) -> Self {
        let mut all = Self { num_records: footer.file_metadata().num_rows(), ..Self::default() };
        for (leaf, descriptor) in footer.file_metadata().schema_descr().columns().iter().enumerate() {
            let [name] = descriptor.path().parts() else { continue };
            let Some(column) = columns.iter().find(|column| column.name == *name) else { continue };
            let chunks = footer.row_groups().iter().map(|group| group.column(leaf).statistics());
            let Some(chunks) = chunks.collect::<Option<Vec<_>>>() else { continue };
            if let Some(nulls) = chunks.iter().map(|chunk| chunk.null_count_opt()).sum() {
                all.null_count.insert(name.clone(), nulls);
            }
            let bounds = chunks.iter().filter_map(|chunk| match chunk {
                Statistics::Int32(values) => Some((i64::from(*values.min_opt()?), i64::from(*values.max_opt()?))),
                Statistics::Int64(values) => Some((*values.min_opt()?, *values.max_opt()?)),
                _ => None,
            });
            if let Some((min, max)) = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
                && let (Some(min), Some(max)) = (bound(min, &column.sql_type), bound(max, &column.sql_type))
            {
                all.min_values.insert(name.clone(), min);
                all.max_values.insert(name.clone(), max);
            }
        }
        all
    }
}

fn bound(value: i64, sql_type: &SqlType) -> Option<Value> {
    match sql_type {
        SqlType::Date => Some(chrono::NaiveDate::from_epoch_days(value.try_into().ok()?)?.to_string().into()),
        _ => sql_type.is_integer().then(|| value.into()),
    }
}
