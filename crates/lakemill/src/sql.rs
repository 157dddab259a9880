//! `lakemill sql`.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lakemill_engine::Flow;

use crate::cli::key_and_value;
use crate::home::Home;
use crate::interrupt::Interrupt;
use crate::link::Link;
use crate::print::{Format, Terminal};
use crate::shell;

#[derive(clap::Args)]
pub struct Args {
    /// The statements to run
    #[arg(short = 'e', value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    sql: Option<String>,
    /// A file of statements to run
    #[arg(short = 'f')]
    file: Option<PathBuf>,
    /// Defines ${KEY}
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    hivevar: Vec<(String, String)>,
    /// Does as SET KEY=VALUE
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    hiveconf: Vec<(String, String)>,
    /// The database to start in
    #[arg(long)]
    database: Option<String>,
    /// The compute cluster to work on [default: $LAKEMILL_CLUSTER]
    #[arg(long)]
    cluster: Option<String>,
    /// How rows are printed
    #[arg(long, default_value = "table")]
    format: Format,
}

pub struct Script {
    pub source: String,
    pub text: String,
}

impl Script {
    pub fn given(text: String) -> Self {
        Self { source: "the script".to_owned(), text }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
        Ok(Self { source: path.display().to_string(), text })
    }
}

/// What `lakemill sql` and `hive` both do.
pub struct Invocation {
    pub settings: Vec<(String, String)>,
    pub database: Option<String>,
    pub cluster: Option<String>,
    pub setup: Vec<Script>,
    /// Without one, standard input is the script, or a shell if it is a terminal.
    pub script: Option<Script>,
    pub prompt: &'static str,
    pub output: Terminal,
}

pub fn variables(defined: Vec<(String, String)>) -> impl Iterator<Item = (String, String)> {
    defined.into_iter().map(|(name, value)| (format!("hivevar:{name}"), value))
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let script = args.file.as_deref().map(Script::read).transpose()?.or(args.sql.map(Script::given));
    let settings = args.hiveconf.into_iter().chain(variables(args.hivevar)).collect();
    Invocation {
        settings,
        database: args.database,
        cluster: args.cluster,
        setup: Vec::new(),
        script,
        prompt: "lakemill",
        output: Terminal::new(args.format),
    }
    .run(home)
    .await
}

impl Invocation {
    pub async fn run(mut self, home: &Home) -> Result<()> {
        let mut link = Link::open(home, self.cluster.take(), std::mem::take(&mut self.settings)).await?;
        let outcome = self.run_in(&mut link, home).await;
        link.close().await;
        outcome
    }

    async fn run_in(mut self, link: &mut Link, home: &Home) -> Result<()> {
        if self.script.is_none() && !std::io::stdin().is_terminal() {
            let mut text = String::new();
            std::io::stdin().read_to_string(&mut text).context("cannot read standard input as UTF-8 text")?;
            self.script = Some(Script::given(text));
        }
        let first = self.database.map(|name| Script {
            source: "--database".to_owned(),
            text: format!("USE {}", lakemill_types::quote_name(&name)),
        });
        let (is_shell, interrupt) = (self.script.is_none(), Interrupt::watch()?);
        for Script { source, text } in first.into_iter().chain(self.setup).chain(self.script) {
            if link.run(&source, &text, &mut self.output, &interrupt.token).await? == Flow::Quit {
                return Ok(());
            }
        }
        drop(interrupt);
        if is_shell {
            shell::run(link, self.prompt, &home.0.join("history"), self.output.interactive()).await
        } else {
            Ok(())
        }
    }
}
