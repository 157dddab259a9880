//! The proleptic Gregorian calendar, in days from 1970-01-01.
//!
//! The conversions are Howard Hinnant's: a year starts in March, so its leap day comes last.

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

const DAYS_PER_ERA: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01.
const EPOCH: i64 = 719_468;

/// `month` and `day` count from 1. A day past the month's end runs into the next month.
#[inline]
pub fn days_from_civil(year: i32, month: u32, day: u32) -> i32 {
    let year = i64::from(year) - i64::from(month <= 2);
    let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
    let day_of_year = (153 * i64::from((month + 9) % 12) + 2) / 5 + i64::from(day) - 1;
    (era * DAYS_PER_ERA + year * 365 + year / 4 - year / 100 + day_of_year - EPOCH) as i32
}

/// The year, month and day.
pub fn civil_from_days(days: i32) -> (i32, u32, u32) {
    let days = i64::from(days) + EPOCH;
    let (era, day) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA) as u32);
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day_of_year = day - (365 * year + year / 4 - year / 100);
    let from_march = (5 * day_of_year + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    ((era * 400 + i64::from(year) + i64::from(month <= 2)) as i32, month, day_of_year - (153 * from_march + 2) / 5 + 1)
}

/// Monday is 0.
pub fn weekday(date: i32) -> i32 {
    (date.rem_euclid(7) + 3) % 7
}

pub fn day_of_year(date: i32) -> i32 {
    date - days_from_civil(civil_from_days(date).0, 1, 1) + 1
}

#[inline]
pub fn days_in_month(year: i32, month: u32) -> u32 {
    match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The day of a wall-clock time, and the microseconds since its midnight.
pub fn split_day(wall: i64) -> (i32, i64) {
    (wall.div_euclid(MICROS_PER_DAY) as i32, wall.rem_euclid(MICROS_PER_DAY))
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate};

    use super::*;

    #[test]
    fn agrees_with_chrono() {
        for days in (-800_000..3_000_000).step_by(97) {
            let date = NaiveDate::from_epoch_days(days).unwrap();
            assert_eq!(civil_from_days(days), (date.year(), date.month(), date.day()));
            assert_eq!(days_from_civil(date.year(), date.month(), date.day()), days);
            assert_eq!(days_in_month(date.year(), date.month()), u32::from(date.num_days_in_month()));
        }
    }
}
