//! Dates and times as people write them.

use chrono::Month;
use lakemill_types::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, days_from_civil, days_in_month};
use lakemill_types::{Zone, words};

use crate::DateOrder;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Moment {
    pub date: i32,
    /// Microseconds since midnight, if a time is written.
    pub time: Option<i64>,
    zone: Option<Zone>,
}

impl Moment {
    pub fn instant(self, session: Zone) -> i64 {
        self.zone.unwrap_or(session).to_instant(i64::from(self.date) * MICROS_PER_DAY + self.time.unwrap_or(0))
    }
}

struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    #[inline(always)]
    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.bytes().take_while(wanted).count());
        taken
    }

    #[inline(always)]
    fn number(&mut self, widths: std::ops::RangeInclusive<usize>) -> Option<u32> {
        let digits = self.take(u8::is_ascii_digit);
        widths
            .contains(&digits.len())
            .then(|| digits.bytes().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    #[inline(always)]
    fn one_of(&mut self, choices: &str) -> Option<char> {
        let next = self.0.chars().next().filter(|next| choices.chars().any(|choice| choice == *next))?;
        self.0 = &self.0[next.len_utf8()..];
        Some(next)
    }

    fn month_name(&mut self) -> Option<u32> {
        self.take(u8::is_ascii_alphabetic).parse::<Month>().ok().map(|month| month.number_from_month())
    }

    #[inline(always)]
    fn date(&mut self, order: Option<DateOrder>) -> Option<i32> {
        let (year, month, day) = self.iso_date().or_else(|| self.other_date(order))?;
        let year = year.cast_signed();
        // Most days need no branch on their month, which is hard to predict.
        let exists =
            year > 0 && (1..=12).contains(&month) && day > 0 && (day <= 28 || day <= days_in_month(year, month));
        exists.then(|| days_from_civil(year, month, day))
    }

    /// `yyyy-MM-dd`, which most files have.
    #[inline(always)]
    fn iso_date(&mut self) -> Option<(u32, u32, u32)> {
        let [a, b, c, d, b'-', e, f, b'-', g, h, ..] = *self.0.as_bytes() else { return None };
        let all = words::digits(&[a, b, c, d, e, f, g, h])? as u32;
        self.0 = &self.0[10..];
        Some((all / 10_000, all / 100 % 100, all % 100))
    }

    #[inline(never)]
    fn other_date(&mut self, order: Option<DateOrder>) -> Option<(u32, u32, u32)> {
        let gap = |byte: &u8| b" ,.-".contains(byte);
        Some(if self.0.starts_with(|c: char| c.is_ascii_alphabetic()) {
            let (month, _, day, _) = (self.month_name()?, self.take(gap), self.number(1..=2)?, self.take(gap));
            (self.number(4..=4)?, month, day)
        } else if self.0.as_bytes().get(..4)?.iter().all(u8::is_ascii_digit) {
            let (year, mark, month, second_mark) =
                (self.number(4..=4)?, self.one_of("-/.年")?, self.number(1..=2)?, self.one_of("-/.月")?);
            let day = self.number(1..=2)?;
            (mark == second_mark || (mark, second_mark) == ('年', '月') && self.one_of("日号").is_some())
                .then_some((year, month, day))?
        } else {
            let (first, mark) = (self.number(1..=2)?, self.one_of("-/. ")?);
            let (month, day) = match self.0.starts_with(|c: char| c.is_ascii_alphabetic()) {
                true => (self.month_name()?, first),
                false if mark == ' ' => return None,
                false => match self.number(1..=2)? {
                    // Nobody writes the month first with points.
                    second if second == first || mark == '.' || order? == DateOrder::Dmy => (second, first),
                    second => (first, second),
                },
            };
            self.one_of(mark.encode_utf8(&mut [0; 4]))?;
            (self.number(4..=4)?, month, day)
        })
    }

    fn time(&mut self) -> Option<i64> {
        let (mut hour, _, minute) = (self.number(1..=2)?, self.one_of(":")?, self.number(2..=2)?);
        let second = if self.one_of(":").is_some() { self.number(2..=2)? } else { 0 };
        let fraction =
            if self.one_of(".").is_some() { self.take(u8::is_ascii_digit).trim_end_matches('0') } else { "" };
        let micros = 10_i64.pow(6_u32.checked_sub(fraction.len() as u32)?) * fraction.parse().unwrap_or(0);
        self.take(|byte| *byte == b' ');
        if let Some((half, rest)) = self
            .0
            .split_at_checked(2)
            .filter(|(half, _)| half.eq_ignore_ascii_case("am") || half.eq_ignore_ascii_case("pm"))
        {
            (hour, self.0) = (
                (1..=12).contains(&hour).then_some(hour % 12)? + if half.eq_ignore_ascii_case("pm") { 12 } else { 0 },
                rest,
            );
        }
        (hour < 24 && minute < 60 && second < 60)
            .then(|| i64::from((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + micros)
    }
}

/// With no `order`, only a date that needs none.
pub(crate) fn parse(text: &str, order: Option<DateOrder>) -> Option<Moment> {
    let mut reader = Reader(text);
    let date = reader.date(order)?;
    if reader.0.is_empty() { Some(Moment { date, time: None, zone: None }) } else { with_time(date, reader) }
}

#[inline(always)]
pub(crate) fn date(text: &str, order: Option<DateOrder>, may_have_midnight: bool) -> Option<i32> {
    let mut reader = Reader(text);
    let date = reader.date(order)?;
    (reader.0.is_empty() || may_have_midnight && with_time(date, reader)?.time == Some(0)).then_some(date)
}

fn with_time(date: i32, mut reader: Reader) -> Option<Moment> {
    reader.one_of(" T")?;
    let time = Some(reader.time()?);
    // Names such as CST mean different zones to different people.
    let zone = match reader.0.trim() {
        "" => None,
        offset if offset.starts_with(['+', '-', 'Z']) || offset.starts_with("UTC") || offset.starts_with("GMT") => {
            Some(Zone::parse(offset)?)
        }
        _ => return None,
    };
    Some(Moment { date, time, zone })
}
