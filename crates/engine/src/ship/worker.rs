//! A worker process. It has no home: each plan names the files that it reads and writes.

use std::path::Path;
use std::sync::Arc;

use lakemill_files::Mounts;
use lakemill_workers::{Abilities, JoinUrl, Worker};

use super::codec::Codec;
use super::compact::compact_output;
use super::step::Site;
use crate::error::{Error, Result};
use crate::{Settings, exec};

/// Shuffled rows and spills go to `folder`. By default it may use half of the machine's memory.
pub async fn join_as_worker(
    url: &JoinUrl,
    listen: Option<&str>,
    threads: usize,
    memory: Option<usize>,
    folder: &Path,
) -> Result<Worker> {
    let (site, memory) = (
        Site { places: Mounts::direct(), folder: folder.to_owned(), threads },
        memory.unwrap_or_else(|| Settings::default().memory_limit()),
    );
    let abilities = Abilities {
        runtime: exec::runtime(&Arc::default(), memory, threads, Some(folder), site.places.clone())?,
        codec: Arc::new(Codec(Some(site))),
        adapt: |plan, runtime| compact_output(exec::spill_where_needed(crate::scan::with_checks(plan, runtime)?)?),
        describe: |error| Error::from(error).to_string(),
    };
    Ok(Worker::join(url, listen, threads, folder, abilities).await?)
}
