//! A table's online rows, as a query reads them.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{BatchCoalescer, concat_batches, filter_record_batch, sort_to_indices, take_record_batch};
use arrow::datatypes::{Int64Type, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use itertools::Itertools;
use lakemill_metastore::Table;
use lakemill_online::{History, OnlineTable};

use crate::Engine;
use crate::error::Result;
use crate::exec::Streams;

/// Up to so many rows come in the order of their insertion.
const ORDERED_ROWS: usize = 100_000;
const BATCH_ROWS: usize = 8192;

pub(crate) struct OnlineSource {
    pub engine: Arc<Engine>,
    pub table: Table,
    pub schema: SchemaRef,
    /// In milliseconds.
    pub now: i64,
}

/// The rows as they were at one moment.
pub(crate) struct Snapshot {
    histories: Vec<History>,
    expired: foldhash::HashSet<i64>,
    /// Of the sequence number, which is further on if a column has just been added.
    sequence: usize,
}

impl OnlineSource {
    pub fn new(engine: &Arc<Engine>, table: &Table, now: i64) -> Self {
        Self {
            engine: Arc::clone(engine),
            schema: OnlineTable::schema_of(&table.definition),
            table: table.clone(),
            now,
        }
    }

    /// At least the rows that pass the filters.
    pub async fn snapshot(&self, filters: &[Expr]) -> Result<Snapshot> {
        let (rows, indexes) = (self.engine.online().await?.table(&self.table).await?, &self.table.definition.indexes);
        let given = |key: &usize| -> Option<ArrayRef> {
            filters.iter().find_map(|filter| match filter {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                    if left.try_as_col()?.name == *self.schema.field(*key).name() =>
                {
                    right.as_literal()?.to_array().ok()
                }
                _ => None,
            })
        };
        let hides_nothing =
            indexes.iter().filter(|index| !index.keys.is_empty() && (indexes.len() == 1 || !index.ttl.expires()));
        let (histories, expired) = match { hides_nothing }
            .find_map(|index| Some((index, index.keys.iter().map(given).collect::<Option<Vec<_>>>()?)))
        {
            Some((index, key)) => {
                (Vec::from_iter(rows.index(index)?.history(key.iter(), &index.ttl, self.now)), Default::default())
            }
            None => {
                let (mut all, expired) = rows.scan(&self.table.definition, self.now)?;
                // Another index may still show the rows that have expired in this one.
                all.iter_mut().for_each(|history| history.visible.start = 0);
                (all, expired)
            }
        };
        Ok(Snapshot { histories, expired, sequence: rows.schema.fields().len() - 1 })
    }

    /// These of its columns, and then the sequence number.
    pub fn read(
        &self,
        snapshot: Snapshot,
        columns: &[usize],
    ) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
        let (last, is_small) = (self.schema.fields().len() - 1, snapshot.rows() <= ORDERED_ROWS);
        let schema = Arc::new(self.schema.project(&[columns, &[last]].concat())?);
        let stored = columns
            .iter()
            .chain([&last])
            .map(|column| if *column == last { snapshot.sequence } else { *column })
            .collect_vec();
        let Snapshot { histories, expired, .. } = snapshot;
        let runs = |history: History| {
            let history = Arc::new(history);
            history
                .visible
                .clone()
                .step_by(BATCH_ROWS)
                .map(move |start| (Arc::clone(&history), start..(start + BATCH_ROWS).min(history.visible.end)))
        };
        let (mut runs, mut gathered, own) = (
            histories.into_iter().flat_map(runs),
            BatchCoalescer::new(Arc::clone(&schema), BATCH_ROWS),
            Arc::clone(&schema),
        );
        let mut next = move || -> Result<_> {
            while !gathered.has_completed_batch()
                && let Some((history, rows)) = runs.next()
            {
                history.read(rows, &stored, &own)?.into_iter().try_for_each(|leaf| gathered.push_batch(leaf))?;
            }
            (!gathered.has_completed_batch()).then(|| gathered.finish_buffered_batch()).transpose()?;
            let Some(rows) = gathered.next_completed_batch() else { return Ok(None) };
            let sequences = rows.column(stored.len() - 1).as_primitive::<Int64Type>();
            Ok(Some(filter_record_batch(&rows, &BooleanArray::from_unary(sequences, |own| !expired.contains(&own)))?))
        };
        let batches = std::iter::from_fn(move || next().transpose());
        if !is_small {
            return Ok(Box::new(batches));
        }
        let all = concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?;
        Ok(Box::new(std::iter::once(Ok(take_record_batch(
            &all,
            &sort_to_indices(all.column(columns.len()), None, None)?,
        )?))))
    }
}

impl Snapshot {
    pub fn rows(&self) -> usize {
        self.histories.iter().map(|history| history.visible.len()).sum()
    }
}

#[async_trait]
impl TableProvider for OnlineSource {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let (columns, snapshot) = (
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect()),
            self.snapshot(filters).await?,
        );
        let (label, rows, wanted) = (format!("{self:?}"), snapshot.rows(), (0..columns.len()).collect_vec());
        let batches = stream::iter(self.read(snapshot, &columns)?).map(move |rows| Ok(rows?.project(&wanted)?));
        let batches = parking_lot::Mutex::new(Some(batches.boxed()));
        Ok(Streams::new(label, Arc::new(self.schema.project(&columns)?), 1, Some(rows), move |_| {
            batches.lock().take().unwrap_or_else(|| stream::empty().boxed())
        }))
    }
}

impl fmt::Debug for OnlineSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, online", self.table.definition)
    }
}
