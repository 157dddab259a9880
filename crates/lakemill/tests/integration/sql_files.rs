//! Runs each sqllogictest file in `tests/sql` on a fresh home. `SQL_FILE=name` runs only that one.
//!
//! An empty string prints as `''`, and `${outside}` is a folder beside the home.

use std::path::Path;

use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner, parse_file};

use crate::harness::{Client, Home};

impl DB for Client {
    type Error = lakemill_engine::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Self::Error> {
        let visible = |cell: String| if cell.is_empty() { "''".to_owned() } else { cell };
        let rows = self.rows(sql)?.into_iter().map(|row| row.into_iter().map(visible).collect()).collect();
        Ok(DBOutput::Rows { types: Vec::new(), rows })
    }
}

#[test]
fn every_file_gives_its_rows() {
    let only = std::env::var("SQL_FILE").ok();
    let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let (mut records, mut failures) = (0, Vec::new());
    for file in files.filter(|file| only.as_ref().is_none_or(|only| file.file_stem() == Some(only.as_ref()))) {
        let home = Home::new().unwrap();
        let mut runner = Runner::new(|| std::future::ready(home.client().map_err(Into::into)));
        for record in parse_file(&file).unwrap() {
            records += 1;
            failures.extend(runner.run(record).err().map(|error| error.display(false).to_string()));
        }
    }
    assert!(records > 0 && failures.is_empty(), "{}", failures.join("\n"));
}
