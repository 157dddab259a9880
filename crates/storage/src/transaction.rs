//! One unit of work on a home: staged catalog changes and the files that go with them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use lakemill_files::{create_folder_durably, sync_folder};
use lakemill_metastore::{self as metastore, Committed, DataFile, Fate, Kind, Record, Table, TableId, Writer};
use parking_lot::{Mutex, MutexGuard};

use crate::effect::Effect;
use crate::error::AtPath;
use crate::folders::FolderChange;
use crate::output_file::fresh_name;
use crate::publication::Settled;
use crate::scratch::Staged;
use crate::swap::Swap;
use crate::{Result, Scratch, Warehouse, delta_log};

/// A dropped table whose name has been dropped again stays this long, for queries still reading it.
const SUPERSEDED_RETENTION: Duration = Duration::from_secs(3600);

/// Dropping it rolls it back; the next [`Warehouse::sweep`] removes its files.
pub struct Transaction {
    warehouse: Arc<Warehouse>,
    session: String,
    catalog: Mutex<metastore::Transaction>,
    /// By the folder's identity.
    pub(crate) folders: Mutex<BTreeMap<String, FolderChange>>,
    vacuums: Mutex<Vec<(TableId, Duration)>>,
    scratch: Mutex<Option<Arc<Scratch>>>,
}

/// What a commit takes out of its transaction.
struct Changes {
    catalog: metastore::Transaction,
    folders: BTreeMap<String, FolderChange>,
    vacuums: Vec<(TableId, Duration)>,
}

impl Transaction {
    pub fn begin(warehouse: Arc<Warehouse>, session: &str) -> Result<Self> {
        Ok(Self {
            catalog: Mutex::new(metastore::Transaction::begin(warehouse.metastore(), session)?),
            warehouse,
            session: session.to_owned(),
            folders: Mutex::default(),
            vacuums: Mutex::default(),
            scratch: Mutex::default(),
        })
    }

    pub fn warehouse(&self) -> &Warehouse {
        &self.warehouse
    }

    pub fn catalog(&self) -> MutexGuard<'_, metastore::Transaction> {
        self.catalog.lock()
    }

    /// Whether a commit would have nothing to do.
    pub fn is_empty(&self) -> bool {
        self.catalog().is_empty() && self.folders.lock().is_empty() && self.vacuums.lock().is_empty()
    }

    pub fn scratch(&self) -> Result<Arc<Scratch>> {
        let mut slot = self.scratch.lock();
        let create = || Scratch::create(&self.warehouse, &uuid::Uuid::now_v7().to_string()).map(Arc::new);
        let scratch = slot.clone().map_or_else(create, Ok)?;
        Ok(slot.insert(scratch).clone())
    }

    /// At commit, deletes the files that left the table longer ago than `retention`, or than the home's.
    pub fn vacuum(&self, table: &Table, retention: Option<Duration>) {
        self.vacuums.lock().push((table.id.clone(), retention.unwrap_or(self.warehouse.keeping.retention)));
    }

    /// The same bytes as files of `from`, under new names in `to`: Delta tells files apart by their paths alone.
    pub async fn link(&self, from: &TableId, to: &TableId, mut files: Vec<DataFile>) -> Result<Vec<DataFile>> {
        let (source, target) = (self.warehouse.data_folder(from), self.warehouse.data_folder(to));
        for file in &mut files {
            let old = std::mem::replace(&mut file.path, fresh_name("", ".parquet"));
            let (partition, path) = (file.partition.clone(), file.path.clone());
            self.scratch()?.note(&Staged::Data { table: to.clone(), partition, path })?;
            match source.on_host().zip(target.on_host()) {
                Some((source, target)) => create_folder_durably(target)
                    .and_then(|()| std::fs::hard_link(source.join(&old), target.join(&file.path)))
                    .at(&source.join(&old))?,
                None => self.warehouse.mounts().copy(&source.child(&old), &target.child(&file.path)).await?,
            }
        }
        target.on_host().filter(|_| !files.is_empty()).map(|folder| sync_folder(folder).at(folder)).transpose()?;
        Ok(files)
    }

    /// Commits, together with `record`, and returns the tables that changed. All of it is on disk, and
    /// visible to other programs, when this returns. Whatever the outcome, the transaction then starts afresh.
    pub async fn commit(&self, record: Option<Record>) -> Result<Vec<Committed>> {
        let is_empty = self.is_empty();
        let next = metastore::Transaction::begin(self.warehouse.metastore(), &self.session)?;
        let changes = Changes {
            catalog: std::mem::replace(&mut *self.catalog(), next),
            folders: std::mem::take(&mut *self.folders.lock()),
            vacuums: std::mem::take(&mut *self.vacuums.lock()),
        };
        if is_empty {
            record.map(|record| self.warehouse.metastore().write(record)).transpose()?;
            return Ok(Vec::new());
        }
        let outcome = self.publish(changes, record).await;
        self.scratch.lock().take();
        self.warehouse.sweep().await;
        outcome
    }

    async fn publish(&self, changes: Changes, record: Option<Record>) -> Result<Vec<Committed>> {
        let Changes { catalog, folders, vacuums } = changes;
        let swaps = self.prepare_swaps(folders).await?;
        let settled = self.hold_folders(&swaps).await?;
        let now = chrono::Utc::now().timestamp_millis();
        let (committed, own) = catalog.commit(now, |writer, committed| -> Result<_> {
            let mut effects: Vec<_> = swaps.into_iter().map(Effect::Swap).collect();
            effects.extend(table_effects(&committed, now)?);
            record.map(|record| record(writer)).transpose()?;
            effects.extend(self.expire(writer, &vacuums, now.min(metastore::cautious_now()))?);
            let own = effects.iter().map(|effect| writer.queue_effect(effect)).collect::<Result<HashSet<_>, _>>()?;
            Ok((committed, own))
        })?;
        let settled = match settled {
            Some(settled) => self.warehouse.roll_further(settled).await?,
            None if own.is_empty() => return Ok(committed),
            None => self.warehouse.roll_forward().await?,
        };
        settled.stuck.iter().find(|stuck| own.contains(&stuck.id)).map_or(Ok(committed), |stuck| Err(stuck.error()))
    }

    /// Checks the folders for conflicts, under the lock that keeps them as they are until the swaps are done.
    async fn hold_folders(&self, swaps: &[Swap]) -> Result<Option<Settled>> {
        if swaps.is_empty() {
            return Ok(None);
        }
        let (settled, mounts) = (self.warehouse.roll_forward().await?, self.warehouse.mounts());
        for swap in swaps {
            settled.require(mounts, &swap.folder)?;
            swap.check(mounts).await?;
        }
        Ok(Some(settled))
    }

    /// Every commit takes out what has passed its retention, so nobody has to schedule a vacuum.
    fn expire(&self, writer: &Writer, vacuums: &[(TableId, Duration)], now: i64) -> Result<Vec<Effect>> {
        let ago = |span: Duration| now.saturating_sub(span.as_millis().try_into().unwrap_or(i64::MAX));
        let mut files = Vec::from_iter(writer.expire_files(None, ago(self.warehouse.keeping.retention))?);
        for (table, retention) in vacuums {
            files.extend(writer.expire_files(Some(table), ago(*retention))?);
        }
        let mut tables = writer.expire_results(self.warehouse.keeping.reuse_budget)?;
        tables.extend(writer.expire_tables(ago(self.warehouse.keeping.retention), ago(SUPERSEDED_RETENTION))?);
        let files = files.into_iter().map(|(table, paths)| Effect::DeleteFiles { table, paths });
        Ok(files.chain(tables.into_iter().map(|table| Effect::DeleteTable { table })).collect())
    }
}

/// Log entries first, so that a link never leads to a table without its log.
fn table_effects(committed: &[Committed], now: i64) -> Result<Vec<Effect>> {
    let (mut effects, mut links) = (Vec::new(), BTreeMap::new());
    let name_of =
        |table: &metastore::Definition| (lakemill_types::fold(&table.database), lakemill_types::fold(&table.name));
    for change in committed {
        let Committed { table, fate, previous, .. } = change;
        let Kind::Managed { stored_names, .. } = &table.definition.kind else { continue };
        if *fate == Fate::Purged {
            effects.push(Effect::DeleteTable { table: table.id.clone() });
        } else if !table.temporary {
            let actions = delta_log::entry(change, stored_names, now)?;
            effects.push(Effect::DeltaCommit { table: table.id.clone(), version: table.version, actions });
        }
        let (before, after) =
            (previous.as_ref().map(name_of), (*fate == Fate::Live).then(|| name_of(&table.definition)));
        if before != after && !table.temporary {
            if let Some(name) = before {
                links.entry(name).or_default();
            }
            links.extend(after.map(|name| (name, Some(table.id.clone()))));
        }
    }
    effects.extend(links.into_iter().map(|((database, name), table)| Effect::Link { database, name, table }));
    Ok(effects)
}
