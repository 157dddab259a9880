//! `lakemill import`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use lakemill_engine::ImportMode;
use lakemill_server::Import;

use crate::home::Home;
use crate::interrupt::Interrupt;
use crate::link::Link;

const BAR_STEPS: f64 = 1000.0;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// The table to fill
    #[arg(long, value_name = "DB.TABLE")]
    table: String,
    #[arg(long, default_value = "create")]
    mode: ImportMode,
    /// The compute cluster to work on [default: $LAKEMILL_CLUSTER]
    #[arg(long)]
    cluster: Option<String>,
    #[command(flatten)]
    options: lakemill_import::Options,
}

pub async fn run(home: &Home, Args { file, table, mode, cluster, options }: Args) -> Result<()> {
    let (mut link, interrupt, started) =
        (Link::open(home, cluster, Vec::new()).await?, Interrupt::watch()?, Instant::now());
    let bar = ProgressBar::new(BAR_STEPS as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {percent:>3}% {elapsed}")?);
    bar.tick();
    let shown = bar.clone();
    let import = Import { path: file, table: table.clone(), mode, options };
    let outcome =
        link.import(import, move |done| shown.set_position((done * BAR_STEPS) as u64), &interrupt.token).await;
    bar.finish_and_clear();
    link.close().await;
    let summary = outcome?;
    summary.notes.iter().for_each(|note| eprintln!("note: {note}"));
    summary.bad_rows.iter().for_each(|row| eprintln!("left out: {row}"));
    eprintln!("{} rows imported into {} in {:.2} s", summary.rows, table, started.elapsed().as_secs_f64());
    eprintln!(
        "columns: {}",
        summary.columns.iter().map(|column| format!("{} {}", column.name, column.sql_type)).join(", ")
    );
    Ok(())
}
