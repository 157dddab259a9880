//! The commands of `lakemill`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use lakemill_metastore::objects::ObjectKind;
use lakemill_metastore::users::User;
use lakemill_workflows::{Applied, read_folder, write_folder};

use crate::home::Home;
use crate::{dashboard, demo, history, import, runs, schedule, serve, sql, upkeep, users};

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
    /// Load a sample workspace, run it, and serve the studio
    Demo(serve::Args),
    /// Run the scheduler, and serve the studio, HTTP and the PostgreSQL wire protocol
    #[command(after_help = examples(&["serve --postgres 127.0.0.1:5433", "serve --listen 0.0.0.0:8470 --tls-cert chain.pem --tls-key key.pem"]))]
    Serve(serve::Args),
    /// Join a server, and run the tasks of its distributed clusters
    #[command(after_help = examples(&["worker --join \"$(ssh server lakemill token --worker)\""]))]
    Worker(crate::worker::Args),
    /// Run a script, or with none open a shell
    #[command(after_help = examples(&["sql -e 'select * from orders' --format csv", "sql -f night.sql --hivevar day=2025-03-01"]))]
    Sql(sql::Args),
    /// Import a CSV, TSV, Excel, JSON or Parquet file into a table
    #[command(after_help = examples(&["import orders.xlsx --table orders --sheet March", "import more.csv --table orders --mode append --encoding gb18030"]))]
    Import(import::Args),
    /// Run a flow of the ETL canvas
    #[command(after_help = examples(&["flow plant_sales --param least=100"]))]
    Flow(crate::flow::Args),
    /// Save a folder's worksheets, notebooks, flows, workflows, dashboards, clusters and connections in the home
    #[command(after_help = examples(&["apply workspace    # worksheets/*.sql, workflows/*.yaml and so on"]))]
    Apply { folder: PathBuf },
    /// Write the home's worksheets, notebooks, flows, workflows, dashboards, clusters and connections to a folder
    Export { folder: PathBuf },
    /// Remove a worksheet, notebook, workflow, dashboard or cluster that nothing uses
    Remove {
        #[arg(value_parser = object_kind)]
        kind: ObjectKind,
        name: String,
    },
    /// Rename a worksheet, notebook or dashboard that nothing uses
    Rename {
        #[arg(value_parser = object_kind)]
        kind: ObjectKind,
        name: String,
        to: String,
    },
    /// Run a workflow now, and wait for it
    #[command(after_help = examples(&["run nightly --date 2025-03-01 --param region=east", "run nightly --task clean --downstream --full"]))]
    Run(runs::RunArgs),
    /// Run a workflow for each due time of a range of days, and wait
    #[command(after_help = examples(&["backfill nightly --from 2025-03-01 --to 2025-03-31 --only-missing"]))]
    Backfill(runs::BackfillArgs),
    /// Run again the tasks of a run that did not succeed, and wait
    Repair {
        run: i64,
        #[arg(long, default_value = "table")]
        format: Report,
    },
    /// Cancel a run
    Cancel { run: i64 },
    /// List past runs
    Runs(history::ListArgs),
    /// Show what a run's tasks ran and printed
    #[command(after_help = examples(&["logs 42 clean"]))]
    Logs { run: i64, task: Option<String> },
    /// Show a dashboard's data, as of its last refresh
    #[command(after_help = examples(&["dashboard sales --refresh --format json"]))]
    Dashboard(dashboard::Args),
    /// List, start and pause triggers
    #[command(subcommand)]
    Trigger(schedule::TriggerCommand),
    /// List, start and stop compute clusters
    #[command(subcommand)]
    Cluster(schedule::ClusterCommand),
    /// Manage the server's users
    #[command(subcommand)]
    User(users::Command),
    /// Print a new API token
    #[command(after_help = examples(&["token --user analyst --days 90"]))]
    Token(users::TokenArgs),
    /// Copy the home to a new folder, even while it is in use
    #[command(after_help = examples(&["backup /srv/backups/2025-03-01"]))]
    Backup { folder: PathBuf },
    /// Make an empty home from a backup
    #[command(after_help = examples(&["--home /srv/new-home restore /srv/backups/2025-03-01"]))]
    Restore { folder: PathBuf },
    /// Check all stored data and the mounts, and name what is wrong
    Doctor,
    /// Print a shell's completions
    #[command(after_help = examples(&["completions bash > /etc/bash_completion.d/lakemill"]))]
    Completions { shell: clap_complete::Shell },
    /// Print the list of commands and functions
    Reference,
    /// Print the OpenAPI description of the HTTP API
    Openapi,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Report {
    #[default]
    Table,
    Json,
}

fn examples(arguments: &[&str]) -> String {
    arguments.iter().fold("Examples:".to_owned(), |text, own| format!("{text}\n  lakemill {own}"))
}

fn object_kind(text: &str) -> serde_json::Result<ObjectKind> {
    serde_json::from_value(text.into())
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
        let workspace = async || anyhow::Ok(home.services().await?.workspace);
        match self.command {
            Command::Demo(args) if is_chosen => demo::run(&home, args).await?,
            Command::Demo(args) => demo::run(&Home(home.0.with_file_name("lakemill-demo")), args).await?,
            Command::Serve(args) => serve::run(&home, args).await?,
            Command::Worker(args) => crate::worker::run(args).await?,
            Command::Sql(args) => sql::run(&home, args).await?,
            Command::Flow(args) => crate::flow::run(&home, args).await?,
            Command::Import(args) => import::run(&home, args).await?,
            Command::Apply { folder } => {
                let (objects, services) = (read_folder(&folder)?, home.services().await?);
                let passwords = crate::flow::passwords(&objects)?;
                let Applied { saved, unchanged } = services.workspace.apply(&objects, &User::owner())?;
                passwords.iter().try_for_each(|(name, password)| services.engine.set_password(name, password))?;
                passwords.iter().for_each(|(name, _)| eprintln!("connection {name}: password set"));
                saved.iter().for_each(|saved| eprintln!("{} {}: version {}", saved.kind, saved.name, saved.version));
                eprintln!("{} saved, {unchanged} unchanged", saved.len());
            }
            Command::Export { folder } => {
                let objects = workspace().await?.objects()?;
                write_folder(&folder, &objects)?;
                eprintln!("{} files written to {}", objects.len(), folder.display());
            }
            Command::Remove { kind, name } => workspace().await?.remove(kind, &name, &User::owner())?,
            Command::Rename { kind, name, to } => workspace().await?.rename(kind, &name, &to, &User::owner())?,
            Command::Run(args) => return runs::run(&home, args).await,
            Command::Backfill(args) => return runs::backfill(&home, args).await,
            Command::Repair { run, format } => return runs::repair(&home, run, format).await,
            Command::Cancel { run } => workspace().await?.cancel(run)?,
            Command::Runs(args) => history::list(&workspace().await?, &args)?,
            Command::Logs { run, task } => history::logs(&workspace().await?, run, task)?,
            Command::Dashboard(args) => return dashboard::show(&home, &args).await,
            Command::Trigger(command) => schedule::trigger(&home, command).await?,
            Command::Cluster(command) => schedule::cluster(&home, command).await?,
            Command::User(command) => users::run(&home.services().await?, command).await?,
            Command::Backup { folder } => upkeep::back_up(&home, &folder).await?,
            Command::Restore { folder } => return upkeep::restore(&home, &folder).await,
            Command::Doctor => return upkeep::doctor(&home).await,
            Command::Completions { shell } => {
                clap_complete::generate(shell, &mut Self::command(), "lakemill", &mut std::io::stdout())
            }
            Command::Reference => print!("{}", crate::reference::page()),
            Command::Openapi => println!("{}", lakemill_server::description().to_pretty_json()?),
            Command::Token(args) => users::token(&home.services().await?, &args)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
