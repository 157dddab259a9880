use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use itertools::Itertools;
use lakemill_metastore::features::{Index, Ttl, TtlKind};
use lakemill_metastore::{Definition, Kind, Metastore, Table, Transaction};
use lakemill_types::{Column, SqlType, Zone, cast};
use rand::prelude::*;
use tempfile::TempDir;

use crate::packed::Packed;
use crate::{Store, Write};

#[test]
fn every_type_comes_back_as_it_was_packed() {
    use SqlType::*;
    let mut random = StdRng::seed_from_u64(5);
    let texts = [
        "0",
        "1",
        "-1",
        "127",
        "1000",
        "-9223372036854775808",
        "9223372036854775807",
        "1e300",
        "NaN",
        "-0.0",
        "true",
        "",
        "2025-03-01",
        "1969-12-31 23:59:59.000001",
        "一个比十二字节长的字符串",
    ];
    for sql_type in
        [Boolean, TinyInt, SmallInt, Int, BigInt, Float, Double, Decimal(38, 10), String, Binary, Date, Timestamp]
    {
        for _ in 0..60 {
            let count = random.random_range(1..5);
            let few = texts.sample(&mut random, count).copied().collect_vec();
            let values: StringViewArray = (0..random.random_range(3..40))
                .map(|_| few.choose(&mut random).copied().filter(|_| few.len() < 3 || random.random_bool(0.8)))
                .collect();
            let array = cast(&(Arc::new(values) as ArrayRef), &sql_type, Zone::UTC).unwrap();
            let array = array.slice(1, array.len() - 1);
            let packed =
                Packed::new(&RecordBatch::try_from_iter([("a", array.clone()), ("b", array.clone())]).unwrap())
                    .unwrap();
            assert!(
                (0..2).all(|column| *packed.column(column, array.len(), array.data_type()).unwrap() == *array),
                "{array:?}"
            );
        }
    }
}

/// A table of a key, a time and an id.
struct Home {
    folder: TempDir,
    metastore: Metastore,
    table: Table,
}

type Row = (i64, Option<i64>, i64);

impl Home {
    fn new(ttl: Ttl) -> Self {
        let folder = TempDir::new().unwrap();
        let metastore = Metastore::open(&folder.path().join("metastore.db")).unwrap();
        let mut transaction = Transaction::begin(&metastore, "").unwrap();
        let definition = Definition {
            database: "default".into(),
            name: "t".into(),
            kind: Kind::Folder { location: "/t".into(), external: true },
            columns: ["k", "ts", "id"].map(|name| Column::new(name, SqlType::BigInt)).into(),
            partition_columns: Vec::new(),
            comment: None,
            format: Default::default(),
            buckets: None,
            properties: Default::default(),
            indexes: vec![Index { name: "i".into(), keys: vec![0], time: Some(1), ttl, is_automatic: false }],
            links: Vec::new(),
        };
        let table = transaction.create_table(definition, false);
        transaction.commit(0, |_, _| Ok::<_, lakemill_metastore::Error>(())).unwrap();
        Self { folder, metastore, table }
    }

    fn open(&self, memory_limit: usize) -> Store {
        Store::open(self.folder.path(), self.metastore.clone(), memory_limit).unwrap()
    }

    fn insert(&self, rows: &[Row]) -> Write {
        let column =
            |of: fn(&Row) -> Option<i64>| ("", Arc::new(rows.iter().map(of).collect::<Int64Array>()) as ArrayRef);
        let batch =
            RecordBatch::try_from_iter([column(|row| Some(row.0)), column(|row| row.1), column(|row| Some(row.2))]);
        Write::insert(self.table.clone(), vec![batch.unwrap()])
    }

    async fn stored(&self, store: &Store, key: i64, ttl: &Ttl) -> RecordBatch {
        let (rows, key) = (store.table(&self.table).await.unwrap(), Arc::new(Int64Array::from(vec![key])) as ArrayRef);
        let history = rows.indexes[0].history([&key].into_iter(), ttl, crate::writer::now());
        let batches =
            history.map(|history| history.read(history.visible.clone(), &[0, 1, 2, 3], &rows.schema).unwrap());
        concat_batches(&rows.schema, &batches.unwrap_or_default()).unwrap()
    }

    async fn ids(&self, store: &Store, key: i64, ttl: &Ttl) -> Vec<i64> {
        self.stored(store, key, ttl).await.column(2).as_primitive::<Int64Type>().values().to_vec()
    }
}

#[tokio::test]
async fn late_rows_deletes_compaction_and_reopening_keep_the_order() {
    let (home, mut random, mut model) = (Home::new(Ttl::default()), StdRng::seed_from_u64(6), Vec::<Row>::new());
    let (mut store, mut ids) = (home.open(usize::MAX), 0..);
    for step in 0..240 {
        let (key, count) = (random.random_range(0..2), if step % 40 == 0 { 3000 } else { random.random_range(1..30) });
        let stored = home.stored(&store, key, &Ttl::default()).await;
        if step % 5 == 4 && stored.num_rows() > 0 {
            let start = random.random_range(0..stored.num_rows());
            let deleted = stored.slice(start, (count * 20).min(stored.num_rows() - start));
            model.retain(|row| !deleted.column(2).as_primitive::<Int64Type>().values().contains(&row.2));
            store.write(Write { deleted: vec![deleted], ..home.insert(&[]) }).await.unwrap();
        } else {
            let rows = ids
                .by_ref()
                .take(count)
                .map(|id| (key, random.random_bool(0.98).then(|| step * 5 - random.random_range(0..200)), id))
                .collect_vec();
            store.write(home.insert(&rows)).await.unwrap();
            model.extend(rows);
        }
        if step % 60 == 59 {
            while store.call(|writer| writer.keep_up()).await.unwrap() {}
            drop(store);
            store = home.open(usize::MAX);
        }
        let expected = model.iter().filter(|row| row.0 == key).sorted().map(|row| row.2).collect_vec();
        assert!(home.ids(&store, key, &Ttl::default()).await == expected, "step {step}");
    }
}

#[tokio::test]
async fn rows_expire_by_each_kind_of_ttl_and_are_then_dropped() {
    const HOUR: i64 = 3_600_000;
    for (kind, hours, latest, kept) in [
        (TtlKind::Absolute, 2, 0, 2),
        (TtlKind::Latest, 0, 3, 3),
        (TtlKind::AbsOrLat, 2, 3, 2),
        (TtlKind::AbsAndLat, 2, 3, 3),
        (TtlKind::AbsAndLat, 2, 0, 5),
    ] {
        let ttl = Ttl { kind, max_age_ms: hours * HOUR as u64, latest };
        let home = Home::new(ttl);
        let (store, expected) = (home.open(usize::MAX), (5 - kept..5).collect_vec());
        store
            .write(home.insert(
                &(0..5).map(|id| (1, Some(crate::writer::now() - (4 - id) * HOUR - HOUR / 2), id)).collect_vec(),
            ))
            .await
            .unwrap();
        assert_eq!(home.ids(&store, 1, &ttl).await, expected);
        store.call(|writer| writer.keep_up()).await.unwrap();
        drop(store);
        assert_eq!(home.ids(&home.open(usize::MAX), 1, &Ttl::default()).await, expected);
    }
}

#[tokio::test]
async fn prepared_writes_count_only_if_the_metastore_committed_them() {
    let home = Home::new(Ttl::default());
    let store = home.open(usize::MAX);
    store.write(home.insert(&[(1, Some(0), 1)])).await.unwrap();
    store.prepare("lost".into(), vec![home.insert(&[(1, Some(0), 2)])]).await.unwrap();
    store
        .prepare(
            "won".into(),
            vec![Write { clears: true, ..home.insert(&[(1, Some(0), 3)]) }, home.insert(&[(1, Some(0), 4)])],
        )
        .await
        .unwrap();
    home.metastore.write(|writer| writer.add_online_commit("won")).unwrap();
    assert_eq!(home.ids(&store, 1, &Ttl::default()).await, [1]);
    drop(store);
    for _ in 0..2 {
        assert_eq!(home.ids(&home.open(usize::MAX), 1, &Ttl::default()).await, [3, 4]);
    }
}

#[tokio::test]
async fn past_its_limit_it_refuses_writes_and_goes_on_serving() {
    let (home, rows) = (Home::new(Ttl::default()), (0..1000).map(|id| (1, Some(id), id)).collect_vec());
    let (store, mut accepted) = (home.open(100_000), 0);
    while store
        .write(home.insert(&rows))
        .await
        .inspect_err(|error| assert!(error.0.contains("online_memory_limit")))
        .is_ok()
    {
        accepted += 1000;
    }
    assert!(store.bytes() <= 100_000 && accepted > 0);
    assert_eq!(home.ids(&store, 1, &Ttl::default()).await.len(), accepted);
    assert_eq!(store.write(Write { clears: true, ..home.insert(&rows) }).await.unwrap(), 1000);
    assert_eq!(
        store
            .write(Write {
                skips_duplicates: true,
                ..home.insert(&[(1, Some(7), 7), (1, Some(7), 8), (1, Some(7), 8)])
            })
            .await
            .unwrap(),
        1
    );
}
