//! Numbers as people write them.

use std::borrow::Cow;

use lakemill_types::words;

/// From this many digits, a spreadsheet shows and saves a number with an exponent.
const SHORTENED_DIGITS: u32 = 12;

/// `digits` × 10^-`scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Number {
    pub digits: i128,
    pub scale: u32,
    /// Whether it has a zero in front or a `+`, as codes and telephone numbers do.
    pub is_code: bool,
    /// Whether it might be a label, as `(1)` or `2E5` might.
    pub is_odd: bool,
    /// Whether its exponent stands for lost digits, as when Excel saves a long id as `1.10101E+17`.
    pub is_rounded: bool,
}

impl Number {
    pub fn whole_digits(self) -> u32 {
        self.precision().saturating_sub(self.scale)
    }

    pub fn precision(self) -> u32 {
        self.digits.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1)
    }

    /// The digits at another scale, if no digit is lost.
    #[inline(always)]
    pub fn at_scale(self, scale: u32) -> Option<i128> {
        match scale.checked_sub(self.scale) {
            Some(0) => Some(self.digits),
            Some(more) => self.digits.checked_mul(10_i128.checked_pow(more)?),
            None => 10_i128
                .checked_pow(self.scale - scale)
                .filter(|unit| self.digits % unit == 0)
                .map(|unit| self.digits / unit),
        }
    }

    pub fn double(self) -> Option<f64> {
        format!("{}e-{}", self.digits, self.scale).parse().ok()
    }
}

/// NaN, the infinities, and numbers too large for a decimal that are written with an exponent.
pub(crate) fn only_double(text: &str) -> Option<f64> {
    let is_word = ["NaN", "nan", "inf", "Inf", "Infinity", "infinity"].contains(&text.trim_start_matches(['-', '+']));
    text.parse()
        .ok()
        .filter(|x: &f64| is_word || x.is_finite() && text.contains(['e', 'E']) && text.contains(['.', '+']))
}

/// With no `mark`, only a number that has neither a point nor a comma.
#[inline(always)]
pub(crate) fn parse(text: &str, mark: Option<u8>) -> Option<Number> {
    plain(text.as_bytes(), mark).or_else(|| decorated(text, mark))
}

#[inline(always)]
pub(crate) fn plain(bytes: &[u8], mark: Option<u8>) -> Option<Number> {
    let unsigned = bytes.strip_prefix(b"-").unwrap_or(bytes);
    let (value, scale) = match words::digits(unsigned) {
        Some(whole) => (whole, 0),
        None => {
            let point = unsigned.iter().rposition(|byte| Some(*byte) == mark).filter(|_| unsigned.len() <= 20)?;
            let (whole, fraction) = (words::digits(&unsigned[..point])?, words::digits(&unsigned[point + 1..])?);
            let scale = (unsigned.len() - point - 1) as u32;
            (whole * 10_u64.pow(scale) + fraction, scale)
        }
    };
    let (value, is_code) = (i128::from(value), matches!(unsigned, [b'0', b'0'..=b'9', ..]));
    let digits = if unsigned.len() < bytes.len() { -value } else { value };
    Some(Number { digits, scale, is_code, is_odd: false, is_rounded: false })
}

#[cold]
fn decorated(text: &str, mark: Option<u8>) -> Option<Number> {
    let narrow = |c| match c {
        '\u{2212}' => '-',
        '\u{a0}' | '\u{202f}' => ' ',
        '\u{ff01}'..='\u{ff5e}' => char::from((c as u32 - 0xfee0) as u8),
        _ => c,
    };
    let text = if text.is_ascii() { Cow::Borrowed(text) } else { text.chars().map(narrow).collect() };
    let accounting = text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).or(text.strip_suffix('-'));
    let negative = accounting.or(text.strip_prefix('-'));
    let unsigned = negative.or(text.strip_prefix('+')).unwrap_or(&text);
    let (body, exponent) =
        unsigned.split_once(['e', 'E']).map_or((unsigned, None), |(body, exponent)| (body, Some(exponent)));
    let (whole, fraction) = mark
        .and_then(|mark| body.split_once(char::from(mark)))
        .map_or((body, None), |(whole, fraction)| (whole, Some(fraction)));
    let separators = [Some(' '), Some('\''), mark.map(|mark| if mark == b'.' { ',' } else { '.' })];
    let separator = separators.into_iter().flatten().find(|separator| whole.contains(*separator));
    let groups: Vec<_> = separator.map_or(vec![whole], |separator| whole.split(separator).collect());
    let is_grouped_well = groups.len() == 1
        || (1..=3).contains(&groups[0].len())
            && !whole.starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
    let all = groups.concat() + fraction.unwrap_or("");
    if !is_grouped_well || fraction == Some("") || !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let digits = all.parse::<i128>().ok()? * if negative.is_some() { -1 } else { 1 };
    let scale = fraction.map_or(0, |fraction| fraction.len() as i64)
        - i64::from(exponent.map_or(Ok(0), str::parse::<i16>).ok()?);
    let number = Number {
        digits: if scale < 0 { digits.checked_mul(10_i128.checked_pow(scale.unsigned_abs() as u32)?)? } else { digits },
        scale: scale.max(0) as u32,
        is_code: whole.len() > 1 && whole.starts_with('0') || text.starts_with('+') && fraction.is_none(),
        is_odd: fraction.is_none()
            && (accounting.is_some()
                || separator == Some(' ')
                || exponent.is_some_and(|exponent| !exponent.starts_with(['+', '-']))),
        is_rounded: false,
    };
    (number.precision() <= 38)
        .then_some(Number { is_rounded: scale < 0 && number.precision() >= SHORTENED_DIGITS, ..number })
}
