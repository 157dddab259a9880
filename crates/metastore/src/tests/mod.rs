//! Tests of transactions, through the public interface.

mod conflicts;
mod history;
mod interleavings;
mod store;

use lakemill_types::{Column, SqlType};
use tempfile::TempDir;

use crate::{Committed, DataFile, Definition, Error, Kind, Metastore, Result, Table, Transaction};

/// A metastore that holds the managed table `default.t`, made at time 0.
struct Fixture {
    store: Metastore,
    folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let fixture = Self { store: Metastore::open(&folder.path().join("metastore.db")).unwrap(), folder };
        let mut transaction = fixture.begin();
        transaction.create_table(definition("t"), false);
        commit(transaction, 0).unwrap();
        fixture
    }

    fn begin(&self) -> Transaction {
        Transaction::begin(&self.store, "session").unwrap()
    }

    /// A transaction with `work` staged on `t`.
    fn stage(&self, work: impl FnOnce(&mut Transaction, &Table)) -> Transaction {
        let mut transaction = self.begin();
        let table = table(&transaction);
        work(&mut transaction, &table);
        transaction
    }

    fn run(&self, now: i64, work: impl FnOnce(&mut Transaction, &Table)) -> Vec<Committed> {
        commit(self.stage(work), now).unwrap()
    }
}

fn commit(transaction: Transaction, now: i64) -> Result<Vec<Committed>> {
    transaction.commit(now, |_, committed| Ok::<_, Error>(committed))
}

fn definition(name: &str) -> Definition {
    Definition {
        database: "default".into(),
        name: name.into(),
        kind: Kind::Managed { stored_names: vec!["a".into(), "p".into()], query: None },
        columns: vec![Column::new("a", SqlType::Int)],
        partition_columns: vec![Column::new("p", SqlType::Int)],
        comment: None,
        format: Default::default(),
        buckets: None,
        indexes: Vec::new(),
        links: Vec::new(),
        properties: Default::default(),
    }
}

fn table(transaction: &Transaction) -> Table {
    transaction.table("DEFAULT", "T").unwrap().unwrap()
}

/// Ten rows, under a name of its own.
fn file(partition: &str) -> DataFile {
    DataFile {
        partition: partition.into(),
        path: uuid::Uuid::now_v7().to_string(),
        size: 100,
        rows: 10,
        position_base: 0,
        first_position: 0,
        statistics: String::new(),
        origin: Default::default(),
    }
}

fn append(transaction: &mut Transaction, table: &Table, partition: &str) -> String {
    let file = file(partition);
    transaction.append_files(table, vec![file.clone()]).unwrap();
    file.path
}

fn overwrite(transaction: &mut Transaction, table: &Table, partition: &str) -> String {
    transaction.claim(table, Some(partition)).unwrap();
    transaction.remove_files(table, transaction.files(table, partition).unwrap()).unwrap();
    append(transaction, table, partition)
}

fn compact(transaction: &mut Transaction, table: &Table, partition: &str) {
    transaction.remove_files(table, transaction.files(table, partition).unwrap()).unwrap();
    transaction.add_rewritten_files(table, vec![file(partition)]).unwrap();
}

fn paths(transaction: &Transaction, table: &Table, partition: &str) -> Vec<String> {
    transaction.files(table, partition).unwrap().into_iter().map(|file| file.path).collect()
}
