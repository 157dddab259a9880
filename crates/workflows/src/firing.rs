//! From triggers to runs. A due time is recorded, as run or skipped, in the transaction that moves past it.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use lakemill_metastore::Writer;
use lakemill_metastore::objects::LATEST;
use lakemill_metastore::runs::{Cause, Run, State};
use lakemill_metastore::triggers::{Subject, TriggerState};
use serde::Serialize;
use utoipa::ToSchema;

use crate::definitions::Workflow;
use crate::runs::{add_tasks, new_run};
use crate::trigger::{MAX_QUEUED, Missed, Overlap, Schedule, Trigger};
use crate::{Result, Workspace, fail};

/// A due time that is noticed later than this was missed.
const GRACE_MILLISECONDS: i64 = 60_000;
/// A clock that goes back by less repeats no due time; one that goes back by more was wrong.
pub(crate) const CLOCK_SLACK_MILLISECONDS: i64 = 3_600_000;
const TIMES_PREVIEWED: usize = 5;

#[derive(Debug, Serialize, ToSchema)]
pub struct TriggerView {
    pub workflow: String,
    pub name: String,
    /// What it fires on.
    pub event: String,
    pub is_started: bool,
    /// When it is next due, or would be if it were started.
    pub next_times: Vec<DateTime<Utc>>,
}

/// The part of a trigger that says when it is due.
#[derive(serde::Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Timing {
    pub(crate) cron: Option<String>,
    pub(crate) every: Option<String>,
    pub(crate) timezone: Option<String>,
}

fn next_times(trigger: &Trigger, now: i64) -> Result<Vec<DateTime<Utc>>> {
    let schedule = trigger.schedule()?;
    let times = schedule.iter().flat_map(|schedule| schedule.times(now + 1)).take(TIMES_PREVIEWED);
    Ok(times.filter_map(DateTime::from_timestamp_millis).collect())
}

impl Workspace {
    pub fn next_times(&self, timing: Timing) -> Result<Vec<DateTime<Utc>>> {
        let (trigger, now) = (Trigger::from(timing), self.clock.now());
        trigger.validate(now).and_then(|()| next_times(&trigger, now))
    }

    pub fn triggers(&self, workflow: &str) -> Result<Vec<TriggerView>> {
        let (reader, now) = (self.metastore.read()?, self.clock.now());
        let (workflow, states) = (Workflow::find(&reader, workflow, LATEST)?, reader.triggers(workflow)?);
        let view = |trigger: &Trigger| {
            Ok(TriggerView {
                workflow: workflow.name.clone(),
                name: trigger.name.clone(),
                event: trigger.event(),
                is_started: states.iter().any(|state| state.name == trigger.name && state.is_started),
                next_times: next_times(trigger, now)?,
            })
        };
        workflow.triggers.iter().map(view).collect()
    }

    /// Without a name, all of the workflow's. One that is started waits for its next due time.
    pub fn set_started(&self, workflow: &str, trigger: Option<&str>, is_started: bool) -> Result<()> {
        self.change(|writer, now| {
            let workflow = Workflow::find(writer, workflow, LATEST)?;
            let chosen = trigger.map(|name| workflow.trigger(name)).transpose()?;
            if workflow.triggers.is_empty() {
                fail!("workflow `{}` has no triggers", workflow.name);
            }
            for state in writer.triggers(&workflow.name)? {
                if state.is_started != is_started && chosen.is_none_or(|chosen| chosen.name == state.name) {
                    let trigger = workflow.trigger(&state.name)?;
                    let due_at = first_due(trigger, is_started, now)?;
                    writer.put_trigger(&TriggerState { is_started, due_at, ..state }, &trigger.subjects())?;
                }
            }
            Ok(())
        })
    }

    /// Triggers that a clock left far in the future become due at their next time from now.
    pub(crate) fn rewind_triggers(&self) -> Result<()> {
        self.change(|writer, now| {
            for state in writer.due_triggers(i64::MAX)? {
                let workflow = Workflow::find(writer, &state.workflow, LATEST)?;
                let Some(schedule) = workflow.trigger(&state.name)?.schedule()? else { continue };
                if state.due_at > schedule.next_after(now + CLOCK_SLACK_MILLISECONDS) {
                    writer.set_trigger_due(&state, schedule.next_after(now))?;
                }
            }
            Ok(())
        })
    }

    pub(crate) fn fire_due_triggers(&self) -> Result<()> {
        if self.metastore.read()?.due_triggers(self.clock.now())?.is_empty() {
            return Ok(());
        }
        self.change(|writer, now| writer.due_triggers(now)?.iter().try_for_each(|state| fire(writer, state, now)))
    }
}

fn first_due(trigger: &Trigger, is_started: bool, now: i64) -> Result<Option<i64>> {
    Ok(trigger.schedule()?.filter(|_| is_started).and_then(|schedule| schedule.next_after(now)))
}

/// After an edit, each trigger stays started or paused as it was, unless its `enabled` has changed.
pub(crate) fn sync_triggers(writer: &Writer, workflow: &str, triggers: &[Trigger], now: i64) -> Result<()> {
    let mut earlier = writer.triggers(workflow)?;
    earlier.iter().try_for_each(|state| writer.remove_trigger(state))?;
    // A trigger is known again by its event if it has only moved, and by its name if its event has changed.
    let mut predecessors = vec![None; triggers.len()];
    for (by_event, by_name) in [(true, true), (true, false), (false, true)] {
        for (trigger, found) in triggers.iter().zip(&mut predecessors).filter(|(_, found)| found.is_none()) {
            let is_same = |state: &TriggerState| {
                (!by_event || state.event == trigger.event()) && (!by_name || state.name == trigger.name)
            };
            *found = earlier.iter().position(is_same).map(|at| earlier.swap_remove(at));
        }
    }
    for (trigger, old) in triggers.iter().zip(predecessors) {
        let (event, was_declared_started) = (trigger.event(), trigger.enabled);
        let is_started = old
            .as_ref()
            .filter(|old| old.was_declared_started == trigger.enabled)
            .map_or(trigger.enabled, |old| old.is_started);
        let due_at = match old.filter(|old| old.event == event && old.is_started == is_started) {
            Some(unchanged) => unchanged.due_at,
            None => first_due(trigger, is_started, now)?,
        };
        let (workflow, name) = (workflow.to_owned(), trigger.name.clone());
        writer.put_trigger(
            &TriggerState { workflow, name, event, was_declared_started, is_started, due_at },
            &trigger.subjects(),
        )?;
    }
    Ok(())
}

fn fire(writer: &Writer, state: &TriggerState, now: i64) -> Result<()> {
    let (workflow, first) = (Workflow::find(writer, &state.workflow, LATEST)?, state.due_at.unwrap_or(now));
    let firing = Firing { writer, trigger: workflow.trigger(&state.name)?, workflow: &workflow, now };
    let Some(schedule) = firing.trigger.schedule()? else {
        writer.set_trigger_due(state, None)?;
        return firing.queue(now);
    };
    writer.set_trigger_due(state, schedule.next_after(now))?;
    let times = last_due_times(&schedule, first, now);
    if let Some(oldest) = times.first().filter(|oldest| **oldest > first) {
        let until = DateTime::from_timestamp_millis(*oldest).unwrap_or_default();
        firing.skip(first, format!("missed, with all later times before {until}; a backfill can make them up"))?;
    }
    for (index, &time) in times.iter().enumerate() {
        let is_last = index + 1 == times.len();
        match firing.trigger.missed() {
            Missed::All => firing.queue(time),
            Missed::Last if is_last => firing.queue(time),
            Missed::None if is_last && now - time <= GRACE_MILLISECONDS => firing.queue(time),
            Missed::Last | Missed::None => firing.skip(time, "missed while no server was running".to_owned()),
        }?;
    }
    Ok(())
}

/// At most [`MAX_QUEUED`]. Looks back in doubling steps, so that a clock that jumps by years costs no more.
fn last_due_times(schedule: &Schedule, first: i64, now: i64) -> Vec<i64> {
    let mut reach = GRACE_MILLISECONDS;
    loop {
        let mut times = schedule.times(first.max(now - reach)).take_while(|time| *time <= now).collect_vec();
        if now - reach <= first || times.len() >= MAX_QUEUED as usize {
            return times.split_off(times.len().saturating_sub(MAX_QUEUED as usize));
        }
        reach *= 2;
    }
}

/// The runs that follow get the same scheduled time, and so the same dates.
pub(crate) fn fire_followers(writer: &Writer, ended: &Run, now: i64) -> Result<()> {
    for state in writer.triggers_waiting_for(Subject::Workflow(&ended.workflow))? {
        let workflow = Workflow::find(writer, &state.workflow, LATEST)?;
        let trigger = workflow.trigger(&state.name)?;
        if trigger.follows(ended.state) {
            Firing { writer, workflow: &workflow, trigger, now }.queue(ended.scheduled_at)?;
        }
    }
    Ok(())
}

struct Firing<'a> {
    writer: &'a Writer,
    workflow: &'a Workflow,
    trigger: &'a Trigger,
    now: i64,
}

impl Firing<'_> {
    fn queue(&self, time: i64) -> Result<()> {
        let count = |state, trigger| self.writer.count_open_runs(&self.workflow.name, state, trigger);
        let waiting = count(State::Waiting, Some(&self.trigger.name))?;
        if self.trigger.overlap == Overlap::Skip && waiting + count(State::Running, None)? > 0 {
            return self.skip(time, "an earlier run had not ended".to_owned());
        }
        if waiting >= self.trigger.max_queued() {
            return self.skip(time, format!("the trigger's queue was full, with {waiting} waiting"));
        }
        let mut run = self.run(time)?;
        self.writer.add_run(&mut run)?;
        add_tasks(self.writer, self.workflow, &run, |_| true)
    }

    fn skip(&self, time: i64, reason: String) -> Result<()> {
        let mut run = Run { state: State::Skipped, reason: Some(reason), ended_at: Some(self.now), ..self.run(time)? };
        Ok(self.writer.add_run(&mut run)?)
    }

    fn run(&self, time: i64) -> Result<Run> {
        Ok(Run {
            cause: Cause::Trigger,
            trigger: Some(self.trigger.name.clone()),
            at_once: Some(self.trigger.runs_at_once()),
            ..new_run(self.writer, self.workflow, Some(self.trigger), time, self.now)?
        })
    }
}
