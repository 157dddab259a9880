//! The passes over a file of rows and cells.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use itertools::Itertools;
use lakemill_types::{Column, SqlType, arrow_schema};
use parking_lot::Mutex;

use crate::convert::Converter;
use crate::evidence::Evidence;
use crate::header::{Header, is_total, match_columns, owned};
use crate::plan::{Plan, Planner};
use crate::source::{Block, Cell, Origin, Row, Source};
use crate::{Error, FileFormat, Import, Result, Summary, fail, parallel};

const BATCH_ROWS: usize = 8192;
const BATCH_CELLS: usize = 1 << 20;

enum Stop {
    /// A value does not fit its column's plan.
    Misfit(Error),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct Table<'a> {
    import: &'a Import<'a>,
    source: &'a Source,
    header: Header,
    /// See [`match_columns`].
    columns: Vec<(String, usize, Option<SqlType>)>,
    /// The places among a row's cells, short of the last column's, that belong to no column.
    gaps: Vec<usize>,
    notes: Vec<String>,
    /// What is said of each row that was left out, by its line.
    bad_rows: Mutex<BTreeMap<u64, String>>,
}

#[derive(Default)]
struct Written {
    rows: u64,
    /// The last row's line, if it looks like a sum of the others.
    total: Option<u64>,
}

pub(crate) fn import(import: &Import, format: FileFormat) -> Result<Summary> {
    // Finding all keys takes a pass of its own, and most files have them in their first lines.
    if format == FileFormat::Json && import.destination.can_start_again() {
        let source = Source::guess_json(import)?;
        if let (Ok(table), Source::JsonLines(_, keys)) = (Table::new(import, &source, Vec::new()), &source) {
            let outcome = table.import();
            if !keys.are_too_few() {
                return outcome;
            }
        }
    }
    let mut notes = Vec::new();
    Table::new(import, &Source::open(import, format, &mut notes)?, notes)?.import()
}

impl<'a> Table<'a> {
    fn new(import: &'a Import, source: &'a Source, mut notes: Vec<String>) -> Result<Self> {
        let header = Header::find(source, import.options, &mut notes)?;
        let Some((last, _)) = header.columns.last() else { fail!("there is no table here: the file is empty") };
        let gaps = (0..*last).filter(|at| !header.columns.iter().any(|(own, _)| own == at)).collect();
        let columns = match_columns(&header.names(&mut notes), import)?;
        Ok(Self { columns, import, source, header, gaps, notes, bad_rows: Mutex::default() })
    }

    fn import(self) -> Result<Summary> {
        let guess = self.plans(&self.survey_sample()?).map_err(Stop::Misfit);
        let outcome = match guess.and_then(|(plans, remarks)| Ok((self.convert(&plans)?, remarks))) {
            Err(Stop::Misfit(_)) => self
                .plans(&self.survey_all()?)
                .map_err(Stop::Failed)
                .and_then(|(plans, remarks)| Ok((self.convert(&plans)?, remarks))),
            other => other,
        };
        let ((columns, rows), remarks) = outcome.map_err(|(Stop::Misfit(error) | Stop::Failed(error))| error)?;
        let bad_rows = self.bad_rows.into_inner().into_values().collect();
        Ok(Summary { columns, rows, notes: [self.notes, remarks].concat(), bad_rows })
    }

    #[inline(always)]
    fn value<'c>(&self, row: Row<'c>, field: usize) -> Option<&'c Cell<'c>> {
        let (cell, nulls) = (row.cells.get(field)?, &self.import.options.nulls);
        let is_null = cell.text.is_empty() && cell.origin != Origin::JsonString
            || !nulls.is_empty() && nulls.iter().any(|null| null == cell.trimmed());
        (!is_null).then_some(cell)
    }

    /// Visits the rows of data that fit the header.
    fn visit<E: From<Error>>(&self, block: &Block, mut visit: impl FnMut(Row) -> Result<(), E>) -> Result<(), E> {
        let keeps_blank_rows = matches!(self.source, Source::JsonLines(..));
        self.source.visit(block, &mut |row: Row| {
            if !self.header.lines.contains(&row.line) || !keeps_blank_rows && row.cells.iter().all(Cell::is_blank) {
                return Ok(());
            }
            match self.check_shape(row) {
                Ok(()) => visit(row),
                Err(fault) => Ok(self.set_aside(row, fault)?),
            }
        })
    }

    #[inline]
    fn check_shape(&self, Row { line, cells }: Row) -> Result<()> {
        if cells.len() < self.header.least_fields {
            let missing = self.header.columns.iter().find(|(at, _)| *at >= cells.len()).map_or("", |(_, name)| name);
            fail!(
                "line {line} ends after {} of {} fields, before column `{missing}`; it begins with '{}'",
                cells.len(),
                self.header.least_fields,
                cells[0].text
            );
        }
        let mut unnamed = self.gaps.iter().copied().chain(self.gaps.len() + self.header.columns.len()..cells.len());
        if let Some(at) = unnamed.find(|at| cells.get(*at).is_some_and(|cell| !cell.is_blank())) {
            fail!(
                "line {line} has '{}' in field {}, where the header has no column; a value may lack its quotes",
                cells[at].text,
                at + 1
            );
        }
        Ok(())
    }

    fn set_aside(&self, row: Row, fault: Error) -> Result<()> {
        let Some(most) = self.import.options.max_bad_rows else { return Err(fault) };
        let (mut all, texts) = (self.bad_rows.lock(), row.cells.iter().map(|cell| &*cell.text).collect_vec());
        all.insert(row.line, format!("{fault}: {texts:?}"));
        if all.len() > most.into() {
            fail!("more than {most} rows do not fit, such as this: {fault}");
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&self, row: Row, converters: &mut [Converter]) -> Result<()> {
        for converter in converters {
            match self.value(row, converter.field) {
                None => converter.push_null(),
                Some(cell) if converter.push(cell).is_some() => {}
                Some(cell) => return Err(converter.misfit(row.line, cell)),
            }
        }
        Ok(())
    }

    fn see(&self, row: Row, evidence: &mut [Evidence]) {
        for ((field, _), evidence) in self.header.columns.iter().zip(evidence) {
            self.value(row, *field).inspect(|cell| evidence.see(cell, row.line));
        }
    }

    fn no_evidence(&self) -> Vec<Evidence> {
        vec![Evidence::default(); self.header.columns.len()]
    }

    fn survey_sample(&self) -> Result<Vec<Evidence>> {
        let (mut first, mut evidence, mut rest) = (None, self.no_evidence(), self.no_evidence());
        if let Some(sample) = self.source.sample()? {
            self.visit(&sample, |row| {
                match first {
                    None => first = Some((row.line, owned(row.cells))),
                    Some(_) => self.see(row, &mut rest),
                }
                Ok::<_, Error>(())
            })?;
        }
        let Some(first) = first.as_ref().map(|(line, cells)| Row { line: *line, cells }) else { return Ok(evidence) };
        self.see(first, &mut evidence);
        evidence.iter_mut().zip(rest.clone()).for_each(|(own, rest)| own.merge(rest));
        // With a table to go by, the names have been matched and each value will be checked.
        if self.import.target.is_none() {
            self.header.check(first, &evidence, &rest, self.import.options)?;
        }
        Ok(evidence)
    }

    fn each_block<T: Send, E: From<Error> + Send>(
        &self,
        work: impl Fn(usize, &Block) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        parallel::map(self.import.threads, self.source.blocks(self.import)?, |number, block| {
            let block = block?;
            let result = work(number, &block)?;
            self.import.destination.progress(self.source.done(&block))?;
            Ok(result)
        })
    }

    fn survey_all(&self) -> Result<Vec<Evidence>> {
        let parts = self.each_block(|_, block| {
            let mut evidence = self.no_evidence();
            self.visit(block, |row| {
                self.see(row, &mut evidence);
                Ok::<_, Error>(())
            })?;
            Ok::<_, Error>(evidence)
        })?;
        let mut all = self.no_evidence();
        parts.into_iter().for_each(|part| all.iter_mut().zip(part).for_each(|(own, later)| own.merge(later)));
        Ok(all)
    }

    /// With remarks on them.
    fn plans(&self, evidence: &[Evidence]) -> Result<(Vec<Plan>, Vec<String>)> {
        let delimiter = if let Source::Delimited(_, format) = self.source { Some(format.delimiter) } else { None };
        let (planner, mut remarks) =
            (Planner { options: self.import.options, delimiter, columns: evidence }, Vec::new());
        let plans = self
            .columns
            .iter()
            .map(|(name, at, given)| planner.plan(name, &evidence[*at], given.as_ref(), &mut remarks))
            .try_collect()?;
        Ok((plans, remarks))
    }

    fn convert(&self, plans: &[Plan]) -> Result<(Vec<Column>, u64), Stop> {
        let columns = self
            .columns
            .iter()
            .zip(plans)
            .map(|((name, ..), plan)| Column::new(name, plan.stored_type()))
            .collect_vec();
        self.import.destination.start(&columns)?;
        let parts = self.each_block(|number, block| self.convert_block(number, block, plans, &columns))?;
        if let Some(line) = parts
            .iter()
            .rfind(|part| part.rows > 0)
            .and_then(|last| last.total)
            .filter(|_| self.import.options.last_row.is_none())
        {
            fail!(
                "line {line} looks like a row of totals; use --last-row {} to leave it out, or --last-row {line} to keep it",
                line - 1
            );
        }
        Ok((columns, parts.iter().map(|part| part.rows).sum()))
    }

    fn convert_block<'p>(
        &'p self,
        number: usize,
        block: &Block,
        plans: &'p [Plan],
        columns: &[Column],
    ) -> Result<Written, Stop> {
        // A wide table's batch must not outgrow the cache, nor the memory.
        let batch_rows = BATCH_ROWS.min(BATCH_CELLS.div_ceil(columns.len()));
        let fresh = || {
            let converter = |(plan, (name, at, _)): (&'p Plan, &'p (String, usize, _))| {
                Converter::new(plan, name, self.header.columns[*at].0, self.import.zone, block.bytes(), batch_rows)
            };
            plans.iter().zip(&self.columns).map(converter).collect::<Result<Vec<_>>>()
        };
        let (schema, mut part, mut converters, mut written) =
            (arrow_schema(columns), self.import.destination.part(number)?, fresh()?, Written::default());
        let mut flush = |converters: Vec<Converter>| {
            part.write(&RecordBatch::try_new(
                schema.clone(),
                converters.into_iter().map(Converter::finish).try_collect()?,
            )?)
        };
        // A row that may be left out is tried first, as half of it cannot be taken back.
        let (mut trial, mut in_batch) = (self.import.options.max_bad_rows.map(|_| fresh()).transpose()?, 0);
        trial.iter_mut().for_each(|trial| trial.retain(|converter| converter.plan.is_given));
        self.visit(block, |row| {
            if let Some(trial) = &mut trial
                && let Err(fault) = self.push(row, trial)
            {
                return Ok::<_, Stop>(self.set_aside(row, fault)?);
            }
            self.push(row, &mut converters).map_err(Stop::Misfit)?;
            (written.rows, in_batch) = (written.rows + 1, in_batch + 1);
            written.total = (!row.cells[0].text.starts_with(|c: char| c.is_ascii_digit()) && is_total(row.cells))
                .then_some(row.line);
            if in_batch == batch_rows {
                in_batch = 0;
                flush(std::mem::replace(&mut converters, fresh()?))?;
            }
            Ok(())
        })?;
        flush(converters)?;
        part.finish()?;
        Ok(written)
    }
}
