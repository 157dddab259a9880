//! What a column's values show of its type.

use crate::DateOrder;
use crate::moment::{self, Moment};
use crate::number::{self, Number};
use crate::source::{Cell, Origin};

pub(crate) const MARKS: [u8; 2] = *b".,";
pub(crate) const ORDERS: [DateOrder; 2] = [DateOrder::Dmy, DateOrder::Mdy];

/// A value and its line.
pub(crate) type Example = Option<(u64, String)>;

fn note(example: &mut Example, line: u64, text: &str) {
    example.get_or_insert_with(|| (line, text.to_owned()));
}

/// How the values fare under one way of reading them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    pub fits: u64,
    pub misfit: Example,
    pub whole_digits: u32,
    pub scale: u32,
    pub precision: u32,
    pub beyond_bigint: bool,
    pub has_fraction: bool,
    pub needs_double: bool,
    /// Whether any value could only be a number.
    pub is_sure: bool,
    pub has_time: bool,
}

impl Reading {
    pub fn holds(&self) -> bool {
        self.misfit.is_none()
    }

    fn see(&mut self, fits: bool, line: u64, text: &str) {
        if fits { self.fits += 1 } else { note(&mut self.misfit, line, text) }
    }

    fn merge(&mut self, later: Self) {
        *self = Self {
            fits: self.fits + later.fits,
            misfit: self.misfit.take().or(later.misfit),
            whole_digits: self.whole_digits.max(later.whole_digits),
            scale: self.scale.max(later.scale),
            precision: self.precision.max(later.precision),
            beyond_bigint: self.beyond_bigint || later.beyond_bigint,
            has_fraction: self.has_fraction || later.has_fraction,
            needs_double: self.needs_double || later.needs_double,
            is_sure: self.is_sure || later.is_sure,
            has_time: self.has_time || later.has_time,
        };
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    pub values: u64,
    pub boolean: Reading,
    /// By each of [`MARKS`].
    pub numbers: [Reading; 2],
    /// By each of [`ORDERS`].
    pub dates: [Reading; 2],
    /// The first value that the two readings take differently.
    pub marked: Example,
    pub ordered: Example,
    pub code: Example,
}

#[inline(always)]
pub(crate) fn read_number(cell: &Cell, mark: Option<u8>) -> Option<Number> {
    match cell.origin {
        Origin::Written => number::parse(cell.trimmed(), mark),
        Origin::Typed => number::parse(&cell.text, Some(b'.')),
        Origin::JsonString => None,
    }
}

pub(crate) fn read_double(cell: &Cell) -> Option<f64> {
    number::only_double(cell.trimmed()).filter(|_| cell.origin != Origin::JsonString)
}

pub(crate) fn read_boolean(cell: &Cell) -> Option<bool> {
    lakemill_types::parse::boolean(cell.trimmed()).filter(|_| cell.origin != Origin::JsonString)
}

impl Evidence {
    /// `cell` is not NULL.
    pub fn see(&mut self, cell: &Cell, line: u64) {
        let text = cell.trimmed();
        // Once a column is clearly text, reading it as anything else is wasted.
        if text.is_empty() || self.values > 1000 && self.best().fits * 2 < self.values {
            return;
        }
        self.values += 1;
        self.boolean.see(read_boolean(cell).is_some(), line, text);

        let numbers = MARKS.map(|mark| read_number(cell, Some(mark)));
        for (reading, number) in self.numbers.iter_mut().zip(numbers) {
            let is_double = number.is_none() && read_double(cell).is_some();
            reading.see(number.is_some() || is_double, line, text);
            reading.needs_double |= is_double || number.is_some_and(|number| number.is_rounded);
            let Some(number) = number else { continue };
            (reading.whole_digits, reading.scale) =
                (reading.whole_digits.max(number.whole_digits()), reading.scale.max(number.scale));
            reading.precision = reading.precision.max(if number.is_rounded { 0 } else { number.precision() });
            reading.beyond_bigint |= i64::try_from(number.digits).is_err();
            reading.has_fraction |= number.at_scale(0).is_none();
            reading.is_sure |= !number.is_odd;
        }
        if numbers[0] != numbers[1] {
            note(&mut self.marked, line, text);
        }
        if numbers.iter().flatten().any(|number| number.is_code) {
            note(&mut self.code, line, text);
        }

        let moments: [Option<Moment>; 2] = ORDERS.map(|order| moment::parse(text, Some(order)));
        for (reading, moment) in self.dates.iter_mut().zip(moments) {
            reading.see(moment.is_some(), line, text);
            reading.has_time |= moment.is_some_and(|moment| moment.time.is_some());
        }
        if moments[0] != moments[1] {
            note(&mut self.ordered, line, text);
        }
    }

    fn readings(&mut self) -> impl Iterator<Item = &mut Reading> {
        self.numbers.iter_mut().chain(&mut self.dates).chain([&mut self.boolean])
    }

    pub fn merge(&mut self, mut later: Self) {
        self.readings().zip(later.readings()).for_each(|(own, later)| own.merge(std::mem::take(later)));
        self.values += later.values;
        self.marked = self.marked.take().or(later.marked);
        self.ordered = self.ordered.take().or(later.ordered);
        self.code = self.code.take().or(later.code);
    }

    /// The reading that most values fit.
    pub fn best(&self) -> &Reading {
        self.numbers
            .iter()
            .chain(&self.dates)
            .rev()
            .fold(&self.boolean, |best, next| if next.fits >= best.fits { next } else { best })
    }

    pub fn is_typed(&self) -> bool {
        self.values > 0 && self.best().holds() && self.code.is_none()
    }

    /// Whether the column would still have a type with this value in it.
    pub fn admits(&self, cell: &Cell) -> bool {
        let mut with = self.clone();
        with.see(cell, 0);
        with.is_typed()
    }
}
