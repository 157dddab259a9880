//! A table's source held to a set of files, for plans that must read exactly what has been recorded.

use std::sync::Arc;

use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use parking_lot::Mutex;

use super::{Files, TableSource};
use crate::error::Result;

impl TableSource {
    fn held_to(&self, files: Arc<Files>) -> Self {
        Self { pinned: Some(files), chosen: Arc::default(), ..self.clone() }
    }

    /// To the files that these filters choose now.
    pub async fn pinned(&self, filters: &[Expr]) -> Result<Self> {
        let files = self.files(&unnormalize_cols(filters.to_vec())).await?;
        Ok(Self { chosen: Arc::new(Mutex::new(self.chosen.lock().clone())), ..self.held_to(files) })
    }

    /// To the files of those of these partitions that exist.
    pub async fn of_partitions(&self, names: impl Iterator<Item = &String>) -> Result<Self> {
        let partitions = match self.table.definition.partition_columns.is_empty() {
            true => self.partitions(&[])?,
            false => {
                let found = names.map(|name| self.transaction.catalog().partition(&self.table, name));
                found.filter_map(Result::transpose).collect::<Result<_, _>>()?
            }
        };
        Ok(self.held_to(Arc::new(self.list(partitions).await?)))
    }

    /// None, unless it is pinned.
    pub fn pinned_files(&self) -> Arc<Files> {
        self.pinned.clone().unwrap_or_else(|| Arc::new(Files::Managed(Vec::new())))
    }

    /// To those of its files whose names pass.
    pub fn only(&self, stays: impl Fn(&str) -> bool) -> Self {
        self.held_to(Arc::new(self.pinned_files().filtered(|name, _| stays(name))))
    }

    /// To its provisional rows, or to the others.
    pub fn lane(&self, is_provisional: bool) -> Self {
        let own = match &*self.pinned_files() {
            Files::Managed(files) => {
                let files = files.iter().filter(|(file, _)| file.origin.is_provisional == is_provisional);
                self.held_to(Arc::new(Files::Managed(files.cloned().collect())))
            }
            Files::Folder(_) => self.only(|_| !is_provisional),
        };
        Self { leaves_out_provisional_rows: !is_provisional, ..own }
    }

    /// Which of the partition columns has this name in the schema.
    pub fn partition_column(&self, name: &str) -> Option<usize> {
        self.schema.fields()[self.partition_range()].iter().position(|field| field.name() == name)
    }

    /// All but the files that decides its rows.
    pub fn reading(&self) -> Result<String> {
        let format = (!self.table.definition.is_managed()).then(|| self.format()).transpose()?;
        Ok(serde_json::json!([self.table.definition.all_columns().collect::<Vec<_>>(), format]).to_string())
    }
}
