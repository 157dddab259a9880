//! From the columns that a file has to those that its table declares.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray};
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use arrow::error::ArrowError;
use lakemill_types::{Column, SqlType, Zone, arrow_schema, cast, fold, quote_name};

use crate::error::Cause;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Matching {
    ByName,
    ByPosition,
}

/// What a read has to produce.
pub(crate) struct Wanted {
    pub columns: Vec<Column>,
    pub projection: Vec<usize>,
    pub zone: Zone,
    schema: SchemaRef,
}

impl Wanted {
    pub fn new(columns: &[Column], projection: &[usize], zone: Zone) -> Self {
        let schema = arrow_schema(projection.iter().map(|position| &columns[*position]));
        Self { columns: columns.to_vec(), projection: projection.to_vec(), zone, schema }
    }

    pub fn batch(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch, ArrowError> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
    }
}

/// Undoes a reader's own representation of a type that is not nested.
pub(crate) type Restore = fn(&Field, &ArrayRef) -> ArrayRef;

pub(crate) struct Mapping {
    wanted: Wanted,
    /// The positions of the file's columns to read, in ascending order.
    pub roots: Vec<usize>,
    /// Where each projected column is among the roots.
    sources: Vec<Option<usize>>,
    restore: Restore,
}

impl Mapping {
    pub fn new(wanted: Wanted, stored: &Fields, matching: Matching, restore: Restore) -> Self {
        let named = positions(stored, wanted.columns.iter().map(|column| column.name.as_str()));
        let find = |position: &usize| match matching {
            Matching::ByName => named[*position],
            Matching::ByPosition => (*position < stored.len()).then_some(*position),
        };
        let mut roots: Vec<_> = wanted.projection.iter().filter_map(find).collect();
        roots.sort_unstable();
        roots.dedup();
        let sources = wanted.projection.iter().map(|position| roots.binary_search(&find(position)?).ok()).collect();
        Self { wanted, roots, sources, restore }
    }

    /// `stored` has the root columns, which `fields` describes.
    pub fn apply(&self, fields: &Fields, stored: &RecordBatch) -> Result<RecordBatch, Cause> {
        let arrays = self.wanted.projection.iter().zip(&self.sources).map(|(position, source)| {
            let Column { name, sql_type, .. } = &self.wanted.columns[*position];
            self.member(fields, stored.columns(), *source, sql_type, stored.num_rows())
                .map_err(|error| format!("column {}: {error}", quote_name(name)))
        });
        Ok(self.wanted.batch(arrays.collect::<Result<_, _>>()?, stored.num_rows())?)
    }

    fn member(
        &self,
        fields: &Fields,
        arrays: &[ArrayRef],
        source: Option<usize>,
        to: &SqlType,
        rows: usize,
    ) -> Result<ArrayRef, ArrowError> {
        source.map_or_else(|| Ok(new_null_array(&to.arrow(), rows)), |at| self.convert(&fields[at], &arrays[at], to))
    }

    /// A cast, except that the fields of structs match by name.
    fn convert(&self, field: &Field, array: &ArrayRef, to: &SqlType) -> Result<ArrayRef, ArrowError> {
        let nulls = array.nulls().cloned();
        Ok(match (array.data_type(), to, to.arrow()) {
            (DataType::Struct(stored), SqlType::Struct(members), DataType::Struct(fields)) => {
                let sources = positions(stored, members.iter().map(|(name, _)| name.as_str()));
                let arrays = members
                    .iter()
                    .zip(sources)
                    .map(|((_, to), source)| self.member(stored, array.as_struct().columns(), source, to, array.len()));
                Arc::new(StructArray::try_new_with_length(
                    fields,
                    arrays.collect::<Result<_, _>>()?,
                    nulls,
                    array.len(),
                )?)
            }
            (DataType::List(stored), SqlType::Array(element), DataType::List(field)) => {
                let list = array.as_list::<i32>();
                let elements = self.convert(stored, list.values(), element)?;
                Arc::new(ListArray::try_new(field, list.offsets().clone(), elements, nulls)?)
            }
            (DataType::Map(..), SqlType::Map(_, value), _) => {
                // The keys are left to the cast, which drops the entries whose keys do not convert.
                let (map, stored) = (array.as_map(), array.as_map().entries().fields());
                let keys = (self.restore)(&stored[0], map.keys());
                let pair = vec![Field::new("key", keys.data_type().clone(), false), value.field("value")];
                let values = self.convert(&stored[1], map.values(), value)?;
                let entries = StructArray::try_new(pair.into(), vec![keys, values], None)?;
                let field = Arc::new(Field::new("entries", entries.data_type().clone(), false));
                let map: ArrayRef = Arc::new(MapArray::try_new(field, map.offsets().clone(), entries, nulls, false)?);
                cast(&map, to, self.wanted.zone)?
            }
            _ => cast(&(self.restore)(field, array), to, self.wanted.zone)?,
        })
    }
}

/// Where each name is among the fields. Its exact spelling wins over another case.
fn positions<'a>(fields: &Fields, names: impl Iterator<Item = &'a str>) -> Vec<Option<usize>> {
    let index = |key: fn(&str) -> String| -> HashMap<_, _> {
        fields.iter().enumerate().rev().map(|(position, field)| (key(field.name()), position)).collect()
    };
    let (exact, folded) = (index(str::to_owned), index(fold));
    names.map(|name| exact.get(name).or_else(|| folded.get(&fold(name))).copied()).collect()
}

/// The field with `change` applied to each of its leaves, in order.
pub(crate) fn map_leaves(field: &Field, change: &mut impl FnMut(Field) -> Field) -> Field {
    let data_type = match field.data_type() {
        DataType::List(element) => DataType::List(Arc::new(map_leaves(element, change))),
        DataType::Map(entries, sorted) => DataType::Map(Arc::new(map_leaves(entries, change)), *sorted),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|member| map_leaves(member, change)).collect())
        }
        _ => return change(field.clone()),
    };
    field.clone().with_data_type(data_type)
}
