//! Commands that copy and move.

use std::io;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::invocation::{
    EXISTS, IS_FOLDER, Invocation, MISSING, NOT_FOLDER, Outcome, expand, keep_parent, not_empty, refuse,
    require_parent, require_removable,
};
use crate::store::{Chunks, read_chunks};
use crate::{Entry, Location, Mounts};

/// How an operand is read.
#[derive(Clone, Copy)]
enum Side {
    Host,
    Mounted,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Keep,
    Remove,
}

impl Side {
    fn locate(self, mounts: &Mounts, operand: &str) -> Outcome<Location> {
        Ok(match self {
            Self::Host => mounts.local(operand)?,
            Self::Mounted => Location::parse(operand)?,
        })
    }

    async fn sources(self, mounts: &Mounts, operand: &str) -> Outcome<Vec<Entry>> {
        let location = self.locate(mounts, operand)?;
        // The shell has expanded host names already, so `a[1].csv` is most likely just that.
        if let Self::Host = self
            && let Some(entry) = mounts.stat(&location).await?
        {
            return Ok(vec![entry]);
        }
        not_empty(expand(mounts, location.as_str()).await?, operand)
    }
}

pub(super) async fn put(call: &mut Invocation<'_>) -> Outcome {
    let ["-", target] = call.operands else {
        return transfer(call, Side::Host, Side::Mounted, Source::Keep).await;
    };
    if call.mounts.host != crate::HostAccess::AsProcess {
        return refuse("-", "A server cannot read your standard input; use `hadoop fs -put`");
    }
    let target = Location::parse(target)?;
    require_parent(call.mounts, &target).await?;
    require_writable(call.mounts, &target, call.has("-f")).await?;
    Ok(call.mounts.write(&target, read_chunks(io::stdin())).await?)
}

pub(super) async fn move_from_local(call: &mut Invocation<'_>) -> Outcome {
    transfer(call, Side::Host, Side::Mounted, Source::Remove).await
}

pub(super) async fn get(call: &mut Invocation<'_>) -> Outcome {
    transfer(call, Side::Mounted, Side::Host, Source::Keep).await
}

pub(super) async fn copy(call: &mut Invocation<'_>) -> Outcome {
    transfer(call, Side::Mounted, Side::Mounted, Source::Keep).await
}

pub(super) async fn rename(call: &mut Invocation<'_>) -> Outcome {
    transfer(call, Side::Mounted, Side::Mounted, Source::Remove).await
}

pub(super) async fn get_merged(call: &mut Invocation<'_>) -> Outcome {
    let (operands, target) = split_target(call.operands);
    let (mounts, target) = (call.mounts, Side::Host.locate(call.mounts, target)?);
    require_writable(mounts, &target, true).await?;
    let mut files = Vec::new();
    for operand in operands {
        for entry in Side::Mounted.sources(mounts, operand).await? {
            files.extend(if entry.is_folder { mounts.list(&entry.location).await? } else { vec![entry] });
        }
    }
    files.retain(|entry| !entry.is_folder && (entry.size > 0 || !call.has("-skip-empty-file")));
    let separator = Bytes::from_static(if call.has("-nl") { b"\n" } else { b"" });
    let merged: Chunks<'_> = stream::iter(files)
        .then(|file| async move { mounts.read(&file.location).await.map_err(io::Error::other) })
        .map_ok(move |chunks| chunks.chain(stream::iter([Ok(separator.clone())])))
        .try_flatten()
        .boxed();
    Ok(mounts.write(&target, merged).await?)
}

/// A single operand goes to `.`.
fn split_target<'a>(operands: &'a [&'a str]) -> (&'a [&'a str], &'a str) {
    match operands {
        [sources @ .., target] if !sources.is_empty() => (sources, target),
        sources => (sources, "."),
    }
}

async fn transfer(call: &mut Invocation<'_>, from: Side, to: Side, source: Source) -> Outcome {
    let (mounts, replace) = (call.mounts, call.has("-f"));
    let (operands, target_text) = split_target(call.operands);
    let target = to.locate(call.mounts, target_text)?;
    let mut entries = Vec::new();
    for operand in operands {
        let outcome = from.sources(mounts, operand).await;
        entries.extend(call.report(outcome).unwrap_or_default());
    }
    let must_be_folder = operands.len() > 1 || entries.len() > 1 || target_text.ends_with('/');
    let into_folder = match mounts.stat(&target).await? {
        Some(entry) if entry.is_folder => true,
        Some(_) if must_be_folder => return refuse(target_text, NOT_FOLDER),
        None if must_be_folder => return refuse(target_text, MISSING),
        _ => require_parent(mounts, &target).await.map(|()| false)?,
    };
    for entry in entries {
        let target = if into_folder { target.child(entry.location.name()) } else { target.clone() };
        let outcome = transfer_one(mounts, &entry, &target, source, replace).await;
        call.report(outcome);
    }
    Ok(())
}

async fn transfer_one(mounts: &Mounts, entry: &Entry, target: &Location, source: Source, replace: bool) -> Outcome {
    let from = &entry.location;
    match mounts.real_place(target)?.relative_to(&mounts.real_place(from)?) {
        Some("") => return refuse(from, "The source and the target are identical"),
        Some(_) => return refuse(target, "Is a subdirectory of the source"),
        None if source == Source::Keep => return copy_tree(mounts, entry, target, replace).await,
        None => {}
    }
    require_removable(mounts, from)?;
    require_writable(mounts, target, replace && !entry.is_folder).await?;
    if !entry.is_folder {
        mounts.rename(from, target).await?;
    } else if !mounts.try_rename(from, target).await? {
        copy_tree(mounts, entry, target, false).await?;
        mounts.remove_tree(from).await?;
    }
    keep_parent(mounts, from).await
}

/// Merges into folders that exist. Each file is checked, since a link below `target` may lead anywhere.
async fn copy_tree(mounts: &Mounts, top: &Entry, target: &Location, replace: bool) -> Outcome {
    for entry in mounts.walk(top).await? {
        let copy = target.child(entry.location.relative_to(&top.location).unwrap_or_default());
        if !entry.is_folder {
            require_writable(mounts, &copy, replace).await?;
            mounts.copy(&entry.location, &copy).await?;
        } else if mounts.stat(&copy).await?.is_some_and(|existing| !existing.is_folder) {
            return refuse(copy, NOT_FOLDER);
        } else {
            mounts.check(&copy)?;
            mounts.create_folder(&copy).await?;
        }
    }
    Ok(())
}

async fn require_writable(mounts: &Mounts, target: &Location, replace: bool) -> Outcome {
    mounts.check(target)?;
    match mounts.stat(target).await? {
        Some(_) if !replace => refuse(target, EXISTS),
        Some(entry) if entry.is_folder => refuse(target, IS_FOLDER),
        _ => Ok(()),
    }
}
