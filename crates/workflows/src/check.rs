//! What makes an object valid, given the others.

use chrono_tz::Tz;
use croner::parser::{CronParser, Seconds, Year};
use indexmap::IndexMap;
use itertools::Itertools;
use lakemill_metastore::Reader;
use lakemill_metastore::objects::{Object, ObjectKind};
use lakemill_types::{did_you_mean, same_name};

use crate::definitions::{Cluster, Dashboard, Task, Trigger, Workflow, parse};
use crate::{Error, Result, fail, find};

const MAX_TASKS: usize = 10_000;

pub(crate) trait Within {
    fn within(self, place: impl std::fmt::Display) -> Self;
}

impl<T> Within for Result<T> {
    fn within(self, place: impl std::fmt::Display) -> Self {
        self.map_err(|error| Error::Invalid(format!("{place}: {error}")))
    }
}

/// Returns what the user should know though it is no fault.
pub(crate) fn check(reader: &Reader, object: &Object) -> Result<Vec<String>> {
    match object.kind {
        ObjectKind::Worksheet => {}
        ObjectKind::Cluster => parse::<Cluster>(object).map(drop)?,
        ObjectKind::Dashboard => {
            for (number, chart) in (1..).zip(parse::<Dashboard>(object)?.charts) {
                find(reader, ObjectKind::Worksheet, &chart.worksheet)
                    .and_then(|(worksheet, _)| chart.script(&worksheet.text))
                    .within(format!("chart {number}"))?;
            }
        }
        ObjectKind::Workflow => return check_workflow(reader, &parse(object)?),
    }
    Ok(Vec::new())
}

fn check_workflow(reader: &Reader, workflow: &Workflow) -> Result<Vec<String>> {
    for (name, task) in &workflow.tasks {
        let cluster = task.cluster.iter().map(|cluster| Ok((ObjectKind::Cluster, cluster.as_str())));
        cluster
            .chain([task.object()])
            .try_for_each(|named| named.and_then(|(kind, name)| find(reader, kind, name)).map(drop))
            .within(format!("task `{name}`"))?;
    }
    needs(&workflow.tasks)?;
    (1..)
        .zip(&workflow.triggers)
        .try_for_each(|(number, trigger)| check_trigger(trigger).within(format!("trigger {number}")))?;
    let enabled = workflow.triggers.iter().filter(|trigger| trigger.enabled);
    Ok(enabled
        .map(|trigger| format!("the trigger '{}' is stored, but only `lakemill run` starts a run", trigger.cron))
        .collect())
}

fn check_trigger(Trigger { cron, timezone, .. }: &Trigger) -> Result<()> {
    let Ok(zone) = timezone.parse::<Tz>() else {
        fail!(
            "unknown time zone '{timezone}'{}",
            did_you_mean(timezone, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name()))
        );
    };
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let schedule = parser
        .parse(cron)
        .map_err(|error| Error::Invalid(format!("'{cron}' is not a cron line of five fields: {error}")))?;
    if schedule.find_next_occurrence(&chrono::Utc::now().with_timezone(&zone), false).is_err() {
        fail!("'{cron}' names a time that never comes");
    }
    Ok(())
}

/// For each task, the positions of those it needs. A cycle is refused.
pub(crate) fn needs(tasks: &IndexMap<String, Task>) -> Result<Vec<Vec<usize>>> {
    if !(1..=MAX_TASKS).contains(&tasks.len()) {
        fail!("a workflow has 1 to {MAX_TASKS} tasks");
    }
    let position = |own: &str, needed: &String| match tasks
        .get_index_of(needed)
        .or_else(|| tasks.keys().position(|name| same_name(name, needed)))
    {
        Some(position) => Ok(position),
        None => fail!("task `{own}` needs the unknown task `{needed}`{}", did_you_mean(needed, tasks.keys())),
    };
    let needs: Vec<Vec<_>> = tasks
        .iter()
        .map(|(name, task)| task.needs.iter().map(|needed| position(name, needed)).collect())
        .try_collect()?;

    // Tasks that can run are struck off; from any that is left, following its needs leads into a cycle.
    let (mut unmet, followers) = (needs.iter().map(Vec::len).collect_vec(), followers(&needs));
    let mut ready = unmet.iter().positions(|count| *count == 0).collect_vec();
    while let Some(task) = ready.pop() {
        for follower in &followers[task] {
            unmet[*follower] -= 1;
            ready.extend((unmet[*follower] == 0).then_some(*follower));
        }
    }
    let walk = std::iter::successors(unmet.iter().position(|count| *count > 0), |task| {
        needs[*task].iter().copied().find(|needed| unmet[*needed] > 0)
    });
    let Some(start) = walk.clone().duplicates().next() else { return Ok(needs) };
    let cycle = walk.skip_while(|task| *task != start).skip(1).take_while_inclusive(|task| *task != start);
    fail!(
        "the tasks form a cycle: {}",
        [start].into_iter().chain(cycle).filter_map(|task| tasks.get_index(task)).map(|(name, _)| name).join(" needs ")
    )
}

pub(crate) fn followers(needs: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut followers = vec![Vec::new(); needs.len()];
    needs.iter().enumerate().for_each(|(task, needed)| needed.iter().for_each(|needed| followers[*needed].push(task)));
    followers
}
