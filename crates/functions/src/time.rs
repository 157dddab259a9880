//! Functions of instants and clocks.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use lakemill_types::calendar::*;
use lakemill_types::{SqlType, Zone, parse};

use crate::call::Call;
use crate::catalogue::Function;
use crate::date::start_of;
use crate::rows::{Compiled, Instant, Kind, Text, rows};
use crate::{Context, Result, Typed, cast, scalar};
use lakemill_types::date_pattern::DatePattern;

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";
const MINUTE: i64 = 60 * MICROS_PER_SECOND;
const HOUR: i64 = 60 * MINUTE;

pub(crate) const FUNCTIONS: &[Function] = &[
    ("current_timestamp now", "", |call| Ok(now(call.cx))),
    ("current_timezone", "", |call| Ok(call.zone().to_string().as_str().into())),
    ("hour", "time", |call| clock(call, HOUR, 24)),
    ("minute", "time", |call| clock(call, MINUTE, 60)),
    ("second", "time", |call| clock(call, MICROS_PER_SECOND, 60)),
    ("date_format", "time, pattern", format),
    ("from_unixtime", "seconds[, pattern]", |call| {
        let mut call = call.or(1, DEFAULT_PATTERN);
        call.args[0] =
            from_count(Call::new("timestamp_seconds", vec![call.args[0].clone()], call.cx), MICROS_PER_SECOND)?;
        format(call)
    }),
    ("unix_timestamp to_unix_timestamp", "[time, pattern]", |call| {
        let cx = call.cx;
        cast(parse_time(call.or(0, now(cx)).or(1, DEFAULT_PATTERN))?, &SqlType::BigInt, cx)
    }),
    ("to_timestamp", "time[, pattern]", |call| match call.args.len() {
        1 if call.type_of(0).is_integer() => from_count(call, MICROS_PER_SECOND),
        1 => call.with(0, &SqlType::Timestamp).map(Call::first),
        _ => parse_time(call),
    }),
    ("timestamp_seconds", "seconds", |call| match call.type_of(0).is_integer() {
        true => from_count(call, MICROS_PER_SECOND),
        false => call.with(0, &SqlType::Timestamp).map(Call::first),
    }),
    ("timestamp_millis", "milliseconds", |call| from_count(call, 1000)),
    ("timestamp_micros", "microseconds", |call| from_count(call, 1)),
    ("unix_millis", "time", |call| rows!(call, |time: Instant| -> Long { Some(time.div_euclid(1000)) })),
    ("unix_micros", "time", |call| rows!(call, |time: Instant| -> Long { Some(time) })),
    ("from_utc_timestamp", "time, zone", |call| shift_zone(call, Zone::to_wall)),
    ("to_utc_timestamp", "time, zone", |call| shift_zone(call, Zone::to_instant)),
    ("months_between", "end, start[, round]", |call| {
        let zone = call.zone();
        rows!(call.or(2, crate::literal_bool(true)), |end: Instant, start: Instant, round: Bool| -> Double {
            let months = months_between(zone.to_wall(end), zone.to_wall(start));
            Some(if round { (months * 1e8).round() / 1e8 } else { months })
        })
    }),
    ("date_trunc", "unit, time", |call| {
        let zone = call.zone();
        rows!(call, |unit: Text, time: Instant| -> Instant {
            truncate(zone.to_wall(time), unit).map(|wall| zone.to_instant(wall))
        })
    }),
    (
        "floor_year floor_quarter floor_month floor_week floor_day floor_hour floor_minute floor_second",
        "time",
        |mut call| {
            scalar("date_trunc", vec![call.name.trim_start_matches("floor_").into(), call.args.remove(0)], call.cx)
        },
    ),
];

pub(crate) fn now(cx: &Context) -> Typed {
    Typed::new(lit(ScalarValue::TimestampMicrosecond(Some(cx.read_clock()), Some("UTC".into()))), SqlType::Timestamp)
}

fn from_count(call: Call, micros: i64) -> Result<Typed> {
    rows!(call, |count: Long| -> Instant { count.checked_mul(micros) })
}

fn clock(call: Call, unit: i64, cycle: i64) -> Result<Typed> {
    let zone = call.zone();
    let of = move |wall: i64| (wall.div_euclid(unit).rem_euclid(cycle)) as i32;
    match call.type_of(0).is_text() {
        // Hive also reads a time of day alone.
        true => rows!(call, |text: Text| -> Int {
            parse::timestamp(text)
                .or_else(|| parse::timestamp(&format!("1970-01-01 {text}")).filter(|_| text.contains(':')))
                .map(of)
        }),
        false => rows!(call, |time: Instant| -> Int { Some(of(zone.to_wall(time))) }),
    }
}

fn format(call: Call) -> Result<Typed> {
    let (zone, compiled) = (call.zone(), Compiled::new(DatePattern::new));
    Ok(call.taking(&[SqlType::Timestamp, SqlType::String])?.kernel(SqlType::String, move |args| {
        let (times, mut patterns) = (args.read::<Instant>(0), compiled.argument(args, 1));
        args.write_texts(|row, out| {
            patterns.at(row)?.format(times.at(row), zone, out);
            Ok(true)
        })
    }))
}

/// The pattern applies only to text.
fn parse_time(call: Call) -> Result<Typed> {
    if matches!(call.type_of(0), SqlType::Date | SqlType::Timestamp) {
        return call.with(0, &SqlType::Timestamp).map(Call::first);
    }
    let (zone, compiled) = (call.zone(), Compiled::new(DatePattern::new));
    Ok(Call { name: "to_timestamp", ..call }.all(&SqlType::String)?.kernel(SqlType::Timestamp, move |args| {
        let (texts, mut patterns, mut times) =
            (args.read::<Text>(0), compiled.argument(args, 1), Instant::builder(args));
        for row in args.complete_rows() {
            times.append_option(match row {
                Some(row) => patterns.at(row)?.parse(texts.at(row), zone),
                None => None,
            });
        }
        Ok(Arc::new(times.finish()))
    }))
}

fn shift_zone(call: Call, shift: fn(Zone, i64) -> i64) -> Result<Typed> {
    // Java would take an unknown zone for GMT, and so be hours out without a word.
    let compiled = Compiled::new(|name| Zone::parse(name).ok_or_else(|| format!("unknown time zone '{name}'")));
    // A count since 1970 shows UTC's clock, whatever the session's zone.
    let (session, is_count) = (call.zone(), call.type_of(0).is_numeric());
    let (reading, name) =
        if is_count { (Zone::UTC, format!("{}<count>", call.name)) } else { (session, call.name.to_owned()) };
    Ok(Call { name: &name, ..call }.taking(&[SqlType::Timestamp, SqlType::String])?.kernel(
        SqlType::Timestamp,
        move |args| {
            let (times, mut zones, mut shifted) =
                (args.read::<Instant>(0), compiled.argument(args, 1), Instant::builder(args));
            for row in args.complete_rows() {
                shifted.append_option(match row {
                    Some(row) => Some(session.to_instant(shift(*zones.at(row)?, reading.to_wall(times.at(row))))),
                    None => None,
                });
            }
            Ok(Arc::new(shifted.finish()))
        },
    ))
}

fn months_between(end: i64, start: i64) -> f64 {
    let parts = |wall| {
        let (date, time) = split_day(wall);
        let (year, month, day) = civil_from_days(date);
        (year * 12 + month as i32, i64::from(day), day == days_in_month(year, month), time / MICROS_PER_SECOND)
    };
    let ((month1, day1, last1, second1), (month2, day2, last2, second2)) = (parts(end), parts(start));
    let seconds = if day1 == day2 || last1 && last2 { 0 } else { (day1 - day2) * 86_400 + second1 - second2 };
    f64::from(month1 - month2) + seconds as f64 / (31.0 * 86_400.0)
}

fn truncate(wall: i64, unit: &str) -> Option<i64> {
    let units = [
        ("DAY", MICROS_PER_DAY),
        ("DD", MICROS_PER_DAY),
        ("HOUR", HOUR),
        ("MINUTE", MINUTE),
        ("SECOND", MICROS_PER_SECOND),
        ("MILLISECOND", 1000),
    ];
    match units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)) {
        Some((_, length)) => wall.checked_sub(wall.rem_euclid(*length)),
        None => i64::from(start_of(split_day(wall).0, unit)?).checked_mul(MICROS_PER_DAY),
    }
}
