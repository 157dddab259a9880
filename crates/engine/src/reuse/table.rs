//! Producing the rows that take the place of a table's, or of some of its partitions.

use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, not};
use lakemill_metastore::results::{Reuse, Reused};
use lakemill_metastore::{DataFile, TableId};
use lakemill_storage::{LastColumn, Partitioning};

use super::delta::{Increment, increment};
use super::inputs::{Changes, changes, names, own_origin, pin, rows_read, snapshots};
use super::lanes::{flagged, marked};
use super::partitions::affected;
use super::plans::{filter, union, union_of_any, values};
use super::records::{Earlier, Keeping};
use super::subtotals::Aggregates;
use super::{Shortcut, Stop, key, stop};
use crate::command::{Destination, Written};
use crate::error::{Error, Result};
use crate::exec;
use crate::scan::Files;
use crate::work::Work;

/// The files of an earlier result that are part of this one.
pub(crate) struct Taken {
    pub files: Arc<Files>,
    pub rows: u64,
    /// If they were in another table: their copies in this one, and a position above all of theirs.
    pub copies: Option<(Vec<DataFile>, i64)>,
}

/// A plan, and whether its last column tells the provisional rows.
type Rows = (LogicalPlan, bool);

enum Strategy {
    /// Some files of an earlier result, and the rows that they lack.
    Amend(Box<Earlier>, Files, Option<Rows>),
    Compute(Aggregates),
}

struct Production<'a> {
    work: &'a Work,
    destination: &'a Destination,
    partitioning: &'a Partitioning,
    /// Optimized and pinned.
    plan: LogicalPlan,
    key: String,
}

impl<'a> Production<'a> {
    async fn new(
        work: &'a Work,
        destination: &'a Destination,
        plan: LogicalPlan,
        partitioning: &'a Partitioning,
    ) -> Shortcut<Self> {
        if !work.settings.reuses() {
            return stop("lakemill.reuse is false");
        }
        if destination.table.temporary {
            return stop("the table is temporary");
        }
        let plan = exec::optimize(work, plan)?;
        let layout = match &destination.layout {
            lakemill_storage::Layout::Managed { columns, .. } => serde_json::json!(columns),
            folder => serde_json::json!([folder, destination.table.id]),
        };
        let target = serde_json::json!([layout, partitioning, destination.table.definition.partition_columns]);
        let key = key::name((key::of(work, &plan)?, target.to_string()));
        Ok(Self { work, destination, partitioning, plan: pin(plan).await?, key })
    }

    fn has_lanes(&self) -> bool {
        self.destination.table.definition.is_managed()
    }

    fn in_lanes(&self, plan: LogicalPlan) -> Result<Rows> {
        Ok(flagged(&plan)?.filter(|_| self.has_lanes()).map_or((plan, false), |flagged| (flagged, true)))
    }

    async fn choose(&self) -> Result<(Strategy, Reused, String)> {
        let obstacle = match self.amend().await {
            Ok(chosen) => return Ok(chosen),
            Err(stop) => stop.reason(),
        };
        let aggregates = Aggregates::of(self.work, &self.plan).await?;
        let (amount, reason) = match (aggregates.reuses_any(), aggregates.obstacle.clone()) {
            (true, _) => (Reused::Partial, "it is made from kept subtotals and any new rows".to_owned()),
            (false, own) => (Reused::None, own.unwrap_or(obstacle)),
        };
        Ok((Strategy::Compute(aggregates), amount, reason))
    }

    async fn amend(&self) -> Shortcut<(Strategy, Reused, String)> {
        let earlier = Box::new(Earlier::find(self.work, &self.key, &self.destination.table).await?);
        let changes = changes(&self.plan, &earlier.kept.inputs)?;
        if changes.is_empty() {
            let files = (*earlier.source.pinned_files()).clone();
            return Ok((Strategy::Amend(earlier, files, None), Reused::Full, "its inputs are unchanged".to_owned()));
        }
        let ((files, rows), what) = match self.add_new_rows(&earlier, &changes) {
            Ok(amendment) => (amendment, "new rows"),
            Err(obstacle) => (self.redo_partitions(&earlier, &changes)?.ok_or(obstacle)?, "changed partitions"),
        };
        let reason = format!("only the {what} of {} are computed", names(&changes));
        Ok((Strategy::Amend(earlier, files, rows), Reused::Partial, reason))
    }

    fn add_new_rows(&self, earlier: &Earlier, changes: &Changes) -> Shortcut<(Files, Option<Rows>)> {
        // Files in a folder, and partition names, may not give back exactly the values that were written.
        let is_readable = self.has_lanes() && self.destination.table.definition.partition_columns.is_empty();
        let scan = is_readable.then(|| earlier.scan(self.work)).transpose()?;
        let Increment { added, provisional } = increment(&self.plan, changes, scan.as_ref(), self.has_lanes())?;
        let all = earlier.source.pinned_files();
        let Some(provisional) = provisional else {
            return Ok(((*all).clone(), added.map(|plan| self.in_lanes(plan)).transpose()?));
        };
        let stable = earlier.source.lane(false).pinned_files();
        if stable.rows() * 2 < all.rows() {
            return stop("most of its rows are a left join's unmatched ones, so a rebuild is cheaper");
        }
        let lanes = [
            added.map(|rows| marked(rows, false)).transpose()?,
            provisional.map(|rows| marked(rows, true)).transpose()?,
        ];
        Ok(((*stable).clone(), union_of_any(lanes, &marked(self.plan.clone(), false)?)?.map(|plan| (plan, true))))
    }

    fn redo_partitions(&self, earlier: &Earlier, changes: &Changes) -> Shortcut<Option<(Files, Option<Rows>)>> {
        let (width, files) = (self.destination.table.definition.columns.len(), earlier.source.pinned_files());
        let is_dynamic = matches!(self.partitioning, Partitioning::ByColumns(_));
        // Where files are not divided by the column, the rest of the result is copied, so it must be small.
        let columns = match is_dynamic {
            true => width..self.plan.schema().fields().len(),
            false if self.has_lanes() && files.rows() * 2 <= rows_read(&self.plan)? => 0..width,
            false => return Ok(None),
        };
        let Some(affected) = affected(&self.plan, changes, columns)? else { return Ok(None) };
        let is_affected = |plan: &LogicalPlan| affected.test(values(plan).swap_remove(affected.column));
        let redone = filter(self.plan.clone(), is_affected(&self.plan))?;
        if is_dynamic {
            let others =
                files.filtered(|_, partition| !affected.values.contains(&partition.values[affected.column - width]));
            return Ok(Some((others, Some(self.in_lanes(redone)?))));
        }
        let old = earlier.scan(self.work)?;
        let all = union(vec![filter(old.clone(), not(is_affected(&old)))?, redone], &self.plan.schema().columns())?;
        Ok(Some((files.filtered(|_, _| false), Some(self.in_lanes(all)?))))
    }

    async fn write(&self, rows: Option<Rows>) -> Result<Vec<DataFile>> {
        let Some((plan, has_flag)) = rows else { return Ok(Vec::new()) };
        let layout = self.destination.layout.clone().with_last_column(has_flag.then_some(LastColumn::IsProvisional));
        exec::write(self.work, plan, layout, self.partitioning.clone()).await
    }

    async fn take(&self, from: &TableId, files: &Files, end: i64) -> Result<Option<(Vec<DataFile>, i64)>> {
        let (Files::Managed(files), false) = (files, *from == self.destination.table.id) else { return Ok(None) };
        let files = files.iter().map(|(file, _)| DataFile { origin: own_origin(file), ..file.clone() }).collect();
        Ok(Some((self.work.transaction.link(from, &self.destination.table.id, files).await?, end)))
    }

    async fn run(&self, strategy: Strategy) -> Result<Written> {
        let (taken, files) = match strategy {
            Strategy::Amend(earlier, files, rows) => {
                let count = match &files {
                    Files::Managed(_) => files.rows(),
                    // A folder's files do not tell their rows.
                    Files::Folder(_) => earlier.kept.rows * files.rows() / earlier.source.pinned_files().rows().max(1),
                };
                let copies = self.take(&earlier.table.id, &files, earlier.end).await?;
                (Some(Taken { files: Arc::new(files), rows: count, copies }), self.write(rows).await?)
            }
            Strategy::Compute(aggregates) if aggregates.is_empty() => {
                (None, self.write(Some(self.in_lanes(self.plan.clone())?)).await?)
            }
            Strategy::Compute(aggregates) => {
                (None, self.write(Some(self.in_lanes(aggregates.store(self.work, self.plan.clone()).await?)?)).await?)
            }
        };
        let (old, rows) =
            taken.as_ref().map_or((Arc::new(Files::Managed(Vec::new())), 0), |own| (Arc::clone(&own.files), own.rows));
        let rows = rows + files.iter().map(|file| file.rows).sum::<u64>();
        let keeping =
            Keeping::new(self.key.clone(), snapshots(&self.plan)?, &self.destination.table, (&old, &files), rows);
        Ok(Written { files, taken, keeping: Some(keeping) })
    }
}

/// `plan` has exactly the columns that the destination's files and partitioning take.
pub(crate) async fn produce(
    work: &Work,
    destination: &Destination,
    plan: LogicalPlan,
    partitioning: Partitioning,
) -> Result<Written> {
    let report =
        |amount, reason| work.notes.report(Reuse { target: destination.table.definition.to_string(), amount, reason });
    let attempt = async {
        let production = Production::new(work, destination, plan.clone(), &partitioning).await?;
        let (strategy, amount, reason) = production.choose().await?;
        let is_plain = matches!(&strategy, Strategy::Compute(aggregates) if aggregates.is_empty());
        match production.run(strategy).await {
            // The statement's own fault, which a second try would only repeat.
            Err(error) if is_plain => Ok(Err(error)),
            outcome => Ok::<Result<_, Error>, Stop>(Ok((outcome?, amount, reason))),
        }
    };
    let (written, amount, reason) = match Box::pin(attempt).await {
        Ok(outcome) => outcome?,
        Err(stop) => {
            let files = exec::write(work, plan, destination.layout.clone(), partitioning).await?;
            (files.into(), Reused::None, stop.reason())
        }
    };
    report(amount, reason);
    Ok(written)
}

/// What [`produce`] would report.
pub(crate) async fn explain(
    work: &Work,
    destination: &Destination,
    plan: LogicalPlan,
    partitioning: &Partitioning,
) -> Result<Reuse> {
    let (amount, reason) = match Production::new(work, destination, plan, partitioning).await {
        Ok(production) => production.choose().await.map(|(_, amount, reason)| (amount, reason))?,
        Err(stop) => (Reused::None, stop.reason()),
    };
    Ok(Reuse { target: destination.table.definition.to_string(), amount, reason })
}
