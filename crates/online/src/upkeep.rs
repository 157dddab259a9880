//! Letting go of what is no longer needed: expired rows, dropped indexes and tables, and waste on disk.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use itertools::Itertools;
use lakemill_metastore::features::Stream;
use lakemill_metastore::{Table, Transaction};

use crate::index::sequences;
use crate::table::indexes_of;
use crate::writer::{ALL, Writer};
use crate::{OnlineTable, Result, Write};

/// Writes wait meanwhile, so much is left for the next turn.
const MAX_EXPIRED_AT_ONCE: usize = 200_000;

impl Writer {
    /// Returns whether there is more to do.
    pub fn keep_up(&mut self) -> Result<bool> {
        let (loaded, mut has_more) = (self.shared.tables.read().keys().cloned().collect_vec(), false);
        for id in self.log.tables()?.into_iter().chain(loaded).unique() {
            let (found, rows) = (self.metastore.read()?.table_by_id(&id)?, self.shared.tables.read().get(&id).cloned());
            match (found, rows) {
                (Some((table, false)), Some(rows)) if rows.serves(&table.definition) => {
                    has_more |= self.tend(&table, &rows)?
                }
                (Some((_, false)), _) => {}
                // Its rows stay on disk for as long as it can be undropped.
                (Some((_, true)), _) => self.unload(&id),
                (None, _) => self.log.transaction(|| self.log.clear(&id, ALL)).map(|()| self.unload(&id))?,
            }
        }
        let streams = Transaction::begin(&self.metastore, "")?.entries::<Stream>()?;
        self.log.retain_streams(&streams.into_iter().map(|(.., stream)| stream.id).collect_vec())?;
        Ok(has_more)
    }

    fn tend(&mut self, table: &Table, rows: &OnlineTable) -> Result<bool> {
        let declared = indexes_of(&table.definition);
        let used =
            rows.indexes.iter().filter(|own| declared.iter().any(|index| own.serves(index))).cloned().collect_vec();
        if used.len() < rows.indexes.len() {
            self.publish(table, OnlineTable { indexes: used, schema: Arc::clone(&rows.schema) });
        }
        let (mut deleted, mut count) = (Vec::new(), 0);
        if declared.iter().all(|index| index.ttl.expires()) {
            let ((histories, expired), columns) = (
                rows.scan(&table.definition, lakemill_metastore::cautious_now())?,
                (0..rows.schema.fields().len()).collect_vec(),
            );
            for history in histories {
                for old in history.read(
                    0..history.visible.start.min(MAX_EXPIRED_AT_ONCE.saturating_sub(count)),
                    &columns,
                    &rows.schema,
                )? {
                    let gone = filter_record_batch(
                        &old,
                        &sequences(&old).iter().map(|own| Some(expired.contains(own))).collect::<BooleanArray>(),
                    )?;
                    count += gone.num_rows();
                    deleted.push(gone);
                }
            }
        }
        if count > 0 {
            self.write_now(vec![Write { deleted, ..Write::insert(table.clone(), Vec::new()) }], |_| Ok(()))?;
        }
        Ok(self.log.compact(&table.id, rows)? || count >= MAX_EXPIRED_AT_ONCE)
    }
}
