//! Java's `SimpleDateFormat`, in the US locale: weeks begin on Sunday, and week 1 holds 1 January.

use std::fmt::Write;

use itertools::Itertools;

use crate::Zone;
use crate::calendar::*;

pub const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
#[rustfmt::skip]
pub const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December",
];

#[derive(Clone, Copy)]
enum Item {
    Plain(char),
    /// Each with its letter, and how often that is repeated.
    Number(char, usize),
    Word(char, usize),
}

impl Item {
    fn field(letter: char, width: usize) -> Self {
        let is_word = "GEazZX".contains(letter) || "ML".contains(letter) && width > 2;
        if is_word { Self::Word(letter, width) } else { Self::Number(letter, width) }
    }
}

pub struct DatePattern {
    items: Vec<Item>,
    form: Option<Form>,
}

/// A pattern such as `yyyy-MM-dd HH:mm:ss`, whose text always has the same shape and can be filled in.
struct Form {
    blank: [u8; 32],
    length: usize,
    /// Where each pair of digits goes, and which it is: the century, the year, and so on down to the second.
    pairs: Vec<(usize, usize)>,
}

impl Form {
    fn of(items: &[Item]) -> Option<Self> {
        let (mut blank, mut pairs) = (String::new(), Vec::new());
        for item in items {
            let parts = match *item {
                Item::Plain(c) => {
                    blank.push(c);
                    continue;
                }
                Item::Number('y', 4) => 0..2,
                Item::Number(letter, 2) => " yMdHms".find(letter).map(|part| part..part + 1)?,
                _ => return None,
            };
            for part in parts {
                pairs.push((blank.len(), part));
                blank.push_str("00");
            }
        }
        let mut form = Self { blank: [0; 32], length: blank.len(), pairs };
        form.blank.get_mut(..blank.len())?.copy_from_slice(blank.as_bytes());
        Some(form)
    }

    fn fill(&self, parts: [u32; 7], out: &mut String) {
        let mut text = self.blank;
        for &(at, part) in &self.pairs {
            let pair = parts[part] as u8;
            text[at..at + 2].copy_from_slice(&[b'0' + pair / 10, b'0' + pair % 10]);
        }
        out.push_str(str::from_utf8(&text).map_or("", |text| &text[..self.length]));
    }
}

fn start_of_week(date: i32) -> i32 {
    date - (weekday(date) + 1) % 7
}

fn padded(number: i64, width: usize, out: &mut String) {
    write!(out, "{number:0width$}").unwrap_or_default();
}

impl DatePattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let strftime = [("%Y", "yyyy"), ("%m", "MM"), ("%d", "dd"), ("%H", "HH"), ("%M", "mm"), ("%S", "ss")];
        if pattern.contains("%Y") {
            let meant = strftime.iter().fold(pattern.to_owned(), |text, (theirs, ours)| text.replace(theirs, ours));
            return Err(format!("date patterns are Java's: write '{meant}' for '{pattern}'"));
        }
        let (mut items, mut rest, mut quoted) = (Vec::new(), pattern.chars().peekable(), false);
        while let Some(c) = rest.next() {
            match c {
                '\'' if rest.next_if_eq(&'\'').is_some() => items.push(Item::Plain(c)),
                '\'' => quoted = !quoted,
                _ if quoted || !c.is_ascii_alphabetic() => items.push(Item::Plain(c)),
                _ if "GyYMLwWDdFEuaHkKhmsSzZX".contains(c) => {
                    items.push(Item::field(c, 1 + rest.peeking_take_while(|next| *next == c).count()))
                }
                _ => {
                    return Err(format!(
                        "the date pattern '{pattern}' has an unknown letter, {c}; put plain text in single quotes"
                    ));
                }
            }
        }
        if quoted {
            Err(format!("the date pattern '{pattern}' has an unclosed quote"))
        } else {
            Ok(Self { form: Form::of(&items), items })
        }
    }

    pub fn format(&self, instant: i64, zone: Zone, out: &mut String) {
        let (date, time) = split_day(zone.to_wall(instant));
        let ((year, month, day), second) = (civil_from_days(date), time / MICROS_PER_SECOND);
        if let (Some(form), Ok(year @ ..10_000)) = (&self.form, u32::try_from(year)) {
            let second = second as u32;
            return form.fill([year / 100, year % 100, month, day, second / 3600, second / 60 % 60, second % 60], out);
        }
        let (hour, week_year) = (second / 3600, || civil_from_days(start_of_week(date) + 6).0);
        let week_since = |first: i32| i64::from((start_of_week(date) - start_of_week(first)) / 7 + 1);
        for item in &self.items {
            let (letter, width) = match *item {
                Item::Number(letter, width) => (letter, width),
                Item::Plain(c) => {
                    out.push(c);
                    continue;
                }
                Item::Word(letter, width) => {
                    let name = |full: &'static str| if width > 3 { full } else { &full[..3] };
                    match letter {
                        'G' => out.push_str(if year > 0 { "AD" } else { "BC" }),
                        'E' => out.push_str(name(DAYS[weekday(date) as usize])),
                        'a' => out.push_str(if hour < 12 { "AM" } else { "PM" }),
                        'M' | 'L' => out.push_str(name(MONTHS[month as usize - 1])),
                        'z' => out.push_str(&Zone::Fixed(zone.offset_at(instant)).to_string()),
                        _ => format_offset(zone.offset_at(instant), letter, width, out),
                    }
                    continue;
                }
            };
            let number = match letter {
                'y' => year.into(),
                'Y' => week_year().into(),
                'M' | 'L' => month.into(),
                'd' => day.into(),
                'H' => hour,
                'm' => second / 60 % 60,
                's' => second % 60,
                'S' => time / 1000 % 1000,
                'k' => (hour + 23) % 24 + 1,
                'K' => hour % 12,
                'h' => (hour + 11) % 12 + 1,
                'D' => day_of_year(date).into(),
                'F' => day.div_ceil(7).into(),
                'u' => (weekday(date) + 1).into(),
                'w' => week_since(days_from_civil(week_year(), 1, 1)),
                _ => week_since(days_from_civil(year, month, 1)),
            };
            padded(if width == 2 && matches!(letter, 'y' | 'Y') { number % 100 } else { number }, width, out);
        }
    }

    /// As in Java, text may go on after the pattern ends.
    pub fn parse(&self, mut text: &str, zone: Zone) -> Option<i64> {
        let mut parsed = Parsed { year: 1970, month: 1, day: 1, ..Parsed::default() };
        for (at, item) in self.items.iter().enumerate() {
            text = match *item {
                Item::Plain(c) => text.strip_prefix(c)?,
                Item::Number(letter, width) => {
                    let text = text.trim_start();
                    let most = if matches!(self.items.get(at + 1), Some(Item::Number(..))) { width } else { 9 };
                    let (digits, rest) = text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count());
                    parsed.set(letter, digits.parse().ok()?, width <= 2 && digits.len() == 2);
                    rest
                }
                Item::Word(letter, _) => parsed.read_word(letter, text.trim_start())?,
            };
        }
        parsed.instant(zone)
    }
}

fn format_offset(seconds: i32, letter: char, width: usize, out: &mut String) {
    if letter == 'X' && seconds == 0 {
        return out.push('Z');
    }
    let minutes = i64::from(seconds.abs() / 60);
    out.push(if seconds < 0 { '-' } else { '+' });
    padded(minutes / 60, 2, out);
    if (letter, width) != ('X', 1) {
        out.extend((letter == 'X' && width > 2).then_some(':'));
        padded(minutes % 60, 2, out);
    }
}

#[derive(Default)]
struct Parsed {
    year: i32,
    month: i32,
    day: i32,
    day_of_year: Option<i32>,
    by_week: bool,
    week: Option<i32>,
    /// Monday is 1.
    weekday: Option<i32>,
    hour: i32,
    afternoon: bool,
    twelve_hours: bool,
    minute: i32,
    second: i32,
    millisecond: i32,
    zone: Option<Zone>,
}

impl Parsed {
    fn set(&mut self, letter: char, number: i32, two_digits: bool) {
        match letter {
            'y' | 'Y' => {
                // Java's century begins 80 years ago.
                let earliest = || chrono::Datelike::year(&chrono::Utc::now()) - 80;
                self.year = if two_digits { earliest() + (number - earliest()).rem_euclid(100) } else { number };
                self.by_week = letter == 'Y';
            }
            'M' | 'L' => self.month = number,
            'd' => self.day = number,
            'D' => self.day_of_year = Some(number),
            'w' => self.week = Some(number),
            'u' => self.weekday = Some(number),
            'H' => self.hour = number,
            'k' => self.hour = number % 24,
            'h' | 'K' => (self.hour, self.twelve_hours) = (if number == 12 { 0 } else { number }, true),
            'm' => self.minute = number,
            's' => self.second = number,
            'S' => self.millisecond = number,
            _ => {}
        }
    }

    fn read_word<'t>(&mut self, letter: char, text: &'t str) -> Option<&'t str> {
        let among = |names: &[&str]| {
            let forms =
                names.iter().enumerate().flat_map(|(at, name)| [(at, *name), (at, name.get(..3).unwrap_or(name))]);
            let mut found =
                forms.filter(|(_, form)| text.get(..form.len()).is_some_and(|start| start.eq_ignore_ascii_case(form)));
            found.next().map(|(at, form)| (at as i32, &text[form.len()..]))
        };
        let (number, rest) = match letter {
            'M' | 'L' => among(&MONTHS)?,
            'E' => among(&DAYS)?,
            'a' => among(&["AM", "PM"])?,
            'G' => among(&["AD"])?,
            _ => {
                let (name, rest) = text.split_at(
                    text.find(|c: char| !c.is_ascii_alphanumeric() && !"+-:/_".contains(c)).unwrap_or(text.len()),
                );
                self.zone = Some(Zone::parse(name)?);
                return Some(rest);
            }
        };
        match letter {
            'M' | 'L' => self.month = number + 1,
            'E' => self.weekday = Some(number + 1),
            'a' => self.afternoon = number == 1,
            _ => {}
        }
        Some(rest)
    }

    fn instant(&self, session: Zone) -> Option<i64> {
        let calendar = chrono::NaiveDate::from_ymd_opt(self.year, self.month as u32, self.day as u32)?.to_epoch_days();
        let new_year = days_from_civil(self.year, 1, 1);
        let date = match self.day_of_year {
            _ if self.by_week || self.week.is_some() => {
                start_of_week(new_year) + (self.week.unwrap_or(1).min(1000) - 1) * 7 + self.weekday.unwrap_or(0) % 7
            }
            Some(day) => new_year + day - 1,
            None => calendar,
        };
        let hour = self.hour + if self.twelve_hours && self.afternoon { 12 } else { 0 };
        let seconds = (hour < 24 && self.minute < 60 && self.second < 60)
            .then(|| (hour * 60 + self.minute) * 60 + self.second)?;
        let time = i64::from(seconds) * MICROS_PER_SECOND + i64::from(self.millisecond) * 1000;
        Some(self.zone.unwrap_or(session).to_instant(i64::from(date).checked_mul(MICROS_PER_DAY)?.checked_add(time)?))
    }
}
