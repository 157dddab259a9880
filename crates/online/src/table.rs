//! One table's online rows. Each of its indexes holds them all.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, new_null_array};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, SortField};
use foldhash::HashSet;
use itertools::Itertools;
use lakemill_metastore::Definition;
use lakemill_metastore::features::Index;
use lakemill_types::{Column, SqlType, arrow_schema};

use crate::index::sequences;
use crate::{Error, History, OnlineIndex, Result, SEQUENCE_COLUMN};

/// Sorting more rows at once makes fewer copies of each key's last leaf, and takes more memory for a moment.
pub(crate) const ROWS_AT_ONCE: usize = 1 << 19;

#[derive(Clone)]
pub struct OnlineTable {
    /// The table's columns, and then the sequence number.
    pub schema: SchemaRef,
    pub(crate) indexes: Vec<Arc<OnlineIndex>>,
}

/// A table that declares none has one with no key.
pub fn indexes_of(definition: &Definition) -> Vec<Index> {
    if definition.indexes.is_empty() { vec![Index::default()] } else { definition.indexes.clone() }
}

impl OnlineTable {
    pub fn schema_of(definition: &Definition) -> SchemaRef {
        arrow_schema(definition.all_columns().chain([&Column::new(SEQUENCE_COLUMN, SqlType::BigInt)]))
    }

    /// With no rows. It lasts only in memory unless a store holds it.
    pub fn new(definition: &Definition) -> Self {
        let schema = Self::schema_of(definition);
        let shapes = indexes_of(definition).into_iter().unique_by(|index| (index.keys.clone(), index.time));
        Self { indexes: shapes.map(|index| Arc::new(OnlineIndex::new(&index, &schema))).collect(), schema }
    }

    /// Whether it has all the columns and indexes of this definition. Columns are only ever added.
    pub(crate) fn serves(&self, definition: &Definition) -> bool {
        definition.all_columns().count() < self.schema.fields().len()
            && indexes_of(definition).iter().all(|index| self.index(index).is_ok())
    }

    pub fn index(&self, index: &Index) -> Result<&Arc<OnlineIndex>> {
        self.indexes
            .iter()
            .find(|own| own.serves(index))
            .ok_or_else(|| Error(format!("index {} has been dropped", index.name)))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.indexes.iter().map(|index| index.bytes()).sum()
    }

    /// Rows of the table's own columns, with these sequence numbers, in this table's schema.
    pub fn numbered(&self, own: &[ArrayRef], sequences: Int64Array) -> Result<RecordBatch> {
        let (fields, count) = (self.schema.fields(), sequences.len());
        let columns = fields[..fields.len() - 1].iter().enumerate().map(|(at, field)| match own.get(at) {
            Some(column) if column.data_type() == field.data_type() => Ok(Arc::clone(column)),
            Some(column) => arrow::compute::cast(column, field.data_type()),
            None => Ok(new_null_array(field.data_type(), count)),
        });
        Ok(RecordBatch::try_new(
            Arc::clone(&self.schema),
            columns.chain([Ok(Arc::new(sequences) as _)]).try_collect()?,
        )?)
    }

    /// Of rows that end in their sequence numbers, and may be from before a column was added.
    pub(crate) fn conform(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        self.numbered(&rows.columns()[..rows.num_columns() - 1], sequences(rows).to_vec().into())
    }

    /// Their sequence numbers are greater than any that it holds.
    pub fn insert(&self, batches: &[RecordBatch]) -> Result<()> {
        let mut held = 0;
        let runs = batches.split_inclusive(|batch| {
            held = if held >= ROWS_AT_ONCE { 0 } else { held } + batch.num_rows();
            held >= ROWS_AT_ONCE
        });
        for run in runs {
            let rows = concat_batches(&self.schema, run)?;
            self.indexes.iter().try_for_each(|index| index.insert(&rows))?;
        }
        Ok(())
    }

    pub(crate) fn remove(&self, rows: &RecordBatch) -> Result<()> {
        let rows = self.conform(rows)?;
        self.indexes.iter().try_for_each(|index| index.remove(&rows))
    }

    pub(crate) fn replace_all(&self, batches: &[RecordBatch]) -> Result<()> {
        let fresh =
            Self { indexes: self.indexes.iter().map(|index| Arc::new(index.emptied())).collect(), ..self.clone() };
        fresh.insert(batches)?;
        self.indexes.iter().zip(&fresh.indexes).for_each(|(index, fresh)| index.become_like(fresh));
        Ok(())
    }

    /// Leaves out the rows that are stored already, or come earlier among these.
    pub(crate) fn without_duplicates(
        &self,
        definition: &Definition,
        batches: &[RecordBatch],
        now: i64,
    ) -> Result<RecordBatch> {
        let (rows, width) = (concat_batches(&self.schema, batches)?, self.schema.fields().len() - 1);
        let converter = RowConverter::new(
            self.schema.fields()[..width].iter().map(|field| SortField::new(field.data_type().clone())).collect(),
        )?;
        let indexes = indexes_of(definition);
        let mut seen = HashSet::<Box<[u8]>>::default();
        for index in indexes.iter().find(|index| !index.ttl.expires()).map_or(&indexes[..], std::slice::from_ref) {
            for stored in self.index(index)?.neighbours(&rows, &index.ttl, now)? {
                seen.extend(
                    converter.convert_columns(&stored.columns()[..width])?.iter().map(|row| row.as_ref().into()),
                );
            }
        }
        let is_new: BooleanArray = converter
            .convert_columns(&rows.columns()[..width])?
            .iter()
            .map(|row| Some(seen.insert(row.as_ref().into())))
            .collect();
        Ok(filter_record_batch(&rows, &is_new)?)
    }

    /// Every key of one index, and the sequence numbers of the rows that have expired in all indexes.
    pub fn scan(&self, definition: &Definition, now: i64) -> Result<(Vec<History>, HashSet<i64>)> {
        let indexes = indexes_of(definition);
        let lasting = indexes.iter().find(|index| !index.ttl.expires());
        let histories = |index: &Index| self.index(index).map(|own| own.histories(&index.ttl, now));
        if let Some(index) = lasting {
            return Ok((histories(index)?, HashSet::default()));
        }
        let column = [self.schema.fields().len() - 1];
        let (schema, mut first, mut expired) = (Arc::new(self.schema.project(&column)?), None, None::<HashSet<_>>);
        for index in &indexes {
            let (all, mut own) = (histories(index)?, HashSet::default());
            for history in &all {
                let batches = history.read(0..history.visible.start, &column, &schema)?;
                own.extend(
                    batches
                        .iter()
                        .flat_map(sequences)
                        .filter(|row| expired.as_ref().is_none_or(|so_far| so_far.contains(*row))),
                );
            }
            (first, expired) = (first.or(Some(all)), Some(own));
        }
        Ok((first.unwrap_or_default(), expired.unwrap_or_default()))
    }
}
