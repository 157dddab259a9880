use super::*;
use crate::{Fate, TableId};

fn versions(fixture: &Fixture) -> Vec<i64> {
    let transaction = fixture.begin();
    transaction.history(&table(&transaction)).unwrap().iter().map(|version| version.version).collect()
}

#[test]
fn an_old_version_has_its_own_definition_and_partitions() {
    let fixture = Fixture::new();
    fixture.run(1, |transaction, table| drop(append(transaction, table, "p=1")));
    fixture.run(2, |transaction, table| {
        transaction.remove_files(table, transaction.files(table, "p=1").unwrap()).unwrap();
        transaction.drop_partition(table, "p=1").unwrap();
        append(transaction, table, "p=2");
        transaction.redefine(table, Definition { comment: Some("new".into()), ..definition("t") }).unwrap();
    });
    let transaction = fixture.begin();
    let old = transaction.table_at(&table(&transaction), 1).unwrap().unwrap();
    assert_eq!(old.definition, definition("t"));
    assert_eq!(transaction.partitions(&old).unwrap(), [transaction.partition(&old, "p=1").unwrap().unwrap()]);
    assert_eq!(transaction.partition(&old, "p=2").unwrap(), None);
    assert_eq!(transaction.partition(&table(&transaction), "p=1").unwrap(), None);
}

#[test]
fn only_compaction_leaves_the_rows_unchanged() {
    let fixture = Fixture::new();
    let changes_rows = |work: fn(&mut Transaction, &Table)| fixture.run(1, work)[0].changes_rows;
    assert!(changes_rows(|transaction, table| drop(append(transaction, table, "p=1"))));
    assert!(!changes_rows(|transaction, table| compact(transaction, table, "p=1")));
    assert!(changes_rows(|transaction, table| {
        append(transaction, table, "p=1");
        compact(transaction, table, "p=1");
    }));
}

#[test]
fn versions_expire_with_their_files() {
    let fixture = Fixture::new();
    let mut written = Vec::new();
    for now in [10, 20, 30] {
        fixture.run(now, |transaction, table| written.push(overwrite(transaction, table, "p=1")));
    }
    let expire = |table: Option<&TableId>, before| {
        fixture
            .store
            .write(|writer| writer.expire_files(table, before))
            .unwrap()
            .into_values()
            .flatten()
            .collect::<Vec<_>>()
    };
    assert!(expire(None, 19).is_empty() && expire(Some(&TableId::generate()), 99).is_empty());
    assert_eq!(versions(&fixture), [0, 1, 2, 3]);
    assert_eq!(expire(None, 20), written[..1]);
    assert_eq!(versions(&fixture), [2, 3]);
    assert_eq!(expire(None, 99), written[1..2]);
    let transaction = fixture.begin();
    let last = transaction.table_at(&table(&transaction), 3).unwrap().unwrap();
    assert_eq!(paths(&transaction, &last, "p=1"), written[2..]);
}

#[test]
fn the_last_table_dropped_under_a_name_is_kept_longest() {
    let fixture = Fixture::new();
    let mut dropped = Vec::new();
    for now in [10, 20] {
        fixture.run(now, |transaction, table| {
            dropped.push(table.id.clone());
            transaction.set_fate(table, Fate::Dropped).unwrap();
            transaction.create_table(definition("t"), false);
        });
    }
    let expire = |before, superseded| fixture.store.write(|writer| writer.expire_tables(before, superseded)).unwrap();
    assert_eq!(expire(9, 9), []);
    assert_eq!(expire(9, 99), dropped[..1]);
    assert_eq!(expire(99, 99), dropped[1..]);
    assert_eq!(fixture.begin().tables(None).unwrap().len(), 1);
}

#[test]
fn an_undropped_table_has_its_files_and_no_longer_expires() {
    let fixture = Fixture::new();
    fixture.run(1, |transaction, table| drop(append(transaction, table, "p=1")));
    fixture.run(2, |transaction, table| transaction.set_fate(table, Fate::Dropped).unwrap());
    let mut transaction = fixture.begin();
    let dropped = transaction.dropped_table("default", "t").unwrap().unwrap();
    transaction.set_fate(&dropped, Fate::Live).unwrap();
    commit(transaction, 3).unwrap();
    assert_eq!(fixture.store.write(|writer| writer.expire_tables(99, 99)).unwrap(), []);
    let transaction = fixture.begin();
    assert_eq!(paths(&transaction, &table(&transaction), "p=1").len(), 1);
}
