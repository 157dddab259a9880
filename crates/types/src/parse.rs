//! One value from its text, by Hive's rules. `None` is SQL's NULL.
//!
//! Surrounding white space is ignored unless a function says otherwise.

use std::str::FromStr;

use arrow::datatypes::MAX_DECIMAL128_FOR_EACH_PRECISION;

pub use crate::calendar::*;
use crate::{SqlType, Zone, words};

/// Decimal digits, with any fraction dropped: `12.9` is 12, and `1e3` is no integer.
#[inline]
pub fn integer(text: &str) -> Option<i64> {
    unpadded_integer(text.trim_ascii())
}

/// As [`integer`], but white space is an error, as it is in a field of a text file.
#[inline]
pub fn unpadded_integer(text: &str) -> Option<i64> {
    words::digits(text.as_bytes()).map_or_else(|| signed_integer(text), |plain| plain.try_into().ok())
}

fn signed_integer(text: &str) -> Option<i64> {
    let (negative, digits) = split_sign(text.as_bytes());
    let mut magnitude = 0_u64;
    for (position, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => magnitude = magnitude.checked_mul(10)?.checked_add(u64::from(byte - b'0'))?,
            b'.' if digits.len() > 1 && digits[position + 1..].iter().all(u8::is_ascii_digit) => break,
            _ => return None,
        }
    }
    match (digits.is_empty(), negative) {
        (true, _) => None,
        (_, true) => 0_i64.checked_sub_unsigned(magnitude),
        (_, false) => magnitude.try_into().ok(),
    }
}

/// Java's `Double.parseDouble`, without hexadecimal.
pub fn double(text: &str) -> Option<f64> {
    floating(text)
}

pub fn float(text: &str) -> Option<f32> {
    floating(text)
}

fn floating<F: FromStr>(text: &str) -> Option<F> {
    let text = text.trim_ascii();
    let number = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    // Rust also reads `inf` and `nan`, in any case.
    let is_java = matches!(number.as_bytes().last()?, b'0'..=b'9' | b'.')
        || matches!(split_sign(text.as_bytes()).1, b"NaN" | b"Infinity");
    is_java.then(|| number.parse().ok())?
}

/// `true` or `false`, in any case.
pub fn boolean(text: &str) -> Option<bool> {
    let text = text.trim_ascii();
    let is_true = text.eq_ignore_ascii_case("true");
    (is_true || text.eq_ignore_ascii_case("false")).then_some(is_true)
}

/// The value times `10^scale`, rounded half up, if that fits in `precision` digits.
pub fn decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    let (negative, unsigned) = split_sign(text.trim_ascii().as_bytes());
    let (whole, rest) = split_digits(unsigned);
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
    let exponent = match rest {
        // As most amounts are written: nothing to round.
        [] if let Some(missing) = usize::from(scale).checked_sub(fraction.len())
            && whole.len() + usize::from(scale) < 19
            && let (Some(high), Some(low)) = (words::digits(whole), words::digits(fraction)) =>
        {
            let value = high * 10_u64.pow(scale.into()) + low * 10_u64.pow(missing as u32);
            return within_precision(value.into(), precision).map(|value| if negative { -value } else { value });
        }
        [] => 0,
        [b'e' | b'E', exponent @ ..] => lexical_core::parse::<i32>(exponent).ok()?,
        _ => return None,
    };
    let count = whole.len() + fraction.len();
    if count == 0 {
        return None;
    }
    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(exponent) + i64::from(scale)) else { return Some(0) };
    let mut digits = whole.iter().chain(fraction).map(|digit| digit - b'0');
    let mut leading = digits.by_ref().take(kept);
    let mut value = if kept <= 19 {
        u128::from(leading.fold(0, |value, digit| value * 10 + u64::from(digit)))
    } else {
        leading.try_fold(0_u128, |value, digit| value.checked_mul(10)?.checked_add(digit.into()))?
    };
    match digits.next() {
        Some(dropped) => value = value.checked_add((dropped >= 5).into())?,
        None if value != 0 => value = value.checked_mul(10_u128.checked_pow((kept - count).try_into().ok()?)?)?,
        None => {}
    }
    let value = within_precision(value.try_into().ok()?, precision)?;
    Some(if negative { -value } else { value })
}

pub(crate) fn within_precision(value: i128, precision: u8) -> Option<i128> {
    let largest = MAX_DECIMAL128_FOR_EACH_PRECISION.get(usize::from(precision))?;
    (value.unsigned_abs() <= largest.unsigned_abs()).then_some(value)
}

/// The part of a string that a text type holds. White space counts, except at the end of a CHAR.
pub fn string<'a>(text: &'a str, sql_type: &SqlType) -> &'a str {
    let first = |length: u32| match text.len() <= length as usize {
        true => text,
        false => text.char_indices().nth(length as usize).map_or(text, |(end, _)| &text[..end]),
    };
    match *sql_type {
        SqlType::Varchar(length) => first(length),
        SqlType::Char(length) => first(length).trim_end_matches(' '),
        _ => text,
    }
}

/// Days from 1970 of `yyyy-M-d`. Whatever follows a space or a `T` is ignored.
pub fn date(text: &str) -> Option<i32> {
    let mut cursor = Cursor(text.trim_ascii().as_bytes());
    let days = cursor.date()?;
    matches!(cursor.0, [] | [b' ' | b'T', ..]).then_some(days)
}

/// The wall-clock microseconds from 1970 of `yyyy-M-d[ H:m[:s[.f]]]`, where a `T` may stand for the
/// space. As in Hive, a time zone after the time is accepted and does not move the clock.
pub fn timestamp(text: &str) -> Option<i64> {
    let text = text.trim_ascii();
    let mut cursor = Cursor(text.as_bytes());
    let midnight = i64::from(cursor.date()?) * MICROS_PER_DAY;
    if cursor.0.is_empty() {
        return Some(midnight);
    }
    cursor.skip(b' ').or_else(|| cursor.skip(b'T'))?;
    let time = cursor.time()?;
    let zone = text.get(text.len() - cursor.0.len()..)?.trim_ascii_start();
    (zone.is_empty() || Zone::parse(zone).is_some()).then_some(midnight + time)
}

/// The months of `[-]years-months`.
pub fn year_month_interval(text: &str) -> Option<i32> {
    let (negative, rest) = split_sign(text.trim_ascii().as_bytes());
    let mut cursor = Cursor(rest);
    let years = cursor.number(1, 8)?;
    cursor.skip(b'-')?;
    let months = (years * 12 + cursor.number(1, 2).filter(|months| *months < 12)?).cast_signed();
    cursor.0.is_empty().then_some(if negative { -months } else { months })
}

/// The microseconds of `[-]days H:m[:s[.f]]`.
pub fn day_time_interval(text: &str) -> Option<i64> {
    let (negative, rest) = split_sign(text.trim_ascii().as_bytes());
    let mut cursor = Cursor(rest);
    let days = cursor.number(1, 8)?;
    cursor.skip(b' ')?;
    let micros = i64::from(days) * MICROS_PER_DAY + cursor.time()?;
    cursor.0.is_empty().then_some(if negative { -micros } else { micros })
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// The text that is left to read.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn skip(&mut self, expected: u8) -> Option<()> {
        self.0 = self.0.strip_prefix(&[expected])?;
        Some(())
    }

    fn number(&mut self, fewest_digits: usize, most_digits: usize) -> Option<u32> {
        let (digits, rest) = split_digits(self.0);
        self.0 = rest;
        (fewest_digits..=most_digits)
            .contains(&digits.len())
            .then(|| digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
    }

    fn date(&mut self) -> Option<i32> {
        let year = self.number(4, 4)?.cast_signed();
        self.skip(b'-')?;
        let month = self.number(1, 2).filter(|month| (1..=12).contains(month))?;
        self.skip(b'-')?;
        let day = self.number(1, 2).filter(|day| (1..=days_in_month(year, month)).contains(day))?;
        Some(days_from_civil(year, month, day))
    }

    fn time(&mut self) -> Option<i64> {
        let hour = self.number(1, 2).filter(|hour| *hour < 24)?;
        self.skip(b':')?;
        let minute = self.number(1, 2).filter(|minute| *minute < 60)?;
        let (mut second, mut micros) = (0, 0);
        if self.skip(b':').is_some() {
            second = self.number(1, 2).filter(|second| *second < 60)?;
            if self.skip(b'.').is_some() {
                let (digits, rest) = split_digits(self.0);
                self.0 = rest;
                micros = (0..6).fold(0, |value, at| value * 10 + digits.get(at).map_or(0, |d| i64::from(d - b'0')));
            }
        }
        Some(i64::from((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + micros)
    }
}
