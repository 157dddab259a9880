//! Parquet's bit-packed encodings.

use crate::varint::{varint, zigzag};

/// Values in a block of DELTA_BINARY_PACKED, and in each of its four miniblocks.
const BLOCK: usize = 256;
const MINIBLOCK: usize = 64;

/// Each value in `width` bits, lowest first.
fn pack(values: &[u64; MINIBLOCK], width: u32, out: &mut Vec<u8>) {
    // With the width known, the compiler unrolls this into shifts by constants.
    #[inline(always)]
    fn fixed(values: &[u64; MINIBLOCK], width: usize, out: &mut Vec<u8>) {
        let mut words = [0_u64; MINIBLOCK + 1];
        for (at, value) in values.iter().enumerate() {
            let (word, shift) = (at * width / 64, at * width % 64);
            words[word] |= value << shift;
            if shift + width > 64 {
                words[word + 1] = value >> (64 - shift);
            }
        }
        out.extend(words[..width].iter().flat_map(|word| word.to_le_bytes()));
    }
    macro_rules! by_width {
        ($($known:literal)*) => {
            match width {
                $($known => fixed(values, $known, out),)*
                other => fixed(values, other as usize, out),
            }
        };
    }
    by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28);
}

/// DELTA_BINARY_PACKED. For a 32-bit column the differences wrap at 32 bits, as its readers' sums do.
pub(super) fn deltas(values: &[i64], is_32_bit: bool, out: &mut Vec<u8>) {
    for header in [BLOCK, BLOCK / MINIBLOCK, values.len()] {
        varint(header as u128, out);
    }
    varint(zigzag(values.first().copied().unwrap_or(0).into()), out);
    for (earlier, later) in values.chunks(BLOCK).zip(values.get(1..).unwrap_or_default().chunks(BLOCK)) {
        let mut steps = [0_i64; BLOCK];
        for ((step, earlier), later) in steps.iter_mut().zip(earlier).zip(later) {
            *step = if is_32_bit { (later.wrapping_sub(*earlier) as i32).into() } else { later.wrapping_sub(*earlier) };
        }
        let steps = &steps[..later.len()];
        let least = steps.iter().copied().min().unwrap_or(0);
        varint(zigzag(least.into()), out);
        let widths = out.len();
        out.extend([0; BLOCK / MINIBLOCK]);
        for (number, steps) in steps.chunks(MINIBLOCK).enumerate() {
            let mut excess = [0_u64; MINIBLOCK];
            excess.iter_mut().zip(steps).for_each(|(excess, step)| *excess = step.wrapping_sub(least).cast_unsigned());
            let width = excess.iter().fold(0_u64, |all, value| all | value).bit_width();
            out[widths + number] = width as u8;
            pack(&excess, width, out);
        }
    }
}

/// The RLE and bit-packed hybrid, in one run of either kind.
pub(super) fn hybrid(values: &[u32], width: u32, out: &mut Vec<u8>) {
    let Some(first) = values.first() else { return };
    if values.iter().all(|value| value == first) {
        varint(values.len() as u128 * 2, out);
        return out.extend(&first.to_le_bytes()[..width.div_ceil(8) as usize]);
    }
    let groups = values.len().div_ceil(8);
    varint(groups as u128 * 2 + 1, out);
    let end = out.len() + groups * width as usize;
    for values in values.chunks(MINIBLOCK) {
        let mut wide = [0; MINIBLOCK];
        wide.iter_mut().zip(values).for_each(|(wide, value)| *wide = (*value).into());
        pack(&wide, width, out);
    }
    out.truncate(end);
}
