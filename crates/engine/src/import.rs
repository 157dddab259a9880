//! Imports a file into a table.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakemill_import::{self as import, Import, Options, Part, Summary};
use lakemill_metastore::users::Role;
use lakemill_metastore::{DataFile, Definition, Table};
use lakemill_storage::{RowWriter, Workplace, in_stream_order};
use lakemill_syntax::Name;
use lakemill_syntax::ast::Ident;
use lakemill_types::Column;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::Session;
use crate::command::{Destination, Replacing, by_own_columns, discard, managed_definition, register};
use crate::error::{Error, Result, fail};
use crate::exec::writer_budget;
use crate::work::Work;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, serde::Serialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ImportMode {
    /// The table must not exist.
    #[default]
    Create,
    /// The rows must fit the table's columns. A missing table is made.
    Append,
    /// The table is made anew, with the file's columns.
    Replace,
}

struct TableWriter {
    work: Work,
    name: Name,
    /// Whether the table is being made, and so takes the file's columns.
    is_new: bool,
    table: Mutex<Option<Table>>,
    parts: Mutex<BTreeMap<usize, Vec<DataFile>>>,
    threads: usize,
    progress: Box<dyn Fn(f64) + Send + Sync>,
    cancel: CancellationToken,
}

impl Session {
    /// All or nothing. `table` is `name` or `database.name`; `progress` hears numbers from 0 to 1.
    pub async fn import(
        &mut self,
        path: PathBuf,
        table: &str,
        mode: ImportMode,
        options: Options,
        progress: impl Fn(f64) + Send + Sync + 'static,
    ) -> Result<Summary> {
        let ident = |text: &str| Ident::new(text.trim_matches('`'));
        let name = match table.split_once('.') {
            Some((database, name)) => Name { database: Some(ident(database)), name: ident(name) },
            None => Name { database: None, name: ident(table) },
        };
        self.settings.caller.require(Role::Editor, "import files")?;
        let work = self.work()?;
        work.database_of(&name)?;
        let existing = match (work.find_table(&name)?, mode) {
            (None, _) => None,
            (Some(table), ImportMode::Create) => fail!(
                "{} {} already exists; use --mode append or --mode replace",
                table.definition.noun(),
                table.definition
            ),
            (Some(table), ImportMode::Append) => Some(Destination::writable(&work, &table, "IMPORT")?.table),
            (Some(table), ImportMode::Replace)
                if table.definition.noun() == "table"
                    && table.definition.is_managed()
                    && table.definition.partition_columns.is_empty() =>
            {
                discard(&work, &table, false).await?;
                None
            }
            (Some(table), ImportMode::Replace) => {
                fail!("only a managed table without partitions can be replaced, and {} is not one", table.definition)
            }
        };
        let target: Option<Vec<_>> = existing.as_ref().map(|table| table.definition.all_columns().cloned().collect());
        // One more than the cores, since each waits in turn for the file or for the disk.
        let threads = work.allotment.threads + 1;
        let writer = TableWriter {
            work,
            name,
            is_new: existing.is_none(),
            table: Mutex::new(existing),
            parts: Mutex::default(),
            threads,
            progress: Box::new(progress),
            cancel: self.cancellation(),
        };
        let (summary, writer) = tokio::task::spawn_blocking(move || {
            let (zone, memory) = (writer.work.context.zone, writer.work.memory_limit());
            (
                Import {
                    path: &path,
                    options: &options,
                    target: target.as_deref(),
                    zone,
                    threads,
                    memory,
                    destination: &writer,
                }
                .run(),
                writer,
            )
        })
        .await?;
        let (summary, destination) = (summary?, writer.destination()?);
        let mut files = in_stream_order(writer.parts.into_inner().into_values());
        let workplace = Workplace::Home(writer.work.transaction.scratch()?);
        workplace.deliver(writer.work.mounts(), &destination.layout, &mut files).await?;
        destination.stage(&writer.work, files, Replacing::Nothing).await?;
        self.settle(&writer.work).await?;
        Ok(summary)
    }
}

impl TableWriter {
    fn destination(&self) -> Result<Destination> {
        let Some(table) = self.table.lock().clone() else { fail!("the import did not begin") };
        Destination::of(&self.work, &table)
    }

    fn define(&self, columns: Vec<Column>) -> Result<()> {
        let mut slot = self.table.lock();
        *slot = Some(match slot.take() {
            Some(table) => {
                self.work.transaction.catalog().redefine(&table, Definition { columns, ..table.definition.clone() })?
            }
            None => register(&self.work, managed_definition(&self.work, &self.name, columns)?, false, "IMPORT")?,
        });
        Ok(())
    }

    fn check_cancelled(&self) -> import::Result<()> {
        if self.cancel.is_cancelled() { Err(import::Error("cancelled".to_owned())) } else { Ok(()) }
    }
}

fn failed(error: impl Into<Error>) -> import::Error {
    import::Error(error.into().to_string())
}

impl import::Destination for TableWriter {
    fn start(&self, columns: &[Column]) -> import::Result<()> {
        self.parts.lock().clear();
        if self.is_new { self.define(columns.to_vec()).map_err(failed) } else { Ok(()) }
    }

    fn can_start_again(&self) -> bool {
        true
    }

    fn part(&self, number: usize) -> import::Result<Box<dyn Part + '_>> {
        let (Destination { table, layout }, scratch) =
            (self.destination().map_err(failed)?, self.work.transaction.scratch().map_err(failed)?);
        let rows = RowWriter::new(
            Arc::new(layout),
            by_own_columns(&table),
            Workplace::Home(scratch),
            writer_budget(self.work.memory_limit(), self.threads),
        );
        Ok(Box::new(TablePart { owner: self, number, rows }))
    }

    fn progress(&self, done: f64) -> import::Result<()> {
        (self.progress)(done);
        self.check_cancelled()
    }
}

struct TablePart<'a> {
    owner: &'a TableWriter,
    number: usize,
    rows: RowWriter,
}

impl Part for TablePart<'_> {
    fn write(&mut self, batch: &RecordBatch) -> import::Result<()> {
        self.owner.check_cancelled()?;
        self.rows.write(batch).map_err(failed)
    }

    fn finish(self: Box<Self>) -> import::Result<()> {
        let files = self.rows.finish().map_err(failed)?;
        self.owner.parts.lock().insert(self.number, files);
        Ok(())
    }
}
