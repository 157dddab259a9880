//! A select list's columns and their names.

use itertools::Itertools;
use lakemill_functions::{self as functions, Typed};
use lakemill_syntax::ast::{self, AccessExpr, SelectItem, SelectItemQualifiedWildcardKind};
use lakemill_types::{SqlType, java_regex, same_name};

use super::call::name_parts;
use super::generator::Generator;
use super::{Binder, Scope};
use crate::error::{At, Error, Result, fail, refuse};

/// A column of a select list.
pub(super) struct Item {
    pub name: String,
    /// Known only for a column of a `*`, which Hive's header shows with its table.
    pub table: Option<String>,
    pub value: Typed,
}

#[derive(Default)]
pub(super) struct SelectList {
    pub items: Vec<Item>,
    pub generator: Option<Generator>,
}

impl SelectList {
    pub fn aliases(&self) -> Vec<(String, Typed)> {
        self.items.iter().map(|item| (item.name.clone(), item.value.clone())).collect()
    }
}

impl Binder<'_> {
    pub(super) fn select_list(&mut self, projection: &[SelectItem], scope: Scope) -> Result<SelectList> {
        let (mut list, mut aliases) = (SelectList::default(), Vec::new());
        for item in projection {
            // As in Spark, an item may use the alias of an earlier one.
            let scope = Scope { aliases: &aliases, ..scope };
            let (expr, names) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, &[][..]),
                SelectItem::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases.as_slice()),
                SelectItem::Wildcard(options) => {
                    list.items.extend(self.wildcard_with(&[], options, scope).at(item)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    list.items.extend(self.wildcard_with(&name_parts(table)?, options, scope).at(item)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(..) => fail!(at item, "`.*` must follow a table or a struct column"),
            };
            if let ast::Expr::Identifier(ast::Ident { value: pattern, quote_style: Some(_), .. }) = expr
                && names.is_empty()
                && self.work.settings.is("hive.support.quoted.identifiers", "none")
            {
                list.items.extend(self.matching_columns(pattern, scope).at(expr)?);
                continue;
            }
            if let Some(generator) = self.generator_item(expr, names, scope)? {
                let columns = generator.fields().map(|field| Item {
                    name: field.name.clone(),
                    table: None,
                    value: field.value(),
                });
                list.items.extend(columns);
                if list.generator.replace(generator).is_some() {
                    fail!(at expr, "a select list may have one function that makes rows; use LATERAL VIEW for more");
                }
                continue;
            }
            let value = self.value(expr, scope)?;
            let name = match names {
                [] => natural_name(expr).map_or_else(|| format!("_c{}", list.items.len()), str::to_owned),
                [alias] => {
                    aliases.push((alias.value.clone(), value.clone()));
                    alias.value.clone()
                }
                _ => fail!(at expr, "{} names are given for one column", names.len()),
            };
            list.items.push(Item { name, table: None, value });
        }
        Ok(list)
    }

    fn wildcard_with(
        &mut self,
        table: &[&ast::Ident],
        options: &ast::WildcardAdditionalOptions,
        scope: Scope,
    ) -> Result<Vec<Item>> {
        refuse([
            (options.opt_ilike.is_some(), "* ILIKE"),
            (options.opt_exclude.is_some(), "* EXCLUDE"),
            (options.opt_replace.is_some(), "* REPLACE"),
            (options.opt_rename.is_some(), "* RENAME"),
            (options.opt_alias.is_some(), "an alias for *"),
        ])?;
        let mut items = self.wildcard(table, scope)?;
        for name in options
            .opt_except
            .iter()
            .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements))
        {
            if items.extract_if(.., |item| same_name(&item.name, &name.value)).count() == 0 {
                fail!(at name, "`*` has no column `{}` to leave out", name.value);
            }
        }
        Ok(items)
    }

    /// Hive's way of leaving columns out: `` `(dt)?+.+` ``.
    fn matching_columns(&mut self, pattern: &str, scope: Scope) -> Result<Vec<Item>> {
        let names = java_regex(&format!("(?i)^(?:{pattern})$")).map_err(Error::new)?;
        let mut items = self.wildcard(&[], scope)?;
        items.retain(|item| names.is_match(&item.name).unwrap_or(false));
        if items.is_empty() {
            fail!("no column matches `{pattern}`");
        }
        Ok(items)
    }

    /// The columns of `*`, `t.*`, or `s.*` for a struct.
    pub(super) fn wildcard(&mut self, table: &[&ast::Ident], scope: Scope) -> Result<Vec<Item>> {
        let fields = scope.fields.iter().filter(|field| field.belongs_to(table));
        let mut items = fields
            .map(|field| Item { name: field.name.clone(), table: field.table.clone(), value: field.value() })
            .collect_vec();
        if items.is_empty() {
            let written = table.iter().join(".");
            let Some(value) = (!table.is_empty()).then(|| self.name(table, scope)) else {
                fail!("`*` needs a FROM clause")
            };
            let Ok(value @ Typed { sql_type: SqlType::Struct(_), .. }) = value else {
                fail!("`{written}` is neither a table nor a struct here")
            };
            if let SqlType::Struct(members) = &value.sql_type {
                for (name, _) in members {
                    items.push(Item { name: name.clone(), table: None, value: functions::field(value.clone(), name)? });
                }
            }
        }
        let label = |item: &Item| format!("{}.{}", item.table.as_deref().unwrap_or_default(), item.name);
        if let Some(frozen) = self.frozen_wildcards.as_mut().and_then(Iterator::next) {
            let mut present = std::mem::take(&mut items);
            for wanted in frozen {
                match present.iter().position(|item| same_name(&label(item), &wanted)) {
                    Some(index) => items.push(present.remove(index)),
                    None => fail!("column `{}` no longer exists", wanted.trim_start_matches('.')),
                }
            }
        } else {
            self.wildcards.push(items.iter().map(label).collect());
        }
        Ok(items)
    }
}

fn natural_name(expr: &ast::Expr) -> Option<&str> {
    match expr {
        ast::Expr::Identifier(name) => Some(&name.value),
        ast::Expr::CompoundIdentifier(parts) => Some(&parts.last()?.value),
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Dot(member) => natural_name(member),
            AccessExpr::Subscript(_) => None,
        },
        ast::Expr::Nested(inner) => natural_name(inner),
        _ => None,
    }
}
