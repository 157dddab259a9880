//! Commands that only read.

use std::io::Write;

use chrono::{DateTime, Local};
use flate2::write::MultiGzDecoder;
use futures::TryStreamExt;

use super::invocation::{Failure, IS_FOLDER, Invocation, Outcome, expand, refuse};
use crate::error::At;
use crate::{Entry, Mounts};

/// Extensions of Hadoop's other codecs, whose bytes `-text` must not pass off as text.
const OTHER_CODECS: &[&str] = &[".bz2", ".deflate", ".lz4", ".lzo", ".lzo_deflate", ".snappy", ".zst"];

pub(super) async fn list(call: &mut Invocation<'_>) -> Outcome {
    for entry in call.matches().await {
        let entries = if !entry.is_folder || call.has("-d") {
            vec![entry]
        } else if call.has("-R") {
            call.mounts.walk(&entry).await?.split_off(1)
        } else {
            let children = call.mounts.list(&entry.location).await?;
            if !children.is_empty() && !call.has("-C") {
                writeln!(call.out, "Found {} items", children.len())?;
            }
            children
        };
        let sizes: Vec<_> = entries.iter().map(|entry| format_size(entry.size, call.has("-h"))).collect();
        let width = sizes.iter().map(String::len).fold(10, usize::max);
        for (entry, size) in entries.iter().zip(sizes) {
            if !call.has("-C") {
                // Scripts pick columns by position, so those that not every store has are filled in.
                let mode = if entry.is_folder { "drwxr-xr-x   -" } else { "-rw-r--r--   1" };
                let time = DateTime::from_timestamp_millis(entry.modified).unwrap_or_default().with_timezone(&Local);
                write!(call.out, "{mode} lakemill supergroup {size:>width$} {} ", time.format("%Y-%m-%d %H:%M"))?;
            }
            writeln!(call.out, "{}", entry.location)?;
        }
    }
    Ok(())
}

pub(super) async fn disk_usage(call: &mut Invocation<'_>) -> Outcome {
    let mut rows = Vec::new();
    for entry in call.matches().await {
        let by_child = entry.is_folder && !call.has("-s");
        for entry in if by_child { call.mounts.list(&entry.location).await? } else { vec![entry] } {
            let bytes = total_size(&call.mounts.walk(&entry).await?);
            rows.push((format_size(bytes, call.has("-h")), entry.location));
        }
    }
    let width = rows.iter().map(|(size, _)| size.len()).fold(0, usize::max);
    // The second column is the size with all replicas.
    rows.iter().try_for_each(|(size, location)| Ok(writeln!(call.out, "{size:width$}  {size:width$}  {location}")?))
}

pub(super) async fn count(call: &mut Invocation<'_>) -> Outcome {
    for entry in call.matches().await {
        let all = call.mounts.walk(&entry).await?;
        let folders = all.iter().filter(|entry| entry.is_folder).count();
        let figures = [folders as u64, (all.len() - folders) as u64, total_size(&all)];
        let [folders, files, bytes] = figures.map(|figure| format_size(figure, call.has("-h")));
        writeln!(call.out, "{folders:>12} {files:>12} {bytes:>18} {}", entry.location)?;
    }
    Ok(())
}

pub(super) async fn test(call: &mut Invocation<'_>) -> Outcome {
    let holds = |entry: &Entry| match call.flags {
        ["-d"] => entry.is_folder,
        ["-f"] => !entry.is_folder,
        ["-s"] => entry.size > 0,
        ["-z"] => entry.size == 0,
        _ => true,
    };
    let matches = expand(call.mounts, call.operands[0]).await?;
    call.failed = matches.is_empty() || !matches.iter().all(holds);
    Ok(())
}

pub(super) async fn print(call: &mut Invocation<'_>) -> Outcome {
    print_matches(call, false).await
}

pub(super) async fn print_text(call: &mut Invocation<'_>) -> Outcome {
    print_matches(call, true).await
}

async fn print_matches(call: &mut Invocation<'_>, decode: bool) -> Outcome {
    for entry in call.matches().await {
        match print_file(call.mounts, &entry, decode, call.out).await {
            closed @ Err(Failure::Output(_)) => return closed,
            outcome => call.report(outcome),
        };
    }
    Ok(())
}

async fn print_file(mounts: &Mounts, entry: &Entry, decode: bool, out: &mut (dyn Write + Send)) -> Outcome {
    let file = &entry.location;
    if entry.is_folder {
        return refuse(file, IS_FOLDER);
    }
    if decode && OTHER_CODECS.iter().any(|extension| file.name().ends_with(extension)) {
        return refuse(file, "Only gzip can be decompressed");
    }
    let mut chunks = mounts.read(file).await?;
    if decode && file.name().ends_with(".gz") {
        let mut decoder = MultiGzDecoder::new(out);
        while let Some(chunk) = chunks.try_next().await.at(file)? {
            decoder.write_all(&chunk).at(file)?;
        }
        decoder.finish().at(file)?;
    } else {
        while let Some(chunk) = chunks.try_next().await.at(file)? {
            out.write_all(&chunk)?;
        }
    }
    Ok(())
}

fn total_size(entries: &[Entry]) -> u64 {
    entries.iter().map(|entry| entry.size).sum()
}

/// Hadoop's `-h` gives `1023`, `1 K` and `1.5 K`.
fn format_size(size: u64, for_humans: bool) -> String {
    if !for_humans || size < 1024 {
        return size.to_string();
    }
    let power = size.ilog(1024);
    let (unit, prefix) = (1024_u64.pow(power), char::from(b" KMGTPE"[power as usize]));
    format!("{:.*} {prefix}", usize::from(!size.is_multiple_of(unit)), size as f64 / unit as f64)
}
