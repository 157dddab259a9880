//! Redoing the part of a result that comes from the partitions that changed.

use std::collections::{HashMap, HashSet};

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, lit};
use itertools::Itertools;
use lakemill_metastore::DEFAULT_PARTITION;

use super::delta::has_plain_keys;
use super::inputs::{Changes, scan_key, scans};
use super::plans::{source_of, unrepeatable};
use crate::error::Result;

/// The rows of a result that have one of some values in a column. No other row can have changed.
pub(super) struct Affected {
    pub column: usize,
    pub values: HashSet<ScalarValue>,
}

impl Affected {
    /// Never NULL.
    pub fn test(&self, value: Expr) -> Expr {
        let (nulls, others): (Vec<_>, Vec<_>) = self.values.iter().cloned().partition(ScalarValue::is_null);
        let is_listed = match others.is_empty() {
            true => lit(false),
            false => value.clone().in_list(others.into_iter().map(lit).collect(), false),
        };
        if nulls.is_empty() { value.clone().is_not_null().and(is_listed) } else { value.is_null().or(is_listed) }
    }
}

/// By whichever of `columns` leaves the least to redo, if that is well short of everything.
pub(super) fn affected(
    plan: &LogicalPlan,
    changes: &Changes,
    columns: impl Iterator<Item = usize>,
) -> Result<Option<Affected>> {
    let changed = scans(plan)?.into_iter().filter(|(scan, _)| changes.contains_key(&scan_key(scan))).collect_vec();
    let (mut least, mut best) =
        (changed.iter().map(|(_, source)| source.pinned_files().rows()).sum::<u64>() * 3 / 4, None);
    for column in columns.filter(|column| !plan.schema().field(*column).data_type().is_floating()) {
        let keys = confined(plan, column)?;
        if !changes.keys().all(|scan| keys.contains_key(scan)) {
            continue;
        }
        let mut values = HashSet::new();
        for (scan, source) in &changed {
            let partitions = source.keys_of(changes[&scan_key(scan)].partitions.iter().cloned())?;
            values.extend(partitions.iter().map(|partition| partition.values[keys[&scan_key(scan)]].clone()));
        }
        // These share a partition with NULL.
        if values.contains(&ScalarValue::Utf8View(None)) {
            values.extend(["", DEFAULT_PARTITION].map(|text| ScalarValue::Utf8View(Some(text.to_owned()))));
        }
        let redone = changed.iter().map(|(scan, source)| {
            source
                .pinned_files()
                .filtered(|_, partition| values.contains(&partition.values[keys[&scan_key(scan)]]))
                .rows()
        });
        if let rows = redone.sum::<u64>()
            && rows <= least
        {
            (least, best) = (rows, Some(Affected { column, values }));
        }
    }
    Ok(best)
}

/// The scans, each with a partition column, whose rows bear only on the results that have their value in `column`.
fn confined(plan: &LogicalPlan, column: usize) -> Result<HashMap<String, usize>> {
    let through = |input: &LogicalPlan, value: &Expr| match value.clone().unalias() {
        Expr::Column(own) if let Some(at) = input.schema().maybe_index_of_column(&own) => confined(input, at),
        _ => Ok(HashMap::new()),
    };
    let own = Expr::from(plan.schema().qualified_field(column));
    if plan.expressions().iter().any(crate::bind::holds_subquery) {
        return Ok(HashMap::new());
    }
    match plan {
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            let key = source_of(scan).and_then(|source| source.partition_column(plan.schema().field(column).name()));
            Ok(key.map(|key| (scan_key(scan), key)).into_iter().collect())
        }
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => confined(plan.inputs()[0], column),
        LogicalPlan::Projection(projection) => through(&projection.input, &projection.expr[column]),
        LogicalPlan::Unnest(unnest) => through(&unnest.input, &own),
        LogicalPlan::Aggregate(groups) if has_plain_keys(groups) && column < groups.group_expr.len() => {
            // Whatever the aggregates are, each group is computed whole, once.
            through(&groups.input, &groups.group_expr[column])
        }
        LogicalPlan::Window(window) => {
            let is_divided = |call: &Expr| matches!(call.clone().unalias_nested().data, Expr::WindowFunction(call) if call.params.partition_by.contains(&own));
            if window.window_expr.iter().all(is_divided) { through(&window.input, &own) } else { Ok(HashMap::new()) }
        }
        LogicalPlan::Union(union) => {
            together(union.inputs.iter().map(|branch| Ok((&**branch, confined(branch, column)?))))
        }
        LogicalPlan::Join(join) if !join.null_aware => {
            use JoinType::{Inner, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
            let is_left = own.try_as_col().is_some_and(|own| join.left.schema().has_column(own));
            let (near, far) = match join.join_type {
                Inner | Left | LeftSemi | LeftAnti if is_left => (&*join.left, &*join.right),
                Inner | Right | RightSemi | RightAnti if !is_left => (&*join.right, &*join.left),
                _ => return Ok(HashMap::new()),
            };
            let pairs = join.on.iter().flat_map(|(left, right)| [(left, right), (right, left)]);
            let twin = pairs.into_iter().find(|(one, _)| **one == own).map(|(_, other)| through(far, other));
            together([Ok((near, through(near, &own)?)), Ok((far, twin.transpose()?.unwrap_or_default()))].into_iter())
        }
        _ => Ok(HashMap::new()),
    }
}

/// A scan that several inputs share must be confined in the same way in all of them.
fn together<'a>(
    inputs: impl Iterator<Item = Result<(&'a LogicalPlan, HashMap<String, usize>)>>,
) -> Result<HashMap<String, usize>> {
    let mut all = HashMap::<_, Option<usize>>::new();
    for input in inputs {
        let (plan, keys) = input?;
        if keys.is_empty() && unrepeatable(plan)?.is_some() {
            return Ok(HashMap::new());
        }
        for scan in scans(plan)?.iter().map(|(scan, _)| scan_key(scan)) {
            let key = keys.get(&scan).copied();
            all.entry(scan).and_modify(|known| *known = known.filter(|_| *known == key)).or_insert(key);
        }
    }
    Ok(all.into_iter().filter_map(|(scan, key)| Some((scan, key?))).collect())
}
