//! What statements leave for their commit, and for their session's caller, besides rows.

use std::collections::BTreeMap;

use itertools::Itertools;
use lakemill_metastore::lineage::Lineage;
use lakemill_metastore::results::Reuse;
use lakemill_metastore::{Record, Table, TableId};
use parking_lot::Mutex;

use crate::error::Result;
use crate::reuse::Keeping;

#[derive(Default)]
pub(crate) struct Notes {
    results: Mutex<Vec<Keeping>>,
    lineage: Mutex<BTreeMap<TableId, Lineage>>,
    /// It lasts as long as the session, and is passed on to the tables that are made from them.
    of_temporary_tables: Mutex<BTreeMap<TableId, Lineage>>,
    reuses: Mutex<Vec<Reuse>>,
}

impl Notes {
    pub fn keep(&self, result: Keeping) {
        self.results.lock().push(result);
    }

    pub fn report(&self, reuse: Reuse) {
        self.reuses.lock().push(reuse);
    }

    pub fn take_reports(&self) -> Vec<Reuse> {
        std::mem::take(&mut self.reuses.lock())
    }

    pub fn add_lineage(&self, table: &Table, lineage: Lineage) {
        let all = if table.temporary { &self.of_temporary_tables } else { &self.lineage };
        if !lineage.reads.is_empty() {
            all.lock().entry(table.id.clone()).or_default().extend(lineage);
        }
    }

    pub fn temporary_lineage(&self, table: &Table) -> Lineage {
        self.of_temporary_tables.lock().get(&table.id).cloned().unwrap_or_default()
    }

    /// Forgets what was meant for a commit that will not come.
    pub fn discard(&self) {
        self.results.lock().clear();
        self.lineage.lock().clear();
    }

    /// What commits together with `record`, and the results in folders, which can be recorded only afterwards.
    pub fn for_commit(&self, writer_name: &str, record: Option<Record>) -> Result<(Option<Record>, Vec<Keeping>)> {
        let (later, now): (Vec<_>, Vec<_>) = self.results.lock().drain(..).partition(Keeping::is_in_folder);
        let mut records: Vec<_> = now.into_iter().map(|result| result.record(0)).try_collect()?;
        for (table, lineage) in std::mem::take(&mut *self.lineage.lock()) {
            let name = writer_name.to_owned();
            records.push(Box::new(move |writer| writer.save_table_lineage(&table, &name, &lineage)));
        }
        records.extend(record);
        let is_empty = records.is_empty();
        let all: Record = Box::new(move |writer| records.into_iter().try_for_each(|record| record(writer)));
        Ok(((!is_empty).then_some(all), later))
    }
}
