//! The interactive shell.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use lakemill_engine::Flow;
use lakemill_syntax::{keywords, split};
use lakemill_types::fold;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor, Helper, Highlighter, Hinter, Validator};

use crate::interrupt::Interrupt;
use crate::link::Link;
use crate::print::Terminal;

#[derive(Helper, Highlighter, Hinter, Validator)]
struct Names(Vec<String>);

impl Completer for Names {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<String>)> {
        let before = &line[..cursor];
        let start_of =
            |others: &str| before.trim_end_matches(|c: char| c.is_alphanumeric() || others.contains(c)).len();
        // `db.ta` may be a table's start; failing that, `t.co` is a column's.
        for start in [start_of("_."), start_of("_")] {
            let typed = &before[start..];
            let in_case = |keyword: &str| {
                if typed.contains(char::is_uppercase) { keyword.to_owned() } else { keyword.to_lowercase() }
            };
            let all = self.0.iter().cloned().chain(keywords().map(in_case));
            let found = all
                .filter(|name| !typed.is_empty() && fold(name).starts_with(&fold(typed)))
                .sorted()
                .dedup()
                .collect_vec();
            if !found.is_empty() {
                return Ok((start, found));
            }
        }
        Ok((cursor, Vec::new()))
    }
}

pub async fn run(link: &mut Link, name: &str, history: &Path, mut output: Terminal) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(10_000)?.build();
    let mut editor = Editor::<Names, FileHistory>::with_config(config)?;
    editor.load_history(history).ok();
    let mut script = String::new();
    loop {
        let prompt =
            if link.database() == "default" { name.to_owned() } else { format!("{name} ({})", link.database()) };
        if script.is_empty() {
            editor.set_helper(Some(Names(link.names().await?)));
        }
        match editor.readline(&if script.is_empty() {
            format!("{prompt}> ")
        } else {
            format!("{:1$}> ", "", prompt.chars().count())
        }) {
            Ok(line) => script += &format!("{line}\n"),
            Err(ReadlineError::Interrupted) => script.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if !split(&script).terminated && !["quit", "exit"].contains(&script.trim()) {
            continue;
        }
        let script = std::mem::take(&mut script);
        if editor.add_history_entry(script.trim())? {
            editor.append_history(history).ok();
        }
        let interrupt = Interrupt::watch()?;
        match link.run("your input", &script, &mut output, &interrupt.token).await {
            Ok(Flow::Quit) => return Ok(()),
            Ok(Flow::Continue) => {}
            Err(error) => output.failed(&error),
        }
    }
}
