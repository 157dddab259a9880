//! Time zones: between instants and the wall clock.

use std::fmt;

use chrono::{DateTime, LocalResult, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

const MICROS: i64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Zone {
    /// Seconds east of Greenwich.
    Fixed(i32),
    Named(Tz),
}

/// Java's three-letter ids, where they are not IANA names too.
const JAVA_IDS: &[(&str, Tz)] = &[
    ("AET", Tz::Australia__Sydney),
    ("BST", Tz::Asia__Dhaka),
    ("CST", Tz::America__Chicago),
    ("CTT", Tz::Asia__Shanghai),
    ("ECT", Tz::Europe__Paris),
    ("IST", Tz::Asia__Kolkata),
    ("JST", Tz::Asia__Tokyo),
    ("PST", Tz::America__Los_Angeles),
    ("VST", Tz::Asia__Ho_Chi_Minh),
];

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// Reads `Asia/Shanghai`, `GMT+8`, `+08:00` or a Java id such as `PST`.
    pub fn parse(text: &str) -> Option<Self> {
        let offset = ["GMT", "UTC", "UT"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        match offset.as_bytes().first() {
            None if !text.is_empty() => Some(Self::UTC),
            Some(b'+') => offset_seconds(&offset[1..]).map(Self::Fixed),
            Some(b'-') => offset_seconds(&offset[1..]).map(|seconds| Self::Fixed(-seconds)),
            _ if matches!(text, "Z" | "Etc/UTC") => Some(Self::UTC),
            _ => JAVA_IDS.iter().find(|(id, _)| *id == text).map(|(_, tz)| *tz).or(text.parse().ok()).map(Self::Named),
        }
    }

    /// The zone that `TZ` names, else the machine's.
    pub fn of_process() -> Self {
        let name = std::env::var("TZ").ok().or_else(|| iana_time_zone::get_timezone().ok()).unwrap_or_default();
        match name.trim_start_matches(':').parse() {
            Ok(Tz::UTC | Tz::Etc__UTC) => Self::UTC,
            Ok(tz) => Self::Named(tz),
            // A POSIX rule such as `CST-8`.
            Err(_) => Self::Fixed(chrono::Local::now().offset().local_minus_utc()),
        }
    }

    /// Seconds east of Greenwich at an instant.
    pub fn offset_at(self, instant: i64) -> i32 {
        match self {
            Self::Fixed(seconds) => seconds,
            Self::Named(tz) => tz.offset_from_utc_datetime(&naive(instant)).fix().local_minus_utc(),
        }
    }

    /// What a clock in this zone shows at an instant; both count microseconds from 1970.
    pub fn to_wall(self, instant: i64) -> i64 {
        instant.saturating_add(i64::from(self.offset_at(instant)) * MICROS)
    }

    /// The inverse of [`Self::to_wall`]. As in Java, a repeated time is its first occurrence and a
    /// skipped one moves forward by the length of the gap.
    pub fn to_instant(self, wall: i64) -> i64 {
        let seconds = match self {
            Self::Fixed(seconds) => seconds,
            Self::Named(tz) => match tz.offset_from_local_datetime(&naive(wall)) {
                LocalResult::Single(offset) | LocalResult::Ambiguous(offset, _) => offset.fix().local_minus_utc(),
                LocalResult::None => {
                    tz.offset_from_utc_datetime(&(naive(wall) - TimeDelta::days(1))).fix().local_minus_utc()
                }
            },
        };
        wall.saturating_sub(i64::from(seconds) * MICROS)
    }
}

fn naive(micros: i64) -> NaiveDateTime {
    DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc()
}

fn offset_seconds(text: &str) -> Option<i32> {
    let (hours, minutes) = match text.split_once(':') {
        Some(parts) => parts,
        None if text.len() > 2 => text.split_at_checked(text.len() - 2)?,
        None => (text, "0"),
    };
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    (hours < 24 && minutes < 60).then(|| i32::from(hours) * 3600 + i32::from(minutes) * 60)
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fixed(0) => f.write_str("UTC"),
            Self::Fixed(seconds) => {
                let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
                write!(f, "GMT{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
            Self::Named(tz) => f.write_str(tz.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros(text: &str) -> i64 {
        text.parse::<NaiveDateTime>().unwrap().and_utc().timestamp_micros()
    }

    #[test]
    fn reads_each_spelling() {
        for text in ["GMT+8", "+08:00", "UTC+0800"] {
            assert_eq!(Zone::parse(text), Some(Zone::Fixed(8 * 3600)), "{text}");
        }
        assert_eq!(Zone::parse("Mars/Olympus"), None);
    }

    #[test]
    fn resolves_skipped_and_repeated_times_as_java_does() {
        let zone = Zone::parse("America/New_York").unwrap();
        assert_eq!(zone.to_instant(micros("2021-03-14T02:30:00")), micros("2021-03-14T07:30:00"));
        assert_eq!(zone.to_instant(micros("2021-11-07T01:30:00")), micros("2021-11-07T05:30:00"));
    }
}
