//! Runs for the due times of a range of days.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use itertools::{Either, Itertools};
use lakemill_metastore::objects::LATEST;
use lakemill_metastore::runs::{Cause, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::dates::start_of_day;
use crate::definitions::Workflow;
use crate::runs::{add_tasks, follow_date, give_parameters, new_run};
use crate::trigger::Trigger;
use crate::{Driver, Result, Workspace, fail};

const MAX_RUNS: usize = 5000;
const MAX_TASKS: usize = 200_000;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    pub from: NaiveDate,
    /// The last day, itself included.
    pub to: NaiveDate,
    /// Whose due times to take: by default the first timed trigger's, or without one each midnight.
    pub trigger: Option<String>,
    /// How many runs go at once; by default one, in order.
    #[schema(minimum = 1, maximum = 64)]
    pub parallel: Option<u32>,
    /// Leave out the times whose run has succeeded or is under way.
    #[serde(default)]
    pub only_missing: bool,
    /// Only say what would run.
    #[serde(default)]
    pub preview: bool,
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Backfilled {
    /// Absent in a preview.
    pub run: Option<i64>,
    pub scheduled_at: DateTime<Utc>,
    pub parameters: BTreeMap<String, String>,
}

/// From the start of `first` to the end of `last`, in the trigger's time zone.
pub(crate) fn due_times(
    workflow: &Workflow,
    trigger: Option<&Trigger>,
    first: NaiveDate,
    last: NaiveDate,
) -> Result<impl Iterator<Item = i64>> {
    let zone = workflow.zone(trigger);
    let end = start_of_day(last.succ_opt().unwrap_or(last), zone);
    let times = match trigger.map(Trigger::schedule).transpose()?.flatten() {
        Some(schedule) => {
            let start = schedule.next_after(start_of_day(first, zone) - 1);
            Either::Left(std::iter::successors(start, move |time| schedule.next_after(*time)))
        }
        None => Either::Right(first.iter_days().map(move |day| start_of_day(day, zone))),
    };
    Ok(times.take_while(move |time| *time < end))
}

impl Workspace {
    pub fn backfill(&self, workflow: &str, request: &Backfill, user: &str, driver: &Driver) -> Result<Vec<Backfilled>> {
        let at_once @ 1..=64 = request.parallel.unwrap_or(1) else { fail!("1 to 64 runs can go in parallel") };
        self.change(|writer, now| {
            let workflow = Workflow::find(writer, workflow, LATEST)?;
            let named = request.trigger.as_deref().map(|name| workflow.trigger(name)).transpose()?;
            let trigger = named.or(workflow.first_timed_trigger());
            let most = MAX_RUNS.min(MAX_TASKS / workflow.tasks.len().max(1));
            let times = due_times(&workflow, trigger, request.from, request.to)?.take(most + 1).collect_vec();
            if !(1..=most).contains(&times.len()) {
                fail!(
                    "a backfill of `{}` takes 1 to {most} due times; {} to {} has {}",
                    workflow.name,
                    request.from,
                    request.to,
                    if times.is_empty() { "none" } else { "more" }
                );
            }
            let mut made = Vec::new();
            for time in times {
                let is_covered = |state: State| state == State::Succeeded || !state.has_ended();
                if request.only_missing
                    && writer.runs_scheduled_at(&workflow.name, time)?.iter().any(|run| is_covered(run.state))
                {
                    continue;
                }
                let mut run = new_run(writer, &workflow, trigger, time, now)?;
                follow_date(&mut run, &workflow, trigger);
                give_parameters(&mut run, &request.parameters)?;
                (run.cause, run.at_once) = (Cause::Backfill, Some(at_once));
                (run.started_by, run.driver) = (Some(user.to_owned()), driver.name());
                if !request.preview {
                    writer.add_run(&mut run)?;
                    add_tasks(writer, &workflow, &run, |_| true)?;
                }
                let scheduled_at = DateTime::from_timestamp_millis(time).unwrap_or_default();
                made.push(Backfilled {
                    run: (!request.preview).then_some(run.id),
                    scheduled_at,
                    parameters: run.parameters,
                });
            }
            Ok(made)
        })
    }
}
