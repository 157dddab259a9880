//! DISTINCT over a large table whose rows are nearly all different, as in the first step of most pipelines.
//!
//! DataFusion would hold every row. Here a first pass keeps only a hash of each row's cheapest columns. A row whose
//! hash occurs once is unique, and just streams through; only the others are held, and compared in full.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::{filter, kernels::numeric::add_wrapping};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    Aggregate, ColumnarValue, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Projection, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, TableScan, Volatility,
};
use foldhash::HashSet;
use futures::TryStreamExt;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::buckets::{hashes, place};
use super::plan::optimize;
use super::{Batches, Prepared};
use crate::error::Result;
use crate::scan::TableSource;
use crate::work::Work;

/// With fewer rows or columns, holding them all costs less than reading twice.
const LEAST_ROWS: usize = 100_000;
const LEAST_COLUMNS: usize = 4;
/// The first pass gives up if this many rows into a stream, repeats are not rare.
const TRIAL_ROWS: usize = 32 << 10;
/// For one value of a row that is held.
const VALUE_BYTES: usize = 128;
const BIN_BITS: u32 = 10;
const BINS: usize = 1 << BIN_BITS;

/// Hashes, divided so that each part can be searched within the cache.
type Bins = Vec<Vec<u64>>;

pub(super) async fn filter_out_duplicates(work: &Work, plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut candidates = Vec::new();
    plan.apply(|node| match node {
        // It may need only a few rows.
        LogicalPlan::Limit(_) | LogicalPlan::Sort(datafusion::logical_expr::Sort { fetch: Some(_), .. }) => {
            Ok(TreeNodeRecursion::Jump)
        }
        LogicalPlan::Aggregate(distinct)
            if distinct.aggr_expr.is_empty() && distinct.group_expr.len() >= LEAST_COLUMNS =>
        {
            candidates.push(distinct.clone());
            Ok(TreeNodeRecursion::Continue)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    let mut filters = Vec::new();
    for distinct in candidates {
        filters.extend(as_filter(work, &distinct).await?.map(|filter| (distinct, filter)));
    }
    // Each filter has a memory of its own, so it may stand in one place only.
    let rewritten = plan.transform_down(|node| {
        match filters.iter().position(|(distinct, _)| matches!(&node, LogicalPlan::Aggregate(own) if own == distinct)) {
            Some(at) => Ok(Transformed::yes(filters.remove(at).1)),
            None => Ok(Transformed::no(node)),
        }
    })?;
    Ok(rewritten.data)
}

/// The one table that a plan only filters and projects, the same way each time.
pub(crate) fn repeatable_scan(plan: &LogicalPlan) -> Option<&TableScan> {
    match plan {
        _ if plan.expressions().iter().any(|expr| expr.is_volatile() || crate::bind::holds_subquery(expr)) => None,
        LogicalPlan::TableScan(scan) => Some(scan),
        LogicalPlan::Filter(Filter { input, .. }) | LogicalPlan::Projection(Projection { input, .. }) => {
            repeatable_scan(input)
        }
        _ => None,
    }
}

async fn as_filter(work: &Work, distinct: &Aggregate) -> Result<Option<LogicalPlan>> {
    let columns: Option<Vec<Column>> = distinct.group_expr.iter().map(|key| key.try_as_col().cloned()).collect();
    let (Some(columns), Some(scan)) = (columns, repeatable_scan(&distinct.input)) else { return Ok(None) };
    let provider = source_as_provider(&scan.source)?;
    let Some(table) = provider.downcast_ref::<TableSource>().filter(|table| table.is_unchanging()) else {
        return Ok(None);
    };
    let (types, memory) =
        (distinct.schema.fields().iter().map(|field| field.data_type()).collect_vec(), work.memory_limit() / 4);
    if types.iter().any(|own| own.is_nested() || own.is_null()) {
        return Ok(None);
    }
    let (rows, most_held) = (table.estimated_rows(&scan.filters).await? as usize, memory / VALUE_BYTES / columns.len());
    if !(LEAST_ROWS..memory / 16).contains(&rows) {
        return Ok(None);
    }
    // A float's hash would tell 0.0 from -0.0.
    let exact = types.iter().positions(|own| !own.is_floating()).collect_vec();
    let cheap = exact.iter().copied().filter(|at| types[*at].is_primitive()).collect_vec();
    for hashed in [cheap, exact].into_iter().dedup().filter(|hashed| !hashed.is_empty()) {
        let keys = LogicalPlanBuilder::from(Arc::clone(&distinct.input))
            .project(hashed.iter().map(|at| Expr::Column(columns[*at].clone())))?;
        let Some(suspects) = repeated_hashes(work, keys.build()?, rows, most_held).await? else {
            continue;
        };
        let converter = RowConverter::new(types.iter().map(|own| SortField::new((*own).clone())).collect())?;
        let test = FirstTime {
            signature: Signature::variadic_any(Volatility::Volatile),
            hashed,
            suspects,
            converter,
            seen: Mutex::default(),
        };
        let filtered =
            Filter::try_new(ScalarUDF::from(test).call(distinct.group_expr.clone()), Arc::clone(&distinct.input))?;
        return Ok(Some(LogicalPlan::Projection(Projection::new_from_schema(
            Arc::new(LogicalPlan::Filter(filtered)),
            Arc::clone(&distinct.schema),
        ))));
    }
    Ok(None)
}

/// `None` if more than `most` rows share their hash with another.
async fn repeated_hashes(work: &Work, keys: LogicalPlan, rows: usize, most: usize) -> Result<Option<HashSet<u64>>> {
    let streams = Prepared::of_optimized(work, optimize(work, keys)?, None).await?.streams()?;
    let count = streams.len();
    let mut tasks: JoinSet<_> = streams.into_iter().map(|batches| binned_hashes(batches, rows / count)).collect();
    let mut all = Vec::new();
    while let Some(task) = tasks.join_next().await {
        let Some(bins) = task?? else { return Ok(None) };
        all.push(bins);
    }
    let all = Arc::new(all);
    let search = |first| {
        let all = Arc::clone(&all);
        tokio::spawn(async move { repeats(&all, (first..BINS).step_by(count)).take(most / 2 + 1).collect_vec() })
    };
    let found = futures::future::try_join_all((0..count).map(search).collect_vec()).await?.concat();
    Ok((found.len() * 2 <= most).then(|| found.into_iter().collect()))
}

/// The hashes in these bins of the streams, except each one's first occurrence.
fn repeats(streams: &[Bins], bins: impl Iterator<Item = usize>) -> impl Iterator<Item = u64> {
    let mut seen = HashSet::default();
    bins.flat_map(move |bin| {
        seen.clear();
        streams.iter().flat_map(|own| &own[bin]).copied().filter(|hash| !seen.insert(*hash)).collect_vec()
    })
}

async fn binned_hashes(mut batches: Batches, expected_rows: usize) -> Result<Option<Bins>> {
    let (mut bins, mut rows) = (vec![Vec::new(); BINS], 0);
    while let Some(batch) = batches.try_next().await? {
        for hash in hashes(batch.columns(), batch.num_rows())? {
            bins[place(hash, 0, BIN_BITS)].push(hash);
        }
        let is_on_trial = rows < TRIAL_ROWS;
        rows += batch.num_rows();
        if is_on_trial && rows >= TRIAL_ROWS {
            if repeats(std::slice::from_ref(&bins), 0..BINS).count() * 20 > rows {
                return Ok(None);
            }
            // With room for a bin's usual excess, since growing would copy it.
            bins.iter_mut().for_each(|bin| bin.reserve_exact(expected_rows / BINS * 9 / 8));
        }
    }
    Ok(Some(bins))
}

/// True for a row unless an equal one came before it.
#[derive(Debug)]
struct FirstTime {
    signature: Signature,
    /// Which of the arguments were hashed.
    hashed: Vec<usize>,
    suspects: HashSet<u64>,
    converter: RowConverter,
    seen: Mutex<HashSet<Box<[u8]>>>,
}

impl ScalarUDFImpl for FirstTime {
    fn name(&self) -> &str {
        "first_time"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let columns: Vec<ArrayRef> = call.args.iter().map(|column| column.to_array(call.number_rows)).try_collect()?;
        let hashes = hashes(&self.hashed.iter().map(|at| Arc::clone(&columns[*at])).collect_vec(), call.number_rows)?;
        let is_suspect = BooleanArray::from(hashes.iter().map(|hash| self.suspects.contains(hash)).collect_vec());
        let suspects = |column: &ArrayRef| -> PlanResult<ArrayRef> {
            let values = filter(column, &is_suspect)?;
            // Adding 0.0 turns -0.0 into it.
            Ok(if values.data_type().is_floating() {
                add_wrapping(&values, &ScalarValue::new_zero(values.data_type())?.to_scalar()?)?
            } else {
                values
            })
        };
        let rows = self.converter.convert_columns(&columns.iter().map(suspects).collect::<PlanResult<Vec<_>>>()?)?;
        let (mut passes, mut seen) = (vec![true; call.number_rows], self.seen.lock());
        is_suspect.values().set_indices().zip(&rows).for_each(|(at, row)| passes[at] = seen.insert(row.data().into()));
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(passes))))
    }
}

impl PartialEq for FirstTime {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for FirstTime {}

impl Hash for FirstTime {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hashed.hash(state);
    }
}
