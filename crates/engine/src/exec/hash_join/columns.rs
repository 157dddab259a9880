//! The build side's columns, which are laid out once the first probe batch has shown how they will be read.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::error::{DataFusionError, Result};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use tokio::sync::SetOnce;

use super::held::Held;

pub(super) struct Columns<T = Held> {
    /// Has none if the index is exact.
    pub keys: T,
    /// Those that the join's filter reads, and those of its result.
    pub tested: T,
    pub shown: T,
}

pub(super) struct LazyColumns {
    is_read_at_random: Arc<SetOnce<bool>>,
    columns: Shared<BoxFuture<'static, Result<Arc<Columns>, Arc<DataFusionError>>>>,
}

impl LazyColumns {
    pub fn new(Columns { keys, tested, shown }: Columns<Vec<Vec<ArrayRef>>>) -> Self {
        let is_read_at_random = Arc::new(SetOnce::new());
        let told = Arc::clone(&is_read_at_random);
        let columns = async move {
            let is_read_at_random = *told.wait().await;
            let hold = |batches| Held::new(batches, is_read_at_random);
            Ok(Arc::new(Columns { keys: hold(keys).await?, tested: hold(tested).await?, shown: hold(shown).await? }))
        };
        Self { is_read_at_random, columns: columns.map_err(Arc::new).boxed().shared() }
    }

    /// The first caller's answer stands.
    pub async fn get(&self, is_read_at_random: impl FnOnce() -> bool) -> Result<Arc<Columns>> {
        if !self.is_read_at_random.initialized() {
            self.is_read_at_random.set(is_read_at_random()).ok();
        }
        self.columns.clone().await.map_err(DataFusionError::Shared)
    }
}
