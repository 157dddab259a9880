//! Encodings and digests.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use datafusion::functions::crypto;
use datafusion_spark::function::hash as spark;
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use lakemill_types::SqlType;

use crate::call::Call;
use crate::catalogue::Function;
use crate::rows::rows;
use crate::{Result, fail};

pub(crate) const FUNCTIONS: &[Function] = &[
    ("base64", "bytes", |call| rows!(as_bytes(call)?, |bytes: Bytes| -> Text { Some(STANDARD.encode(bytes)) })),
    ("unbase64", "text", |call| {
        rows!(call, |text: Text| -> Bytes {
            STANDARD_NO_PAD.decode(text.replace(|c: char| c.is_whitespace() || c == '=', "")).ok()
        })
    }),
    ("hex", "number_or_bytes", |call| match call.type_of(0).is_numeric() {
        true => rows!(call, |n: Long| -> Text { Some(format!("{n:X}")) }),
        false => rows!(call, |bytes: Bytes| -> Text { Some(hex(bytes)) }),
    }),
    ("unhex", "text", |call| rows!(call, |text: Text| -> Bytes { unhex(text) })),
    ("bin", "n", |call| rows!(call, |n: Long| -> Text { Some(format!("{n:b}")) })),
    ("conv", "digits, from_base, to_base", |call| {
        rows!(call, |digits: Text, from: Int, to: Int| -> Text { convert(digits, from, to) })
    }),
    ("encode", "text, charset", |call| {
        let charset = Charset::named(&call.constant_text(1)?)?;
        rows!(call, |text: Text| -> Bytes { Some(charset.encode(text)) })
    }),
    ("decode", "bytes, charset", |call| {
        let charset = Charset::named(&call.constant_text(1)?)?;
        rows!(call, |bytes: Bytes| -> Text { Some(charset.decode(bytes)) })
    }),
    ("md5", "bytes", |call| Ok(as_bytes(call)?.library(crypto::md5(), SqlType::String))),
    ("sha1 sha", "bytes", |call| Ok(as_bytes(call)?.library(spark::sha1(), SqlType::String))),
    ("sha2", "bytes, bits", |call| Ok(as_bytes(call)?.with(1, &SqlType::Int)?.library(spark::sha2(), SqlType::String))),
    ("crc32", "bytes", |call| Ok(as_bytes(call)?.library(spark::crc32(), SqlType::BigInt))),
    ("mask_hash", "text", |call| Ok(as_bytes(call)?.or(1, 256).library(spark::sha2(), SqlType::String))),
];

/// The first argument as bytes; a number or date gives those of its text.
pub(crate) fn as_bytes(call: Call) -> Result<Call> {
    if *call.type_of(0) == SqlType::Binary {
        Ok(call)
    } else {
        call.with(0, &SqlType::String)?.with(0, &SqlType::Binary)
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02X}");
        text
    })
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    let byte =
        |pair: &[u8]| pair.iter().try_fold(0, |byte, digit| Some(byte * 16 + char::from(*digit).to_digit(16)? as u8));
    text.as_bytes().rchunks(2).rev().map(byte).collect()
}

/// Unsigned, unless `to` is negative; digits end at the first that is none.
fn convert(digits: &str, from: i32, to: i32) -> Option<String> {
    let (from, base) = (u32::try_from(from).ok()?, to.unsigned_abs());
    if !(2..=36).contains(&from) || !(2..=36).contains(&base) || digits.is_empty() {
        return None;
    }
    let unsigned = digits.trim().trim_start_matches('-').chars().map_while(|c| c.to_digit(from));
    let value = unsigned.fold(0_u64, |value, digit| value.saturating_mul(from.into()).saturating_add(digit.into()));
    let value = if digits.trim().starts_with('-') { value.wrapping_neg() } else { value };
    let negative = to < 0 && value.cast_signed() < 0;
    let rests = std::iter::successors(Some(if negative { value.wrapping_neg() } else { value }), |rest| {
        Some(rest / u64::from(base)).filter(|rest| *rest > 0)
    });
    let reversed: String = rests
        .filter_map(|rest| char::from_digit((rest % u64::from(base)) as u32, base))
        .chain(negative.then_some('-'))
        .collect();
    Some(reversed.to_uppercase().chars().rev().collect())
}

/// encoding_rs follows the web, which reads the first two as Windows-1252 and cannot write UTF-16.
#[derive(Clone, Copy)]
enum Charset {
    /// With its last character.
    Narrow(char),
    MarkedUtf16,
    Other(&'static Encoding),
}

impl Charset {
    fn named(name: &str) -> Result<Self> {
        Ok(match (name.to_uppercase().as_str(), Encoding::for_label_no_replacement(name.as_bytes())) {
            ("US-ASCII" | "ASCII", _) => Self::Narrow('\x7F'),
            ("ISO-8859-1" | "LATIN1", _) => Self::Narrow('ÿ'),
            ("UTF-16", _) => Self::MarkedUtf16,
            (_, Some(encoding)) => Self::Other(encoding),
            (_, None) => fail!("unknown character set '{name}'"),
        })
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Narrow(last) => text.chars().map(|c| if c <= last { c as u8 } else { b'?' }).collect(),
            Self::MarkedUtf16 => Self::Other(UTF_16BE).encode(&format!("\u{feff}{text}")),
            Self::Other(encoding) if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Other(encoding) if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Other(encoding) => encoding.encode(text).0.into_owned(),
        }
    }

    fn decode(self, bytes: &[u8]) -> String {
        match self {
            Self::Narrow(last) => {
                bytes.iter().map(|byte| char::from(*byte)).map(|c| if c <= last { c } else { '\u{fffd}' }).collect()
            }
            Self::MarkedUtf16 => UTF_16BE.decode(bytes).0.into_owned(),
            Self::Other(encoding) => encoding.decode_without_bom_handling(bytes).0.into_owned(),
        }
    }
}
