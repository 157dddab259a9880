//! The commands of Hive's command line that reach outside SQL.

use crate::Output;
use crate::error::{Error, Result, fail};
use crate::work::Work;

pub(super) async fn dfs(work: &Work, args: &[String], output: &mut dyn Output) -> Result<()> {
    let mut errors = Vec::new();
    let status = lakemill_files::run_fs(&work.callers_mounts(), args, output.raw(), &mut errors).await;
    finish("dfs", status == 0, &errors, output)
}

/// As in Hive, the words go straight to the program: no shell reads them.
pub(super) async fn shell(work: &Work, line: &str, output: &mut dyn Output) -> Result<()> {
    let mut words = line.split_whitespace();
    let Some(program) = words.next() else { fail!("`!` needs a command") };
    let mut command = tokio::process::Command::new(program);
    if let Some(host) = &work.settings.caller.host {
        command.current_dir(&host.folder).env_clear().envs(&host.environment).stdin(std::process::Stdio::null());
    }
    let ran = command.args(words).kill_on_drop(true).output().await;
    let ran = ran.map_err(|error| Error::new(format!("cannot run {program}: {error}")))?;
    output.raw().write_all(&ran.stdout)?;
    finish(program, ran.status.success(), &ran.stderr, output)
}

fn finish(program: &str, succeeded: bool, errors: &[u8], output: &mut dyn Output) -> Result<()> {
    let errors = String::from_utf8_lossy(errors);
    if !succeeded {
        fail!("{}", format!("{program} failed\n{errors}").trim_end());
    }
    errors.lines().for_each(|line| output.notice(line));
    Ok(())
}
