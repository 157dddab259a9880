//! Shell tasks.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use lakemill_storage::Warehouse;
use lakemill_workflows::Job;
use tokio::process::Command;

const PROGRAM_NAMES: [&str; 5] = ["lakemill", "hive", "beeline", "hadoop", "hdfs"];
/// For a process that has left the script's group, and keeps its output open.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(2);

/// Parameters reach the script as environment variables, so no value is ever read as shell code.
pub(crate) async fn run(warehouse: &Warehouse, job: Job, cluster: &str) -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let (script, path) = (folder.path().join("task.sh"), search_path(folder.path())?);
    std::fs::write(&script, &job.text)?;

    // It kills the script's whole group when its input closes, which also happens if this process is killed.
    let mut watchdog =
        Command::new("sh").args(["-c", "read line; kill -KILL 0"]).stdin(Stdio::piped()).process_group(0).spawn()?;
    let group = watchdog.id().ok_or_else(|| io::Error::other("the script's watchdog did not start"))?;
    let (mut printed, output) = io::pipe()?;
    let mut child = Command::new("bash")
        .arg("-e")
        .arg(&script)
        .current_dir(warehouse.home())
        .envs(&job.variables)
        .env("PATH", path)
        .env("LAKEMILL_HOME", warehouse.home())
        .env("LAKEMILL_CLUSTER", cluster)
        .envs(job.is_full.then_some(("LAKEMILL_REUSE", "rebuild")))
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .process_group(group.cast_signed())
        .spawn()?;
    let mut log = job.log;
    writeln!(log, "{}", job.text.trim_end().lines().map(|line| format!("$ {line}")).collect::<Vec<_>>().join("\n"))?;
    let copying = tokio::task::spawn_blocking(move || io::copy(&mut printed, &mut log));

    let status = job.cancel.run_until_cancelled(child.wait()).await;
    // Waiting closes its input.
    watchdog.wait().await?;
    tokio::time::timeout(LAST_OUTPUT_WAIT, copying).await.ok();
    match status.transpose()? {
        Some(status) if status.success() => Ok(()),
        Some(status) => Err(io::Error::other(format!("the script ended with {status}"))),
        None => Err(io::Error::other("cancelled")),
    }
}

/// Puts this program first, under each of its names.
fn search_path(folder: &Path) -> io::Result<std::ffi::OsString> {
    let program = std::env::current_exe()?;
    PROGRAM_NAMES.iter().try_for_each(|name| std::os::unix::fs::symlink(&program, folder.join(name)))?;
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths([folder.to_owned()].into_iter().chain(std::env::split_paths(&inherited)))
        .map_err(io::Error::other)
}
