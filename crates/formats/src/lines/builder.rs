//! Collects one batch's values, of any type, for every syntax.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, ListArray, MapArray, NullBufferBuilder, RecordBatch, StructArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use foldhash::{HashMap, HashSet};
use lakemill_types::{SqlType, Zone, fold};

use super::scalars::{self, Scalars};
use crate::columnar::Wanted;

type Result<T> = std::result::Result<T, ArrowError>;

/// The lines of one batch, and how to read them.
pub(super) struct Source {
    pub text: Buffer,
    pub zone: Zone,
    pub duplicates: Duplicates,
}

/// Which entry a map keeps of those with one key.
#[derive(Clone, Copy)]
pub(super) enum Duplicates {
    FirstWins,
    LastWins,
}

pub(super) struct Builder {
    pub shape: Shape,
    nulls: NullBufferBuilder,
    /// Of an array or a map.
    offsets: Vec<i32>,
}

pub(super) enum Shape {
    Scalar(Box<dyn Scalars>),
    Array(Box<Builder>),
    Map(Box<[Builder; 2]>),
    Struct(Record),
}

impl Builder {
    fn new(sql_type: &SqlType, source: &Source, capacity: usize) -> Self {
        let child = |sql_type| Self::new(sql_type, source, capacity);
        let shape = match sql_type {
            SqlType::Array(element) => Shape::Array(Box::new(child(element))),
            SqlType::Map(key, value) => Shape::Map(Box::new([child(key), child(value)])),
            SqlType::Struct(fields) => {
                let members =
                    fields.iter().enumerate().map(|(position, (name, of))| Member::new(position, name, child(of)));
                Shape::Struct(Record::new(members.collect(), fields.len()))
            }
            _ => Shape::Scalar(scalars::of(sql_type, source, capacity)),
        };
        Self { shape, nulls: NullBufferBuilder::new(capacity), offsets: vec![0] }
    }

    pub fn len(&self) -> usize {
        self.nulls.len()
    }

    /// Text that is no value of the type gives NULL.
    pub fn push_text(&mut self, text: &str) {
        match &mut self.shape {
            Shape::Scalar(values) => self.nulls.append(values.push(text)),
            _ => self.push_null(),
        }
    }

    pub fn push_null(&mut self) {
        self.resize(self.len() + 1);
    }

    /// Ends a nested value, whose parts have been pushed.
    pub fn close(&mut self) {
        self.nulls.append_non_null();
        match &self.shape {
            Shape::Array(elements) => self.offsets.push(elements.len() as i32),
            Shape::Map(sides) => self.offsets.push(sides[0].len() as i32),
            Shape::Scalar(_) | Shape::Struct(_) => {}
        }
    }

    /// Cuts the values to `length`, an unfinished one included, or adds NULLs.
    pub fn resize(&mut self, length: usize) {
        match length.checked_sub(self.len()) {
            Some(0) => {}
            Some(missing) => self.nulls.append_n_nulls(missing),
            None => self.nulls.truncate(length),
        }
        let children = match &mut self.shape {
            Shape::Scalar(values) => return values.resize(length),
            Shape::Struct(record) => return record.resize(length),
            Shape::Array(elements) => std::slice::from_mut(&mut **elements),
            Shape::Map(sides) => &mut sides[..],
        };
        let end = self.offsets[length.min(self.offsets.len() - 1)];
        self.offsets.resize(length + 1, end);
        children.iter_mut().for_each(|child| child.resize(end as usize));
    }

    fn finish(mut self, source: &Source) -> Result<ArrayRef> {
        let (length, nulls) = (self.len(), self.nulls.finish());
        Ok(match self.shape {
            Shape::Scalar(values) => values.finish(nulls)?,
            Shape::Array(elements) => {
                let elements = elements.finish(source)?;
                let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
                Arc::new(ListArray::try_new(field, OffsetBuffer::new(self.offsets.into()), elements, nulls)?)
            }
            Shape::Map(sides) => {
                let [keys, values] = sides.map(|side| side.finish(source));
                Arc::new(map(&self.offsets, &keys?, &values?, nulls, source.duplicates)?)
            }
            Shape::Struct(record) => {
                let members = record.members.into_iter().map(|member| {
                    let array = member.values.finish(source)?;
                    Ok((Field::new(member.name, array.data_type().clone(), true), array))
                });
                let (fields, arrays): (Vec<_>, _) = members.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields.into(), arrays, nulls, length)?)
            }
        })
    }
}

/// Drops the entries whose keys are NULL or repeated.
fn map(
    offsets: &[i32],
    keys: &ArrayRef,
    values: &ArrayRef,
    nulls: Option<NullBuffer>,
    duplicates: Duplicates,
) -> Result<MapArray> {
    let comparable = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
    let comparable = comparable.convert_columns(std::slice::from_ref(keys))?;
    let (mut kept, mut seen, null_keys) = (vec![false; keys.len()], HashSet::default(), keys.logical_nulls());
    let offsets = OffsetBuffer::from_lengths(offsets.windows(2).map(|ends| {
        let entries = ends[0] as usize..ends[1] as usize;
        let keep = |entry: usize| {
            kept[entry] =
                null_keys.as_ref().is_none_or(|nulls| nulls.is_valid(entry)) && seen.insert(comparable.row(entry));
        };
        match duplicates {
            Duplicates::FirstWins => entries.for_each(keep),
            Duplicates::LastWins => entries.rev().for_each(keep),
        }
        seen.drain().len()
    }));
    let kept = BooleanArray::from(kept);
    let pair =
        vec![Field::new("key", keys.data_type().clone(), false), Field::new("value", values.data_type().clone(), true)];
    let field = Arc::new(Field::new("entries", DataType::Struct(pair.clone().into()), false));
    let entries = StructArray::try_new(pair.into(), vec![filter(keys, &kept)?, filter(values, &kept)?], None)?;
    MapArray::try_new(field, offsets, entries, nulls, false)
}

/// The fields of a struct, or the wanted columns of a row.
pub(super) struct Record {
    /// By ascending position.
    pub members: Vec<Member>,
    /// The number of fields, wanted or not.
    pub width: usize,
    length: usize,
    by_name: HashMap<String, usize>,
}

pub(super) struct Member {
    pub position: usize,
    pub name: String,
    pub values: Builder,
}

impl Member {
    fn new(position: usize, name: &str, values: Builder) -> Self {
        Self { position, name: name.to_owned(), values }
    }
}

impl Record {
    fn new(members: Vec<Member>, width: usize) -> Self {
        let by_name = members.iter().enumerate().map(|(index, member)| (fold(&member.name), index)).collect();
        Self { members, width, length: 0, by_name }
    }

    pub fn of_row(wanted: &Wanted, source: &Source, capacity: usize) -> Self {
        let mut positions = wanted.projection.clone();
        positions.sort_unstable();
        positions.dedup();
        let members = positions.into_iter().map(|position| {
            let column = &wanted.columns[position];
            Member::new(position, &column.name, Builder::new(&column.sql_type, source, capacity))
        });
        Self::new(members.collect(), wanted.columns.len())
    }

    /// The number of rows that have been closed.
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn named(&mut self, name: &str) -> Option<&mut Member> {
        let may_fold = || name.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii());
        let index = self.by_name.get(name).or_else(|| may_fold().then(|| self.by_name.get(&fold(name)))?)?;
        self.members.get_mut(*index)
    }

    /// Ends a row. The members that got no value get NULL.
    pub fn close(&mut self) {
        self.length += 1;
        for member in self.members.iter_mut().filter(|member| member.values.len() < self.length) {
            member.values.push_null();
        }
    }

    /// Cuts the rows to `length`, an unfinished one included, or adds rows of NULLs.
    pub fn resize(&mut self, length: usize) {
        self.length = length;
        self.members.iter_mut().for_each(|member| member.values.resize(length));
    }

    pub fn into_batch(self, wanted: &Wanted, source: &Source) -> Result<RecordBatch> {
        let arrays = self.members.into_iter().map(|member| Ok((member.position, member.values.finish(source)?)));
        let arrays: HashMap<_, _> = arrays.collect::<Result<_>>()?;
        wanted.batch(wanted.projection.iter().map(|position| arrays[position].clone()).collect(), self.length)
    }
}
