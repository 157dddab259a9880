//! The binder: a query's syntax tree to a typed DataFusion plan.
//!
//! Names are resolved and types decided here, by Hive's rules. Every column in the plan has a name of
//! its own, so DataFusion never has to tell two apart.

mod call;
mod expression;
mod from;
mod generator;
mod grouping;
mod join;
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
            wildcards: Vec::new(),
            temporary_table: None,
        }
    }

    fn context(&self) -> &'a lakemill_functions::Context {
        &self.work.context
    }
}
