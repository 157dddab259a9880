//! Commands that make and remove things.

use futures::{StreamExt, stream};

use super::invocation::{
    EXISTS, IS_FOLDER, Invocation, NOT_FOLDER, Outcome, expand, keep_parent, not_empty, refuse, require_parent,
    require_removable,
};
use crate::{Entry, Location, Mounts};

pub(super) async fn make_folder(call: &mut Invocation<'_>) -> Outcome {
    for operand in call.operands {
        let outcome = make_one_folder(call.mounts, operand, call.has("-p")).await;
        call.report(outcome);
    }
    Ok(())
}

async fn make_one_folder(mounts: &Mounts, operand: &str, with_parents: bool) -> Outcome {
    let folder = Location::parse(operand)?;
    match mounts.stat(&folder).await? {
        Some(entry) if !entry.is_folder => return refuse(folder, NOT_FOLDER),
        Some(_) if with_parents => return Ok(()),
        Some(_) => return refuse(folder, EXISTS),
        None if with_parents => {}
        None => require_parent(mounts, &folder).await?,
    }
    mounts.check(&folder)?;
    Ok(mounts.create_folder(&folder).await?)
}

pub(super) async fn touch_empty(call: &mut Invocation<'_>) -> Outcome {
    for operand in call.operands {
        let outcome = touch_one(call.mounts, operand).await;
        call.report(outcome);
    }
    Ok(())
}

async fn touch_one(mounts: &Mounts, operand: &str) -> Outcome {
    let file = Location::parse(operand)?;
    mounts.check(&file)?;
    match mounts.stat(&file).await? {
        Some(entry) if entry.is_folder => return refuse(file, IS_FOLDER),
        Some(entry) if entry.size > 0 => return refuse(file, "Not a zero-length file"),
        _ => require_parent(mounts, &file).await?,
    }
    Ok(mounts.write(&file, stream::empty().boxed()).await?)
}

pub(super) async fn remove(call: &mut Invocation<'_>) -> Outcome {
    let recursive = call.name == "rmr" || call.has("-r") || call.has("-R");
    for operand in call.operands {
        let matches = expand(call.mounts, operand).await;
        let matches = if call.has("-f") { matches } else { matches.and_then(|found| not_empty(found, operand)) };
        for entry in call.report(matches).unwrap_or_default() {
            let outcome = remove_one(call.mounts, &entry, recursive).await;
            if call.report(outcome).is_some() {
                writeln!(call.out, "Deleted {}", entry.location)?;
            }
        }
    }
    Ok(())
}

async fn remove_one(mounts: &Mounts, entry: &Entry, recursive: bool) -> Outcome {
    require_removable(mounts, &entry.location)?;
    match (entry.is_folder, recursive) {
        (true, true) => mounts.remove_tree(&entry.location).await?,
        (true, false) => return refuse(&entry.location, IS_FOLDER),
        (false, _) => mounts.remove_file(&entry.location).await?,
    }
    keep_parent(mounts, &entry.location).await
}

pub(super) async fn remove_folder(call: &mut Invocation<'_>) -> Outcome {
    for entry in call.matches().await {
        let outcome = remove_one_folder(call.mounts, &entry, call.has("--ignore-fail-on-non-empty")).await;
        call.report(outcome);
    }
    Ok(())
}

async fn remove_one_folder(mounts: &Mounts, entry: &Entry, may_hold_files: bool) -> Outcome {
    require_removable(mounts, &entry.location)?;
    if !entry.is_folder {
        return refuse(&entry.location, NOT_FOLDER);
    }
    if !may_hold_files && !mounts.list(&entry.location).await?.is_empty() {
        return refuse(&entry.location, "Directory is not empty");
    }
    mounts.remove_empty_folder(&entry.location).await?;
    keep_parent(mounts, &entry.location).await
}
