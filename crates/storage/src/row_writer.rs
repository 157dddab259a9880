//! Writes one stream of rows to new files, each row to its partition's, in bounded memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, not, partition, take, take_arrays};
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, SortField};
use lakemill_metastore::{DataFile, partition_name};
use lakemill_types::render::Printer;
use lakemill_types::{Column, Zone};
use serde::{Deserialize, Serialize};

use crate::appender::CacheShare;
use crate::output_file::OutputFile;
use crate::{LastColumn, Layout, Result, Workplace};

/// UPDATE and DELETE rewrite whole files, so none should be huge.
const FILE_ROWS: u64 = 4 << 20;

/// An open file costs about this much, so a partition's rows wait until they cost more.
const WORTH_OPENING: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Partitioning {
    /// Every row goes to the partition of this name.
    Fixed(String),
    /// These columns follow the layout's in each batch.
    ByColumns(Vec<Column>),
}

/// A partition, and whether its provisional rows are meant.
type Lane = (String, bool);

pub struct RowWriter {
    layout: Arc<Layout>,
    schema: SchemaRef,
    partitioning: Partitioning,
    workplace: Workplace,
    memory_budget: usize,
    cache: CacheShare,
    rows: i64,
    outputs: BTreeMap<Lane, Output>,
    finished: Vec<DataFile>,
}

#[derive(Default)]
struct Output {
    waiting: Vec<RecordBatch>,
    file: Option<OutputFile>,
    /// Held by whichever of the two is in use.
    bytes: usize,
}

impl RowWriter {
    pub fn new(layout: Arc<Layout>, partitioning: Partitioning, workplace: Workplace, memory_budget: usize) -> Self {
        let (schema, outputs, cache) = (layout.file_schema(), BTreeMap::new(), CacheShare::of(memory_budget));
        Self { layout, schema, partitioning, workplace, memory_budget, cache, rows: 0, outputs, finished: Vec::new() }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.layout.last_column() != Some(LastColumn::IsProvisional) {
            return self.write_lane(batch, false);
        }
        let is_provisional = batch.column(batch.num_columns() - 1).as_boolean();
        self.write_lane(&filter_record_batch(batch, &not(is_provisional)?)?, false)?;
        self.write_lane(&filter_record_batch(batch, is_provisional)?, true)
    }

    fn write_lane(&mut self, batch: &RecordBatch, is_provisional: bool) -> Result<()> {
        let (count, width) = (batch.num_rows(), self.layout.columns().len());
        if count == 0 {
            return Ok(());
        }
        let keys = if let Partitioning::ByColumns(keys) = &self.partitioning { keys.as_slice() } else { &[] };
        lakemill_types::check_nulls(self.layout.columns().iter().chain(keys), batch.columns())
            .map_err(lakemill_formats::Error::from)?;
        let mut columns = batch.columns()[..width].to_vec();
        match *self.layout {
            Layout::Managed { last: Some(LastColumn::Position), .. } => columns.extend(batch.columns().last().cloned()),
            Layout::Managed { .. } => {
                columns.push(Arc::new(Int64Array::from_iter_values(self.rows..self.rows + count as i64)))
            }
            Layout::Folder { .. } => {}
        }
        self.rows += count as i64;
        let groups = match &self.partitioning {
            Partitioning::Fixed(name) => BTreeMap::from([(name.clone(), Vec::new())]),
            Partitioning::ByColumns(keys) => rows_by_partition(keys, &batch.columns()[width..width + keys.len()])?,
        };
        let whole = groups.len() == 1;
        for (name, rows) in groups {
            let rows = UInt32Array::from(rows);
            let columns =
                if whole { columns.clone() } else { columns.iter().map(|c| pick(c, &rows)).collect::<Result<_>>()? };
            self.write_partition((name, is_provisional), RecordBatch::try_new(self.schema.clone(), columns)?)?;
        }
        self.keep_to_budget()
    }

    fn write_partition(&mut self, name: Lane, batch: RecordBatch) -> Result<()> {
        let mut output = self.outputs.remove(&name).unwrap_or_default();
        output.bytes += batch.get_array_memory_size();
        output.waiting.push(batch);
        if output.file.is_some() || output.bytes >= WORTH_OPENING {
            let file = self.encode(&name, &mut output)?;
            if file.rows() >= FILE_ROWS {
                self.finished.push(file.finish(&self.layout)?);
                return Ok(());
            }
            (output.bytes, output.file) = (file.buffered_bytes(), Some(file));
        }
        self.outputs.insert(name, output);
        Ok(())
    }

    fn encode(&self, name: &Lane, output: &mut Output) -> Result<OutputFile> {
        let mut file = output
            .file
            .take()
            .map_or_else(|| OutputFile::create(&self.layout, name, &self.workplace, &self.cache), Ok)?;
        output.waiting.drain(..).try_for_each(|batch| file.write(&batch))?;
        Ok(file)
    }

    /// Finishes the files of the partitions that hold the most, until half of the budget is free.
    fn keep_to_budget(&mut self) -> Result<()> {
        let mut held = self.buffered_bytes();
        if held <= self.memory_budget {
            return Ok(());
        }
        let mut outputs: Vec<_> = std::mem::take(&mut self.outputs).into_iter().collect();
        outputs.sort_by_key(|(_, output)| output.bytes);
        while held > self.memory_budget / 2
            && let Some((name, output)) = outputs.pop()
        {
            held -= output.bytes;
            self.close(&name, output)?;
        }
        self.outputs = outputs.into_iter().collect();
        Ok(())
    }

    fn close(&mut self, name: &Lane, mut output: Output) -> Result<()> {
        self.finished.push(self.encode(name, &mut output)?.finish(&self.layout)?);
        Ok(())
    }

    pub fn buffered_bytes(&self) -> usize {
        self.outputs.values().map(|output| output.bytes).sum()
    }

    /// The files are on disk when this returns.
    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        for (name, output) in std::mem::take(&mut self.outputs) {
            self.close(&name, output)?;
        }
        Ok(self.finished)
    }
}

/// The files of several writers of new rows, each writer's positions following the last one's.
pub fn in_stream_order(streams: impl IntoIterator<Item = Vec<DataFile>>) -> Vec<DataFile> {
    let (mut all, mut rows) = (Vec::new(), 0);
    for files in streams {
        let offset = rows;
        for file in files {
            rows += file.rows.cast_signed();
            all.push(DataFile { position_base: offset, first_position: offset + file.first_position, ..file });
        }
    }
    all
}

/// Gives the name of the partition that a row of the `keys` columns belongs to.
pub fn partition_names<'a>(keys: &'a [Column], values: &'a [ArrayRef]) -> Result<impl Fn(usize) -> String + 'a> {
    // A fixed zone, so that a partition has one name in every session.
    let printers = values.iter().map(|array| Printer::new(array.as_ref(), Zone::UTC)).collect::<Result<Vec<_>, _>>()?;
    Ok(move |row| {
        let text_of = |printer: &Printer| {
            (!printer.is_null(row)).then(|| {
                let mut text = String::new();
                printer.text(row, &mut text);
                text
            })
        };
        partition_name(keys, &printers.iter().map(text_of).collect::<Vec<_>>())
    })
}

fn rows_by_partition(keys: &[Column], values: &[ArrayRef]) -> Result<BTreeMap<String, Vec<u32>>> {
    let name_of = partition_names(keys, values)?;
    let runs = partition(values)?.ranges();
    // Unsorted input has as many runs as rows, so runs are grouped by their bytes before any is named.
    let starts = UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32));
    let converter = RowConverter::new(values.iter().map(|array| SortField::new(array.data_type().clone())).collect())?;
    let run_keys = converter.convert_columns(&take_arrays(values, &starts, None)?)?;
    let mut by_key = HashMap::<_, Vec<u32>>::new();
    for (key, run) in run_keys.iter().zip(runs) {
        by_key.entry(key).or_default().extend(run.start as u32..run.end as u32);
    }
    let mut groups = BTreeMap::<_, Vec<u32>>::new();
    for rows in by_key.into_values() {
        // NULL and the empty string share a partition.
        let group = groups.entry(name_of(rows[0] as usize)).or_default();
        group.extend(rows);
        group.sort();
    }
    Ok(groups)
}

/// Copies strings too: a view would keep its whole source buffer alive while the rows wait.
fn pick(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    let picked = take(column, rows, None)?;
    Ok(picked.as_string_view_opt().map_or_else(|| picked.clone(), |strings| Arc::new(strings.gc())))
}
