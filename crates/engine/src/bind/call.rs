//! Function calls.

use itertools::Itertools;
use lakemill_functions::{self as functions, Kind, Typed};
use lakemill_syntax::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments, NullTreatment};

use lakemill_types::SqlType;

use super::scope::Implied;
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
        let implied = scope
            .implied
            .filter(|implied| call.over.is_none() && (implied.takes_aggregates || kind != Kind::Aggregate));
        let Some(window) = call.over.as_ref().or(implied.map(|implied| implied.window)) else {
            return match kind {
                Kind::Scalar => Ok(functions::scalar(&name, self.arguments(list, scope)?, cx)?),
                Kind::Aggregate if functions::needs_window(&name) => fail!("{name}() needs an OVER clause"),
                Kind::Aggregate if scope.grouping.is_none() => fail!("{name}() is not allowed in {}", scope.clause),
                Kind::Aggregate => Ok(self.aggregate(
                    &name,
                    call,
                    Scope { aliases: scope.aliases, ..Scope::of(scope.fields, "an aggregate") },
                )?),
                Kind::Window => fail!("{name}() needs an OVER clause"),
                Kind::Generator => {
                    fail!("{name}() makes rows, so it must stand alone in a select list or a LATERAL VIEW")
                }
            };
        };
        let is_fixed = implied.is_some_and(|implied| implied.is_fixed);
        let takes_aggregates =
            !scope.grouping.is_some_and(|grouping| grouping.is_present()) && self.counts_rows_or_time(window, scope)?;
        let inside = Scope { implied: Some(Implied { window, is_fixed: true, takes_aggregates }), ..scope };
        let value = match kind {
            Kind::Scalar => {
                let implied = implied.or(Some(Implied { window, is_fixed, takes_aggregates: true }));
                let args = self.arguments(list, Scope { implied, ..scope })?;
                match args.first() {
                    Some(value) if name == "at" && !matches!(value.sql_type, SqlType::Array(_)) => {
                        functions::window("lag", args, false, cx)?
                    }
                    _ => return Ok(functions::scalar(&name, args, cx)?),
                }
            }
            Kind::Aggregate => self.aggregate(&name, call, inside)?,
            Kind::Window => functions::window(
                &name,
                self.arguments(list, inside)?,
                null_treatment == Some(NullTreatment::IgnoreNulls),
                cx,
            )?,
            Kind::Generator => fail!("{name}() makes rows, so it must stand alone in a select list or a LATERAL VIEW"),
        };
        self.over(value, window, is_fixed, scope)
    }

    fn aggregate(&mut self, name: &str, call: &ast::Function, scope: Scope) -> Result<Typed> {
        let Arguments { list, distinct, .. } = Arguments::of(call)?;
        let counts_rows = !distinct && list.first() == Some(&FunctionArg::Unnamed(FunctionArgExpr::Wildcard));
        let args = match name {
            "count" if counts_rows && list.len() == 1 => Vec::new(),
            "count_where" if counts_rows => [vec![1_i64.into()], self.arguments(&list[1..], scope)?].concat(),
            _ => self.arguments(list, scope)?,
        };
        if args.first().is_some_and(functions::is_window_list) {
            refuse([(call.filter.is_some(), "FILTER on an aggregate of a window's list")])?;
            return Ok(functions::aggregate_of_list(name, args, distinct, self.context())?);
        }
        let value = functions::aggregate(name, args, distinct, self.context())?;
        let Some(filter) = &call.filter else { return Ok(value) };
        Ok(functions::filtered(value, &self.condition(filter, scope)?)?)
    }
}
