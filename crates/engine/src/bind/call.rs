//! Function calls.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use lakemill_functions::{self as functions, Kind, Typed};
use lakemill_syntax::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments, NullTreatment};

use super::{Binder, Scope};
use crate::error::{At, Result, fail, refuse};

/// The parts of a dotted name.
pub(super) fn name_parts(name: &ast::ObjectName) -> Result<Vec<&ast::Ident>> {
    match name.0.iter().map(ast::ObjectNamePart::as_ident).collect() {
        Some(parts) => Ok(parts),
        None => fail!(at name, "`{name}` is not a name"),
    }
}

/// A call's parentheses, taken apart.
pub(super) struct Arguments<'e> {
    pub list: &'e [FunctionArg],
    pub distinct: bool,
    pub null_treatment: Option<NullTreatment>,
}

impl<'e> Arguments<'e> {
    pub fn of(call: &'e ast::Function) -> Result<Self> {
        refuse([
            (call.uses_odbc_syntax, "the ODBC call syntax"),
            (call.parameters != FunctionArguments::None, "a second argument list"),
            (!call.within_group.is_empty(), "WITHIN GROUP"),
        ])?;
        let mut arguments = Self { list: &[], distinct: false, null_treatment: call.null_treatment };
        match &call.args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(_) => fail!("a subquery that is an argument needs its own parentheses"),
            FunctionArguments::List(ast::FunctionArgumentList { duplicate_treatment, args, clauses }) => {
                (arguments.list, arguments.distinct) =
                    (args, *duplicate_treatment == Some(DuplicateTreatment::Distinct));
                for clause in clauses {
                    match clause {
                        ast::FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => {
                            arguments.null_treatment = Some(*nulls)
                        }
                        other => fail!("`{other}` inside a call is not supported"),
                    }
                }
            }
        }
        Ok(arguments)
    }
}

impl Binder<'_> {
    /// The built-in that a name stands for.
    pub(super) fn function(&self, name: &ast::ObjectName) -> Result<(String, Kind)> {
        match name_parts(name)?[..] {
            [function] => self.work.function(None, &function.value, &self.database),
            [database, function] => self.work.function(Some(&database.value), &function.value, &self.database),
            _ => fail!(at name, "`{name}` is not a function's name"),
        }
        .at(name)
    }

    pub(super) fn arguments(&mut self, list: &[FunctionArg], scope: Scope) -> Result<Vec<Typed>> {
        let mut values = Vec::new();
        for argument in list {
            let table = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => {
                    values.push(self.value(expr, scope)?);
                    continue;
                }
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Vec::new(),
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => name_parts(table)?,
                other => fail!("this kind of argument is not supported: {other}"),
            };
            values.extend(self.wildcard(&table, scope)?.into_iter().map(|item| item.value));
        }
        Ok(values)
    }

    pub(super) fn call(&mut self, call: &ast::Function, scope: Scope) -> Result<Typed> {
        let Arguments { list, distinct, null_treatment } = Arguments::of(call)?;
        let written = call.name.to_string().to_lowercase();
        if written == "grouping" || written == "grouping_id" {
            refuse([(distinct || call.over.is_some() || call.filter.is_some(), "this form of grouping()")])?;
            let Some(grouping) = scope.grouping else { fail!("{written}() is not allowed in {}", scope.clause) };
            let keys = self.arguments(list, scope)?;
            return if keys.is_empty() {
                grouping.id()
            } else {
                grouping.bits(&keys.into_iter().map(|key| key.expr).collect_vec())
            };
        }
        let (name, kind) = self.function(&call.name)?;
        let cx = self.context();
        if kind != Kind::Aggregate && (distinct || call.filter.is_some()) {
            fail!("DISTINCT and FILTER are for aggregates, and {name}() is not one");
        }
        if kind != Kind::Window && null_treatment.is_some() {
            fail!("{name}() does not take IGNORE NULLS or RESPECT NULLS");
        }
        let inside_window = Scope { windows: None, clause: "a window function", ..scope };
        match (kind, &call.over) {
            (Kind::Scalar, None) => Ok(functions::scalar(&name, self.arguments(list, scope)?, cx)?),
            (Kind::Aggregate, None) if scope.grouping.is_none() => fail!("{name}() is not allowed in {}", scope.clause),
            (Kind::Aggregate, None) => {
                let inside = Scope { aliases: scope.aliases, ..Scope::of(scope.fields, "an aggregate") };
                self.aggregate(&name, call, inside)
            }
            (Kind::Aggregate, Some(window)) => {
                let value = self.aggregate(&name, call, inside_window)?;
                self.over(value, window, scope)
            }
            (Kind::Window, Some(window)) => {
                let ignore_nulls = null_treatment == Some(NullTreatment::IgnoreNulls);
                let value = functions::window(&name, self.arguments(list, inside_window)?, ignore_nulls, cx)?;
                self.over(value, window, scope)
            }
            (Kind::Window, None) => fail!("{name}() needs an OVER clause"),
            (Kind::Generator, _) => {
                fail!("{name}() makes rows, so it must stand alone in a select list or a LATERAL VIEW")
            }
            (Kind::Scalar, Some(_)) => fail!("{name}() does not take an OVER clause"),
        }
    }

    fn aggregate(&mut self, name: &str, call: &ast::Function, scope: Scope) -> Result<Typed> {
        let Arguments { list, distinct, .. } = Arguments::of(call)?;
        let counts_rows = name == "count" && !distinct && list == [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)];
        let args = if counts_rows { Vec::new() } else { self.arguments(list, scope)? };
        let Typed { expr, sql_type } = functions::aggregate(name, args, distinct, self.context())?;
        let Some(filter) = &call.filter else { return Ok(Typed { expr, sql_type }) };
        let filter = self.condition(filter, scope)?;
        let expr = expr.transform_down(|node| match node {
            Expr::AggregateFunction(mut function) => {
                let own = function.params.filter.take();
                function.params.filter = Some(Box::new(own.map_or(filter.clone(), |own| own.and(filter.clone()))));
                Ok(super::grouping::replaced(Expr::AggregateFunction(function)))
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok(Typed::new(expr.data, sql_type))
    }
}
