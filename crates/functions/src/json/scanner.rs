//! Finds where JSON values begin and end, and decodes nothing. Most of a log line is skipped, which is much
//! of the time of a parser. Like Hive, it lets strings hold raw control characters.

use std::borrow::Cow;

use lakemill_types::words::find_in_word;

const MAX_DEPTH: usize = 200;

pub(super) struct Scanner<'j> {
    json: &'j str,
    pub at: usize,
}

/// An object's key, with its quotes.
#[derive(Clone, Copy)]
pub(super) struct Key<'j> {
    quoted: &'j [u8],
    has_escapes: bool,
}

impl<'j> Key<'j> {
    #[inline]
    pub fn is(self, name: &str) -> bool {
        match self.has_escapes {
            // Keys are short, and a call to `memcmp` would cost more than the comparison.
            false => self.quoted.len() == name.len() + 2 && name.bytes().zip(&self.quoted[1..]).all(|(a, b)| a == *b),
            true => self.text().is_some_and(|text| text == name),
        }
    }

    pub fn text(self) -> Option<Cow<'j, str>> {
        unquote(str::from_utf8(self.quoted).ok()?)
    }
}

#[inline]
pub(super) fn unquote(quoted: &str) -> Option<Cow<'_, str>> {
    if !quoted.bytes().fold(false, |found, byte| found | (byte == b'\\')) {
        return quoted.get(1..quoted.len() - 1).map(Cow::Borrowed);
    }
    serde_json::from_str(&quoted.replace('\t', "\\t")).ok().map(Cow::Owned)
}

/// Each method that reads gives `None` if the text is malformed.
impl<'j> Scanner<'j> {
    pub fn new(json: &'j str) -> Self {
        Self { json, at: 0 }
    }

    /// Moves past white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                byte if byte > b' ' || !byte.is_ascii_whitespace() => return Some(byte),
                _ => self.at += 1,
            }
        }
    }

    #[inline]
    fn eat(&mut self, wanted: u8) -> Option<()> {
        (self.peek()? == wanted).then(|| self.at += 1)
    }

    /// Moves past the string that begins here, and says whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<bool> {
        let (bytes, mut at, mut has_escapes) = (self.json.as_bytes(), self.at + 1, false);
        loop {
            if let Some(length) = find_in_word(bytes.get(at..)?, *b"\"\\") {
                at += length;
                if length == 8 {
                    continue;
                }
            }
            match *bytes.get(at)? {
                b'"' => break,
                b'\\' => (at, has_escapes) = (at + 2, true),
                _ => at += 1,
            }
        }
        self.at = at + 1;
        Some(has_escapes)
    }

    /// Moves past the number that begins here, and says whether it is written as an integer.
    #[inline(always)]
    fn number(&mut self) -> Option<bool> {
        let bytes = self.json.as_bytes();
        let digits = |from: usize| {
            Some(from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count()).filter(|end| *end > from)
        };
        let whole = digits(self.at + usize::from(bytes[self.at] == b'-'))?;
        let mut at = whole;
        if bytes.get(at) == Some(&b'.') {
            at = digits(at + 1)?;
        }
        if matches!(bytes.get(at), Some(b'e' | b'E')) {
            at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
        }
        self.at = at;
        Some(at == whole)
    }

    #[inline]
    fn sequence(&mut self, [open, close]: [u8; 2], mut each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.eat(open)?;
        if self.peek()? != close {
            while each(self).and_then(|()| self.peek())? == b',' {
                self.at += 1;
            }
        }
        self.eat(close)
    }

    /// `each` must move past the item.
    pub fn items(&mut self, each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.sequence(*b"[]", each)
    }

    /// `each` must move past the member's value.
    #[inline]
    pub fn members(&mut self, mut each: impl FnMut(&mut Self, Key<'j>) -> Option<()>) -> Option<()> {
        self.raw_members(|own| own.key().and_then(|key| each(own, key)))
    }

    /// `each` must move past the whole member.
    #[inline]
    pub fn raw_members(&mut self, each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.sequence(*b"{}", each)
    }

    /// Moves past a key and its colon.
    #[inline]
    pub fn key(&mut self) -> Option<Key<'j>> {
        let start = (self.peek()? == b'"').then_some(self.at)?;
        let key =
            self.string().map(|has_escapes| Key { quoted: &self.json.as_bytes()[start..self.at], has_escapes })?;
        self.eat(b':').map(|()| key)
    }

    /// The next 16 bytes, if there are that many.
    #[inline]
    pub fn next_bytes(&self) -> Option<u128> {
        self.json.as_bytes().get(self.at..)?.first_chunk().copied().map(u128::from_le_bytes)
    }

    /// Moves past a value that is nested `depth` deep.
    #[inline(always)]
    pub fn skip(&mut self, depth: usize) -> Option<()> {
        self.pass(depth).map(drop)
    }

    /// As [`Self::skip`], and says whether the value is an integer or a string without escapes.
    #[inline(always)]
    pub fn pass(&mut self, depth: usize) -> Option<bool> {
        match self.peek()? {
            b'"' => self.string().map(|has_escapes| !has_escapes),
            b'-' | b'0'..=b'9' => self.number(),
            first => self.skip_other(first, depth).map(|()| false),
        }
    }

    fn skip_other(&mut self, first: u8, depth: usize) -> Option<()> {
        match first {
            b'{' if depth < MAX_DEPTH => self.members(|own, _| own.skip(depth + 1)),
            b'[' if depth < MAX_DEPTH => self.items(|own| own.skip(depth + 1)),
            _ => ["null", "true", "false"]
                .iter()
                .find(|word| self.json[self.at..].starts_with(*word))
                .map(|word| self.at += word.len()),
        }
    }

    /// The next value's text.
    pub fn value(&mut self) -> Option<&'j str> {
        let start = self.peek().map(|_| self.at)?;
        self.skip(0).map(|()| &self.json[start..self.at])
    }
}
