//! Parameters that are reckoned from a run's scheduled time.

use std::collections::BTreeMap;

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Weekday};
use itertools::Itertools;
use lakemill_types::Zone;
use lakemill_types::date_pattern::DatePattern;
use serde::Deserialize;

use crate::{Error, Result, fail};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DateParameter {
    /// Applies before the shift.
    start_of: Option<Period>,
    /// Such as `-1 month +2 days`.
    #[serde(default)]
    shift: String,
    /// As for `date_format`.
    format: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Period {
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

fn wall_time(instant: i64, zone: Zone) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(zone.to_wall(instant.checked_mul(1000)?)).map(|time| time.naive_utc())
}

fn instant(wall: NaiveDateTime, zone: Zone) -> i64 {
    zone.to_instant(wall.and_utc().timestamp_micros()).div_euclid(1000)
}

pub(crate) fn start_of_day(date: NaiveDate, zone: Zone) -> i64 {
    instant(date.and_time(NaiveTime::MIN), zone)
}

/// `${date}` and `${dt}`, which every run has.
pub(crate) fn built_in_dates(time: i64, zone: Zone) -> BTreeMap<String, String> {
    let wall = wall_time(time, zone).unwrap_or_default();
    [("date", "%Y-%m-%d"), ("dt", "%Y%m%d")]
        .map(|(name, pattern)| (name.into(), wall.format(pattern).to_string()))
        .into()
}

impl DateParameter {
    pub fn value(&self, time: i64, zone: Zone) -> Result<String> {
        let pattern = DatePattern::new(&self.format).map_err(Error::Invalid)?;
        let words = self.shift.split_whitespace().collect_vec();
        let start = self.start_of.map_or(Some(time), |period| period.start(time, zone));
        let shifted = start.and_then(|start| {
            words.chunks(2).try_fold(start, |time, step| shift(time, step[0].parse().ok()?, step.get(1)?, zone))
        });
        let Some(shifted) = shifted else {
            fail!(
                "cannot shift by '{}'; write steps such as -1 day, in years, months, weeks, days, hours or minutes",
                self.shift
            )
        };
        let mut text = String::new();
        pattern.format(shifted * 1000, zone, &mut text);
        Ok(text)
    }
}

impl Period {
    fn start(self, time: i64, zone: Zone) -> Option<i64> {
        let date = wall_time(time, zone)?.date();
        let first = match self {
            Self::Day => date,
            Self::Week => date.week(Weekday::Mon).checked_first_day()?,
            Self::Month => date.with_day(1)?,
            Self::Quarter => date.with_day(1)?.with_month0(date.month0() / 3 * 3)?,
            Self::Year => date.with_ordinal(1)?,
        };
        Some(start_of_day(first, zone))
    }
}

/// Days and longer units follow the calendar, so that "yesterday" is right on a day of 23 or 25 hours.
fn shift(time: i64, count: i16, unit: &str, zone: Zone) -> Option<i64> {
    let (wall, signed) = (wall_time(time, zone)?, i64::from(count));
    let by_months = |each: u32| {
        let months = Months::new(u32::from(count.unsigned_abs()) * each);
        if count < 0 { wall.checked_sub_months(months) } else { wall.checked_add_months(months) }
    };
    let shifted = match unit.strip_suffix('s').unwrap_or(unit) {
        "minute" => return Some(time + signed * 60_000),
        "hour" => return Some(time + signed * 3_600_000),
        "day" => wall.checked_add_signed(TimeDelta::days(signed)),
        "week" => wall.checked_add_signed(TimeDelta::weeks(signed)),
        "month" => by_months(1),
        "year" => by_months(12),
        _ => None,
    };
    shifted.map(|wall| instant(wall, zone))
}
