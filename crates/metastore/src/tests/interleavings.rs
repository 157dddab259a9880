//! Random overlapping transactions, against a model that runs the committed ones one after another.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PARTITIONS: [&str; 2] = ["p=0", "p=1"];

/// Each partition's paths, in insertion order.
type State = [Vec<String>; 2];

fn state(transaction: &Transaction, table: &Table) -> State {
    PARTITIONS.map(|partition| paths(transaction, table, partition))
}

struct Open {
    transaction: Transaction,
    partition: usize,
    /// What an overwrite saw, and replaces.
    replaces: Option<Vec<String>>,
    path: String,
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Each step begins a transaction in one of three slots, or commits the one that is there.
    #[test]
    fn commits_are_serial(steps in prop::collection::vec((0..3_usize, 0..2_usize, any::<bool>()), 1..40)) {
        let fixture = Fixture::new();
        let (mut slots, mut model, mut states) = ([None, None, None], State::default(), vec![State::default()]);
        for (slot, partition, overwrites) in steps {
            let Some(Open { transaction, partition, replaces, path }) = slots[slot].take() else {
                let mut transaction = fixture.begin();
                let (table, write) = (table(&transaction), if overwrites { overwrite } else { append });
                let path = write(&mut transaction, &table, PARTITIONS[partition]);
                let replaces = overwrites.then(|| model[partition].clone());
                slots[slot] = Some(Open { transaction, partition, replaces, path });
                continue;
            };
            let is_stale = replaces.as_ref().is_some_and(|seen| *seen != model[partition]);
            prop_assert_eq!(commit(transaction, 1).is_err(), is_stale);
            if !is_stale {
                model[partition].retain(|_| replaces.is_none());
                model[partition].push(path);
                states.push(model.clone());
            }
        }
        let transaction = fixture.begin();
        let table = table(&transaction);
        prop_assert_eq!(state(&transaction, &table), model);
        for (version, expected) in (0..).zip(states) {
            prop_assert_eq!(state(&transaction, &transaction.table_at(&table, version).unwrap().unwrap()), expected);
        }
        let files = PARTITIONS.iter().flat_map(|partition| transaction.files(&table, partition).unwrap());
        let mut positions: Vec<_> = files.map(|file| file.position_base).collect();
        positions.sort_unstable();
        prop_assert!(positions.windows(2).all(|pair| pair[0] + 10 <= pair[1]), "{positions:?}");
    }
}
