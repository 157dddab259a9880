//! Intervals, and arithmetic on dates and timestamps.

use lakemill_types::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, split_day};
use lakemill_types::{SqlType, Zone};

use crate::arithmetic::{Arithmetic, negate};
use crate::call::Call;
use crate::date::add_months;
use crate::recipe::{Maker, Making};
use crate::rows::{each_row, rows};
use crate::{Context, Result, Typed, cast, fail, scalar};

/// Each with its length in microseconds, and how many make the next.
const CLOCK_UNITS: &[(&str, i64, i64)] = &[
    ("week", 7 * MICROS_PER_DAY, i64::MAX),
    ("day", MICROS_PER_DAY, i64::MAX),
    ("hour", 3600 * MICROS_PER_SECOND, 24),
    ("minute", 60 * MICROS_PER_SECOND, 60),
    ("second", MICROS_PER_SECOND, 60),
    ("millisecond", 1000, 1000),
    ("microsecond", 1, 1000),
];

pub fn interval(amount: Typed, unit: &str, cx: &Context) -> Result<Typed> {
    let _making = Making::begin(Maker::Interval(unit.to_owned()), [&amount], Some(cx));
    let name = format!("interval<{unit}>");
    let call = Call::new(&name, vec![amount], cx);
    let value = match (unit, CLOCK_UNITS.iter().find(|known| known.0 == unit)) {
        ("year to month", _) => cast(call.first(), &SqlType::YearMonthInterval, cx)?,
        ("day to second", _) => cast(call.first(), &SqlType::DayTimeInterval, cx)?,
        ("year", _) => rows!(call, |years: Int| -> Months { years.checked_mul(12) })?,
        ("month", _) => rows!(call, |months: Int| -> Months { Some(months) })?,
        (_, Some(&(_, length, _))) => {
            let run = each_row!(|millionths: Digits| -> Micros {
                (millionths * i128::from(length) / 1_000_000).try_into().ok()
            });
            call.with(0, &SqlType::Decimal(25, 6))?.kernel(SqlType::DayTimeInterval, run)
        }
        _ => fail!("INTERVAL in `{unit}` is not supported"),
    };
    if value.expr.as_literal().is_some_and(|constant| constant.is_null()) {
        fail!("this is not a valid interval in `{unit}`");
    }
    Ok(value)
}

/// `extract` of an interval; `None` if the value is not one.
pub(crate) fn part(unit: &str, value: &Typed, cx: &Context) -> Option<Result<Typed>> {
    let name = format!("extract<{unit}>");
    let call = Call::new(&name, vec![value.clone()], cx);
    Some(match (&value.sql_type, unit) {
        (SqlType::YearMonthInterval, "year") => rows!(call, |months: Months| -> Int { Some(months / 12) }),
        (SqlType::YearMonthInterval, "month") => rows!(call, |months: Months| -> Int { Some(months % 12) }),
        (SqlType::DayTimeInterval, _) => {
            let &(_, length, cycle) = CLOCK_UNITS.iter().find(|known| known.0 == unit)?;
            rows!(call, |micros: Micros| -> Int { Some((micros / length % cycle) as i32) })
        }
        _ => return None,
    })
}

pub(crate) fn is_temporal(sql_type: &SqlType) -> bool {
    matches!(sql_type, SqlType::Date | SqlType::Timestamp | SqlType::YearMonthInterval | SqlType::DayTimeInterval)
}

/// The same time of day on another day.
pub(crate) fn on_day(zone: Zone, instant: i64, day: impl Fn(i32) -> Option<i32>) -> Option<i64> {
    let (date, time) = split_day(zone.to_wall(instant));
    Some(zone.to_instant(i64::from(day(date)?) * MICROS_PER_DAY + time))
}

pub(crate) fn arithmetic(operation: Arithmetic, left: Typed, right: Typed, cx: &Context) -> Result<Typed> {
    use Arithmetic::{Add, Multiply, Subtract};
    use SqlType::{Date, DayTimeInterval as DayTime, Timestamp, YearMonthInterval as YearMonth};
    let (types, zone) = ((left.sql_type.clone(), right.sql_type.clone()), cx.zone);
    let is_time = |sql_type: &SqlType| sql_type.is_text() || matches!(sql_type, Date | Timestamp | SqlType::Void);
    let call = |left, right| Call::new(operation.symbol(), vec![left, right], cx);
    match (operation, &types.0, &types.1) {
        (Subtract, _, YearMonth | DayTime) => arithmetic(Add, left, negate(right, cx)?, cx),
        (Add, YearMonth, YearMonth) => rows!(call(left, right), |a: Months, b: Months| -> Months { a.checked_add(b) }),
        (Add, DayTime, DayTime) => rows!(call(left, right), |a: Micros, b: Micros| -> Micros { a.checked_add(b) }),
        (Add, YearMonth | DayTime, time) if is_time(time) => arithmetic(Add, right, left, cx),
        (Add, Date, YearMonth) => {
            rows!(call(left, right), |date: Date, months: Months| -> Date { add_months(date, months, false) })
        }
        (Add, time, YearMonth) if is_time(time) => {
            rows!(call(left, right), |time: Instant, months: Months| -> Instant {
                on_day(zone, time, |day| add_months(day, months, false))
            })
        }
        (Add, time, DayTime) if is_time(time) => {
            rows!(call(left, right), |time: Instant, micros: Micros| -> Instant {
                Some(zone.to_instant(zone.to_wall(time).checked_add(micros)?))
            })
        }
        (Add, Date, days) if days.is_integer() => scalar("date_add", vec![left, right], cx),
        (Add, days, Date) if days.is_integer() => scalar("date_add", vec![right, left], cx),
        (Subtract, Date, days) if days.is_integer() => scalar("date_sub", vec![left, right], cx),
        (Subtract, end, start) if is_time(end) && is_time(start) => {
            rows!(call(left, right), |end: Instant, start: Instant| -> Micros {
                zone.to_wall(end).checked_sub(zone.to_wall(start))
            })
        }
        (Multiply, YearMonth, count) if count.is_integer() => {
            rows!(call(left, right), |a: Months, n: Int| -> Months { a.checked_mul(n) })
        }
        (Multiply, DayTime, count) if count.is_integer() => {
            rows!(call(left, right), |a: Micros, n: Long| -> Micros { a.checked_mul(n) })
        }
        (Multiply, count, YearMonth | DayTime) if count.is_integer() => arithmetic(Multiply, right, left, cx),
        (_, left, right) => fail!("the operator {} does not take {left} and {right}", operation.symbol()),
    }
}
