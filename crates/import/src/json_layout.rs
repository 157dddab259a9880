//! Turns a JSON array of objects, or objects that are spread over lines, into one object on each line.
//!
//! An object that begins a line keeps its number, so that messages name a place in the user's file.

use std::io::{BufRead, BufReader, Cursor, Error, Read, Result};

/// Whether a file that begins so needs it.
pub(crate) fn is_spread(start: &[u8]) -> bool {
    let mut lines = start.trim_ascii_start().split(|byte| matches!(byte, b'\n' | b'\r'));
    match (lines.next().unwrap_or_default().trim_ascii_end(), lines.next()) {
        ([b'[', ..], _) => true,
        ([b'{', rest @ ..], Some(_)) => !rest.ends_with(b"}"),
        _ => false,
    }
}

pub(crate) struct OnePerLine<R> {
    source: BufReader<R>,
    ready: Cursor<Vec<u8>>,
    place: Place,
}

#[derive(Default)]
struct Place {
    /// Only those that are outside all objects.
    open_arrays: usize,
    open_objects: usize,
    is_quoted: bool,
    is_escaped: bool,
    previous: u8,
    is_after_word: bool,
    /// The line ends inside the object, which are put after it.
    owed_lines: usize,
    is_line_taken: bool,
}

impl Place {
    /// What is malformed stays so, for the parser to describe.
    fn pass(&mut self, byte: u8, out: &mut Vec<u8>) {
        let (is_outside, previous) = (self.open_objects == 0, std::mem::replace(&mut self.previous, byte));
        match byte {
            _ if std::mem::take(&mut self.is_escaped) => {}
            b'"' => self.is_quoted = !self.is_quoted,
            _ if self.is_quoted => self.is_escaped = byte == b'\\',
            b'{' => {
                out.extend((is_outside && self.is_line_taken).then_some(b'\n'));
                self.open_objects += 1;
            }
            b'}' if self.open_objects == 1 => {
                (self.open_objects, self.is_line_taken) = (0, self.owed_lines == 0);
                out.push(byte);
                return out.resize(out.len() + std::mem::take(&mut self.owed_lines), b'\n');
            }
            b'}' if !is_outside => self.open_objects -= 1,
            b'\n' if is_outside => self.is_line_taken = false,
            b' ' | b'\t' | b'\n' | b'\r' => return self.owed_lines += usize::from(byte == b'\n'),
            b'[' if is_outside => return self.open_arrays += 1,
            b']' if is_outside && self.open_arrays > 0 => return self.open_arrays -= 1,
            b',' if is_outside => return,
            b',' | b':' | b'[' | b']' => {}
            // Indentation is dropped, but two words must not become one.
            _ if self.is_after_word && previous.is_ascii_whitespace() => out.push(b' '),
            _ => {}
        }
        self.is_after_word = !b"{}[],:\"\n".contains(&byte);
        out.push(byte);
    }
}

impl<R: Read> OnePerLine<R> {
    pub fn new(source: R) -> Self {
        Self { source: BufReader::new(source), ready: Cursor::default(), place: Place::default() }
    }
}

impl<R: Read> Read for OnePerLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            let (bytes, mut out) = (self.source.fill_buf()?, Vec::new());
            match bytes.len() {
                0 if self.place.open_arrays > 0 && self.place.open_objects == 0 => {
                    return Err(Error::other("the JSON array never closes; the file may have been cut short"));
                }
                0 => return Ok(0),
                length => {
                    bytes.iter().for_each(|byte| self.place.pass(*byte, &mut out));
                    self.source.consume(length);
                }
            }
            self.ready = Cursor::new(out);
        }
        self.ready.read(buffer)
    }
}
