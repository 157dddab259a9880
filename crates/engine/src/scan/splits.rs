//! Divides files among streams.

use std::ops::Range;

/// Less than this is not worth a stream of its own.
const LEAST_STREAM_BYTES: u64 = 256 << 10;

/// For each stream, the files it reads, by number, and which of their bytes. The streams take about equal
/// shares, one after another, so that joining them in order gives the files' order. Each file comes as its
/// size and whether it can be cut.
pub(super) fn divide(
    files: impl Iterator<Item = (u64, bool)> + Clone,
    streams: usize,
) -> Vec<Vec<(usize, Range<u64>)>> {
    let share = files.clone().map(|(size, _)| size).sum::<u64>().div_ceil(streams as u64).max(LEAST_STREAM_BYTES);
    let (mut groups, mut current, mut taken) = (Vec::new(), Vec::new(), 0);
    for (number, (size, can_cut)) in files.enumerate() {
        let mut start = 0;
        while start < size {
            let wanted = if can_cut { 1 } else { size / 2 };
            if !current.is_empty() && taken + wanted > share && groups.len() + 1 < streams {
                groups.push(std::mem::take(&mut current));
                taken = 0;
            }
            let end = if can_cut && groups.len() + 1 < streams { size.min(start + share - taken) } else { size };
            current.push((number, start..end));
            (taken, start) = (taken + end - start, end);
        }
    }
    groups.push(current);
    groups
}
