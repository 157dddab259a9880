//! CHECK DEPLOYMENT: the offline rows, replayed as requests, against the backfill.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Float64Type};
use futures::TryStreamExt;
use itertools::Itertools;
use lakemill_features::Source;
use lakemill_online::order_values;
use lakemill_syntax::Name;
use lakemill_types::render::{Printer, json_rows};
use lakemill_types::{SqlType, Zone, arrow_schema};

use super::deploy::compiled;
use crate::Output;
use crate::bind::{Binder, Relation};
use crate::command::Rows;
use crate::deployment::{scratch_table, shape};
use crate::error::{Result, fail};
use crate::exec::{Prepared, used_bytes};
use crate::work::Work;

pub(super) const COLUMNS: &[(&str, SqlType)] = &[
    ("row", SqlType::BigInt),
    ("column", SqlType::String),
    ("offline", SqlType::String),
    ("online", SqlType::String),
    ("request", SqlType::String),
];
/// Sums that were added up in another order may differ by this share.
const ROUNDING: f64 = 1e-9;
const MAX_DIFFERENCES: usize = 1_000_000;

/// In the order of insertion. `held` counts the bytes of all that has been read.
async fn read(work: &Work, rows: Relation, held: &mut usize) -> Result<RecordBatch> {
    let (schema, mut all) = (arrow_schema(&rows.columns()), Vec::new());
    let mut batches = Prepared::new(work, rows.in_insertion_order(work)?.plan).await?.stream()?;
    while let Some(batch) = batches.try_next().await? {
        *held += 2 * used_bytes(&batch);
        if *held > work.memory_limit() {
            fail!(
                "CHECK DEPLOYMENT holds the offline rows and their features in memory, and these take more than lakemill.memory_limit"
            );
        }
        all.push(batch);
    }
    Ok(concat_batches(&schema, &all)?)
}

pub(super) async fn check(work: &Work, name: &Name, output: &mut dyn Output) -> Result<Rows> {
    let (entry, deployed) = compiled(work, name)?;
    let (work, plan, mut held) = (&work.for_deployment(&entry), &deployed.plan, 0);
    let backfill = Binder::new(work).query(&*lakemill_syntax::parse_query(&entry.sql)?)?;
    let offline = read(work, backfill, &mut held).await?;
    let (mut tables, mut history) = (HashMap::new(), RecordBatch::new_empty(Arc::clone(&deployed.input_schema)));
    for table in plan.needs.iter().map(|need| &need.table).chain([&plan.main]).unique_by(|table| &table.id) {
        let online = scratch_table(table, plan.needs.iter().filter(|need| need.table.id == table.id));
        let rows = Binder::new(work).table(table)?;
        let rows = read(work, rows, &mut held).await?;
        let rows = online.numbered(rows.columns(), (0..rows.num_rows() as i64).collect_vec().into())?;
        if table.id == plan.main.id {
            history = rows
        } else {
            online.insert(&[rows])?
        }
        tables.insert(&table.id, online);
    }
    if offline.num_rows() != history.num_rows() {
        fail!(
            "the backfill gives {} rows for the {} of {}, as its LIMIT cuts it",
            offline.num_rows(),
            history.num_rows(),
            plan.main.definition
        );
    }
    let source = |need: &lakemill_features::Need| {
        Ok(Source { index: Arc::clone(tables[&need.table.id].index(&shape(need))?), ttl: Default::default() })
    };
    let (sources, own) =
        (plan.needs.iter().map(source).collect::<Result<Vec<_>>>()?, (0..deployed.input.len()).collect_vec());
    let times = plan
        .needs
        .iter()
        .filter(|need| need.table.id == plan.main.id)
        .find_map(|need| need.time)
        .map(|time| order_values(history.column(time)));
    let mut differences = Vec::new();
    for row in (0..history.num_rows()).sorted_by_key(|row| times.as_ref().map(|times| times[*row])) {
        tokio::task::consume_budget().await;
        let stored = history.slice(row, 1);
        let request = stored.project(&own)?;
        let online = plan.answer(&request, &sources, 0)?;
        tables[&plan.main.id].insert(&[stored])?;
        for ((column, offline), online) in deployed.output.iter().zip(offline.columns()).zip(online.columns()) {
            if !agree(&offline.slice(row, 1), online)? {
                let (mut shown, [offline, online]) =
                    (String::new(), [&offline.slice(row, 1), online].map(|value| text(value, entry.zone)));
                json_rows(&request, entry.zone, true, &mut shown)?;
                differences.push(vec![
                    Some((row + 1).to_string()),
                    Some(column.name.clone()),
                    offline?,
                    online?,
                    Some(shown),
                ]);
            }
        }
        if differences.len() >= MAX_DIFFERENCES {
            output.notice(&format!("the check stopped at {MAX_DIFFERENCES} differences"));
            return Rows::of_cells(COLUMNS, differences);
        }
    }
    output.notice(&format!("{} rows were replayed, and {} values differ", history.num_rows(), differences.len()));
    Rows::of_cells(COLUMNS, differences)
}

fn agree(offline: &ArrayRef, online: &ArrayRef) -> Result<bool> {
    if offline == online || !offline.data_type().is_floating() || offline.is_null(0) || online.is_null(0) {
        return Ok(offline == online);
    }
    let number = |value| cast(value, &DataType::Float64).map(|value| value.as_primitive::<Float64Type>().value(0));
    let (offline, online) = (number(offline)?, number(online)?);
    Ok((offline - online).abs() <= ROUNDING * offline.abs().min(online.abs()) || offline.is_nan() && online.is_nan())
}

fn text(value: &ArrayRef, zone: Zone) -> Result<Option<String>> {
    let (printer, mut text) = (Printer::new(value, zone)?, String::new());
    printer.text(0, &mut text);
    Ok((!printer.is_null(0)).then_some(text))
}
