//! Rolling committed effects forward, under a lock that keeps listings from seeing half of one.

use std::fs::{self, File};

use lakemill_files::{Location, Mounts};

use crate::effect::Effect;
use crate::error::AtPath;
use crate::swap::Swap;
use crate::{Error, Result, Warehouse};

/// An effect that could not be applied, and why.
pub(crate) struct Stuck {
    pub id: i64,
    effect: Effect,
    cause: String,
}

impl Stuck {
    pub fn error(&self) -> Error {
        Error::Unpublished { subject: self.effect.subject(), cause: self.cause.clone() }
    }
}

/// While this is held, no folder is part-way through a swap, apart from the stuck ones.
pub(crate) struct Settled {
    pub stuck: Vec<Stuck>,
    lock: File,
}

impl Settled {
    /// Fails if the folder is part-way through a swap.
    pub fn require(&self, mounts: &Mounts, folder: &Location) -> Result<()> {
        for stuck in &self.stuck {
            if let Effect::Swap(swap) = &stuck.effect
                && mounts.identity(&swap.folder).ok() == Some(mounts.identity(folder)?)
            {
                return Err(stuck.error());
            }
        }
        Ok(())
    }
}

impl Warehouse {
    /// Finishes what a killed process had committed.
    pub async fn recover(&self) -> Result<()> {
        self.follow_tables().await?;
        if self.metastore().read()?.has_pending_effects()? {
            self.roll_forward().await?;
        }
        Ok(())
    }

    /// Applies all pending effects. Nobody else lists or publishes until the result is dropped.
    pub(crate) async fn roll_forward(&self) -> Result<Settled> {
        self.apply_pending(self.publication_lock(File::lock).await?).await
    }

    /// Applies those queued since an earlier roll-forward, with no gap in which others could take the lock.
    pub(crate) async fn roll_further(&self, earlier: Settled) -> Result<Settled> {
        self.apply_pending(earlier.lock).await
    }

    async fn apply_pending(&self, lock: File) -> Result<Settled> {
        let (mut done, mut stuck) = (Vec::new(), Vec::<Stuck>::new());
        let pending = self.metastore().read()?.pending_effects::<Effect>()?;
        for (id, effect) in pending {
            let outcome = match stuck.iter().find(|earlier| earlier.effect.subject() == effect.subject()) {
                Some(earlier) => Err(earlier.cause.clone()),
                None => effect.apply(self).await.map_err(|error| error.to_string()),
            };
            match outcome {
                Ok(()) => done.push(id),
                Err(cause) => stuck.push(Stuck { id, effect, cause }),
            }
        }
        if !done.is_empty() {
            self.metastore().write(|writer| done.iter().try_for_each(|id| writer.complete_effect(*id)))?;
        }
        Ok(Settled { stuck, lock })
    }

    pub(crate) async fn settle(&self) -> Result<Settled> {
        let lock = self.publication_lock(File::lock_shared).await?;
        // Swaps are queued and applied under the exclusive lock, so any that are pending were interrupted.
        if self.pending_swaps()?.is_empty() {
            return Ok(Settled { stuck: Vec::new(), lock });
        }
        drop(lock);
        self.roll_forward().await
    }

    pub(crate) fn pending_swaps(&self) -> Result<Vec<Swap>> {
        let effects = self.metastore().read()?.pending_effects()?.into_iter();
        Ok(effects.filter_map(|(_, effect)| if let Effect::Swap(swap) = effect { Some(swap) } else { None }).collect())
    }

    async fn publication_lock(&self, take: fn(&File) -> std::io::Result<()>) -> Result<File> {
        let folder = self.lock_folder();
        let path = folder.join("publication");
        let file = fs::create_dir_all(&folder).and_then(|()| File::create(&path)).at(&path)?;
        let locked = tokio::task::spawn_blocking(move || take(&file).map(|()| file)).await;
        locked.map_err(std::io::Error::other).flatten().at(&path)
    }
}
