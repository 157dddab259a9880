//! `lakemill backup`, `restore` and `doctor`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::home::Home;

pub async fn back_up(home: &Home, folder: &Path) -> Result<()> {
    home.open_existing().await?.back_up(folder).await?;
    eprintln!("{} is backed up in {}", home.0.display(), folder.display());
    Ok(())
}

pub async fn restore(home: &Home, folder: &Path) -> Result<ExitCode> {
    lakemill_storage::restore(folder, &home.0)?;
    eprintln!("{} is restored", home.0.display());
    doctor(home).await
}

pub async fn doctor(home: &Home) -> Result<ExitCode> {
    let faults = home.open_existing().await?.faults().await?;
    faults.iter().for_each(|fault| println!("{fault}"));
    eprintln!("{} faults found", faults.len());
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
