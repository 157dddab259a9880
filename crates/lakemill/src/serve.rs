//! `lakemill serve`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use lakemill_server::{Listeners, Server, Tls};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::home::Home;

static STUDIO: include_dir::Dir = include_dir::include_dir!("$OUT_DIR/studio");

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve HTTP
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8470")]
    listen: String,
    /// Also serve the PostgreSQL wire protocol here
    #[arg(long, value_name = "HOST:PORT")]
    postgres: Option<String>,
    /// Also let workers join here, over TLS with the secret of `lakemill token --worker`
    #[arg(long, value_name = "HOST:PORT")]
    workers: Option<String>,
    /// A certificate chain in PEM, for both listeners
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond this machine without TLS, as behind a proxy that has it
    #[arg(long, conflicts_with = "tls_cert")]
    allow_plaintext: bool,
}

/// Lines of JSON, unless a person is reading. `$LAKEMILL_LOG` chooses what is logged.
pub fn log_to_standard_error(default: &str) {
    let filter = EnvFilter::try_from_env("LAKEMILL_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    if std::io::stderr().is_terminal() { logs.init() } else { logs.json().flatten_event(true).init() }
}

pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminated, mut interrupted) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminated.recv() => {}
            _ = interrupted.recv() => {}
        }
    })
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    log_to_standard_error("error,lakemill=info");
    let tls = args.tls_cert.zip(args.tls_key).map(|(certificates, key)| Tls { certificates, key });
    let listeners = Listeners {
        http: args.listen,
        postgres: args.postgres,
        workers: args.workers,
        tls,
        allow_plaintext: args.allow_plaintext,
    };
    let engine = home.open().await?;
    let server = Server::bind(engine.clone(), &listeners)?;
    let stopped = stop_signal()?;
    let postgres = server.postgres_address().map(|address| address.to_string());
    tracing::info!(url = server.url()?, postgres, home = %home.0.display(), "serving");
    // Not in the log, which more people read.
    if let Some(link) = server.first_link()? {
        println!("Sign in within an hour: {link}");
    }
    tokio::select! {
        ended = server.run(|path| STUDIO.get_file(path).map(include_dir::File::contents)) => ended?,
        () = stopped => {}
    }
    engine.settle_logs().await?;
    tracing::info!("stopped; the next server goes on with the runs that are open");
    Ok(())
}
