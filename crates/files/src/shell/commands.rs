//! The table of commands, and the reading of a command line.

use std::io::Write;

use futures::future::BoxFuture;

use super::invocation::{Invocation, Outcome};
use super::{change, inspect, transfer};
use crate::Mounts;

/// Hadoop's -1.
const WRONG_USAGE: u8 = 255;
const ANY: usize = usize::MAX;

struct Command {
    names: &'static [&'static str],
    flags: &'static [&'static str],
    /// How the operands are shown in the usage, and the least and the most there may be.
    operands: (&'static str, usize, usize),
    run: for<'a> fn(&'a mut Invocation<'_>) -> BoxFuture<'a, Outcome>,
}

macro_rules! command {
    ($names:expr, $flags:expr, $operands:expr, $run:path) => {
        Command { names: &$names, flags: &$flags, operands: $operands, run: |call| Box::pin($run(call)) }
    };
}

const PATHS: (&str, usize, usize) = ("<path> ...", 1, ANY);
const UPLOAD: (&str, usize, usize) = ("<localsrc> ... <dst>", 1, ANY);

const COMMANDS: &[Command] = &[
    command!(["-ls"], ["-R", "-d", "-h", "-C"], ("[<path> ...]", 0, ANY), inspect::list),
    command!(["-du"], ["-s", "-h"], ("[<path> ...]", 0, ANY), inspect::disk_usage),
    command!(["-count"], ["-h"], PATHS, inspect::count),
    command!(["-test"], ["-e", "-d", "-f", "-s", "-z"], ("<path>", 1, 1), inspect::test),
    command!(["-cat"], [], PATHS, inspect::print),
    command!(["-text"], [], PATHS, inspect::print_text),
    command!(["-put", "-copyFromLocal"], ["-f", "-d"], UPLOAD, transfer::put),
    command!(["-moveFromLocal"], ["-f"], UPLOAD, transfer::move_from_local),
    command!(["-get", "-copyToLocal"], ["-f"], ("<src> ... <localdst>", 1, ANY), transfer::get),
    command!(["-getmerge"], ["-nl", "-skip-empty-file"], ("<src> ... <localdst>", 2, ANY), transfer::get_merged),
    command!(["-cp"], ["-f", "-d"], ("<src> ... <dst>", 2, ANY), transfer::copy),
    command!(["-mv"], [], ("<src> ... <dst>", 2, ANY), transfer::rename),
    command!(["-mkdir"], ["-p"], PATHS, change::make_folder),
    command!(["-touchz"], [], PATHS, change::touch_empty),
    command!(["-rm"], ["-f", "-r", "-R", "-skipTrash"], PATHS, change::remove),
    command!(["-rmr"], ["-f", "-skipTrash"], PATHS, change::remove),
    command!(["-rmdir"], ["--ignore-fail-on-non-empty"], PATHS, change::remove_folder),
];

/// Runs `hadoop fs ARGS`. The exit code is 0, 1 if anything failed, or 255 for wrong usage.
pub async fn run_fs(
    mounts: &Mounts,
    args: &[String],
    out: &mut (dyn Write + Send),
    err: &mut (dyn Write + Send),
) -> u8 {
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    let (command, name, flags, operands) = match parse(&args) {
        Ok(parsed) => parsed,
        Err(usage) => {
            writeln!(err, "{usage}").ok();
            return WRONG_USAGE;
        }
    };
    let mut call = Invocation { mounts, name: &name[1..], flags, operands, out, err, failed: false };
    let outcome = (command.run)(&mut call).await.and_then(|()| Ok(call.out.flush()?));
    call.report(outcome);
    u8::from(call.failed)
}

/// The command, the name it was called by, its flags and its operands.
type Parsed<'a> = (&'static Command, &'a str, &'a [&'a str], &'a [&'a str]);

fn parse<'a>(args: &'a [&'a str]) -> Result<Parsed<'a>, String> {
    let all = || COMMANDS.iter().map(Command::usage).collect::<Vec<_>>().join("\n");
    let (&name, rest) = skip_settings(args)?.split_first().ok_or_else(all)?;
    let command = COMMANDS.iter().find(|command| command.names.contains(&name));
    let command = command.ok_or_else(|| format!("{name}: Unknown command\n{}", all()))?;
    let (flags, operands) = rest.split_at(rest.iter().take_while(|arg| is_flag(arg)).count());
    let operands = operands.strip_prefix(&["--"]).unwrap_or(operands);
    let ((_, least, most), given) = (command.operands, operands.len());
    let problem = match flags.iter().find(|flag| !command.flags.contains(flag)) {
        Some(flag) => format!("Illegal option {flag}"),
        None if given < least => format!("Not enough arguments: expected {least} but got {given}"),
        None if given > most => format!("Too many arguments: expected {most} but got {given}"),
        None if name == "-test" && flags.len() != 1 => "Exactly one test flag is needed".to_owned(),
        None => return Ok((command, name, flags, operands)),
    };
    Err(format!("{name}: {problem}\n{}", command.usage()))
}

fn is_flag(arg: &str) -> bool {
    arg.starts_with('-') && !matches!(arg, "-" | "--")
}

/// `-D key=value` tunes Hadoop's client and means nothing here, except that one key changes what paths name.
fn skip_settings<'a>(mut args: &'a [&'a str]) -> Result<&'a [&'a str], String> {
    loop {
        let (setting, rest) = match args {
            ["-D", setting, rest @ ..] => (*setting, rest),
            [joined, rest @ ..] if joined.starts_with("-D") => (&joined[2..], rest),
            _ => return Ok(args),
        };
        match setting.split_once('=') {
            Some((key @ ("fs.defaultFS" | "fs.default.name"), _)) => {
                return Err(format!(
                    "-D {key} is not supported: write full locations, or mount \"/\" in lakemill.toml"
                ));
            }
            Some(_) => args = rest,
            None => return Err(format!("-D: expected key=value, but got '{setting}'")),
        }
    }
}

impl Command {
    fn usage(&self) -> String {
        let flags: String = self.flags.iter().map(|flag| format!(" [{flag}]")).collect();
        format!("Usage: hadoop fs [-D key=value] {}{flags} {}", self.names.join("|"), self.operands.0)
    }
}
