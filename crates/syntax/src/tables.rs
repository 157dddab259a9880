//! The tables that a script names, for those who must know before any of them exists.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use lakemill_types::fold;
use sqlparser::ast::{ObjectName, Query, Visit, Visitor};

use crate::{CreateTable, InsertTarget, Name, Statement, TableBody, parse, split};

/// Each a database and a table, folded.
#[derive(Default)]
pub struct Tables {
    pub read: BTreeSet<(String, String)>,
    pub written: BTreeSet<(String, String)>,
}

#[derive(Default)]
struct Named {
    tables: Vec<Vec<String>>,
    common_tables: BTreeSet<String>,
}

impl Visitor for Named {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.common_tables
            .extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|own| fold(&own.alias.name.value)));
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        self.tables.push(name.0.iter().filter_map(|part| Some(fold(&part.as_ident()?.value))).collect());
        ControlFlow::Continue(())
    }
}

impl Tables {
    /// It begins in `database`. A statement that does not parse is passed over.
    pub fn add_script(&mut self, script: &str, database: &str) {
        let (mut database, mut temporary) = (fold(database), BTreeSet::new());
        for statement in split(script).statements.iter().filter_map(|piece| parse(&piece.text).ok()) {
            let full = |name: &Name| {
                (name.database.as_ref().map_or(database.clone(), |own| fold(&own.value)), fold(&name.name.value))
            };
            let mut named = Named::default();
            let mut read =
                |node: &dyn Fn(&mut Named) -> ControlFlow<()>| node(&mut named).continue_value().unwrap_or_default();
            match &statement {
                Statement::Query(query) => read(&|named| query.visit(named)),
                Statement::Insert(inserts) => {
                    for insert in inserts {
                        read(&|named| insert.query.visit(named));
                        if let InsertTarget::Table { table, .. } | InsertTarget::Online { table, .. } = &insert.target {
                            self.written.insert(full(table));
                        }
                    }
                }
                Statement::CreateTable(own) => {
                    if let CreateTable { body: TableBody::Query { query, .. }, .. } = &**own {
                        read(&|named| query.visit(named));
                    }
                    if own.temporary { &mut temporary } else { &mut self.written }.insert(full(&own.name));
                }
                Statement::CreateView(own) => {
                    read(&|named| own.query.visit(named));
                    if own.temporary { &mut temporary } else { &mut self.written }.insert(full(&own.name));
                }
                Statement::Merge(own) => {
                    read(&|named| own.source.visit(named));
                    self.written.insert(full(&own.table));
                }
                // Whoever expands views then finds what it reads.
                Statement::Refresh(table) => drop((self.read.insert(full(table)), self.written.insert(full(table)))),
                Statement::Update { table, .. }
                | Statement::Delete { table, .. }
                | Statement::Load { table, .. }
                | Statement::Truncate { table, .. }
                | Statement::Repair { table, .. }
                | Statement::Alter { table, .. } => drop(self.written.insert(full(table))),
                Statement::Use(name) => database = fold(&name.value),
                _ => {}
            }
            let found = named.tables.into_iter().filter_map(|parts| match parts.as_slice() {
                [table] if !named.common_tables.contains(table) => Some((database.clone(), table.clone())),
                [database, table] => Some((database.clone(), table.clone())),
                _ => None,
            });
            self.read.extend(found.filter(|table| !temporary.contains(table)));
        }
        self.written.retain(|table| !temporary.contains(table));
    }
}
