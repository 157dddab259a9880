//! The items of a FROM clause.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::JoinType;
use lakemill_functions as functions;
use lakemill_syntax::Name;
use lakemill_syntax::ast::{self, TableFactor, TableVersion};
use lakemill_types::{SqlType, same_name};

use super::call::name_parts;
use super::{Binder, Relation, Scope};
use crate::error::{At, Result, fail, refuse};
use crate::scan::RangeSource;

impl Binder<'_> {
    /// As in Hive, a comma binds no more loosely than JOIN.
    pub(super) fn from(&mut self, items: &[ast::TableWithJoins]) -> Result<Relation> {
        let mut all: Option<Relation> = None;
        for item in items {
            let mut joined = match (all, &item.relation) {
                (None, first) => self.factor(first)?,
                (Some(left), view @ TableFactor::Function { lateral: true, .. }) => {
                    self.lateral_view(left, view, false)?
                }
                (Some(left), right) => left.join(self.factor(right)?, JoinType::Inner, None)?,
            };
            for join in &item.joins {
                joined = self.join(joined, join).at(&join.relation)?;
            }
            all = Some(joined);
        }
        Ok(all.unwrap_or_else(Relation::one_row))
    }

    pub fn factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        self.unplaced_factor(factor).at(factor)
    }

    fn unplaced_factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse([
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION after a table in FROM"),
                    (json_path.is_some(), "a JSON path after a table"),
                    (args.is_some() && (version.is_some() || sample.is_some()), "a version or sample of a function"),
                ])?;
                let (rows, buckets) = match args {
                    Some(call) if name.to_string().eq_ignore_ascii_case("range") => (self.range(&call.args)?, None),
                    Some(call) if name.to_string().eq_ignore_ascii_case("read_file") => {
                        (self.loose_file(&call.args)?, None)
                    }
                    Some(_) => return self.lateral_view(Relation::one_row(), factor, false),
                    None => self.named_relation(name, version.as_ref())?,
                };
                self.sample(rows.aliased(alias.as_ref())?, sample.as_ref(), buckets)
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse([(*lateral, "a LATERAL subquery")])?;
                let rows = self.inner_query(subquery)?.named(None, None).aliased(alias.as_ref())?;
                self.sample(rows, sample.as_ref(), None)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.from(std::slice::from_ref(table_with_joins))?.aliased(alias.as_ref())
            }
            TableFactor::Function { .. } => self.lateral_view(Relation::one_row(), factor, false),
            TableFactor::Pivot { .. } => fail!("PIVOT is not supported"),
            TableFactor::Unpivot { .. } => fail!("UNPIVOT is not supported"),
            other => fail!("this kind of table is not supported: {other}"),
        }
    }

    /// The rows, and the columns that they are bucketed by.
    fn named_relation(
        &mut self,
        name: &ast::ObjectName,
        version: Option<&TableVersion>,
    ) -> Result<(Relation, Option<Vec<String>>)> {
        let name = match name_parts(name)?[..] {
            [table] => Name { database: None, name: table.clone() },
            [database, table] => Name { database: Some(database.clone()), name: table.clone() },
            [connection, schema, table] if version.is_none() => {
                return Ok((self.remote(connection, schema, table)?, None));
            }
            _ => fail!(
                "`{name}` is not a table's name: write `table`, `database.table`, or without a version `connection.schema.table`"
            ),
        };
        let cte = self.ctes.iter().rposition(|cte| same_name(&cte.alias.name.value, &name.name.value));
        if let (Some(index), None) = (cte, &name.database) {
            refuse([(version.is_some(), "a version of a WITH query")])?;
            // A WITH query sees only those before it.
            let later = self.ctes.split_off(index);
            let rows = self.inner_query(&later[0].query).and_then(|rows| rows.aliased(Some(&later[0].alias)));
            self.ctes.extend(later);
            return Ok((rows?, None));
        }
        let mut table = self.work.table_in(&name, &self.database)?;
        if let Some(version) = version {
            table = self.table_version(&table, version)?;
        }
        Ok((self.table(&table)?, table.definition.buckets.map(|buckets| buckets.columns)))
    }

    /// Spark's `range(end)` or `range(start, end[, step])`, with one column, `id`.
    fn range(&mut self, args: &[ast::FunctionArg]) -> Result<Relation> {
        let mut bounds = Vec::new();
        for value in self.arguments(args, Scope::of(&[], "range()"))? {
            match functions::constant(&functions::cast(value, &SqlType::BigInt, self.context())?)? {
                Some(ScalarValue::Int64(Some(bound))) => bounds.push(bound),
                _ => fail!("range() needs constant integers"),
            }
        }
        self.provided("range", Arc::new(RangeSource::new(&bounds)?), [(&RangeSource::column(), 0)].into_iter())
    }
}
