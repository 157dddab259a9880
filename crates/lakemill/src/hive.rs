//! The command lines of `hive` and `beeline`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;

use crate::cli::key_and_value;
use crate::home::Home;
use crate::print::Terminal;
use crate::sql::{Invocation, Script, variables};

/// Hive takes these long options with one dash too.
const LONG_OPTIONS: &[&str] = &["hivevar", "hiveconf", "database", "define", "silent"];

/// Runs Hive scripts on Lakemill, in the home that $LAKEMILL_HOME names
#[derive(Parser)]
#[command(version)]
struct Hive {
    /// The statements to run
    #[arg(short = 'e', value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    sql: Vec<String>,
    /// A file of statements to run
    #[arg(short = 'f')]
    file: Option<PathBuf>,
    /// A file to run first
    #[arg(short = 'i', value_name = "FILE")]
    setup: Vec<PathBuf>,
    /// The database to start in
    #[arg(long)]
    database: Option<String>,
    /// Print no progress messages
    #[arg(short = 'S', long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set)]
    silent: bool,
    /// Hive's switch for echoing statements, which is not used
    #[arg(short = 'v', long = "verbose")]
    _verbose: bool,
    /// Defines ${KEY}
    #[arg(short = 'd', long, visible_alias = "define", value_name = "KEY=VALUE", value_parser = key_and_value)]
    hivevar: Vec<(String, String)>,
    /// Does as SET KEY=VALUE
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    hiveconf: Vec<(String, String)>,
    /// Beeline's address; only its database and variables count, as no server is contacted
    #[arg(short = 'u')]
    url: Option<String>,
    /// Beeline's user, which is not used
    #[arg(short = 'n')]
    _user: Option<String>,
    /// Beeline's password, which is not used
    #[arg(short = 'p', num_args = 0..=1)]
    _password: Option<String>,
    /// Beeline's switch for a line of column names
    #[arg(long = "showHeader", value_name = "BOOL")]
    show_header: Option<bool>,
    /// Beeline's format; only tsv2, which is how Hive prints
    #[arg(long, value_parser = ["tsv2"], value_name = "FORMAT")]
    outputformat: Option<String>,
}

type Pairs = Vec<(String, String)>;

/// The database, settings and variables of `jdbc:hive2://host:port/database;session?settings#variables`.
fn address(url: &str) -> Result<(Option<String>, Pairs)> {
    let Some(rest) = url.strip_prefix("jdbc:hive2://") else {
        bail!("-u takes an address that begins with jdbc:hive2://")
    };
    let cut = |text: &'_ str, at| {
        text.split_once(at).map_or((text.to_owned(), String::new()), |(before, after): (&str, &str)| {
            (before.to_owned(), after.to_owned())
        })
    };
    let pairs = |list: &str| list.split(';').filter_map(|pair| key_and_value(pair).ok()).collect::<Vec<_>>();
    let (rest, defined) = cut(rest, '#');
    let (rest, settings) = cut(&rest, '?');
    let database = cut(&cut(&rest, ';').0, '/').1;
    Ok((
        Some(database).filter(|name| !name.is_empty()),
        pairs(&settings).into_iter().chain(variables(pairs(&defined))).collect(),
    ))
}

pub async fn run(is_beeline: bool) -> Result<ExitCode> {
    let two_dashes = |word: String| {
        if word.strip_prefix('-').is_some_and(|name| LONG_OPTIONS.contains(&name)) { format!("-{word}") } else { word }
    };
    let args = Hive::parse_from(
        std::env::args_os().map(|word| word.into_string().map_or_else(|raw| raw, |word| two_dashes(word).into())),
    );
    let (database, mut settings) = args.url.as_deref().map(address).transpose()?.unwrap_or_default();
    settings.extend(
        args.show_header
            .or(args.outputformat.map(|_| true))
            .map(|shown| ("hive.cli.print.header".to_owned(), shown.to_string())),
    );
    settings.extend(args.hiveconf.into_iter().chain(variables(args.hivevar)));
    let given = (!args.sql.is_empty()).then(|| Script::given(args.sql.join("\n;")));
    let invocation = Invocation {
        settings,
        database: args.database.or(database),
        cluster: None,
        setup: args.setup.iter().map(|path| Script::read(path)).collect::<Result<_>>()?,
        script: args.file.as_deref().map(Script::read).transpose()?.or(given),
        prompt: if is_beeline { "beeline" } else { "hive" },
        output: Terminal::hive(args.silent),
    };
    invocation.run(&Home::find(None)?).await.map(|()| ExitCode::SUCCESS)
}
