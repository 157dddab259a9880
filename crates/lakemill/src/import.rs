//! `lakemill import`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use lakemill_engine::{ImportMode, Session};

use crate::home::Home;
use crate::interrupt::Interrupt;

const BAR_STEPS: f64 = 1000.0;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// The table to fill
    #[arg(long, value_name = "DB.TABLE")]
    table: String,
    #[arg(long, default_value = "create")]
    mode: Mode,
    #[command(flatten)]
    options: lakemill_import::Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Make a new table
    Create,
    /// Add rows to the table, matching columns by name
    Append,
    /// Make the table anew, with the file's columns
    Replace,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let mode = match args.mode {
        Mode::Create => ImportMode::Create,
        Mode::Append => ImportMode::Append,
        Mode::Replace => ImportMode::Replace,
    };
    let (mut session, interrupt, started) = (Session::new(home.open().await?), Interrupt::watch()?, Instant::now());
    session.cancel_with(interrupt.token.clone());
    let bar = ProgressBar::new(BAR_STEPS as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {percent:>3}% {elapsed}")?);
    bar.tick();
    let shown = bar.clone();
    let outcome = session
        .import(args.file, &args.table, mode, args.options, move |done| shown.set_position((done * BAR_STEPS) as u64))
        .await;
    bar.finish_and_clear();
    session.close().await;
    let summary = outcome?;
    summary.notes.iter().for_each(|note| eprintln!("note: {note}"));
    eprintln!("{} rows imported into {} in {:.2} s", summary.rows, args.table, started.elapsed().as_secs_f64());
    eprintln!(
        "columns: {}",
        summary.columns.iter().map(|column| format!("{} {}", column.name, column.sql_type)).join(", ")
    );
    Ok(())
}
