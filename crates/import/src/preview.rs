//! How a file would be read, without storing it.

use std::path::Path;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use lakemill_types::{Column, Zone};
use parking_lot::Mutex;

use crate::{Destination, Import, Options, Part, Result, Summary, fail};

const ROWS: usize = 100;
const PATIENCE: Duration = Duration::from_secs(1);
pub(crate) const MEMORY: usize = 256 << 20;

#[derive(Default)]
pub struct Preview {
    pub columns: Vec<Column>,
    pub first_rows: Option<RecordBatch>,
    /// Absent if the file is too long to read for a preview. A later row may then still widen a type.
    pub whole: Option<Summary>,
}

struct Glance {
    started: Instant,
    /// With whether it has been cut short.
    seen: Mutex<(Preview, bool)>,
}

impl Preview {
    pub fn of(path: &Path, options: &Options, zone: Zone) -> Result<Self> {
        let glance = Glance { started: Instant::now(), seen: Mutex::default() };
        let outcome =
            Import { path, options, target: None, zone, threads: 1, memory: MEMORY, destination: &glance }.run();
        match glance.seen.into_inner() {
            (preview, true) => Ok(preview),
            (preview, false) => Ok(Self { whole: Some(outcome?), ..preview }),
        }
    }
}

impl Destination for Glance {
    fn start(&self, columns: &[Column]) -> Result<()> {
        self.seen.lock().0 = Preview { columns: columns.to_vec(), ..Preview::default() };
        Ok(())
    }

    fn part(&self, _: usize) -> Result<Box<dyn Part + '_>> {
        Ok(Box::new(self))
    }

    fn progress(&self, _: f64) -> Result<()> {
        Ok(())
    }
}

impl Part for &Glance {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (preview, is_cut) = &mut *self.seen.lock();
        if preview.first_rows.is_some() && self.started.elapsed() > PATIENCE {
            *is_cut = true;
            fail!("the preview has enough rows");
        }
        if batch.num_rows() > 0 {
            preview.first_rows.get_or_insert_with(|| batch.slice(0, batch.num_rows().min(ROWS)));
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
