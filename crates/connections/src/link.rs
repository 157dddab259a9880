//! What each database's driver does.

use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;

use crate::batcher::Batcher;
use crate::mysql::Mysql;
use crate::postgres::Postgres;
use crate::sqlite::Sqlite;
use crate::{Connection, Dialect, RemoteColumn, Result, fail};

/// A query may be silent for hours, so only probes can tell that its server has gone.
pub(crate) const KEEPALIVE: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) enum Value {
    Null,
    /// Needs no quotes.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
}

/// One open connection, whose time zone is UTC. Dropping it rolls its transaction back.
#[async_trait]
pub(crate) trait Link: Send {
    async fn execute(&mut self, sql: &str) -> Result<()>;

    /// A query whose columns are all text.
    async fn texts(&mut self, sql: &str) -> Result<Vec<Vec<String>>>;

    async fn tables(&mut self) -> Result<Vec<(String, String)>>;

    async fn columns(&mut self, schema: &str, table: &str) -> Result<Vec<RemoteColumn>>;

    async fn read(&mut self, sql: &str, batcher: Batcher<'_>) -> Result<()>;

    /// `target` is a table with a list of its columns, as SQL.
    async fn insert(&mut self, target: &str, rows: Vec<Vec<Value>>) -> Result<()>;
}

pub(crate) fn pairs(rows: Vec<Vec<String>>) -> Vec<(String, String)> {
    rows.into_iter().filter_map(|row| row.into_iter().next_tuple()).collect()
}

impl Connection {
    pub(crate) async fn open(&self, writes: bool) -> Result<Box<dyn Link>> {
        // Two providers are linked, so MySQL's driver cannot choose by itself.
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let opening = async {
            Result::<Box<dyn Link>>::Ok(match self.address.dialect {
                Dialect::Postgres => Box::new(Postgres::open(self).await?),
                Dialect::Mysql => Box::new(Mysql::open(self).await?),
                Dialect::Sqlite => Box::new(Sqlite::open(&self.address.database, writes)?),
            })
        };
        match tokio::time::timeout(CONNECT_TIMEOUT, opening).await {
            Ok(Ok(link)) => Ok(link),
            Ok(Err(error)) if self.address.has_tls => {
                fail!("cannot connect with TLS, which ?sslmode=disable turns off: {error}")
            }
            Ok(Err(error)) => fail!("cannot connect: {error}"),
            Err(_) => fail!("{} has not answered in {} s", self.address.host, CONNECT_TIMEOUT.as_secs()),
        }
    }
}
