//! One value as text, appended to a `String`.

use std::num::NonZeroI32;

use lexical_core::format::STANDARD;
use lexical_core::{BUFFER_SIZE, ToLexicalWithOptions, WriteFloatOptions};

use crate::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, civil_from_days, split_day};

const JAVA: WriteFloatOptions = WriteFloatOptions::builder()
    .exponent(b'E')
    .positive_exponent_break(NonZeroI32::new(6))
    .negative_exponent_break(NonZeroI32::new(-3))
    .inf_string(Some(b"Infinity"))
    .build_strict();

pub fn integer(value: i64, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(value));
}

/// Java's `Double.toString`: `2.0`, `0.001`, `1.0E7`, `NaN`, `-Infinity`.
pub fn double(value: f64, out: &mut String) {
    floating(value, out);
}

/// Java's `Float.toString`.
pub fn float(value: f32, out: &mut String) {
    floating(value, out);
}

fn floating(value: impl ToLexicalWithOptions<Options = WriteFloatOptions>, out: &mut String) {
    let mut buffer = [0; BUFFER_SIZE];
    let written = lexical_core::write_with_options::<_, STANDARD>(value, &mut buffer, &JAVA);
    out.push_str(str::from_utf8(written).unwrap_or_default());
}

/// With all `scale` digits of its fraction: `1.50`.
pub fn decimal(value: i128, scale: u8, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    minus_if(value < 0, out);
    out.push_str(if whole.is_empty() { "0" } else { whole });
    if scale > 0 {
        out.push('.');
        zero_padded(fraction, scale.into(), out);
    }
}

/// Without trailing zeros in its fraction, as a cast to STRING gives it: `1.5`, `100`.
pub fn decimal_trimmed(value: i128, scale: u8, out: &mut String) {
    decimal(value, scale, out);
    if scale > 0 {
        trim_fraction(out);
    }
}

pub fn date(days: i32, out: &mut String) {
    let (year, month, day) = civil_from_days(days);
    minus_if(year < 0, out);
    zero_padded(itoa::Buffer::new().format(year.unsigned_abs()), 4, out);
    two_digits_after('-', month, out);
    two_digits_after('-', day, out);
}

/// A wall-clock time in microseconds, with any fraction and no trailing zeros.
pub fn timestamp(wall: i64, out: &mut String) {
    let (days, micros) = split_day(wall);
    date(days, out);
    time(micros, out);
    if micros % MICROS_PER_SECOND != 0 {
        fraction(micros, out);
        trim_fraction(out);
    }
}

/// `1-2` is a year and two months.
pub fn year_month_interval(months: i32, out: &mut String) {
    minus_if(months < 0, out);
    integer((months / 12).abs().into(), out);
    out.push('-');
    integer((months % 12).abs().into(), out);
}

/// `1 02:03:04.000000000`.
pub fn day_time_interval(micros: i64, out: &mut String) {
    minus_if(micros < 0, out);
    integer((micros / MICROS_PER_DAY).abs(), out);
    let rest = (micros % MICROS_PER_DAY).abs();
    time(rest, out);
    fraction(rest, out);
    out.push_str("000");
}

/// In double quotes, with JSON's escapes.
pub fn json_string(mut text: &str, out: &mut String) {
    out.push('"');
    while let Some(at) = text.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            0x08 => out.push_str("\\b"),
            0x0c => out.push_str("\\f"),
            control => out.push_str(&format!("\\u{control:04x}")),
        }
        text = &text[at + 1..];
    }
    out.push_str(text);
    out.push('"');
}

fn time(micros: i64, out: &mut String) {
    let seconds = (micros / MICROS_PER_SECOND) as u32;
    two_digits_after(' ', seconds / 3600, out);
    two_digits_after(':', seconds / 60 % 60, out);
    two_digits_after(':', seconds % 60, out);
}

fn fraction(micros: i64, out: &mut String) {
    out.push('.');
    zero_padded(itoa::Buffer::new().format(micros % MICROS_PER_SECOND), 6, out);
}

/// `out` must end in a point and digits.
fn trim_fraction(out: &mut String) {
    let trimmed = out.trim_end_matches('0');
    out.truncate(trimmed.strip_suffix('.').unwrap_or(trimmed).len());
}

fn minus_if(negative: bool, out: &mut String) {
    if negative {
        out.push('-');
    }
}

fn zero_padded(digits: &str, width: usize, out: &mut String) {
    (digits.len()..width).for_each(|_| out.push('0'));
    out.push_str(digits);
}

fn two_digits_after(separator: char, value: u32, out: &mut String) {
    out.push(separator);
    out.push(char::from(b'0' + (value / 10 % 10) as u8));
    out.push(char::from(b'0' + (value % 10) as u8));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::parse;

    fn printed(print: impl FnOnce(&mut String)) -> String {
        let mut out = String::new();
        print(&mut out);
        out
    }

    #[test]
    fn spells_doubles_as_java_does() {
        for text in "0.0 -0.0 2.0 0.001 9.99E-4 9999999.0 1.0E7 -1.25E21 NaN Infinity -Infinity".split(' ') {
            assert_eq!(printed(|out| double(text.parse().unwrap(), out)), text);
            assert_eq!(printed(|out| float(text.parse().unwrap(), out)), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn decimals_read_back(bits: i128, shift in 1..127, scale in 0..=38_u8) {
            let value = bits >> shift;
            prop_assert_eq!(parse::decimal(&printed(|out| decimal(value, scale, out)), 38, scale), Some(value));
            prop_assert_eq!(parse::decimal(&printed(|out| decimal_trimmed(value, scale, out)), 38, scale), Some(value));
        }

        #[test]
        fn times_read_back(micros in -62_000_000_000_000_000..253_000_000_000_000_000_i64) {
            prop_assert_eq!(parse::timestamp(&printed(|out| timestamp(micros, out))), Some(micros));
            prop_assert_eq!(parse::day_time_interval(&printed(|out| day_time_interval(micros, out))), Some(micros));
        }

        #[test]
        fn json_strings_read_back(text in "(?s)[\\x00-\\x7f数]*") {
            prop_assert_eq!(serde_json::from_str::<String>(&printed(|out| json_string(&text, out))).unwrap(), text);
        }
    }
}
