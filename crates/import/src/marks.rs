//! Finds the bytes that end a field, 64 at a time. Fields are so short that a search for each would take longer.

const WIDTH: usize = 64;

/// The places of delimiters, quotes and line ends, in order.
pub(crate) struct Marks<'a> {
    bytes: &'a [u8],
    delimiter: u8,
    /// Where the bytes begin that `bits` stand for.
    base: usize,
    bits: u64,
}

/// Written so that the compiler compares whole vectors.
#[inline]
fn bits_of(bytes: &[u8; WIDTH], delimiter: u8) -> u64 {
    let flags = bytes.map(|byte| u8::from((byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r')));
    let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().enumerate().fold(0, |all, (at, flags)| all | gather(flags) << (8 * at))
}

impl<'a> Marks<'a> {
    pub fn new(bytes: &'a [u8], delimiter: u8) -> Self {
        let mut marks = Self { bytes, delimiter, base: 0, bits: 0 };
        marks.load();
        marks
    }

    #[inline(never)]
    fn load(&mut self) {
        let rest = &self.bytes[self.base..];
        self.bits = match rest.first_chunk() {
            Some(whole) => bits_of(whole, self.delimiter),
            // The end of the text is a mark too.
            None => bits_of(&std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'\n')), self.delimiter),
        };
    }

    /// The first that is not before `from` and has not been given yet, or else the text's length.
    #[inline(always)]
    pub fn next_from(&mut self, from: usize) -> usize {
        loop {
            while self.bits == 0 {
                self.base = self.bytes.len().min(self.base + WIDTH);
                self.load();
            }
            let at = self.base + self.bits.trailing_zeros() as usize;
            self.bits &= self.bits - 1;
            if at >= from {
                return at.min(self.bytes.len());
            }
        }
    }
}
