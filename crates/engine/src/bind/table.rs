//! Tables and views of the catalog, as relations.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::datasource::TableProvider;
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use lakemill_files::Location;
use lakemill_functions::{self as functions, Typed};
use lakemill_metastore::{DataFile, Definition, Kind, SavedQuery, Table};
use lakemill_syntax::ast::TableVersion;
use lakemill_types::SqlType;

use super::{Binder, Relation, Scope};
use crate::error::{Result, fail};
use crate::scan::{Contents, FILE_COLUMN, OnlineSource, POSITION_BASE_COLUMN, TableSource, format_of_options};

const MAX_VIEW_DEPTH: usize = 64;

/// Tells the rows of a managed table apart.
pub(crate) struct RowIdentity {
    /// The row's place in insertion order.
    pub position: Typed,
    /// The path of the file that holds it.
    pub file: Typed,
}

impl Binder<'_> {
    pub fn table(&mut self, table: &Table) -> Result<Relation> {
        let rows = self.table_or_view(table)?;
        match self.view_depth {
            0 if table.temporary => self.work.note_temporary_read(table, &rows),
            0 => self.work.note_read(table.definition.to_string(), &rows),
            _ => {}
        }
        Ok(rows)
    }

    fn table_or_view(&mut self, table: &Table) -> Result<Relation> {
        let definition = &table.definition;
        if table.temporary {
            self.temporary_table = Some(definition.to_string());
        }
        self.tables.push(table.clone());
        let Kind::View(query) = &definition.kind else {
            return if self.reads_online_rows { self.online_scan(table) } else { self.offline_rows(table) };
        };
        let mut rows = self.saved_query(query).map_err(|error| error.inside(format!("view {definition}")))?;
        if rows.fields.len() != definition.columns.len() {
            fail!(
                "view {definition} has {} columns, but its query now gives {}",
                definition.columns.len(),
                rows.fields.len()
            );
        }
        for (field, column) in rows.fields.iter_mut().zip(&definition.columns) {
            field.name.clone_from(&column.name);
        }
        Ok(rows.named(Some(&definition.database), Some(&definition.name)))
    }

    pub fn saved_query(&mut self, saved: &SavedQuery) -> Result<Relation> {
        if self.view_depth == MAX_VIEW_DEPTH {
            fail!("views are nested more than {MAX_VIEW_DEPTH} deep, or one is defined by itself");
        }
        let mut inner = Binder {
            database: saved.database.clone(),
            frozen_wildcards: Some(saved.wildcards.clone().into_iter()),
            view_depth: self.view_depth + 1,
            queries: self.queries,
            reads_online_rows: self.reads_online_rows,
            answers_requests: self.answers_requests,
            ..Binder::new(self.work)
        };
        let rows = inner.inner_query(&*lakemill_syntax::parse_query(&saved.sql)?);
        self.queries = inner.queries;
        self.tables.extend(inner.tables);
        rows
    }

    fn offline_rows(&self, table: &Table) -> Result<Relation> {
        let (own, definition) = (self.scan(table, Contents::Current)?, &table.definition);
        if definition.links.is_empty() {
            return Ok(own);
        }
        let linked = definition
            .links
            .iter()
            .map(|link| self.files(table, Location::parse(&link.location)?, format_of_options(&link.options)?));
        let all = Relation::union(self.work, std::iter::once(Ok(own)).chain(linked).try_collect()?)?;
        Ok(all.named(Some(&definition.database), Some(&definition.name)))
    }

    /// The files that match a pattern, read as rows of all of the table's columns.
    pub fn files(&self, table: &Table, pattern: Location, format: lakemill_formats::Format) -> Result<Relation> {
        let (kind, columns) = (
            Kind::Folder { location: pattern.to_string(), external: true },
            table.definition.all_columns().cloned().collect(),
        );
        let definition = Definition { kind, columns, partition_columns: Vec::new(), ..table.definition.clone() };
        self.scan(&Table { definition, ..table.clone() }, Contents::Matching(pattern, format))
    }

    pub fn online_scan(&self, table: &Table) -> Result<Relation> {
        if table.historical {
            fail!("online rows have no versions");
        }
        if self.work.online_writes.lock().iter().any(|write| write.table.id == table.id) && !self.answers_requests {
            fail!(
                "the online rows of {} cannot be read until this task or transaction has committed its changes to them",
                table.definition
            );
        }
        self.source(table, Arc::new(OnlineSource::new(&self.work.engine, table, self.context().now / 1000)), 0..)
    }

    pub fn scan(&self, table: &Table, contents: Contents) -> Result<Relation> {
        self.pinned_scan(table, TableSource::new(self.work, table, contents))
    }

    pub fn pinned_scan(&self, table: &Table, source: TableSource) -> Result<Relation> {
        self.source(table, Arc::new(source.clone()), source.shown_columns())
    }

    fn source(
        &self,
        table: &Table,
        source: Arc<dyn TableProvider>,
        shown: impl Iterator<Item = usize>,
    ) -> Result<Relation> {
        let definition = &table.definition;
        let rows = self.provided(&definition.to_string(), source, definition.all_columns().zip(shown))?;
        Ok(rows.named(Some(&definition.database), Some(&definition.name)))
    }

    /// Reads a managed table, or only `files` of it, for rewriting.
    pub fn identified_scan(&self, table: &Table, files: Option<Vec<DataFile>>) -> Result<(Relation, RowIdentity)> {
        let rows = self.scan(table, files.map_or(Contents::Current, Contents::DataFiles))?;
        let column = |name| rows.plan.schema().qualified_field_with_unqualified_name(name).map(Expr::from);
        let position = column(POSITION_BASE_COLUMN)? + column(lakemill_storage::POSITION_COLUMN)?;
        let file = Typed::new(column(FILE_COLUMN)?, SqlType::String);
        Ok((rows, RowIdentity { position: Typed::new(position, SqlType::BigInt), file }))
    }

    pub(super) fn table_version(&mut self, table: &Table, wanted: &TableVersion) -> Result<Table> {
        let definition = &table.definition;
        if !definition.is_managed() {
            fail!("{} {definition} keeps no versions; only managed tables do", definition.noun());
        }
        let history = self.work.transaction.catalog().history(table)?;
        let version = match wanted {
            TableVersion::VersionAsOf(number) => Some(self.count(number, "VERSION AS OF")? as i64),
            TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time) => {
                let value = self.value(time, Scope::of(&[], "TIMESTAMP AS OF"))?;
                let value = functions::constant(&functions::cast(value, &SqlType::Timestamp, self.context())?)?;
                let Some(ScalarValue::TimestampMicrosecond(Some(instant), _)) = value else {
                    fail!(at time, "TIMESTAMP AS OF needs a constant timestamp");
                };
                history.iter().rfind(|entry| entry.committed_at * 1000 <= instant).map(|entry| entry.version)
            }
            other => fail!("`{other}` is not supported"),
        };
        let version = version.filter(|version| history.iter().any(|entry| entry.version == *version));
        let found = version.map(|version| self.work.transaction.catalog().table_at(table, version)).transpose()?;
        match (found.flatten(), history.iter().map(|entry| entry.version).minmax().into_option()) {
            (Some(table), _) => Ok(table),
            (None, Some((first, last))) => {
                fail!("{definition} has no such version; it keeps versions {first} to {last}")
            }
            (None, None) => fail!("{definition} has no committed version yet"),
        }
    }
}
