//! What an attempt prints.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

/// Of a longer log, this much is kept from its start, and as much from its end.
const KEPT_BYTES: usize = 512 << 10;

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Kept>>);

#[derive(Default)]
struct Kept {
    start: Vec<u8>,
    end: VecDeque<u8>,
    written: usize,
}

impl Log {
    pub fn line(&self, text: impl std::fmt::Display) {
        self.push(format!("{text}\n").as_bytes());
    }

    fn push(&self, bytes: &[u8]) {
        let kept = &mut *self.0.lock();
        let (first, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - kept.start.len()));
        kept.start.extend(first);
        kept.end.extend(rest);
        kept.end.drain(..kept.end.len().saturating_sub(KEPT_BYTES));
        kept.written += bytes.len();
    }

    pub(crate) fn written(&self) -> usize {
        self.0.lock().written
    }

    pub(crate) fn text(&self) -> String {
        let kept = &mut *self.0.lock();
        let cut = kept.written - kept.start.len() - kept.end.len();
        let mark = if cut > 0 { format!("\n[{cut} bytes left out]\n") } else { String::new() };
        String::from_utf8_lossy(&[&kept.start, mark.as_bytes(), kept.end.make_contiguous()].concat()).into_owned()
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
