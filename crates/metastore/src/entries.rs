//! What a database holds besides tables. Each entry is a record under a name.

use lakemill_types::fold;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::features::{Deployment, Stream};
use crate::{Reader, Result, Transaction};

pub trait Entry: Serialize + DeserializeOwned {
    const KIND: &'static str;
}

/// Another name for a built-in.
#[derive(Serialize, Deserialize)]
pub struct Function(pub String);

/// The value of `SET GLOBAL`, in the database `""`.
#[derive(Serialize, Deserialize)]
pub struct Variable(pub String);

macro_rules! entries {
    ($($entry:ty = $kind:literal),*) => {$(
        impl Entry for $entry {
            const KIND: &'static str = $kind;
        }
    )*};
}
entries!(Function = "function", Variable = "variable", Deployment = "deployment", Stream = "stream");

/// The kind, the database and the name, folded.
pub(crate) type EntryKey = (&'static str, String, String);

impl Reader {
    pub(crate) fn entry(&self, key: &EntryKey) -> Result<Option<String>> {
        let sql = "SELECT record FROM entries WHERE kind = ? AND database_key = ? AND key = ?";
        Ok(self.rows(sql, (key.0, &key.1, &key.2), |row| Ok(row.get(0)?))?.pop())
    }
}

impl Transaction {
    pub fn entry<E: Entry>(&self, database: &str, name: &str) -> Result<Option<E>> {
        let key = (E::KIND, fold(database), fold(name));
        let record = self.entries.get(&key).map_or_else(|| self.snapshot.entry(&key), |staged| Ok(staged.clone()))?;
        Ok(record.map(|record| serde_json::from_str(&record)).transpose()?)
    }

    /// Each with its database and its name, folded.
    pub fn entries<E: Entry>(&self) -> Result<Vec<(String, String, E)>> {
        let sql = "SELECT database_key, key, record FROM entries WHERE kind = ?";
        let stored =
            self.snapshot.rows(sql, [E::KIND], |row| Ok(((E::KIND, row.get(0)?, row.get(1)?), row.get(2)?)))?;
        let mut all = std::collections::BTreeMap::<EntryKey, Option<String>>::from_iter(stored);
        all.extend(self.entries.clone().into_iter().filter(|(key, _)| key.0 == E::KIND));
        let present = all.into_iter().filter_map(|(key, record)| Some((key, record?)));
        present.map(|((_, database, name), record)| Ok((database, name, serde_json::from_str(&record)?))).collect()
    }

    /// `None` drops it.
    pub fn put_entry<E: Entry>(&mut self, database: &str, name: &str, entry: Option<E>) -> Result<()> {
        self.entries.insert(
            (E::KIND, fold(database), fold(name)),
            entry.map(|entry| serde_json::to_string(&entry)).transpose()?,
        );
        Ok(())
    }
}
