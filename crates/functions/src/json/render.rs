//! JSON values as Hive prints them, having read them into Java objects.

use std::borrow::Cow;

use lakemill_types::print;

use super::scanner::{Scanner, unquote};

/// A string without its quotes, or anything else as compact JSON; `None` for `null`.
pub(super) fn value<'a>(json: &'a str, buffer: &'a mut String) -> Option<&'a str> {
    buffer.clear();
    match json.as_bytes().first()? {
        b'n' => return None,
        b't' | b'f' => return Some(json),
        b'"' => match unquote(json)? {
            Cow::Borrowed(text) => return Some(text),
            Cow::Owned(text) => *buffer = text,
        },
        b'{' | b'[' => compact(&mut Scanner::new(json), buffer)?,
        _ => match plain_number(json) {
            Some(plain) => return Some(plain),
            None => print::double(json.parse().ok()?, buffer),
        },
    }
    Some(buffer)
}

/// The part of a number's text that Java prints for it, where that is evident.
fn plain_number(number: &str) -> Option<&str> {
    let unsigned = number.as_bytes().strip_prefix(b"-").unwrap_or(number.as_bytes());
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match &unsigned[whole..] {
        [] => Some(number),
        [b'.', fraction @ ..]
            if whole < 8
                && unsigned.len() <= 16
                && !unsigned.starts_with(b"0.000")
                && fraction.iter().all(u8::is_ascii_digit) =>
        {
            let zeros = fraction.iter().skip(1).rev().take_while(|digit| **digit == b'0').count();
            Some(&number[..number.len() - zeros])
        }
        _ => None,
    }
}

fn compact(scanner: &mut Scanner, out: &mut String) -> Option<()> {
    let close = |out: &mut String, bracket| {
        out.truncate(out.strip_suffix(',').map_or(out.len(), str::len));
        out.push(bracket);
    };
    match scanner.peek()? {
        b'"' => print::json_string(&unquote(scanner.value()?)?, out),
        b'[' => {
            out.push('[');
            scanner.items(|scanner| compact(scanner, out).map(|()| out.push(',')))?;
            close(out, ']');
        }
        b'{' => {
            out.push('{');
            scanner.members(|scanner, key| {
                print::json_string(&key.text()?, out);
                out.push(':');
                compact(scanner, out).map(|()| out.push(','))
            })?;
            close(out, '}');
        }
        _ => out.push_str(value(scanner.value()?, &mut String::new()).unwrap_or("null")),
    }
    Some(())
}
