//! Functions of strings. Positions count characters, from 1.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray};
use datafusion::functions::{string, unicode};
use datafusion_spark::function::string as spark;
use lakemill_types::{SqlType, print};
use regex::Regex;

use crate::call::Call;
use crate::catalogue::Function;
use crate::kernel::Args;
use crate::math::Rounding;
use crate::rows::{Int, Kind, MAX_VALUE_BYTES, Text, rows};
use crate::{Result, Typed, fail};

const STRING: SqlType = SqlType::String;

pub(crate) const FUNCTIONS: &[Function] = &[
    ("length char_length character_length len", "text", |call| match call.type_of(0) {
        SqlType::Binary => octets(call),
        _ => Ok(call.all(&STRING)?.library(unicode::character_length(), SqlType::Int)),
    }),
    ("octet_length", "text", octets),
    ("upper ucase", "text", |call| Ok(call.all(&STRING)?.library(string::upper(), STRING))),
    ("lower lcase", "text", |call| Ok(call.all(&STRING)?.library(string::lower(), STRING))),
    ("initcap", "text", |call| rows!(call, |text: Text| -> Text { Some(capitalize(text)) })),
    ("reverse", "text_or_array", |call| match call.type_of(0) {
        SqlType::Array(_) => crate::array::reverse(call),
        _ => rows!(call, |text: Text| -> Text { Some(text.chars().rev().collect::<String>()) }),
    }),
    ("concat", "[value, ...]", concat),
    ("concat_ws", "separator[, text_or_array, ...]", concat_ws),
    ("substr substring mid", "text, start[, length]", |call| {
        rows!(call.or(2, i32::MAX), |text: Text, start: Int, length: Int| -> Text {
            Some(substring(text, start, length))
        })
    }),
    ("left", "text, length", |call| {
        rows!(call, |text: Text, length: Int| -> Text { Some(substring(text, 1, length)) })
    }),
    ("right", "text, length", |call| {
        rows!(call, |text: Text, length: Int| -> Text {
            Some(&text[offset(text, text.chars().count().saturating_sub(size(length)))..])
        })
    }),
    ("substring_index", "text, separator, count", |call| {
        rows!(call, |text: Text, separator: Text, count: Int| -> Text { Some(up_to_separator(text, separator, count)) })
    }),
    ("split_part", "text, separator, number", |call| {
        rows!(call, |text: Text, separator: Text, number: Int| -> Text {
            let skipped = (number.unsigned_abs() as usize).checked_sub(1)?;
            Some(
                if number > 0 { text.split(separator).nth(skipped) } else { text.rsplit(separator).nth(skipped) }
                    .unwrap_or(""),
            )
        })
    }),
    ("trim", "text_or_characters[, text]", |call| trim(call, true, true)),
    ("ltrim", "text_or_characters[, text]", |call| trim(call, true, false)),
    ("rtrim", "text_or_characters[, text]", |call| trim(call, false, true)),
    ("lpad", "text, length[, filler]", |call| pad(call, true)),
    ("rpad", "text, length[, filler]", |call| pad(call, false)),
    ("repeat", "text, count", repeat),
    ("space", "count", |mut call| {
        call.args.insert(0, " ".into());
        repeat(call)
    }),
    ("instr", "text, part", |call| rows!(call, |text: Text, part: Text| -> Int { Some(locate(part, text, 1)) })),
    ("locate position", "part, text[, start]", |call| {
        rows!(call.or(2, 1), |part: Text, text: Text, start: Int| -> Int { Some(locate(part, text, start)) })
    }),
    ("contains", "text, part", |call| rows!(call, |text: Text, part: Text| -> Bool { Some(text.contains(part)) })),
    ("startswith", "text, part", |call| rows!(call, |text: Text, part: Text| -> Bool { Some(text.starts_with(part)) })),
    ("endswith", "text, part", |call| rows!(call, |text: Text, part: Text| -> Bool { Some(text.ends_with(part)) })),
    ("find_in_set", "item, list", |call| {
        rows!(call, |item: Text, list: Text| -> Int {
            Some(list.split(',').position(|member| member == item).map_or(0, |at| at as i32 + 1))
        })
    }),
    ("replace", "text, old[, new]", |call| {
        rows!(call.or(2, ""), |text: Text, old: Text, new: Text| -> Text {
            Some(if old.is_empty() || !text.contains(old) { Cow::from(text) } else { text.replace(old, new).into() })
        })
    }),
    ("translate", "text, from, to", |call| {
        rows!(call, |text: Text, from: Text, to: Text| -> Text {
            Some(
                text.chars()
                    .filter_map(|c| from.chars().position(|old| old == c).map_or(Some(c), |at| to.chars().nth(at)))
                    .collect::<String>(),
            )
        })
    }),
    ("elt", "number, text, ...", |call| Ok(call.all(&STRING)?.with(0, &SqlType::Int)?.kernel(STRING, elt))),
    ("field", "value, choice, ...", |mut call| {
        let value = call.args.remove(0);
        crate::case(
            Some(value),
            call.args.into_iter().zip((1..).map(|number: i32| number.into())).collect(),
            Some(0.into()),
            call.cx,
        )
    }),
    ("ascii", "text", |call| rows!(call, |text: Text| -> Int { Some(text.chars().next().map_or(0, |c| c as i32)) })),
    ("chr char", "code", |call| {
        rows!(call, |code: Long| -> Text { Some(if code < 0 { String::new() } else { char::from(code as u8).into() }) })
    }),
    ("levenshtein", "text, other", |call| Ok(call.all(&STRING)?.library(string::levenshtein(), SqlType::Int))),
    ("soundex", "text", |call| Ok(call.all(&STRING)?.library(spark::soundex(), STRING))),
    ("printf format_string", "format[, value, ...]", printf),
    ("format_number", "x, digits", format_number),
    ("mask", "text[, upper, lower, digit]", |call| {
        rows!(call.or(1, "X").or(2, "x").or(3, "n"), |text: Text, upper: Text, lower: Text, digit: Text| -> Text {
            Some(mask(text, [upper, lower, digit], 0..usize::MAX))
        })
    }),
    ("mask_first_n", "text[, count]", |call| mask_part(call, |_, count| 0..count)),
    ("mask_last_n", "text[, count]", |call| mask_part(call, |length, count| length.saturating_sub(count)..length)),
    ("mask_show_first_n", "text[, count]", |call| mask_part(call, |length, count| count..length)),
    ("mask_show_last_n", "text[, count]", |call| mask_part(call, |length, count| 0..length.saturating_sub(count))),
    ("uuid", "", |call| Ok(call.library(string::uuid(), STRING))),
];

fn size(count: i32) -> usize {
    count.max(0) as usize
}

/// The byte at which a character begins, or the end.
fn offset(text: &str, characters: usize) -> usize {
    match text.as_bytes().get(..characters) {
        None => text.len(),
        Some(start) if start.is_ascii() => characters,
        Some(_) => text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at),
    }
}

fn octets(call: Call) -> Result<Typed> {
    rows!(crate::codec::as_bytes(call)?, |bytes: Bytes| -> Int { Some(bytes.len() as i32) })
}

fn capitalize(text: &str) -> String {
    let words = text.split_inclusive(char::is_whitespace).map(|word| word.split_at(offset(word, 1)));
    words.flat_map(|(first, rest)| [first.to_uppercase(), rest.to_lowercase()]).collect()
}

fn substring(text: &str, start: i32, length: i32) -> &str {
    let skipped = match start {
        0.. => Some(size(start - 1)),
        _ => text.chars().count().checked_sub(start.unsigned_abs() as usize),
    };
    let rest = skipped.map_or("", |skipped| &text[offset(text, skipped)..]);
    &rest[..offset(rest, size(length))]
}

fn up_to_separator<'a>(text: &'a str, separator: &str, count: i32) -> &'a str {
    let Some(skipped) = (count.unsigned_abs() as usize).checked_sub(1).filter(|_| !separator.is_empty()) else {
        return "";
    };
    match count > 0 {
        true => text.match_indices(separator).nth(skipped).map_or(text, |(at, _)| &text[..at]),
        false => text.rmatch_indices(separator).nth(skipped).map_or(text, |(at, _)| &text[at + separator.len()..]),
    }
}

fn locate(part: &str, text: &str, start: i32) -> i32 {
    let from = offset(text, size(start.saturating_sub(1)));
    text[from..].find(part).filter(|_| start > 0).map_or(0, |at| text[..from + at].chars().count() as i32 + 1)
}

fn trim(mut call: Call, start: bool, end: bool) -> Result<Typed> {
    call.args.reverse();
    rows!(call.or(1, " "), |text: Text, characters: Text| -> Text {
        let text = if start { text.trim_start_matches(|c| characters.contains(c)) } else { text };
        Some(if end { text.trim_end_matches(|c| characters.contains(c)) } else { text })
    })
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        fail!("a string may be at most {} MB long", MAX_VALUE_BYTES >> 20);
    }
    Ok(())
}

fn pad(call: Call, at_start: bool) -> Result<Typed> {
    Ok(call.or(2, " ").taking(&[STRING, SqlType::Int, STRING])?.kernel(STRING, move |args| {
        let (texts, lengths, fillers) = (args.read::<Text>(0), args.read::<Int>(1), args.read::<Text>(2));
        args.write_texts(|row, out| {
            let (length, filler) = (size(lengths.at(row)), fillers.at(row));
            check_size(length)?;
            let text = &texts.at(row)[..offset(texts.at(row), length)];
            let missing = length - text.chars().count();
            out.push_str(if at_start { "" } else { text });
            out.extend(filler.chars().cycle().take(missing));
            out.push_str(if at_start { text } else { "" });
            Ok(lengths.at(row) >= 0 && (missing == 0 || !filler.is_empty()))
        })
    }))
}

fn repeat(call: Call) -> Result<Typed> {
    Ok(call.taking(&[STRING, SqlType::Int])?.kernel(STRING, |args| {
        let (texts, counts) = (args.read::<Text>(0), args.read::<Int>(1));
        args.write_texts(|row, out| {
            check_size(texts.at(row).len() * size(counts.at(row)))?;
            out.push_str(&texts.at(row).repeat(size(counts.at(row))));
            Ok(true)
        })
    }))
}

fn concat(call: Call) -> Result<Typed> {
    if call.args.iter().any(|arg| matches!(arg.sql_type, SqlType::Array(_))) {
        return crate::array::concat(call);
    }
    Ok(call.all(&STRING)?.kernel(STRING, |args| {
        let parts: Vec<_> = (0..args.arrays.len()).map(|index| args.read::<Text>(index)).collect();
        args.write_texts(|row, out| {
            out.extend(parts.iter().map(|part| part.at(row)));
            Ok(true)
        })
    }))
}

fn concat_ws(mut call: Call) -> Result<Typed> {
    for index in 0..call.args.len() {
        let is_array = index > 0 && matches!(call.type_of(index), SqlType::Array(_));
        call = call.with(index, &if is_array { SqlType::array(STRING) } else { STRING })?;
    }
    Ok(call.kernel(STRING, |args| {
        let (separators, mut results, mut out) = (args.read::<Text>(0), Text::builder(args), String::new());
        for row in 0..args.rows {
            let separator = separators.get(row);
            out.clear();
            let mut add = |text| out.extend([separator.unwrap_or(""), text]);
            for (index, array) in args.arrays.iter().enumerate().skip(1) {
                let at = args.place(index, row);
                match array.as_list_opt::<i32>() {
                    _ if array.is_null(at) => {}
                    None => add(array.as_string_view().value(at)),
                    Some(lists) => {
                        let items = lists.values().as_string_view();
                        crate::lists::span(lists, at)
                            .for_each(|item| add(if items.is_null(item) { "null" } else { items.value(item) }));
                    }
                }
            }
            results.append_option(separator.map(|separator| out.strip_prefix(separator).unwrap_or("")));
        }
        Ok(Arc::new(results.finish()))
    }))
}

fn elt(args: &Args) -> Result<ArrayRef> {
    let (numbers, mut results) = (args.read::<Int>(0), Text::builder(args));
    for row in 0..args.rows {
        let chosen = numbers.get(row).map(size).filter(|number| (1..args.arrays.len()).contains(number));
        results.append_option(chosen.and_then(|number| args.read::<Text>(number).get(row)));
    }
    Ok(Arc::new(results.finish()))
}

/// Java rounds a `%f` half up, and datafusion-spark half to even, so such values are rounded beforehand.
fn printf(mut call: Call) -> Result<Typed> {
    static SPECIFIER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"%(?:(\d+)\$)?[-#+ 0,(]*\d*(?:\.(\d+))?([a-zA-Z%])").ok());
    let (format, mut next) = (call.constant_text(0).unwrap_or_default(), 1..);
    for specifier in SPECIFIER
        .iter()
        .flat_map(|pattern| pattern.captures_iter(&format))
        .filter(|found| !matches!(&found[3], "%" | "n"))
    {
        let index = specifier.get(1).map_or_else(|| next.next(), |number| number.as_str().parse().ok());
        if let Some(value) = index.filter(|_| &specifier[3] == "f").and_then(|index: usize| call.args.get_mut(index)) {
            let digits: i32 = specifier.get(2).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(6);
            *value = crate::scalar("round", vec![value.clone(), digits.into()], call.cx)?;
        }
    }
    Ok(call.with(0, &STRING)?.library(spark::format_string(), STRING))
}

fn format_number(call: Call) -> Result<Typed> {
    let digits = call.constant::<u8>(1, "a count of digits; a pattern is not supported")?.min(100).into();
    if let Some((precision, scale)) = crate::decimal::digits_of(call.type_of(0)) {
        let run = crate::rows::each_row!(|x: Digits| -> Text {
            let (mut text, kept) = (String::new(), usize::from(scale).min(digits) as u8);
            print::decimal(Rounding::HalfEven.drop_digits(x, (scale - kept).into()), kept, &mut text);
            Some(group_thousands(&text, digits))
        });
        return Ok(call.with(0, &SqlType::Decimal(precision, scale))?.kernel(STRING, run));
    }
    rows!(call, |x: Double| -> Text {
        Some(if x.is_finite() { group_thousands(&format!("{x:.digits$}"), digits) } else { x.to_string() })
    })
}

fn group_thousands(number: &str, digits: usize) -> String {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut grouped = whole.to_owned();
    for at in (usize::from(whole.starts_with('-')) + 1..whole.len()).rev().skip(2).step_by(3) {
        grouped.insert(at, ',');
    }
    if digits == 0 { grouped } else { format!("{grouped}.{fraction:0<digits$}") }
}

fn mask(text: &str, [upper, lower, digit]: [&str; 3], part: std::ops::Range<usize>) -> String {
    let masked = |(at, c): (usize, char)| {
        let marks = [(c.is_uppercase(), upper), (c.is_lowercase(), lower), (c.is_ascii_digit(), digit)];
        marks
            .iter()
            .find(|(applies, _)| *applies && part.contains(&at))
            .and_then(|(_, mark)| mark.chars().next())
            .unwrap_or(c)
    };
    text.chars().enumerate().map(masked).collect()
}

fn mask_part(call: Call, part: fn(usize, usize) -> std::ops::Range<usize>) -> Result<Typed> {
    if !call.type_of(0).is_text() {
        return call.mismatch(0, "a string");
    }
    rows!(call.or(1, 4), |text: Text, count: Int| -> Text {
        Some(mask(text, ["X", "x", "n"], part(text.chars().count(), size(count))))
    })
}
