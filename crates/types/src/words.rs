//! Short text taken a machine word at a time, where a loop over its bytes would mispredict its end.

const ONES: u64 = u64::from_ne_bytes([1; 8]);

/// Where the first of `wanted` is among the next eight bytes, or 8 if none is; `None` if fewer are left.
#[inline(always)]
pub fn find_in_word<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> Option<usize> {
    let word = u64::from_le_bytes(*bytes.first_chunk()?);
    let zero_bytes =
        wanted.map(|byte| word ^ (ONES * u64::from(byte))).map(|rest| rest.wrapping_sub(ONES) & !rest & (ONES << 7));
    Some(zero_bytes.iter().fold(0, |all, found| all | found).trailing_zeros() as usize / 8)
}

/// Up to eight bytes, the first of them lowest. The loads overlap, so that three cases cover all lengths.
#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    let length = bytes.len();
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) => {
            u64::from(u32::from_le_bytes(*first)) | u64::from(u32::from_le_bytes(*last)) << (8 * (length - 4))
        }
        _ if length == 0 => 0,
        _ => [0, length / 2, length - 1].iter().fold(0, |all, at| all | u64::from(bytes[*at]) << (8 * at)),
    }
}

/// Up to sixteen bytes, the first of them lowest.
#[inline(always)]
pub fn double_word(bytes: &[u8]) -> u128 {
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) if bytes.len() > 8 => {
            let high = u64::from_le_bytes(*last) >> (8 * (16 - bytes.len()));
            u128::from(u64::from_le_bytes(*first)) | u128::from(high) << 64
        }
        _ => word(bytes).into(),
    }
}

/// The number that 1 to 19 decimal digits spell.
#[inline(always)]
pub fn digits(bytes: &[u8]) -> Option<u64> {
    #[inline(always)]
    fn up_to_eight(bytes: &[u8]) -> Option<u64> {
        let each = (word(bytes) ^ (ONES * u64::from(b'0'))) << (64 - 8 * bytes.len());
        if (each | each.wrapping_add(ONES * 0x76)) & (ONES << 7) != 0 {
            return None;
        }
        let pairs = (each * 10 + (each >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        Some((fours * 10_000 + (fours >> 32)) & 0xffff_ffff)
    }
    match bytes.len() {
        1..=8 => up_to_eight(bytes),
        9..=19 => bytes.rchunks(8).rev().try_fold(0, |high, part| Some(high * 100_000_000 + up_to_eight(part)?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn digits_agree_with_the_standard_library(text in "[0-9]{0,21}|[0-9]{0,9}[/:é -][0-9]{0,9}") {
            prop_assert_eq!(digits(text.as_bytes()), text.parse().ok().filter(|_| text.len() < 20));
        }

        #[test]
        fn a_double_word_holds_its_bytes_and_then_zeros(mut bytes in prop::collection::vec(any::<u8>(), 0..=16)) {
            let word = double_word(&bytes);
            bytes.resize(16, 0);
            prop_assert_eq!(word.to_le_bytes().to_vec(), bytes);
        }
    }
}
