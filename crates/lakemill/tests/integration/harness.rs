//! A fresh home, and sessions that give rows as text.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakemill_engine::{Engine, Heading, Output, Session, Summary};
use lakemill_metastore::results::Reuse;
use lakemill_syntax::STACK_BYTES;
use lakemill_types::Zone;
use lakemill_types::render::printers;
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub struct Home {
    folder: TempDir,
    engine: Arc<Engine>,
    runtime: Arc<Runtime>,
}

impl Home {
    pub fn new() -> io::Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
        let folder = TempDir::new()?;
        let engine = runtime.block_on(Engine::open(&folder.path().join("home"))).map_err(io::Error::other)?;
        Ok(Self { folder, engine, runtime: Arc::new(runtime) })
    }

    pub fn reopen(&mut self) -> lakemill_engine::Result<()> {
        self.runtime.block_on(Engine::open(&self.folder.path().join("home"))).map(|engine| self.engine = engine)
    }

    /// A folder beside the home.
    pub fn outside(&self) -> &Path {
        self.folder.path()
    }

    pub fn client(&self) -> io::Result<Client> {
        let mut client = Client {
            session: Session::new(Arc::clone(&self.engine)),
            reuses: Vec::new(),
            runtime: Arc::clone(&self.runtime),
        };
        client
            .run(&format!("set time zone 'UTC'; set hivevar:outside={}", self.outside().display()))
            .map_err(io::Error::other)?;
        Ok(client)
    }
}

pub struct Client {
    pub session: Session,
    pub reuses: Vec<Reuse>,
    runtime: Arc<Runtime>,
}

impl Client {
    /// The last result's rows.
    pub fn rows(&mut self, sql: &str) -> lakemill_engine::Result<Vec<Vec<String>>> {
        let mut results = Results { rows: Vec::new(), zone: Zone::UTC, raw: Vec::new(), reuses: Vec::new() };
        let run = || self.runtime.block_on(self.session.run("the test", sql, &mut results));
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        self.reuses.extend(results.reuses);
        results.rows.extend(String::from_utf8_lossy(&results.raw).lines().map(|line| vec![line.to_owned()]));
        Ok(results.rows)
    }

    /// The last result, as `1 a; 2 b`.
    pub fn run(&mut self, sql: &str) -> lakemill_engine::Result<String> {
        Ok(self.rows(sql)?.iter().map(|row| row.join(" ")).collect::<Vec<_>>().join("; "))
    }

    pub fn commit(&mut self) -> lakemill_engine::Result<()> {
        self.runtime.block_on(self.session.commit(None))
    }

    pub fn close(self) {
        self.runtime.block_on(self.session.close());
    }
}

struct Results {
    rows: Vec<Vec<String>>,
    zone: Zone,
    raw: Vec<u8>,
    reuses: Vec<Reuse>,
}

impl Output for Results {
    fn heading(&mut self, heading: &Heading) -> io::Result<()> {
        (self.rows, self.zone) = (Vec::new(), heading.zone);
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let printers = printers(batch, self.zone).map_err(io::Error::other)?;
        for row in 0..batch.num_rows() {
            let mut cells = vec![String::new(); printers.len()];
            printers.iter().zip(&mut cells).for_each(|(printer, cell)| printer.text(row, cell));
            self.rows.push(cells);
        }
        Ok(())
    }

    fn finished(&mut self, summary: &Summary) -> io::Result<()> {
        self.reuses.extend(summary.reuses.clone());
        Ok(())
    }

    fn notice(&mut self, _: &str) {}

    fn raw(&mut self) -> &mut (dyn Write + Send) {
        &mut self.raw
    }
}
