//! `hadoop fs` and `hdfs dfs`.

use std::process::ExitCode;

use anyhow::Result;

use crate::home::Home;

const WRONG_USAGE: u8 = 2;

pub async fn run(name: &str) -> Result<ExitCode> {
    let args: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let Some(("fs" | "dfs", args)) = args.split_first().map(|(command, args)| (command.as_str(), args)) else {
        eprintln!("{name}: this is Lakemill, which has only `hadoop fs` and `hdfs dfs`");
        return Ok(ExitCode::from(WRONG_USAGE));
    };
    let engine = Home::find(None)?.open().await?;
    Ok(lakemill_files::run_fs(engine.warehouse().mounts(), args, &mut std::io::stdout(), &mut std::io::stderr())
        .await
        .into())
}
