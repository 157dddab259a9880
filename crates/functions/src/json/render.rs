//! JSON values as Hive prints them, having read them into Java objects.

use jiter::{Jiter, JiterResult, Peek};
use lakemill_types::print;

/// A string without its quotes, or anything else as compact JSON; `None` for `null`.
pub(super) fn value<'a>(json: &'a str, buffer: &'a mut String) -> Option<&'a str> {
    buffer.clear();
    match json.as_bytes().first()? {
        b'n' => return None,
        b't' | b'f' => return Some(json),
        b'"' if !json.contains('\\') => return json.get(1..json.len() - 1),
        b'"' => buffer.push_str(Jiter::new(json.as_bytes()).next_str().ok()?),
        b'{' | b'[' => append(json, buffer)?,
        _ => match plain_number(json) {
            Some(digits) => return Some(digits),
            None => print::double(json.parse().ok()?, buffer),
        },
    }
    Some(buffer)
}

pub(super) fn append(json: &str, out: &mut String) -> Option<()> {
    let mut parser = Jiter::new(json.as_bytes());
    let peek = parser.peek().ok()?;
    compact(json, &mut parser, peek, out).ok()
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

fn compact(json: &str, parser: &mut Jiter, peek: Peek, out: &mut String) -> JiterResult<()> {
    match peek {
        Peek::String => print::json_string(parser.known_str()?, out),
        Peek::Array => {
            out.push('[');
            let mut next = parser.known_array()?;
            while let Some(peek) = next {
                compact(json, parser, peek, out)?;
                next = parser.array_step()?;
                out.extend(next.map(|_| ','));
            }
            out.push(']');
        }
        Peek::Object => {
            out.push('{');
            let mut next = parser.known_object()?;
            while let Some(key) = next {
                print::json_string(key, out);
                out.push(':');
                let peek = parser.peek()?;
                compact(json, parser, peek, out)?;
                next = parser.next_key()?;
                out.extend(next.map(|_| ','));
            }
            out.push('}');
        }
        _ => {
            let start = parser.current_index();
            parser.known_skip(peek)?;
            out.push_str(value(&json[start..parser.current_index()], &mut String::new()).unwrap_or("null"));
        }
    }
    Ok(())
}
