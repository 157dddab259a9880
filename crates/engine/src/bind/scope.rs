//! What the names in an expression can refer to.

use std::sync::Arc;

use datafusion::logical_expr::Expr;
use itertools::Itertools;
use lakemill_functions::{self as functions, Typed};
use lakemill_syntax::ast::{Ident, NamedWindowDefinition};
use lakemill_types::{did_you_mean, fold, same_name};

use super::grouping::Grouping;
use super::{Binder, Field};
use crate::error::{At, Result, fail};

#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(super) fields: &'a [Field],
    /// For messages: "… is not allowed in {clause}".
    pub(super) clause: &'static str,
    /// The select list's names.
    pub(super) aliases: &'a [(String, Typed)],
    pub(super) aliases_first: bool,
    /// Present where aggregates are allowed.
    pub(super) grouping: Option<&'a Grouping>,
    /// The named windows, where window functions are allowed.
    pub(super) windows: Option<&'a [NamedWindowDefinition]>,
    pub(super) implied: Option<Implied<'a>>,
}

/// The window of a call around this one, for calls that have no OVER of their own.
#[derive(Clone, Copy)]
pub(super) struct Implied<'a> {
    pub window: &'a lakemill_syntax::ast::WindowType,
    /// Whether that call is an aggregate, so that this one has the current row's value throughout its frame.
    pub is_fixed: bool,
    /// If not, an aggregate here is one of the GROUP BY.
    pub takes_aggregates: bool,
}

impl<'a> Scope<'a> {
    /// One row at a time: no aggregates or windows.
    pub fn of(fields: &'a [Field], clause: &'static str) -> Self {
        Self { fields, clause, aliases: &[], aliases_first: false, grouping: None, windows: None, implied: None }
    }

    fn alias(&self, name: &Ident) -> Result<Option<Typed>> {
        let mut matches =
            self.aliases.iter().filter(|(alias, _)| same_name(alias, &name.value)).map(|(_, value)| value);
        let first = matches.next();
        if matches.any(|other| Some(other) != first) {
            fail!(at name, "`{}` is ambiguous: the select list has several columns of that name", name.value);
        }
        Ok(first.cloned())
    }
}

impl Field {
    /// Whether `t` or `db.t` names the table that this column comes from.
    pub(super) fn belongs_to(&self, table: &[&Ident]) -> bool {
        let is = |own: &Option<String>, name: &Ident| own.as_ref().is_some_and(|own| same_name(own, &name.value));
        match table {
            [] => !self.needs_table,
            [table] => is(&self.table, table),
            [database, table] => is(&self.database, database) && is(&self.table, table),
            _ => false,
        }
    }
}

/// The column that `parts` begins with, and how many of them name it; the rest are struct fields.
pub(super) fn find<'f>(fields: &'f [Field], parts: &[&Ident]) -> Result<Option<(&'f Field, usize)>> {
    for used in (1..=parts.len().min(3)).rev() {
        let (table, name) = (&parts[..used - 1], parts[used - 1]);
        let matches = fields.iter().filter(|field| same_name(&field.name, &name.value) && field.belongs_to(table));
        match matches.at_most_one() {
            Ok(None) => {}
            Ok(Some(field)) => return Ok(Some((field, used))),
            Err(all) => {
                let choices = all.map(|field| format!("`{}`", field.full_name())).join(" or ");
                fail!(at name, "column `{}` is ambiguous: it could be {choices}", name.value);
            }
        }
    }
    Ok(None)
}

impl Binder<'_> {
    pub(super) fn name(&self, parts: &[&Ident], scope: Scope) -> Result<Typed> {
        let (value, used) = self.leading_name(parts, scope)?;
        parts[used..].iter().try_fold(value, |value, part| functions::field(value, &part.value).at(*part))
    }

    fn leading_name(&self, parts: &[&Ident], scope: Scope) -> Result<(Typed, usize)> {
        let Some(&first) = parts.first() else { fail!("a name is missing") };
        if scope.aliases_first
            && parts.len() == 1
            && let Some(value) = scope.alias(first)?
        {
            return Ok((value, 1));
        }
        if let Some((field, used)) = find(scope.fields, parts)? {
            return Ok((field.value(), used));
        }
        for (depth, fields) in self.outer.iter().rev().enumerate() {
            if let Some((field, used)) = find(fields, parts)? {
                if depth > 0 {
                    fail!(at first, "a subquery can use the columns of the query around it, but not of one further out");
                }
                let described = Arc::new(field.sql_type.field(&field.column.name));
                let outer = Expr::OuterReferenceColumn(described, field.column.clone());
                return Ok((Typed::new(outer, field.sql_type.clone()), used));
            }
        }
        if let Some(value) = scope.alias(first)? {
            return Ok((value, 1));
        }
        match (fold(&first.value).as_str(), scope.grouping) {
            ("grouping__id", Some(grouping)) => Ok((grouping.id().at(first)?, 1)),
            (name @ ("current_date" | "current_timestamp" | "current_user"), _) => {
                Ok((functions::scalar(name, Vec::new(), self.context())?, 1))
            }
            _ => unknown(parts, scope).at(first),
        }
    }
}

fn unknown<T>(parts: &[&Ident], scope: Scope) -> Result<T> {
    let written = parts.iter().map(|part| &part.value).join(".");
    if let [table @ .., name] = parts
        && let Some(last) = table.last()
    {
        let own = scope.fields.iter().filter(|field| field.belongs_to(table)).map(|field| &field.name).collect_vec();
        let hint = match own.is_empty() {
            true => did_you_mean(&last.value, scope.fields.iter().filter_map(|field| field.table.as_ref())),
            false => did_you_mean(&name.value, own),
        };
        fail!("unknown column `{written}`{hint}");
    }
    let known = scope.fields.iter().map(|field| &field.name).chain(scope.aliases.iter().map(|(alias, _)| alias));
    fail!("unknown column `{written}`{}", did_you_mean(&written, known))
}
