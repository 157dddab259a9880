//! A query compiled to answer one row at a time from the online store.
//!
//! A step that is asked for some keys and times may give more rows than those, and its reader sorts them out as a
//! backfill would. So an index makes an answer fast, and has no part in making it right.

mod compile;
mod join;
mod lookup;
mod step;
mod totals;
mod windows;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use lakemill_metastore::Table;
use lakemill_metastore::features::Ttl;
use lakemill_online::OnlineIndex;

use self::compile::{Compiler, Role, leftmost};
use self::lookup::Lookup;
use self::step::Step;

/// An index that a plan reads.
pub struct Need {
    pub table: Table,
    pub keys: Vec<usize>,
    pub time: Option<usize>,
    /// How far back its frames reach, in time and in rows. The greatest number is all the way.
    pub max_age_ms: u64,
    pub latest: u64,
}

pub struct Source {
    pub index: Arc<OnlineIndex>,
    pub ttl: Ttl,
}

pub struct RequestPlan {
    root: Step,
    pub main: Table,
    pub needs: Vec<Need>,
    /// Whether it reads few rows for a request, however many are stored.
    pub is_quick: bool,
}

/// One request row, with what it is answered from.
struct Request<'a> {
    /// The main table's columns, and the sequence number.
    row: &'a [ArrayRef],
    sources: &'a [Source],
    now: i64,
}

impl RequestPlan {
    /// A table's scan has its columns and then its sequence number.
    pub fn new(plan: &LogicalPlan, table_of: &dyn Fn(&TableScan) -> Option<Table>) -> Result<Self> {
        let Some(main) = leftmost(plan).and_then(table_of) else {
            return plan_err!("a query that answers requests must read a table");
        };
        let mut compiler = Compiler { table_of, main: &main, needs: Vec::new() };
        let root =
            compiler.step(plan, &plan.schema().columns(), Role::Request { is_main_path: true }, Default::default())?;
        Ok(Self { is_quick: root.is_quick(), root, needs: compiler.needs, main })
    }

    /// One row for each of `rows`. `sources` serve [`Self::needs`], and `now` is in milliseconds.
    pub fn answer(&self, rows: &RecordBatch, sources: &[Source], now: i64) -> Result<RecordBatch> {
        let newest: ArrayRef = Arc::new(Int64Array::from_value(i64::MAX, 1));
        let answer = |columns: &[ArrayRef]| {
            self.root
                .rows(&Request { row: &[columns, std::slice::from_ref(&newest)].concat(), sources, now }, &Lookup::ALL)
        };
        if rows.num_rows() == 1 {
            return answer(rows.columns());
        }
        let answers =
            (0..rows.num_rows()).map(|row| answer(rows.slice(row, 1).columns())).collect::<Result<Vec<_>>>()?;
        Ok(concat_batches(&self.root.schema, &answers)?)
    }
}
