//! `lakemill worker`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use bytesize::ByteSize;

#[derive(clap::Args)]
pub struct Args {
    /// What `lakemill token --worker` prints on the server
    #[arg(long, value_name = "URL", env = "LAKEMILL_JOIN", hide_env_values = true)]
    join: String,
    /// Where the server and other workers reach it [default: a free port, on the way to the server]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// How many tasks it runs at once [default: one for each core]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    /// The most that its tasks may hold [default: half of the machine's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Where shuffled rows and spills go [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

pub async fn run(Args { join, listen, threads, memory, scratch }: Args) -> Result<()> {
    crate::serve::log_to_standard_error("error,lakemill=info");
    // Parsed here, since clap would print a mistyped secret.
    let url = join.parse().map_err(|message| anyhow!("{message}"))?;
    let threads = threads.map_or_else(std::thread::available_parallelism, Ok)?.get();
    let folder =
        tempfile::Builder::new().prefix("lakemill-worker-").tempdir_in(scratch.unwrap_or_else(std::env::temp_dir))?;
    let memory = memory.map(|size| size.0 as usize);
    let worker = lakemill_engine::join_as_worker(&url, listen.as_deref(), threads, memory, folder.path()).await?;
    let stopped = crate::serve::stop_signal()?;
    tracing::info!(address = %worker.address, threads, "joined");
    tokio::select! {
        ended = worker.work() => Ok(ended.map_err(lakemill_engine::Error::from)?),
        () = stopped => Ok(()),
    }
}
