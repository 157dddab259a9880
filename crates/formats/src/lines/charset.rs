//! `serialization.encoding`: between a file's bytes and UTF-8.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, mem};

use crate::Result;
use crate::properties::Properties;

const KEY: &str = "serialization.encoding";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Charset {
    Utf8,
    /// Apart, because to `encoding_rs` its name means Windows-1252.
    Latin1,
    Other(&'static Encoding),
}

impl Charset {
    pub fn new(properties: Properties) -> Result<Self> {
        let name = properties.text(KEY).unwrap_or("UTF-8");
        if matches!(name.to_ascii_lowercase().replace(['-', '_'], "").as_str(), "iso88591" | "latin1") {
            return Ok(Self::Latin1);
        }
        match Encoding::for_label(name.as_bytes()) {
            Some(encoding) if encoding == UTF_8 => Ok(Self::Utf8),
            // Lines are found before they are decoded.
            Some(encoding) if encoding.is_ascii_compatible() => Ok(Self::Other(encoding)),
            _ => Err(properties.refusal(KEY, "use an encoding that extends ASCII, such as UTF-8 or GBK")),
        }
    }

    /// Bytes that are declared as UTF-8 are not checked here.
    pub fn decode(self, bytes: Bytes) -> Bytes {
        let decoded = match self {
            Self::Utf8 => return bytes,
            Self::Latin1 => mem::decode_latin1(&bytes),
            Self::Other(encoding) => encoding.decode_without_bom_handling(&bytes).0,
        };
        match decoded {
            Cow::Owned(text) => text.into(),
            Cow::Borrowed(_) => bytes,
        }
    }

    /// `None` if the encoding lacks one of the characters.
    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Utf8 => Some(text.as_bytes().into()),
            Self::Latin1 => mem::is_str_latin1(text).then(|| mem::encode_latin1_lossy(text)),
            Self::Other(encoding) => {
                let (bytes, _, lacks_one) = encoding.encode(text);
                (!lacks_one).then_some(bytes)
            }
        }
    }
}
