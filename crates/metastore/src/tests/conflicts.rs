use super::*;
use crate::{Database, Fate, Partition};

fn work(name: &str, transaction: &mut Transaction, table: &Table) {
    let (verb, object) = name.split_once(' ').unwrap_or((name, ""));
    match verb {
        "append" => drop(append(transaction, table, object)),
        "overwrite" => drop(overwrite(transaction, table, object)),
        "compact" => compact(transaction, table, object),
        "append-and-compact" => {
            append(transaction, table, object);
            compact(transaction, table, object);
        }
        "claim" => transaction.claim(table, Some(object)).unwrap(),
        "drop-partition" => transaction.drop_partition(table, object).unwrap(),
        "locate" => {
            transaction.put_partition(table, Partition { name: "p=9".into(), location: Some(object.into()) }).unwrap()
        }
        "rename" => drop(transaction.redefine(table, definition(object)).unwrap()),
        "drop" => transaction.set_fate(table, Fate::Dropped).unwrap(),
        "purge" => transaction.set_fate(table, Fate::Purged).unwrap(),
        "create" => drop(transaction.create_table(definition(object), false)),
        "create-in-db" => {
            drop(transaction.create_table(Definition { database: "db".into(), ..definition("u") }, false))
        }
        "drop-db" => transaction.drop_database("DB"),
        other => panic!("{other}"),
    }
}

#[test]
fn the_second_of_two_commits_fails_only_if_they_overlap() {
    for (first, second, conflicts) in [
        ("append p=1", "append p=1", false),
        ("append p=2", "append p=2", false),
        ("append p=1", "overwrite p=1", true),
        ("append p=2", "overwrite p=2", true),
        ("append p=2", "overwrite p=1", false),
        ("overwrite p=1", "append p=1", false),
        ("overwrite p=1", "overwrite p=1", true),
        ("append p=1", "claim p=1", true),
        ("append p=1", "claim", true),
        ("append p=1", "compact p=1", false),
        ("compact p=1", "compact p=1", true),
        ("overwrite p=1", "compact p=1", true),
        ("append p=2", "append-and-compact p=1", true),
        ("append p=1", "drop-partition p=1", true),
        ("locate /a", "locate /a", false),
        ("locate /a", "locate /b", true),
        ("rename u", "append p=1", true),
        ("drop", "append p=1", true),
        ("purge", "append p=1", true),
        ("append p=1", "drop", true),
        ("create u", "create U", true),
        ("create u", "rename u", true),
        ("create u", "create v", false),
        ("drop-db", "create-in-db", true),
        ("create-in-db", "drop-db", true),
    ] {
        let fixture = Fixture::new();
        fixture.run(1, |transaction, table| {
            append(transaction, table, "p=1");
            transaction.put_database(Database { name: "db".into(), ..Database::default() });
        });
        let late = fixture.stage(|transaction, table| work(second, transaction, table));
        fixture.run(2, |transaction, table| work(first, transaction, table));
        let before = fixture.begin().tables(None).unwrap();
        match commit(late, 3) {
            Ok(_) => assert!(!conflicts, "{first}, {second}"),
            Err(error) => {
                assert!(conflicts && matches!(error, Error::Conflict(_)), "{first}, {second}: {error}");
                assert_eq!(fixture.begin().tables(None).unwrap(), before);
            }
        }
    }
}

#[test]
fn nobody_meets_the_gap_between_drop_and_create() {
    let fixture = Fixture::new();
    let (reader, old) = (fixture.stage(|_, _| ()), table(&fixture.begin()));
    let writer = fixture.stage(|transaction, table| {
        transaction.set_fate(table, Fate::Dropped).unwrap();
        assert_eq!(transaction.table("default", "t").unwrap(), None);
        transaction.create_table(definition("t"), false);
    });
    assert_eq!(table(&fixture.begin()), old);
    commit(writer, 1).unwrap();
    assert_eq!(table(&reader), old);
    assert_ne!(table(&fixture.begin()).id, old.id);
    assert_eq!(fixture.begin().dropped_table("default", "t").unwrap().unwrap().id, old.id);
}

#[test]
fn a_failure_beside_the_commit_undoes_all_of_it() {
    let fixture = Fixture::new();
    let transaction = fixture.stage(|transaction, table| drop(append(transaction, table, "p=1")));
    let outcome = transaction.commit(1, |writer, _| {
        writer.queue_effect(&"effect")?;
        Err::<(), _>(Error::Conflict("x".into()))
    });
    assert!(outcome.is_err());
    assert_eq!(table(&fixture.begin()).version, 0);
    assert!(!fixture.store.read().unwrap().has_pending_effects().unwrap());
}

#[test]
fn a_temporary_table_hides_a_name_from_its_own_session_only() {
    let fixture = Fixture::new();
    fixture.run(1, |transaction, _| drop(transaction.create_table(definition("t"), true)));
    let temporary = table(&fixture.begin());
    assert!(temporary.temporary);
    assert!(!table(&Transaction::begin(&fixture.store, "other").unwrap()).temporary);
    assert_eq!(fixture.store.write(|writer| writer.expire_temporary_tables("session")).unwrap(), [temporary.id]);
    assert!(!table(&fixture.begin()).temporary);
}
