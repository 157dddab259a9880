//! The commands of `lakemill`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use lakemill_workflows::{Applied, read_folder};

use crate::home::Home;
use crate::runner::workspace;
use crate::{dashboard, demo, import, runs, sql};

/// From raw files to dashboards: a Hive-compatible warehouse in one program
#[derive(Parser)]
#[command(name = "lakemill", version)]
pub struct Cli {
    /// The folder that holds all data and settings [default: $LAKEMILL_HOME, else the platform's data folder]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Load a sample workspace, run it and show its dashboard
    Demo,
    /// Run a script, or with none open a shell
    Sql(sql::Args),
    /// Import a CSV, TSV, Excel, JSON lines or Parquet file into a table
    Import(import::Args),
    /// Save a folder's worksheets, workflows, dashboards and clusters in the home
    Apply { folder: PathBuf },
    /// Write the home's worksheets, workflows, dashboards and clusters to a folder
    Export { folder: PathBuf },
    /// Run a workflow now, and wait for it
    Run(runs::RunArgs),
    /// List past runs
    Runs(runs::ListArgs),
    /// Show a dashboard's data, as of its last refresh
    Dashboard(dashboard::Args),
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Report {
    #[default]
    Table,
    Json,
}

pub fn key_and_value(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or_else(|| "write KEY=VALUE".to_owned())
}

impl Cli {
    pub async fn run(self) -> Result<ExitCode> {
        let is_chosen = self.home.is_some() || std::env::var_os("LAKEMILL_HOME").is_some();
        let home = Home::find(self.home)?;
        match self.command {
            Command::Demo => {
                return demo::run(if is_chosen { home } else { Home(home.0.with_file_name("lakemill-demo")) }).await;
            }
            Command::Sql(args) => sql::run(&home, args).await?,
            Command::Import(args) => import::run(&home, args).await?,
            Command::Apply { folder } => report(&workspace(home.open().await?).apply(&read_folder(&folder)?)?),
            Command::Export { folder } => {
                eprintln!("{} files written to {}", workspace(home.open().await?).export(&folder)?, folder.display())
            }
            Command::Run(args) => return runs::run(&workspace(home.open().await?), args).await,
            Command::Runs(args) => runs::list(&workspace(home.open().await?), &args)?,
            Command::Dashboard(args) => return dashboard::show(&workspace(home.open().await?), &args).await,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn report(Applied { saved, unchanged, notes }: &Applied) {
    saved.iter().for_each(|(kind, name, version)| eprintln!("{kind} {name}: version {version}"));
    notes.iter().for_each(|note| eprintln!("note: {note}"));
    eprintln!("{} saved, {unchanged} unchanged", saved.len());
}
