//! ORC's run-length encodings, in their first version, which every reader knows.

use crate::varint::{varint, zigzag};

const SHORTEST_RUN: usize = 3;
const LONGEST_RUN: usize = 130;
const MOST_LITERALS: usize = 128;

/// `step` gives what a run must add to get from one value to the next, if a run can.
fn encode<T: Copy>(
    mut values: &[T],
    out: &mut Vec<u8>,
    has_steps: bool,
    step: impl Fn(T, T) -> Option<i8>,
    put: impl Fn(T, &mut Vec<u8>),
) {
    let run = |values: &[T], most: usize| {
        let first = step(values[0], *values.get(1)?)?;
        let length =
            1 + values.windows(2).take(most - 1).take_while(|pair| step(pair[0], pair[1]) == Some(first)).count();
        (length >= SHORTEST_RUN).then_some((length, first))
    };
    while !values.is_empty() {
        let length = if let Some((length, step)) = run(values, LONGEST_RUN) {
            out.push((length - SHORTEST_RUN) as u8);
            out.extend(has_steps.then_some(step.cast_unsigned()));
            put(values[0], out);
            length
        } else {
            let most = values.len().min(MOST_LITERALS);
            let length = (1..most).find(|at| run(&values[*at..], SHORTEST_RUN).is_some()).unwrap_or(most);
            out.push((length as u8).wrapping_neg());
            values[..length].iter().for_each(|value| put(*value, out));
            length
        };
        values = &values[length..];
    }
}

pub(super) fn bytes(values: &[u8], out: &mut Vec<u8>) {
    encode(values, out, false, |a, b| (a == b).then_some(0), |value, out| out.push(value));
}

pub(super) fn bits(values: &[bool]) -> Vec<u8> {
    let pack = |eight: &[bool]| eight.iter().enumerate().fold(0, |byte, (at, bit)| byte | u8::from(*bit) << (7 - at));
    let mut out = Vec::new();
    bytes(&values.chunks(8).map(pack).collect::<Vec<_>>(), &mut out);
    out
}

pub(super) fn integers(values: impl Iterator<Item = i64>, signed: bool, out: &mut Vec<u8>) {
    let put = |value: i64, out: &mut Vec<u8>| {
        varint(if signed { zigzag(value.into()) } else { value.cast_unsigned().into() }, out)
    };
    encode(&values.collect::<Vec<_>>(), out, true, |a, b| b.checked_sub(a)?.try_into().ok(), put);
}
