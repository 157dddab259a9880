//! What a trigger says, and when it is due.

use chrono::{DateTime, NaiveDate};
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use itertools::Itertools;
use lakemill_metastore::runs::State;
use lakemill_metastore::triggers::Subject;
use lakemill_types::{Zone, did_you_mean};
use serde::Deserialize;

use crate::dates::start_of_day;
use crate::{Error, Result, fail};

/// The most runs of one trigger that can wait, and so the most missed times that are made up.
pub(crate) const MAX_QUEUED: u32 = 1000;
const MAX_PARALLEL_RUNS: u32 = 16;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trigger {
    /// Its number in the list, if it is not given one.
    #[serde(default)]
    pub name: String,
    cron: Option<String>,
    every: Option<String>,
    tables: Option<Vec<String>>,
    after: Option<String>,
    when: Option<Ending>,
    timezone: Option<String>,
    #[serde(default)]
    pub enabled: bool,
    missed: Option<Missed>,
    #[serde(default)]
    pub overlap: Overlap,
    max_queued: Option<u32>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ending {
    #[default]
    Succeeded,
    Failed,
    Ended,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Missed {
    All,
    #[default]
    Last,
    None,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Overlap {
    Skip,
    #[default]
    Queue,
    Parallel,
}

pub(crate) enum Schedule {
    Cron(Box<Cron>, Tz),
    /// In milliseconds of real time, whatever the wall clock does.
    Every {
        step: i64,
        origin: i64,
    },
}

impl Schedule {
    pub fn next_after(&self, time: i64) -> Option<i64> {
        match self {
            Self::Every { step, origin } => (time - (time - origin).rem_euclid(*step)).checked_add(*step),
            Self::Cron(cron, zone) => {
                let start = DateTime::from_timestamp(time.div_euclid(1000), 0)?.with_timezone(zone);
                Some(cron.find_next_occurrence(&start, false).ok()?.timestamp_millis())
            }
        }
    }

    /// The due times from `start` on.
    pub fn times(&self, start: i64) -> impl Iterator<Item = i64> {
        std::iter::successors(self.next_after(start - 1), |time| self.next_after(*time))
    }
}

impl From<crate::Timing> for Trigger {
    fn from(crate::Timing { cron, every, timezone }: crate::Timing) -> Self {
        Self { cron, every, timezone, ..Self::default() }
    }
}

impl Trigger {
    pub fn validate(&self, now: i64) -> Result<()> {
        let kinds = [self.cron.is_some(), self.every.is_some(), self.tables.is_some(), self.after.is_some()];
        if kinds.iter().filter(|is_given| **is_given).count() != 1 {
            fail!("a trigger has one of `cron`, `every`, `tables` and `after`");
        }
        let schedule = self.schedule()?;
        let is_qualified = |table: &String| table.split('.').count() == 2 && !table.contains('`');
        let faults = [
            (self.when.is_some() && self.after.is_none(), "`when` goes with `after`"),
            (self.missed.is_some() && schedule.is_none(), "`missed` goes with `cron` or `every`"),
            (
                self.missed() == Missed::All && self.overlap == Overlap::Skip,
                "`missed: all` needs a queue, and `overlap: skip` has none",
            ),
            (
                self.max_queued.is_some() && self.overlap == Overlap::Skip,
                "`overlap: skip` has no queue for `max_queued`",
            ),
            (!(1..=MAX_QUEUED).contains(&self.max_queued()), &*format!("`max_queued` is from 1 to {MAX_QUEUED}")),
            (
                self.tables.as_ref().is_some_and(|all| all.is_empty() || !all.iter().all(is_qualified)),
                "`tables` lists names as database.table",
            ),
            (schedule.is_some_and(|schedule| schedule.next_after(now).is_none()), "it names a time that never comes"),
        ];
        faults.into_iter().find(|(is_found, _)| *is_found).map_or(Ok(()), |(_, fault)| fail!("{fault}"))
    }

    pub fn zone(&self) -> Result<Option<Tz>> {
        let Some(name) = &self.timezone else { return Ok(None) };
        let Ok(zone) = name.parse() else {
            fail!(
                "unknown time zone '{name}'{}",
                did_you_mean(name, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name()))
            )
        };
        Ok(Some(zone))
    }

    /// `None` if it waits for something other than the clock.
    pub fn schedule(&self) -> Result<Option<Schedule>> {
        Ok(match (&self.cron, &self.every, self.zone()?) {
            (Some(_), _, None) => fail!("`cron` needs a `timezone`, such as Asia/Shanghai"),
            (Some(line), _, Some(zone)) => Some(Schedule::Cron(Box::new(cron(line)?), zone)),
            (None, Some(interval), zone) => {
                let a_monday = NaiveDate::from_ymd_opt(2024, 1, 1).unwrap_or_default();
                let origin = start_of_day(a_monday, zone.map_or(Zone::UTC, Zone::Named));
                Some(Schedule::Every { step: milliseconds(interval)?, origin })
            }
            (None, None, _) => None,
        })
    }

    pub fn subjects(&self) -> Vec<Subject<'_>> {
        let tables = self.tables.iter().flatten().map(|name| Subject::Table(name));
        tables.chain(self.after().map(Subject::Workflow)).collect()
    }

    pub fn after(&self) -> Option<&str> {
        self.after.as_deref()
    }

    pub fn follows(&self, ending: State) -> bool {
        match self.when.unwrap_or_default() {
            Ending::Succeeded => ending == State::Succeeded,
            Ending::Failed => matches!(ending, State::Failed | State::Interrupted),
            Ending::Ended => true,
        }
    }

    /// What it fires on, in words.
    pub fn event(&self) -> String {
        let said = [
            self.cron.as_ref().map(|line| format!("cron {line}")),
            self.every.as_ref().map(|interval| format!("every {interval}")),
            self.tables.as_ref().map(|tables| format!("an update of {}", tables.join(" or "))),
            self.after.as_ref().map(|workflow| format!("after {workflow}")),
            self.timezone.as_ref().map(|zone| format!("in {zone}")),
        ];
        said.into_iter().flatten().join(" ")
    }

    pub fn missed(&self) -> Missed {
        self.missed.unwrap_or_default()
    }

    pub fn max_queued(&self) -> u32 {
        self.max_queued.unwrap_or(if self.missed() == Missed::All { MAX_QUEUED } else { 1 })
    }

    pub fn runs_at_once(&self) -> u32 {
        if self.overlap == Overlap::Parallel { MAX_PARALLEL_RUNS } else { 1 }
    }
}

fn cron(line: &str) -> Result<Cron> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    // As in Vixie cron, `0 1,13 * * *` names times of day, which daylight saving neither skips nor repeats.
    let parsed = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(line);
    parsed.map_err(|error| Error::Invalid(format!("'{line}' is not a cron line of five fields: {error}")))
}

fn milliseconds(interval: &str) -> Result<i64> {
    let (count, unit) = interval.split_at(interval.find(|c: char| !c.is_ascii_digit()).unwrap_or(interval.len()));
    let units = [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800)];
    let is_meant = |name: &str| [&name[..1], name, &format!("{name}s")].contains(&unit.trim());
    match (count.parse::<u32>(), units.iter().find(|(name, _)| is_meant(name))) {
        (Ok(count @ 1..100_000), Some((_, seconds))) => Ok(i64::from(count) * seconds * 1000),
        _ => fail!("'{interval}' is not an interval; write one such as 30 seconds, 10 minutes, 2h or 1 day"),
    }
}
