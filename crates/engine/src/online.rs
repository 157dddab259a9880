//! Writes to the online store, and how they commit with the warehouse's.

use std::sync::Arc;

use lakemill_metastore::{Committed, Record};
use lakemill_online::{Store, Write};
use lakemill_storage::Transaction;

use crate::error::{Result, fail};
use crate::work::Work;
use crate::{Engine, Session};

impl Engine {
    /// Opened on first use, since only one process can have it.
    pub async fn online(&self) -> Result<&Arc<Store>> {
        let open = async || {
            let (warehouse, limit) = (Arc::clone(&self.warehouse), self.online_memory_limit);
            Ok(Arc::new(
                tokio::task::spawn_blocking(move || {
                    Store::open(warehouse.home(), warehouse.metastore().clone(), limit)
                })
                .await??,
            ))
        };
        self.store.get_or_try_init(open).await
    }

    /// Reads all stored rows into memory, so that no request has to wait for that.
    pub async fn load_online_rows(&self) -> Result<()> {
        if self.may_have_online_rows() {
            let store = self.online().await?;
            for id in store.tables_with_rows().await? {
                let found = self.warehouse.metastore().read()?.table_by_id(&id)?;
                if let Some((table, false)) = found {
                    store.table(&table).await?;
                }
            }
        }
        Ok(())
    }

    /// What they take in memory.
    pub fn online_bytes(&self) -> usize {
        self.store.get().map_or(0, |store| store.bytes())
    }

    pub(crate) fn may_have_online_rows(&self) -> bool {
        Store::exists(self.warehouse.home())
    }

    /// All of it or nothing. Also gives the number of online rows inserted, if they were all that there was.
    pub(crate) async fn commit(
        &self,
        transaction: &Transaction,
        mut writes: Vec<Write>,
        record: Option<Record>,
    ) -> Result<(Vec<Committed>, Option<u64>)> {
        if writes.is_empty() {
            return Ok((transaction.commit(record).await?, None));
        }
        let store = self.online().await?;
        if writes.len() == 1 && record.is_none() && transaction.is_empty() {
            let (inserts, inserted) = (!writes[0].inserted.is_empty(), store.write(writes.remove(0)).await?);
            return Ok((Vec::new(), inserts.then_some(inserted)));
        }
        let id = uuid::Uuid::now_v7().to_string();
        let marked = id.clone();
        store.prepare(id.clone(), writes).await?;
        let outcome = transaction
            .commit(Some(Box::new(move |writer| {
                writer.add_online_commit(&marked).and_then(|()| record.map_or(Ok(()), |record| record(writer)))
            })))
            .await;
        store.settle(id).await?;
        Ok((outcome?, None))
    }
}

impl Work {
    /// It is stored when the work commits. Gives the number of rows that it inserts or deletes.
    pub fn write_online(&self, write: Write) -> Result<u64> {
        let definition = &write.table.definition;
        if definition.noun().ends_with("view") {
            fail!("{definition} is a {}, which has no online rows of its own", definition.noun());
        }
        for rows in &write.inserted {
            lakemill_types::check_nulls(definition.all_columns(), rows.columns())?;
        }
        let most = u64::from(self.number_variable("insert_memory_usage_limit")?);
        if most > 0
            && !write.inserted.is_empty()
            && let used = crate::settings::percent_of_memory_in_use()
            && used > most
        {
            fail!("{used}% of the machine's memory is in use, and @@insert_memory_usage_limit is {most}");
        }
        let rows = write.inserted.iter().chain(&write.deleted).map(|rows| rows.num_rows() as u64).sum();
        self.online_writes.lock().push(write);
        Ok(rows)
    }
}

impl Session {
    /// As an online INSERT would.
    pub async fn write_online(&mut self, write: Write) -> Result<()> {
        let work = self.work()?;
        work.write_online(write)?;
        self.settle(&work).await.map(drop)
    }
}
