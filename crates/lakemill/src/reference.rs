//! `lakemill reference`: the manual's page that is made from the code.

use clap::CommandFactory;
use itertools::Itertools;
use lakemill_functions::{Kind, kind, names, usage};

use crate::cli::Cli;

const KINDS: [(Kind, &str); 4] = [
    (Kind::Scalar, "Scalar functions"),
    (Kind::Aggregate, "Aggregates"),
    (Kind::Window, "Window functions"),
    (Kind::Generator, "Functions that make rows or columns"),
];

pub fn page() -> String {
    let commands = Cli::command();
    let about = |own: &clap::Command| format!("| `{}` | {} |", own.get_name(), own.get_about().unwrap_or_default());
    let mut page = format!(
        "# Reference\n\n`lakemill reference` prints this page. [SQL](sql.md) has the statements, types and rules.\n\n\
         ## Commands\n\n| Command | Does |\n| --- | --- |\n{}\n",
        commands.get_subcommands().map(about).join("\n")
    );
    for (wanted, title) in KINDS {
        let calls = names().filter(|name| kind(name) == Some(wanted)).filter_map(usage);
        page += &format!("\n## {title}\n\n{}\n", calls.map(|call| format!("- `{call}`")).join("\n"));
    }
    page
}
