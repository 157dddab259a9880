//! `PARTITION (…)` clauses.

use datafusion::common::{Column as PlanColumn, ScalarValue};
use lakemill_functions::{self as functions, Typed};
use lakemill_metastore::{DEFAULT_PARTITION, Partition, Table};
use lakemill_storage::partition_names;
use lakemill_syntax::PartitionSpec;
use lakemill_syntax::ast::{self, BinaryOperator, Ident};
use lakemill_types::{Column, SqlType, did_you_mean, same_name};

use crate::bind::{Binder, Scope};
use crate::error::{At, Result, fail};
use crate::scan::matching_partitions;
use crate::work::Work;

fn key_position(table: &Table, name: &Ident) -> Result<usize> {
    let (definition, keys) = (&table.definition, &table.definition.partition_columns);
    match keys.iter().position(|key| same_name(&key.name, &name.value)) {
        Some(position) => Ok(position),
        None if keys.is_empty() => fail!(at name, "{definition} is not partitioned"),
        None => {
            fail!(at name, "{definition} is not partitioned by `{}`{}", name.value, did_you_mean(&name.value, keys.iter().map(|key| &key.name)))
        }
    }
}

/// A constant of the key's type.
fn key_value(work: &Work, key: &Column, written: &ast::Expr) -> Result<Typed> {
    let mut binder = Binder::new(work);
    let text = binder.constant_text(written, "PARTITION")?.filter(|text| !text.is_empty() && text != DEFAULT_PARTITION);
    let value =
        if text.is_some() { binder.value(written, Scope::of(&[], "PARTITION"))? } else { functions::literal_null() };
    let value = functions::constant(&functions::cast(value, &key.sql_type, &work.context).at(written)?)?
        .unwrap_or(ScalarValue::Null);
    if let Some(text) = text.filter(|_| value.is_null()) {
        fail!(at written, "'{text}' is not a value of `{}`, which is of type {}", key.name, key.sql_type);
    }
    Ok(Typed::new(datafusion::logical_expr::lit(value), key.sql_type.clone()))
}

/// For each of the table's partition columns, its value if the clause gives one.
pub(super) fn values(work: &Work, table: &Table, spec: &PartitionSpec) -> Result<Vec<Option<Typed>>> {
    let keys = &table.definition.partition_columns;
    let (mut values, mut named) = (vec![None; keys.len()], vec![false; keys.len()]);
    for (name, value) in spec {
        let position = key_position(table, name)?;
        if std::mem::replace(&mut named[position], true) {
            fail!(at name, "PARTITION names `{}` twice", name.value);
        }
        values[position] = value.as_ref().map(|value| key_value(work, &keys[position], value)).transpose()?;
    }
    Ok(values)
}

/// `None` unless every column has a value.
pub(super) fn name_of(table: &Table, values: &[Option<Typed>]) -> Result<Option<String>> {
    let constants = values.iter().map(|value| value.as_ref()?.expr.as_literal());
    let Some(constants) = constants.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let arrays = constants.into_iter().map(ScalarValue::to_array).collect::<Result<Vec<_>, _>>()?;
    Ok(Some(partition_names(&table.definition.partition_columns, &arrays)?(0)))
}

/// The name of the one partition that the clause must stand for; `""` for a table that has none.
pub(super) fn whole_name(work: &Work, table: &Table, spec: &PartitionSpec) -> Result<String> {
    let Some(name) = name_of(table, &values(work, table, spec)?)? else {
        let wanted: Vec<_> = table.definition.partition_columns.iter().map(|key| format!("{}=…", key.name)).collect();
        fail!("{} needs PARTITION ({})", table.definition, wanted.join(", "));
    };
    Ok(name)
}

/// The partitions that pass all of the tests.
pub(super) fn passing(
    work: &Work,
    table: &Table,
    tests: &[(Ident, BinaryOperator, ast::Expr)],
) -> Result<Vec<Partition>> {
    let (keys, mut filters) = (&table.definition.partition_columns, Vec::new());
    for (name, operator, written) in tests {
        let key = &keys[key_position(table, name)?];
        let column = Typed::new(PlanColumn::new_unqualified(&key.name).into(), SqlType::clone(&key.sql_type));
        let operator = if *operator == BinaryOperator::Eq { &BinaryOperator::Spaceship } else { operator };
        filters.push(functions::binary(operator, column, key_value(work, key, written)?, &work.context)?.expr);
    }
    matching_partitions(super::store::all_partitions(work, table)?, keys, &filters)
}

/// The partitions that have the clause's values; with no clause, all.
pub(super) fn matching(work: &Work, table: &Table, spec: &PartitionSpec) -> Result<Vec<Partition>> {
    values(work, table, spec)?;
    let tests = spec.iter().filter_map(|(name, value)| Some((name.clone(), BinaryOperator::Eq, value.clone()?)));
    passing(work, table, &tests.collect::<Vec<_>>())
}

pub(super) fn existing(work: &Work, table: &Table, spec: &PartitionSpec) -> Result<Partition> {
    let name = whole_name(work, table, spec)?;
    let Some(partition) = work.transaction.catalog().partition(table, &name)? else {
        fail!("{} has no partition {name}", table.definition)
    };
    Ok(partition)
}
