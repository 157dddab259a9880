//! `read_file()`: a file as people save it, read as an import would read it.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use clap::{Args, FromArgMatches};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use futures::StreamExt;
use lakemill_import::{self as import, Destination, Import, Options, Part, Preview};
use lakemill_types::{Column, Zone, arrow_schema};
use tokio::sync::mpsc::Sender;

use crate::error::{Error, Result, fail};
use crate::exec::Streams;
use crate::work::Work;

#[derive(Clone, Debug)]
pub(crate) struct LooseFile {
    path: PathBuf,
    options: Options,
    pub columns: Vec<Column>,
    zone: Zone,
    memory: usize,
}

impl LooseFile {
    /// `options` are those of `lakemill import`.
    pub fn new(work: &Work, location: &str, options: &[String]) -> Result<Self> {
        work.settings.caller.require(lakemill_metastore::users::Role::Editor, "read files that are no table's")?;
        let (mounts, location) = (work.callers_mounts(), lakemill_files::Location::parse(location)?);
        mounts.check(&location)?;
        let Some(path) = mounts.host_path(&location)? else {
            fail!("read_file() reads only files on the server's own disks")
        };
        let command =
            Options::augment_args(clap::Command::new("read_file").no_binary_name(true).disable_help_flag(true));
        let parsed = command.try_get_matches_from(options).and_then(|given| Options::from_arg_matches(&given));
        let options = parsed.map_err(|error| Error::new(error.to_string().lines().next().unwrap_or_default()))?;
        if options.max_bad_rows.is_some() {
            fail!("read_file() leaves out no rows, so it takes no --max-bad-rows");
        }
        let (zone, memory) = (work.context.zone, work.memory_limit());
        let columns = Preview::of(&path, &options, zone)?.columns;
        // The columns hold the types from here on.
        Ok(Self { columns, path, options: Options { types: Vec::new(), ..options }, zone, memory })
    }

    /// Changes whenever its rows may have.
    pub fn identity(&self) -> Result<String> {
        let file = self.path.metadata()?;
        Ok(format!("{:?}", (&self.path, &self.options, &self.columns, file.len(), file.ino(), file.modified()?)))
    }
}

struct Relay {
    sender: Sender<PlanResult<RecordBatch>>,
    schema: SchemaRef,
    projection: Vec<usize>,
    has_sent: std::sync::atomic::AtomicBool,
}

impl Destination for Relay {
    fn start(&self, columns: &[Column]) -> import::Result<()> {
        if arrow_schema(columns) == self.schema && !self.has_sent.load(std::sync::atomic::Ordering::Relaxed) {
            return Ok(());
        }
        Err(import::Error("a later row needs another type than the first rows do; give it with --type".to_owned()))
    }

    fn part(&self, _: usize) -> import::Result<Box<dyn Part + '_>> {
        Ok(Box::new(self))
    }

    fn progress(&self, _: f64) -> import::Result<()> {
        Ok(())
    }
}

impl Part for &Relay {
    fn write(&mut self, batch: &RecordBatch) -> import::Result<()> {
        self.has_sent.store(true, std::sync::atomic::Ordering::Relaxed);
        self.sender
            .blocking_send(Ok(batch.project(&self.projection)?))
            .map_err(|error| import::Error(error.to_string()))
    }

    fn finish(self: Box<Self>) -> import::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl TableProvider for LooseFile {
    fn schema(&self) -> SchemaRef {
        arrow_schema(&self.columns)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let (file, projection) =
            (self.clone(), projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect()));
        let schema = Arc::new(self.schema().project(&projection)?);
        Ok(Streams::new("read_file".to_owned(), Arc::clone(&schema), 1, None, move |_| {
            let mut stream = RecordBatchReceiverStream::builder(Arc::clone(&schema), 2);
            let relay = Relay {
                sender: stream.tx(),
                schema: file.schema(),
                projection: projection.clone(),
                has_sent: false.into(),
            };
            let Self { path, options, columns, zone, memory } = file.clone();
            // On one thread, so that the parts come in their order.
            stream.spawn_blocking(move || {
                let import = Import {
                    path: &path,
                    options: &options,
                    target: Some(&columns),
                    zone,
                    threads: 1,
                    memory,
                    destination: &relay,
                };
                Ok(import.run().map(drop).map_err(Error::from)?)
            });
            stream.build().boxed()
        }))
    }
}
