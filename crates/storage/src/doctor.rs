//! Finding what is wrong with a home's tables and mounts.

use lakemill_metastore::{Frozen, Table};
use object_store::ObjectStoreExt;

use crate::warehouse::METASTORE_FILE;
use crate::{CheckedFile, Result, Warehouse, delta_log};

impl Warehouse {
    /// One line for each fault.
    pub async fn faults(&self) -> Result<Vec<String>> {
        let path = self.home().join(METASTORE_FILE);
        let mut faults =
            Vec::from_iter(Frozen::open(&path)?.faults()?.iter().map(|fault| format!("{}: {fault}", path.display())));
        if !faults.is_empty() {
            return Ok(faults);
        }
        // Read first, so that the log has caught up with each of these versions.
        let tables = self.metastore().read()?.managed_tables()?;
        faults.extend(self.roll_forward().await?.stuck.iter().map(|stuck| stuck.error().to_string()));
        for (table, is_dropped) in tables {
            let name = format!("{}table {}", if is_dropped { "dropped " } else { "" }, table.definition);
            faults.extend(self.faults_of(&table).await?.iter().map(|fault| format!("{name}: {fault}")));
        }
        for (prefix, place) in self.mounts().declared() {
            match self.mounts().list(&prefix).await {
                Err(error) => faults.push(format!("mount {prefix}: {error}")),
                Ok(_) if place.on_host().is_some_and(|path| !path.is_dir()) => {
                    faults.push(format!("mount {prefix}: {place} is not a folder"))
                }
                Ok(_) => {}
            }
        }
        Ok(faults)
    }

    async fn faults_of(&self, table: &Table) -> Result<Vec<String>> {
        let (folder, mut faults) = (self.data_folder(&table.id), Vec::new());
        let files = self.metastore().read()?.held_files(&table.id)?;
        for file in files {
            let (store, key) = self.mounts().open(&folder.child(&file.path))?;
            let fault = match CheckedFile::new(store, key, folder.on_host().is_some(), file.size).verify().await {
                Ok(rows) if rows == file.rows => continue,
                Ok(rows) => format!("it has {rows} rows, and had {}", file.rows),
                Err(error) => error.to_string(),
            };
            // It may have expired meanwhile.
            if self.metastore().read()?.held_files(&table.id)?.iter().any(|held| held.path == file.path) {
                faults.push(format!("{}: {fault}", folder.child(&file.path)));
            }
        }
        let entries = self.mounts().list(&delta_log::folder(&folder)).await?;
        let Some((now, _)) = self.metastore().read()?.table_by_id(&table.id)? else { return Ok(Vec::new()) };
        let versions = Vec::from_iter(
            entries.iter().filter_map(|entry| entry.location.name().strip_suffix(".json")?.parse::<i64>().ok()),
        );
        if let Some(last) = versions.last().filter(|last| **last > now.version) {
            faults.push(format!(
                "its Delta log has version {last}, and the metastore has lost all after {}",
                now.version
            ));
        }
        for version in versions.first().map_or(0, |first| table.version.min(*first))..=table.version {
            let entry = delta_log::entry_location(&folder, version);
            let (store, key) = self.mounts().open(&entry)?;
            match async { store.get(&key).await?.bytes().await }.await {
                Ok(text) if delta_log::is_well_formed(&text) => {}
                Ok(_) => faults.push(format!("{entry} is damaged, which matters to other programs alone")),
                Err(error) => faults.push(format!("{entry} cannot be read: {error}")),
            }
        }
        Ok(faults)
    }
}
