//! The binder: a query's syntax tree to a typed DataFusion plan.
//!
//! Names are resolved and types decided here, by Hive's rules. Every column in the plan has a name of
//! its own, so DataFusion never has to tell two apart.

mod call;
mod expression;
mod feature_window;
mod from;
mod generator;
mod grouping;
mod join;
mod last_join;
mod outside;
mod query;
mod relation;
mod sample;
mod scope;
mod select;
mod select_list;
mod set_operation;
mod subquery;
mod table;
mod window;

use lakemill_syntax::ast::Cte;

pub(crate) use relation::{Field, Relation};
pub(crate) use scope::Scope;
pub(crate) use subquery::holds_subquery;
pub(crate) use table::RowIdentity;

use crate::work::Work;

pub(crate) struct Binder<'a> {
    work: &'a Work,
    /// Where unqualified tables are looked for; a view's own while it is expanded.
    database: String,
    ctes: Vec<Cte>,
    /// The columns of the enclosing queries, outermost first.
    outer: Vec<Vec<Field>>,
    /// What each `*` must stand for while a view is expanded.
    frozen_wildcards: Option<std::vec::IntoIter<Vec<String>>>,
    view_depth: usize,
    queries: usize,
    marks: Vec<feature_window::Mark>,
    /// Columns of FROM that are too narrow for the values of a window's UNION, each with a type that is not.
    widenings: Vec<(datafusion::common::Column, lakemill_types::SqlType)>,
    pub reads_online_rows: bool,
    pub answers_requests: bool,
    /// The tables and views that have been read.
    pub tables: Vec<lakemill_metastore::Table>,
    /// What each `*` stood for.
    pub wildcards: Vec<Vec<String>>,
    pub temporary_table: Option<String>,
}

impl<'a> Binder<'a> {
    pub fn new(work: &'a Work) -> Self {
        Self {
            work,
            database: work.context.database.clone(),
            ctes: Vec::new(),
            outer: Vec::new(),
            frozen_wildcards: None,
            view_depth: 0,
            queries: 0,
            marks: Vec::new(),
            widenings: Vec::new(),
            reads_online_rows: false,
            answers_requests: false,
            tables: Vec::new(),
            wildcards: Vec::new(),
            temporary_table: None,
        }
    }

    /// For a statement that reads the rows that `@@execute_mode` selects.
    pub fn in_mode(work: &'a Work) -> crate::Result<Self> {
        Ok(Self { reads_online_rows: work.is_online()?, ..Self::new(work) })
    }

    fn context(&self) -> &'a lakemill_functions::Context {
        &self.work.context
    }
}
