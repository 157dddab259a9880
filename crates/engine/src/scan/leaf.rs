//! The scans of our own that a worker can run.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::ExecutionPlan;
use lakemill_files::Mounts;
use serde::{Deserialize, Serialize};

use super::folder::FolderScan;
use super::range::RangeScan;
use crate::exec::{Batches, Streams};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Leaf {
    Folder(Arc<FolderScan>),
    Range(RangeScan),
}

impl Leaf {
    pub fn schema(&self) -> SchemaRef {
        match self {
            Self::Folder(scan) => scan.schema(),
            Self::Range(scan) => scan.schema(),
        }
    }

    pub fn streams(&self) -> usize {
        match self {
            Self::Folder(scan) => scan.streams.len(),
            Self::Range(scan) => scan.streams,
        }
    }

    pub fn open(&self, places: &Mounts, number: usize) -> Batches {
        match self {
            Self::Folder(scan) => scan.open(places, number),
            Self::Range(scan) => scan.open(number),
        }
    }

    pub(super) fn plan(self, label: String, rows: usize, places: Mounts) -> Arc<dyn ExecutionPlan> {
        let own = self.clone();
        let streams = Streams::opened_by(label, self.schema(), self.streams(), Some(rows), move |number| {
            own.open(&places, number)
        });
        Arc::new(streams.standing_for(self))
    }
}
