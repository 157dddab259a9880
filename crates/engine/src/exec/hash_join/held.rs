//! Some columns of a join's build side, from which rows are fetched by number.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::{concat, take_arrays};
use datafusion::error::Result;
use itertools::Itertools;

use super::packed::{Packed, can_pack};

/// Packing pays once a row costs so many cache misses, and the table has so many values that the cache cannot hold it.
const MISSES_WORTH_PACKING: usize = 3;
const VALUES_WORTH_PACKING: usize = 1 << 20;

pub(super) struct Held {
    is_packed: Vec<bool>,
    packed: Option<Packed>,
    loose: Vec<ArrayRef>,
}

impl Held {
    /// There must be a batch, if only an empty one.
    pub async fn new(batches: Vec<Vec<ArrayRef>>, is_read_at_random: bool) -> Result<Self> {
        let parts = |column: usize| batches.iter().map(move |columns| &columns[column]);
        let has_long_strings =
            |part: &ArrayRef| part.as_string_view_opt().is_some_and(|own| !own.data_buffers().is_empty());
        let mut is_packed =
            (0..batches[0].len()).map(|column| is_read_at_random && parts(column).all(can_pack)).collect_vec();
        let misses = |column| 1 + usize::from(parts(column).any(has_long_strings));
        let misses: usize = is_packed.iter().positions(|own| *own).map(misses).sum();
        if misses < MISSES_WORTH_PACKING || misses * parts(0).map(|own| own.len()).sum::<usize>() < VALUES_WORTH_PACKING
        {
            is_packed.fill(false);
        }
        Self::packing(is_packed, batches).await
    }

    async fn packing(is_packed: Vec<bool>, batches: Vec<Vec<ArrayRef>>) -> Result<Self> {
        // On all cores, since every stream waits for it.
        let concatenate = |column: usize| {
            let parts = batches.iter().map(|columns| Arc::clone(&columns[column])).collect_vec();
            tokio::spawn(async move { concat(&parts.iter().map(AsRef::as_ref).collect_vec()) })
        };
        let tasks = is_packed.iter().positions(|own| !own).map(concatenate).collect_vec();
        let to_pack =
            |columns: Vec<_>| columns.into_iter().zip(&is_packed).filter(|own| *own.1).map(|own| own.0).collect();
        let batches = batches.into_iter().map(to_pack).collect_vec();
        let packed = if is_packed.contains(&true) { Some(Packed::new(batches).await?) } else { None };
        let loose = futures::future::try_join_all(tasks).await.map_err(crate::Error::from)?;
        Ok(Self { is_packed, packed, loose: loose.into_iter().try_collect()? })
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
        let packed = self.packed.as_ref().map(|own| own.take(rows.values())).transpose()?.unwrap_or_default();
        let (mut packed, mut loose) = (packed.into_iter(), take_arrays(&self.loose, rows, None)?.into_iter());
        Ok(self.is_packed.iter().filter_map(|own| if *own { packed.next() } else { loose.next() }).collect())
    }
}

#[cfg(test)]
mod tests {
    use arrow::compute::concat_batches;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::exec::tests::random_rows;

    #[tokio::test]
    async fn packed_rows_come_back_as_they_were() {
        let random = &mut StdRng::seed_from_u64(1);
        let batches = [5, 0, 20_000, 13_000].map(|rows| random_rows(random, rows, 1000));
        let all = concat_batches(&batches[0].schema(), &batches).unwrap();
        let is_packed = all.columns().iter().map(can_pack).collect_vec();
        assert_eq!(is_packed.iter().filter(|own| **own).count(), 7);
        let held = Held::packing(is_packed, batches.map(|rows| rows.columns().to_vec()).into()).await.unwrap();
        for count in [0, 3000] {
            let rows: UInt32Array = (0..count).map(|_| random.random_range(0..all.num_rows() as u32)).collect();
            assert_eq!(held.take(&rows).unwrap(), take_arrays(all.columns(), &rows, None).unwrap());
        }
    }
}
