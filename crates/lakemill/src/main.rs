//! The command line, under the names `lakemill`, `hive`, `beeline`, `hadoop` and `hdfs`.

mod cli;
mod dashboard;
mod demo;
mod flow;
mod hadoop;
mod history;
mod hive;
mod home;
mod import;
mod interrupt;
mod link;
mod print;
mod reference;
mod runs;
mod schedule;
mod serve;
mod shell;
mod sql;
mod upkeep;
mod users;
mod worker;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use lakemill_syntax::STACK_BYTES;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
/// Freed memory is kept at least this long, so that the next statement need not have the system clear it again.
const KEEP_FREED_MILLIS: std::ffi::c_long = 10_000;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, KEEP_FREED_MILLIS);
    let called = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&called).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let prefix = if matches!(name.as_str(), "hive" | "beeline") { "FAILED" } else { "error" };
    // Each spill file stays open, and the usual soft limit is 1,024.
    rlimit::increase_nofile_limit(1 << 20).ok();
    let work = move || {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
        let outcome = runtime.block_on(async {
            match name.as_str() {
                "hive" | "beeline" => hive::run(name == "beeline").await,
                "hadoop" | "hdfs" => hadoop::run(&name).await,
                _ => cli::Cli::parse().run().await,
            }
        });
        // Whatever still runs has been cancelled, and need not be waited for.
        runtime.shutdown_background();
        outcome
    };
    match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(std::thread::JoinHandle::join) {
        Ok(Ok(Ok(code))) => return code,
        // The reader has gone, as after `| head`.
        Ok(Ok(Err(error))) if error.to_string().starts_with("Broken pipe") => {}
        Ok(Ok(Err(error))) => eprintln!("{prefix}: {error:#}"),
        Ok(Err(_)) => eprintln!("{prefix}: this is a bug in Lakemill; nothing that was not committed has changed"),
        Err(error) => eprintln!("{prefix}: {error}"),
    }
    ExitCode::FAILURE
}
