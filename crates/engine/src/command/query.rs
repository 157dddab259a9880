//! Queries.

use lakemill_syntax::ast::Query;

use super::{Outcome, Rows};
use crate::bind::Binder;
use crate::error::{Result, fail};
use crate::exec::Prepared;
use crate::work::Work;

pub(super) async fn query(
    work: &Work,
    query: &Query,
    refresh: Option<&mut crate::Refresh>,
    output: &mut dyn crate::Output,
) -> Result<Outcome> {
    let mut binder = Binder::in_mode(work)?;
    let mut rows = binder.query(query)?;
    if binder.reads_online_rows && !binder.tables.is_empty() && work.variable("execute_mode")? == "request" {
        fail!("in request mode a query needs its request's row: add CONFIG (values = (…))");
    }
    // A script may check its data with `assert_true`, which has to run though nobody reads its rows.
    let asserts = || ["assert_true", "raise_error"].iter().any(|name| rows.plan.to_string().contains(name));
    if !output.wants_rows() && !asserts() {
        return Ok(Outcome::Done);
    }
    if let Some(refresh) = refresh {
        refresh.lineage = work.lineage(&rows, rows.fields.iter().map(|field| &field.name));
        let Some(plan) = crate::reuse::plan_chart(work, rows.plan, refresh).await else { return Ok(Outcome::Done) };
        rows.plan = plan;
    }
    let (columns, tables) = (rows.columns(), rows.fields.iter().map(|field| field.table.clone()).collect());
    let batches = match binder.reads_online_rows {
        true => super::feature::preview(work, rows, output).await?,
        false => Prepared::for_reading(work, rows.plan).await?.stream()?,
    };
    Ok(Rows { columns, tables, padded: false, batches }.into())
}
