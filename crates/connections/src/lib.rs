//! Tables in PostgreSQL, MySQL, MariaDB and SQLite, read and written as Arrow.

mod address;
mod batcher;
mod dialect;
mod link;
mod mysql;
mod postgres;
mod secret;
mod sqlite;
mod write;

pub use address::{Address, Definition};
use arrow::array::RecordBatch;
pub use dialect::{Comparison, Dialect, Literal};
use futures::{Stream, StreamExt, stream};
use itertools::Itertools;
use lakemill_types::{Column, Zone, did_you_mean, same_name};
pub use secret::Key;
pub use write::Write;

use crate::batcher::Batcher;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::Error(format!($($message)*)))
    };
}
use fail;

macro_rules! plain {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self(error.to_string())
            }
        }
    )*};
}
plain!(std::io::Error, arrow::error::ArrowError, rusqlite::Error, mysql_async::Error, tokio::task::JoinError);

#[derive(Clone, Debug)]
pub struct RemoteTable {
    pub schema: String,
    pub name: String,
    pub columns: Vec<RemoteColumn>,
}

#[derive(Clone, Debug)]
pub struct RemoteColumn {
    pub column: Column,
    /// Whether its times have no zone, and so are taken to be in the session's.
    is_wall_time: bool,
    /// Whether the database compares its values as their type here does. A UUID read as text is not.
    is_comparable: bool,
}

/// Where a database is, and how to get in. It is not `Debug`, so that no log can hold the password.
#[derive(Clone)]
pub struct Connection {
    pub address: Address,
    pub password: Option<String>,
}

impl Connection {
    /// Each with its schema, in order.
    pub async fn tables(&self) -> Result<Vec<(String, String)>> {
        self.open(false).await?.tables().await
    }

    pub async fn table(&self, schema: &str, name: &str) -> Result<RemoteTable> {
        let mut link = self.open(false).await?;
        let Some(table) = find(&mut *link, schema, name).await? else {
            let known = link.tables().await?.into_iter().map(|(schema, name)| format!("{schema}.{name}"));
            fail!("there is no table `{schema}.{name}`{}", did_you_mean(&format!("{schema}.{name}"), known))
        };
        Ok(table)
    }

    /// All of `conditions` hold for the rows; [`Dialect::condition`] writes them. Dropping the stream ends the read.
    pub fn read(
        &self,
        table: RemoteTable,
        conditions: &[String],
        limit: Option<usize>,
        zone: Zone,
    ) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        let (own, dialect, (sender, mut batches)) = (self.clone(), self.address.dialect, tokio::sync::mpsc::channel(4));
        let list =
            table.columns.iter().map(|column| dialect.selected(column)).pad_using(1, |_| "NULL".to_owned()).join(", ");
        let filter = conditions.iter().map(String::as_str).pad_using(1, |_| "1 = 1").join(" AND ");
        let limit = limit.map_or(String::new(), |rows| format!(" LIMIT {rows}"));
        let sql = format!("SELECT {list} FROM {} WHERE {filter}{limit}", dialect.table(&table.schema, &table.name));
        let reading = async move {
            let batcher = Batcher::new(&table.columns, zone, sender);
            let outcome = async { own.open(false).await?.read(&sql, batcher).await }.await;
            outcome.err().map(|error| Err(Error(format!("reading {}.{}: {error}", table.schema, table.name))))
        };
        stream::select(
            stream::poll_fn(move |cx| batches.poll_recv(cx)).map(Ok),
            stream::once(reading).filter_map(async |failure| failure),
        )
    }
}

/// The table of exactly this name, or else the only one that differs in case.
async fn find(link: &mut dyn link::Link, schema: &str, name: &str) -> Result<Option<RemoteTable>> {
    let near = link.tables().await?.into_iter().filter(|own| same_name(&own.0, schema) && same_name(&own.1, name));
    let (exact, others): (Vec<_>, Vec<_>) = near.partition(|own| own.0 == schema && own.1 == name);
    if exact.is_empty() && others.len() > 1 {
        fail!("several tables are called `{schema}.{name}` but for their case; spell it exactly");
    }
    let Some((schema, name)) = exact.into_iter().chain(others).next() else { return Ok(None) };
    Ok(Some(RemoteTable { columns: link.columns(&schema, &name).await?, schema, name }))
}
