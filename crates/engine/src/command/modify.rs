//! UPDATE, DELETE and MERGE.
//!
//! Each first works out a table of changes, once, and stores it. The files that it touches are then
//! rewritten, their rows keeping their positions, and its new rows are appended.

use std::collections::HashSet;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::logical_expr::{Expr, JoinType, lit};
use itertools::Itertools;
use lakemill_functions::{self as functions, Typed};
use lakemill_metastore::{Definition, Kind, Table, TableId};
use lakemill_storage::Partitioning;
use lakemill_syntax::ast::{self, Ident};
use lakemill_syntax::{Merge, MergeAction, MergeWhen, Name};
use lakemill_types::{Column, SqlType};

use super::columns::position_of;
use super::rewrite::{all_files, by_own_columns, managed_table, replace_files};
use super::{Destination, Replacing};
use crate::bind::{Binder, Field, Relation, RowIdentity, Scope};
use crate::error::{At, Result, fail};
use crate::exec::Prepared;
use crate::scan::Contents;
use crate::work::Work;

const DELETE: i32 = 0;
const UPDATE: i32 = 1;
const INSERT: i32 = 2;

/// What happens to the rows that pass `condition` and no earlier one.
struct Rule {
    condition: Expr,
    action: i32,
    /// For each of the table's columns.
    values: Vec<Typed>,
}

/// The table's rows, as a statement that changes them sees them.
struct Target {
    table: Table,
    columns: Vec<Column>,
    rows: Relation,
    identity: RowIdentity,
}

impl Target {
    fn new(work: &Work, name: &Name, alias: Option<&Ident>, statement: &str) -> Result<Self> {
        let table = managed_table(work, name, statement)?;
        Destination::writable(work, &table, statement).at(&name.name)?;
        if !table.definition.links.is_empty() {
            fail!(
                at & name.name,
                "{} links to files, which {statement} cannot change; INSERT OVERWRITE copies their rows",
                table.definition
            );
        }
        let (rows, identity) = Binder::new(work).identified_scan(&table, None)?;
        let rows = if let Some(alias) = alias { rows.named(None, Some(&alias.value)) } else { rows };
        Ok(Self { columns: table.definition.all_columns().cloned().collect(), table, rows, identity })
    }

    /// `values`, but for the assigned columns.
    fn assign<'e>(
        &self,
        work: &Work,
        mut values: Vec<Typed>,
        assignments: impl IntoIterator<Item = (&'e Ident, &'e ast::Expr)>,
        scope: &[Field],
    ) -> Result<Vec<Typed>> {
        let mut assigned = HashSet::new();
        for (name, written) in assignments {
            let position = position_of(&self.columns, name)?;
            if !assigned.insert(position) {
                fail!(at name, "column `{}` is set twice", name.value);
            }
            let value = Binder::new(work).value(written, Scope::of(scope, "SET"))?;
            values[position] = functions::cast(value, &self.columns[position].sql_type, &work.context).at(written)?;
        }
        Ok(values)
    }
}

/// Without assignments, a DELETE.
pub(super) async fn update(
    work: &Work,
    name: &Name,
    alias: Option<&Ident>,
    assignments: Option<&[(Ident, ast::Expr)]>,
    filter: Option<&ast::Expr>,
) -> Result<u64> {
    let target = Target::new(work, name, alias, if assignments.is_some() { "UPDATE" } else { "DELETE" })?;
    let mut rows = target.rows.clone();
    if let Some(filter) = filter {
        let condition = Binder::new(work).condition(filter, Scope::of(&rows.fields, "WHERE"))?;
        rows = rows.filter(work, condition)?;
    }
    let rule = match assignments {
        Some(assignments) => {
            let values = target.assign(
                work,
                rows.values(),
                assignments.iter().map(|(name, value)| (name, value)),
                &rows.fields,
            )?;
            Rule { condition: lit(true), action: UPDATE, values }
        }
        None => {
            Rule { condition: lit(true), action: DELETE, values: vec![functions::literal_null(); target.columns.len()] }
        }
    };
    apply(work, &target, rows, vec![rule]).await
}

pub(super) async fn merge(work: &Work, merge: &Merge) -> Result<u64> {
    let target = Target::new(work, &merge.table, merge.alias.as_ref(), "MERGE")?;
    let mut binder = Binder::new(work);
    let in_source = Field::new(work, "in_source", SqlType::Boolean);
    let source = binder.factor(&merge.source)?.compute(work, [(in_source.clone(), lit(true))])?;
    let (own, theirs) = (target.rows.fields.clone(), source.fields.clone());
    let both = [own.as_slice(), &theirs].concat();
    let has = |when| merge.clauses.iter().any(|clause| clause.when == when);
    let kind = match (has(MergeWhen::NotMatchedBySource), has(MergeWhen::NotMatched)) {
        (true, true) => JoinType::Full,
        (true, false) => JoinType::Left,
        (false, true) => JoinType::Right,
        (false, false) => JoinType::Inner,
    };
    let rows = target.rows.clone().join(source, kind, Some(binder.condition(&merge.on, Scope::of(&both, "ON"))?))?;

    let (in_target, in_source) = (target.identity.file.expr.clone().is_not_null(), in_source.expr().is_not_null());
    let nulls = vec![functions::literal_null(); target.columns.len()];
    let namesakes = || {
        let names = Relation { fields: theirs.clone(), ..Relation::one_row() }.columns();
        target
            .columns
            .iter()
            .map(|column| Ok(theirs[position_of(&names, &Ident::new(&column.name))?].value()))
            .collect::<Result<Vec<_>>>()
    };
    let mut rules = Vec::new();
    for clause in &merge.clauses {
        let (mut condition, scope) = match clause.when {
            MergeWhen::Matched => (in_target.clone().and(in_source.clone()), &both),
            MergeWhen::NotMatched => (!in_target.clone(), &theirs),
            MergeWhen::NotMatchedBySource => (!in_source.clone(), &own),
        };
        if let Some(written) = &clause.condition {
            condition = condition.and(binder.condition(written, Scope::of(scope, "WHEN"))?);
        }
        let (action, values) = match &clause.action {
            MergeAction::Delete => (DELETE, nulls.clone()),
            MergeAction::UpdateAll => (UPDATE, namesakes()?),
            MergeAction::InsertAll => (INSERT, namesakes()?),
            MergeAction::Update(assignments) => (
                UPDATE,
                target.assign(
                    work,
                    target.rows.values(),
                    assignments.iter().map(|(name, value)| (name, value)),
                    scope,
                )?,
            ),
            MergeAction::Insert { columns, values } => {
                let names = if columns.is_empty() {
                    target.columns.iter().map(|column| Ident::new(&column.name)).collect()
                } else {
                    columns.clone()
                };
                if names.len() != values.len() {
                    fail!(at & values[0], "INSERT has {} values for {} columns", values.len(), names.len());
                }
                let defaults =
                    target.columns.iter().map(|column| super::insert::default_of(work, column)).try_collect()?;
                (INSERT, target.assign(work, defaults, names.iter().zip(values), scope)?)
            }
        };
        rules.push(Rule { condition, action, values });
    }
    apply(work, &target, rows, rules).await
}

/// The table's columns, then each row's position, file and action.
fn changes(work: &Work, target: &Target, rows: Relation, rules: &[Rule]) -> Result<Relation> {
    let cx = &work.context;
    // Each condition is tested once, since it may be random.
    let tests = rules
        .iter()
        .zip(0..)
        .map(|(rule, number): (_, i32)| (Typed::new(rule.condition.clone(), SqlType::Boolean), number.into()));
    let chosen = Field::new(work, "rule", SqlType::Int);
    let rows = rows
        .compute(work, [(chosen.clone(), functions::case(None, tests.collect(), None, cx)?.expr)])?
        .filter(work, chosen.expr().is_not_null())?;
    let by_rule = |value: &dyn Fn(&Rule) -> Result<Typed>| -> Result<Typed> {
        let branches = rules
            .iter()
            .zip(0..)
            .map(|(rule, number): (_, i32)| Ok((number.into(), value(rule)?)))
            .collect::<Result<_>>()?;
        Ok(functions::case(Some(chosen.value()), branches, None, cx)?)
    };
    let mut values = Vec::new();
    for (index, column) in target.columns.iter().enumerate() {
        values.push(by_rule(&|rule| Ok(functions::cast(rule.values[index].clone(), &column.sql_type, cx)?))?);
    }
    values.extend([
        target.identity.position.clone(),
        target.identity.file.clone(),
        by_rule(&|rule| Ok(rule.action.into()))?,
    ]);
    rows.project(work, values.into_iter().enumerate().map(|(index, value)| (format!("c{index}"), value)))
}

/// Returns how many rows changed.
async fn apply(work: &Work, target: &Target, rows: Relation, rules: Vec<Rule>) -> Result<u64> {
    let (table, width, changes) = (&target.table, target.columns.len(), changes(work, target, rows, &rules)?);
    work.transaction.catalog().claim(table, None)?;
    work.notes.add_lineage(table, work.lineage(&changes, target.columns.iter().map(|column| &column.name)));
    // The catalog never hears of this table, so the next sweep takes its files.
    let kind =
        Kind::Managed { stored_names: changes.fields.iter().map(|field| field.name.clone()).collect(), query: None };
    let definition =
        Definition { kind, columns: changes.columns(), partition_columns: Vec::new(), ..table.definition.clone() };
    let stored = Table { id: TableId::generate(), definition, ..table.clone() };
    let files = Destination::of(work, &stored)?.write(work, changes, Partitioning::Fixed(String::new())).await?;
    let changes_of = |actions: &[i32]| {
        let changes = Binder::new(work).scan(&stored, Contents::DataFiles(files.clone()))?;
        let wanted = changes.fields[width + 2].expr().in_list(actions.iter().copied().map(lit).collect(), false);
        changes.filter(work, wanted)
    };

    let touched = touched_files(work, changes_of(&[DELETE, UPDATE])?, width).await?;
    let old = all_files(work, table)?.into_iter().filter(|file| touched.contains(&file.path)).collect_vec();
    if !old.is_empty() {
        let ((rows, identity), changed) =
            (Binder::new(work).identified_scan(table, Some(old.clone()))?, changes_of(&[DELETE, UPDATE])?);
        let values = rows.values().into_iter().chain([identity.position]).map(|value| ("value", value));
        let rows = rows.project(work, values)?;
        let is_changed = rows.fields[width].expr().eq(changed.fields[width].expr());
        let mut updated = changes_of(&[UPDATE])?;
        updated.fields.truncate(width + 1);
        replace_files(
            work,
            table,
            old,
            Relation::union(work, vec![rows.join(changed, JoinType::LeftAnti, Some(is_changed))?, updated])?,
        )
        .await?;
    }
    if rules.iter().any(|rule| rule.action == INSERT) {
        let destination = Destination::of(work, table)?;
        let new = destination.write(work, changes_of(&[INSERT])?, by_own_columns(table)).await?;
        destination.stage(work, new, Replacing::Nothing).await?;
    }
    Ok(files.iter().map(|file| file.rows).sum())
}

async fn touched_files(work: &Work, changes: Relation, width: usize) -> Result<HashSet<String>> {
    let (position, file) = (changes.fields[width].value(), changes.fields[width + 1].value());
    let count = |distinct| functions::aggregate("count", vec![position.clone()], distinct, &work.context);
    let counts = changes.aggregate(work, vec![file], vec![count(false)?, count(true)?])?;
    let mut files = HashSet::new();
    for batch in Prepared::new(work, counts.plan).await?.collect().await? {
        if batch.column(1).as_primitive::<Int64Type>() != batch.column(2).as_primitive::<Int64Type>() {
            fail!("MERGE would change one row of the table twice: several rows of the source match it");
        }
        files.extend(batch.column(0).as_string_view().iter().flatten().map(str::to_owned));
    }
    Ok(files)
}
