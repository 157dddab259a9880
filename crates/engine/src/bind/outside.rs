//! Rows that are not in the warehouse: other databases' tables, and loose files.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::datasource::{TableProvider, provider_as_source};
use datafusion::logical_expr::LogicalPlanBuilder;
use lakemill_functions as functions;
use lakemill_syntax::ast::{FunctionArg, Ident};
use lakemill_types::Column;

use super::{Binder, Field, Relation, Scope};
use crate::connections::remote_table;
use crate::error::{At, Result, fail};
use crate::scan::{LooseFile, RemoteSource};

impl Binder<'_> {
    pub(super) fn remote(&self, connection: &Ident, schema: &Ident, name: &Ident) -> Result<Relation> {
        if self.answers_requests {
            fail!("a deployment cannot read another database");
        }
        let full_name = format!("{}.{}.{}", connection.value, schema.value, name.value);
        let connection = self.work.engine.connection(&connection.value).at(connection)?;
        let table = remote_table(&connection, &schema.value, &name.value).at(name)?;
        let columns: Vec<_> = table.columns.iter().map(|own| own.column.clone()).collect();
        let rows = self.provided(
            &name.value,
            Arc::new(RemoteSource { connection, table, zone: self.context().zone }),
            columns.iter().zip(0..),
        )?;
        self.work.note_read(full_name, &rows);
        Ok(rows.named(Some(&schema.value), Some(&name.value)))
    }

    pub(super) fn loose_file(&mut self, args: &[FunctionArg]) -> Result<Relation> {
        let mut texts = Vec::new();
        for value in self.arguments(args, Scope::of(&[], "read_file()"))? {
            texts.push(functions::constant(&value)?.and_then(|own| own.try_as_str().flatten().map(str::to_owned)));
        }
        let texts = texts.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
        let Some((path, options)) = texts.split_first() else {
            fail!("write read_file('path', '--option=value', …), with constant texts")
        };
        let file = LooseFile::new(self.work, path, options)?;
        self.provided("read_file", Arc::new(file.clone()), file.columns.iter().zip(0..))
    }

    /// Each of the columns that are shown comes with its place in the source's schema.
    pub(super) fn provided<'c>(
        &self,
        label: &str,
        source: Arc<dyn TableProvider>,
        shown: impl Iterator<Item = (&'c Column, usize)>,
    ) -> Result<Relation> {
        let plan =
            LogicalPlanBuilder::scan(TableReference::bare(self.work.unique(label)), provider_as_source(source), None)?
                .build()?;
        let columns = plan.schema().columns();
        let field = |(own, at): (&Column, usize)| Field {
            column: columns[at].clone(),
            ..Field::new(self.work, &own.name, own.sql_type.clone())
        };
        Ok(Relation { fields: shown.map(field).collect(), plan })
    }
}
