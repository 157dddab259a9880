//! A Jupyter kernel, reached through `bridge.py` by lines of JSON. It ends when this is dropped, or killed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::process::Stdio;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use lakemill_engine::{Error, Heading, Output, Result, Session, Summary};
use lakemill_types::arrow_schema;
use lakemill_workflows::notebook::CellOutput;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};

use super::outputs::Outputs;

/// Code that outlasts an interrupt by this long loses its kernel.
const INTERRUPT_WAIT: Duration = Duration::from_secs(3);

pub(super) struct Kernel {
    requests: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
    /// For its sockets, and the results that it is handed.
    folder: tempfile::TempDir,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Output(CellOutput),
    /// The code has called `sql()`, and waits.
    Sql(String),
    /// With the traceback, if it failed.
    Done(Option<String>),
    /// The kernel is gone, for this reason.
    Lost(String),
}

impl Kernel {
    pub fn start(interpreter: &str) -> Result<Self> {
        let folder =
            tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir()?;
        let mut command = Command::new(interpreter);
        command.args(["-c", include_str!("bridge.py"), include_str!("prelude.py")]).current_dir(folder.path());
        let started =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0).spawn();
        let child = started.map_err(|error| {
            Error::new(format!("cannot start {interpreter}: {error}; set lakemill.python in lakemill.toml"))
        })?;
        let (requests, replies) = child.stdin.zip(child.stdout).ok_or_else(|| Error::new("Python has no pipes"))?;
        Ok(Self { requests, replies: BufReader::new(replies).lines(), folder })
    }

    /// Gives the kernel back if it can go on.
    pub async fn execute(
        mut self,
        code: &str,
        parameters: &BTreeMap<String, String>,
        session: &mut Session,
        outputs: &mut Outputs,
    ) -> (Option<Self>, Result<()>) {
        match self.converse(json!({"code": code, "parameters": parameters}), session, outputs).await {
            Ok(traceback) => (Some(self), traceback.map_or(Ok(()), |text| Err(Error::new(text)))),
            Err(error) => (None, Err(error)),
        }
    }

    async fn send(&mut self, request: Value) -> Result<()> {
        Ok(self.requests.write_all(format!("{request}\n").as_bytes()).await?)
    }

    async fn converse(
        &mut self,
        request: Value,
        session: &mut Session,
        outputs: &mut Outputs,
    ) -> Result<Option<String>> {
        let (cancel, mut deadline) = (session.cancellation(), None);
        self.send(request).await?;
        loop {
            let line = match deadline {
                Some(deadline) => {
                    tokio::time::timeout_at(deadline, self.replies.next_line()).await.map_err(|_| Error::cancelled())?
                }
                None if let Some(line) = cancel.run_until_cancelled(self.replies.next_line()).await => line,
                None => {
                    deadline = Some(tokio::time::Instant::now() + INTERRUPT_WAIT);
                    self.send(json!({"interrupt": true})).await?;
                    continue;
                }
            };
            let line = line?.ok_or_else(|| Error::new("Python has ended"))?;
            match serde_json::from_str(&line).map_err(io::Error::other)? {
                Reply::Output(output) => outputs.add(output, line.len()),
                Reply::Done(traceback) => return Ok(traceback),
                Reply::Lost(reason) => return Err(Error::new(reason)),
                Reply::Sql(sql) => {
                    let answer = self
                        .query(&sql, session, outputs)
                        .await
                        .unwrap_or_else(|error| json!({"error": error.to_string()}));
                    self.send(json!({"answer": answer.to_string()})).await?;
                }
            }
        }
    }

    async fn query(&self, sql: &str, session: &mut Session, outputs: &mut Outputs) -> Result<Value> {
        let mut last = LastResult { path: self.folder.path().join("result.arrows"), writer: None, outputs };
        session.run("sql()", sql, &mut last).await?;
        let finished = last.writer.map(|mut writer| writer.finish().and_then(|()| writer.flush())).transpose()?;
        Ok(json!({"path": finished.map(|()| last.path)}))
    }
}

/// Writes the last query's rows as an Arrow stream. All else goes to the cell.
struct LastResult<'a> {
    path: std::path::PathBuf,
    writer: Option<StreamWriter<BufWriter<File>>>,
    outputs: &'a mut Outputs,
}

impl Output for LastResult<'_> {
    fn heading(&mut self, heading: &Heading) -> io::Result<()> {
        self.writer = None;
        let writer = StreamWriter::try_new_buffered(File::create(&self.path)?, &arrow_schema(&heading.columns));
        writer.map(|writer| self.writer = Some(writer)).map_err(io::Error::other)
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.writer.iter_mut().try_for_each(|writer| writer.write(batch)).map_err(io::Error::other)
    }

    fn finished(&mut self, summary: &Summary) -> io::Result<()> {
        self.outputs.finished(summary)
    }

    fn notice(&mut self, message: &str) {
        self.outputs.notice(message);
    }

    fn raw(&mut self) -> &mut (dyn Write + Send) {
        self.outputs
    }
}
