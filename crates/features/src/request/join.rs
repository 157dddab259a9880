//! Joins that look up each left row's matches.

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::Request;
use super::compile::{Branches, Compiler, Role};
use super::lookup::{Lookup, Probe, Stretch};
use super::step::{Action, Step};
use crate::condition::{Condition, underlying};
use crate::{JoinEvaluator, Ranking, batch, schema_of};

pub(super) struct Sides<'a> {
    pub left: &'a LogicalPlan,
    pub right: &'a LogicalPlan,
    pub condition: &'a Expr,
    /// A LEFT JOIN has none.
    pub ranking: Option<&'a Ranking>,
    pub right_is_table: bool,
}

pub(super) struct JoinStep {
    pub left: Step,
    right: Step,
    evaluator: JoinEvaluator,
    /// Whether the newest row that the keys and times allow is sure to be the match.
    takes_newest: bool,
    /// Whether the right side then gives that row and no other.
    gets_only_match: bool,
}

impl Compiler<'_> {
    pub fn join(&mut self, sides: &Sides, wanted: &[Column], role: Role) -> Result<Step> {
        let Sides { left, right, condition, ranking, right_is_table } = *sides;
        let of_left = |probe: &Probe| {
            let probe = probe.through(|column| Some(column.clone()).filter(|column| left.schema().has_column(column)));
            if ranking.is_some() { probe } else { probe.filtered() }
        };
        if ranking.is_some() && wanted.iter().all(|column| left.schema().has_column(column)) {
            return role.below(of_left, |role| self.step(left, wanted, role, Branches::All));
        }
        let time = ranking.and_then(|ranking| ranking.time.clone());
        let parts = Condition::new(condition, left.schema(), right.schema(), time.as_ref());
        let keys = parts
            .keys
            .iter()
            .enumerate()
            .filter_map(|(slot, key)| Some((slot, underlying(&key.right, right.schema())?.clone())))
            .collect_vec();
        let takes_newest = ranking.is_some() && parts.rest.is_none();
        let probe =
            Probe { is_whole: keys.len() == parts.keys.len(), keys, time, is_unfiltered: true, ..Probe::default() };
        let read = wanted
            .iter()
            .chain(condition.column_refs().into_iter().sorted())
            .chain(ranking.into_iter().flat_map(Ranking::columns))
            .unique();
        let (own, mut theirs): (Vec<_>, Vec<_>) = read.cloned().partition(|column| left.schema().has_column(column));
        let (left_schema, right_schema) = (schema_of(left.schema(), &own)?, schema_of(right.schema(), &theirs)?);
        let right_role = if right_is_table { Role::Stored(&probe) } else { self.side_role(right, role, &probe) };
        let evaluator = JoinEvaluator::of(&parts, ranking, &left_schema, &right_schema)?;
        let left = role.below(of_left, |role| self.step(left, &own, role, Branches::All))?;
        let (left_needs, mut found) = (self.needs.len(), self.step(right, &theirs, right_role, Branches::All)?);
        let gets_only_match = takes_newest && found.is_one_index();
        if gets_only_match {
            // Then nothing is tested, so the condition's columns need not be read.
            theirs.retain(|column| wanted.contains(column));
            self.needs.truncate(left_needs);
            found = self.step(right, &theirs, right_role, Branches::All)?;
        }
        let both = left_schema.join(&schema_of(right.schema(), &theirs)?)?;
        let step = JoinStep { left, right: found, evaluator, takes_newest, gets_only_match };
        Step::new(Action::Join(Box::new(step)), &both).narrowed(&both, wanted)
    }
}

impl JoinStep {
    pub fn is_quick(&self) -> bool {
        self.left.is_quick() && (self.gets_only_match || self.right.is_quick())
    }

    pub fn matches(&self, request: &Request, row: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let keys = self.evaluator.left_keys(row)?;
        let stretch =
            Stretch { times: self.evaluator.times(row, &keys)?.remove(0), newest: self.takes_newest.then_some(1) };
        let found = (!stretch.times.is_empty())
            .then(|| self.right.rows(request, &Lookup::Keys(&keys, &[stretch])))
            .transpose()?;
        match found.filter(|found| found.num_rows() > 0) {
            None => {
                let nulls = self.right.schema.fields().iter().map(|field| new_null_array(field.data_type(), 1));
                batch(schema, row.columns().iter().cloned().chain(nulls).collect(), 1)
            }
            Some(only) if self.gets_only_match => batch(schema, [row.columns(), only.columns()].concat(), 1),
            Some(found) => self
                .evaluator
                .join(row, &self.evaluator.sort(found)?)
                .and_then(|(columns, rows)| batch(schema, columns, rows)),
        }
    }
}
