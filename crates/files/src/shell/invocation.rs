//! One running command, and the steps that several commands share.

use std::io::{self, Write};

use crate::{Entry, Error, Location, Mounts};

pub(super) const MISSING: &str = "No such file or directory";
pub(super) const EXISTS: &str = "File exists";
pub(super) const IS_FOLDER: &str = "Is a directory";
pub(super) const NOT_FOLDER: &str = "Is not a directory";

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("`{0}': {1}")]
    Path(String, &'static str),
    #[error(transparent)]
    Files(#[from] Error),
    #[error("Unable to write to output stream: {0}")]
    Output(#[from] io::Error),
}

pub(super) type Outcome<T = ()> = Result<T, Failure>;

pub(super) fn refuse<T>(path: impl ToString, reason: &'static str) -> Outcome<T> {
    Err(Failure::Path(path.to_string(), reason))
}

pub(super) struct Invocation<'a> {
    pub mounts: &'a Mounts,
    /// Without the dash.
    pub name: &'a str,
    pub flags: &'a [&'a str],
    pub operands: &'a [&'a str],
    pub out: &'a mut (dyn Write + Send),
    pub err: &'a mut (dyn Write + Send),
    pub failed: bool,
}

impl Invocation<'_> {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    /// As in Hadoop, a failure on one path does not stop the work on the others.
    pub fn report<T>(&mut self, outcome: Outcome<T>) -> Option<T> {
        if let Err(failure) = &outcome {
            self.failed = true;
            writeln!(self.err, "{}: {failure}", self.name).ok();
        }
        outcome.ok()
    }

    /// What the operands match, or `/` if there are none. An operand that matches nothing is reported.
    pub async fn matches(&mut self) -> Vec<Entry> {
        let mut found = Vec::new();
        for operand in if self.operands.is_empty() { &["/"] } else { self.operands } {
            let outcome = expand(self.mounts, operand).await.and_then(|entries| not_empty(entries, operand));
            found.extend(self.report(outcome).unwrap_or_default());
        }
        found
    }
}

pub(super) async fn expand(mounts: &Mounts, pattern: &str) -> Outcome<Vec<Entry>> {
    Ok(mounts.glob(&Location::parse(pattern)?).await?)
}

pub(super) fn not_empty(matches: Vec<Entry>, operand: &str) -> Outcome<Vec<Entry>> {
    if matches.is_empty() { refuse(operand, MISSING) } else { Ok(matches) }
}

/// Only `-mkdir -p` makes missing parents.
pub(super) async fn require_parent(mounts: &Mounts, location: &Location) -> Outcome {
    let Some(parent) = location.parent() else { return Ok(()) };
    match mounts.stat(&parent).await? {
        Some(entry) if entry.is_folder => Ok(()),
        Some(_) => refuse(parent, NOT_FOLDER),
        None => refuse(location, MISSING),
    }
}

pub(super) fn require_removable(mounts: &Mounts, location: &Location) -> Outcome {
    mounts.check(location)?;
    if mounts.is_mount_point(location) { refuse(location, "Cannot remove the root of a file system") } else { Ok(()) }
}

/// On S3, a folder without a marker would vanish with its last child.
pub(super) async fn keep_parent(mounts: &Mounts, removed: &Location) -> Outcome {
    if let Some(parent) = removed.parent()
        && mounts.stat(&parent).await?.is_none()
    {
        mounts.create_folder(&parent).await?;
    }
    Ok(())
}
