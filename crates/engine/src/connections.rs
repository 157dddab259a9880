//! Other databases, by the names of their connections.

use futures::TryStreamExt;
use lakemill_connections::{Connection, Definition, Key, RemoteTable, Write};
use lakemill_metastore::objects::{LATEST, ObjectKind};
use lakemill_metastore::users::Role;
use lakemill_types::{WriteMode, did_you_mean};

use crate::bind::Binder;
use crate::error::{Error, Result, fail};
use crate::exec::Prepared;
use crate::{Engine, Session};

impl Engine {
    pub fn connection(&self, name: &str) -> Result<Connection> {
        let reader = self.warehouse.metastore().read()?;
        let Some(saved) = reader.object(ObjectKind::Connection, name, LATEST)? else {
            fail!("unknown connection `{name}`{}", did_you_mean(name, reader.object_names(ObjectKind::Connection)?))
        };
        let password = reader.sealed_password(name)?.map(|sealed| Key::of_home(self.warehouse.home())?.open(sealed));
        Ok(Connection { address: Definition::parse(&saved.object.text)?.address()?, password: password.transpose()? })
    }

    pub fn set_password(&self, connection: &str, password: &str) -> Result<()> {
        let sealed = Key::of_home(self.warehouse.home())?.seal(password)?;
        Ok(self.warehouse.metastore().write(|writer| writer.set_sealed_password(connection, Some(&sealed)))?)
    }
}

/// Binding does not await, so the question goes to a thread and a runtime of its own.
pub(crate) fn remote_table(connection: &Connection, schema: &str, name: &str) -> Result<RemoteTable> {
    let ask = || {
        Ok(tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(connection.table(schema, name))?)
    };
    std::thread::scope(|scope| scope.spawn(ask).join()).unwrap_or_else(|_| fail!("the driver has failed"))
}

impl Session {
    /// Writes a query's rows to `[connection, schema, table]`, and commits there at once. Gives their number.
    pub async fn write_remote(
        &mut self,
        query: &str,
        [connection, schema, table]: [&str; 3],
        mode: &WriteMode,
        creates: bool,
    ) -> Result<u64> {
        self.settings.caller.require(Role::Editor, "write to other databases")?;
        let (work, query) = (self.work()?, lakemill_syntax::parse_query(query)?);
        let rows = Binder::new(&work).query(&query)?;
        let (columns, link) = (rows.columns(), work.engine.connection(connection)?);
        let batches = Prepared::for_reading(&work, rows.plan).await?.stream()?;
        let batches = batches.map_err(|error| lakemill_connections::Error(Error::from(error).to_string()));
        let write = Write { schema, table, columns: &columns, mode, creates, zone: work.context.zone };
        let written =
            self.cancellation().run_until_cancelled(write.run(&link, batches)).await.ok_or_else(Error::cancelled)?;
        written.map_err(|error| Error::from(error).inside(format!("{connection}.{schema}.{table}")))
    }
}
