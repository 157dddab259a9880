//! Queries whose rows the caller keeps, as a dashboard keeps those of its charts.

use datafusion::logical_expr::LogicalPlan;
use lakemill_metastore::lineage::Lineage;
use lakemill_metastore::results::{Reuse, Reused};

use super::inputs::{pin, snapshots};
use super::subtotals::Aggregates;
use super::{Shortcut, key, stop};
use crate::work::Work;

/// What a session is told before such a query, and what it then says of it.
#[derive(Clone, Debug, Default)]
pub struct Refresh {
    /// Names it in reports.
    pub target: String,
    /// Of the rows that the caller has; afterwards, of the present ones, if they can ever be reused.
    pub fingerprint: Option<String>,
    /// If so, the query was not run.
    pub is_unchanged: bool,
    pub lineage: Lineage,
}

/// The plan to run, unless the rows are unchanged.
pub(crate) async fn plan_chart(work: &Work, plan: LogicalPlan, refresh: &mut Refresh) -> Option<LogicalPlan> {
    let known = refresh.fingerprint.take().filter(|_| !work.settings.rebuilds);
    let attempt = async {
        if !work.settings.reuses() {
            return stop("lakemill.reuse is false");
        }
        let plan = crate::exec::optimize(work, plan.clone())?;
        let (key, plan) = (key::of(work, &plan)?, pin(plan).await?);
        let fingerprint = Some(key::name((key, snapshots(&plan)?)));
        if fingerprint == known {
            return Shortcut::Ok((None, fingerprint, Reused::Full, "its inputs are unchanged".to_owned()));
        }
        let aggregates = Aggregates::of(work, &plan).await?;
        let (amount, reason) = match (aggregates.reuses_any(), aggregates.obstacle.clone()) {
            (true, _) => (Reused::Partial, "it is made from kept subtotals and any new rows".to_owned()),
            (false, reason) => (Reused::None, reason.unwrap_or("it has no aggregate that can be added to".to_owned())),
        };
        Ok((Some(aggregates.store(work, plan).await?), fingerprint, amount, reason))
    };
    let (chosen, fingerprint, amount, reason) =
        Box::pin(attempt).await.unwrap_or_else(|stop| (Some(plan), None, Reused::None, stop.reason()));
    (refresh.fingerprint, refresh.is_unchanged) = (fingerprint, chosen.is_none());
    work.notes.report(Reuse { target: refresh.target.clone(), amount, reason });
    chosen
}
