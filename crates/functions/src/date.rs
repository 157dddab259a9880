//! Functions of calendar days.

use chrono::{Datelike, NaiveDate};
use lakemill_types::SqlType;
use lakemill_types::calendar::*;

use crate::call::Call;
use crate::catalogue::Function;
use crate::math::{Rounding, round};
use crate::recipe::{Maker, Making};
use crate::rows::rows;
use crate::{Context, Result, Typed, cast, fail, scalar};
use lakemill_types::date_pattern::{DAYS, MONTHS};

pub(crate) const FUNCTIONS: &[Function] = &[
    ("current_date curdate", "", |call| cast(crate::time::now(call.cx), &SqlType::Date, call.cx)),
    ("to_date", "date[, pattern]", |call| match call.args.len() {
        1 => call.with(0, &SqlType::Date).map(Call::first),
        _ => cast(scalar("to_timestamp", call.args, call.cx)?, &SqlType::Date, call.cx),
    }),
    ("make_date", "year, month, day", |call| {
        rows!(call, |year: Int, month: Int, day: Int| -> Date {
            Some(NaiveDate::from_ymd_opt(year, month.try_into().ok()?, day.try_into().ok()?)?.to_epoch_days())
        })
    }),
    ("date_add dateadd", "date, days", |call| {
        rows!(call, |date: Date, days: Int| -> Date { in_range(date.checked_add(days)?) })
    }),
    ("date_sub", "date, days", |call| {
        rows!(call, |date: Date, days: Int| -> Date { in_range(date.checked_sub(days)?) })
    }),
    ("datediff date_diff", "end, start", |call| {
        rows!(call, |end: Date, start: Date| -> Int { end.checked_sub(start) })
    }),
    ("add_months", "date, months[, pattern]", |mut call| {
        let (pattern, cx) = (call.args.drain(2..).next(), call.cx);
        if let Some(pattern) = pattern {
            let zone = cx.zone;
            let moved = rows!(call, |time: Instant, months: Int| -> Instant {
                crate::interval::on_day(zone, time, |day| add_months(day, months, true))
            })?;
            return scalar("date_format", vec![moved, pattern], cx);
        }
        rows!(call, |date: Date, months: Int| -> Date { add_months(date, months, true) })
    }),
    ("last_day", "date", |call| {
        rows!(call, |date: Date| -> Date {
            let (year, month, _) = civil_from_days(date);
            Some(days_from_civil(year, month, days_in_month(year, month)))
        })
    }),
    ("next_day", "date, weekday", |call| {
        rows!(call, |date: Date, name: Text| -> Date {
            let wanted = DAYS
                .iter()
                .position(|day| [&day[..2], &day[..3], day].iter().any(|form| form.eq_ignore_ascii_case(name)))?;
            Some(date + (wanted as i32 - weekday(date) - 1).rem_euclid(7) + 1)
        })
    }),
    ("trunc", "date_or_number[, unit_or_digits]", |call| match call.type_of(0).is_numeric() {
        true => round(call, Rounding::Down),
        false if call.args.len() == 1 => fail!("trunc() of a date needs a unit, such as 'MM'"),
        false => rows!(call, |date: Date, unit: Text| -> Date { start_of(date, unit) }),
    }),
    ("year", "date", |call| part(call, |date| civil_from_days(date).0)),
    ("quarter", "date", |call| part(call, |date| civil_from_days(date).1.div_ceil(3) as i32)),
    ("month", "date", |call| part(call, |date| civil_from_days(date).1 as i32)),
    ("day dayofmonth", "date", |call| part(call, |date| civil_from_days(date).2 as i32)),
    ("dayofyear", "date", |call| part(call, day_of_year)),
    ("dayofweek", "date", |call| part(call, |date| (weekday(date) + 1) % 7 + 1)),
    ("weekday", "date", |call| part(call, weekday)),
    ("weekofyear", "date", |call| {
        rows!(call, |date: Date| -> Int { Some(NaiveDate::from_epoch_days(date)?.iso_week().week() as i32) })
    }),
    ("dayname", "date", |call| rows!(call, |date: Date| -> Text { Some(&DAYS[weekday(date) as usize][..3]) })),
    ("monthname", "date", |call| {
        rows!(call, |date: Date| -> Text { Some(&MONTHS[civil_from_days(date).1 as usize - 1][..3]) })
    }),
    ("date_part", "unit, time", |mut call| {
        extract(&call.constant_text(0)?.to_lowercase(), call.args.remove(1), call.cx)
    }),
];

/// Further out, days no longer fit a timestamp.
fn in_range(date: i32) -> Option<i32> {
    (date.unsigned_abs() < 90_000_000).then_some(date)
}

fn part(call: Call, of: fn(i32) -> i32) -> Result<Typed> {
    rows!(call, |date: Date| -> Int { Some(of(date)) })
}

/// With `keeps_end`, a month's last day leads to a month's last day.
pub(crate) fn add_months(date: i32, months: i32, keeps_end: bool) -> Option<i32> {
    let (year, month, day) = civil_from_days(date);
    let total = (year * 12 + month as i32 - 1).checked_add(months).filter(|total| total.unsigned_abs() < 2_400_000)?;
    let (new_year, new_month) = (total.div_euclid(12), total.rem_euclid(12) as u32 + 1);
    let last = days_in_month(new_year, new_month);
    Some(days_from_civil(
        new_year,
        new_month,
        if keeps_end && day == days_in_month(year, month) { last } else { day.min(last) },
    ))
}

pub(crate) fn start_of(date: i32, unit: &str) -> Option<i32> {
    let (year, month, _) = civil_from_days(date);
    let is = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(unit));
    match () {
        () if is(&["MM", "MON", "MONTH"]) => Some(days_from_civil(year, month, 1)),
        () if is(&["YY", "YYYY", "YEAR"]) => Some(days_from_civil(year, 1, 1)),
        () if is(&["Q", "QUARTER"]) => Some(days_from_civil(year, (month - 1) / 3 * 3 + 1, 1)),
        () if is(&["WEEK"]) => Some(date - weekday(date)),
        () => None,
    }
}

pub fn extract(unit: &str, value: Typed, cx: &Context) -> Result<Typed> {
    let _making = Making::begin(Maker::Extract(unit.to_owned()), [&value], Some(cx));
    if let Some(part) = crate::interval::part(unit, &value, cx) {
        return part;
    }
    let function = match unit {
        "year" | "quarter" | "month" | "day" | "dayofweek" | "dayofyear" | "hour" | "minute" | "second" => unit,
        "week" => "weekofyear",
        "dow" => "dayofweek",
        "doy" => "dayofyear",
        _ => fail!(
            "cannot extract `{unit}`; the units are year, quarter, month, week, day, dayofweek, hour, minute and second"
        ),
    };
    scalar(function, vec![value], cx)
}
