//! Functions that make rows, such as `explode`.

use datafusion::common::{NullHandling, UnnestOptions};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use lakemill_functions::{self as functions, Generated, Kind};
use lakemill_syntax::ast::{self, FunctionArg, Ident};
use lakemill_types::SqlType;

use super::call::Arguments;
use super::{Binder, Field, Relation, Scope};
use crate::error::{At, Result, fail, refuse};
use crate::work::Work;

pub(super) struct Generator {
    /// Each with its source: an array of its values if `makes_rows`, else its one value.
    columns: Vec<(Field, Expr)>,
    makes_rows: bool,
    outer: bool,
}

impl Generator {
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.columns.iter().map(|(field, _)| field)
    }

    pub fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.columns.iter_mut().map(|(_, expr)| expr)
    }

    /// Adds the generated columns to the plan. With `outer`, a row that generates nothing stays, with NULLs.
    pub fn plan(self, work: &Work, input: Relation, outer: bool) -> Result<Relation> {
        let arrays = self.fields().map(|field| field.column.clone()).collect_vec();
        let input = input.compute(work, self.columns)?;
        if !self.makes_rows {
            return Ok(input);
        }
        let nulls = if outer || self.outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        input.build(|plan| plan.unnest_columns_with_options(arrays, UnnestOptions::new().with_null_handling(nulls)))
    }
}

impl Binder<'_> {
    pub(super) fn generator(
        &mut self,
        name: &ast::ObjectName,
        args: &[FunctionArg],
        scope: Scope,
    ) -> Result<Generator> {
        let (function, Kind::Generator) = self.function(name)? else { fail!(at name, "{name}() does not make rows") };
        let (function, outer) =
            function.strip_suffix("_outer").map_or((function.as_str(), false), |plain| (plain, true));
        let (columns, makes_rows) =
            match functions::generator(function, self.arguments(args, scope)?, self.context()).at(name)? {
                Generated::Rows(columns) => (columns, true),
                Generated::Row(columns) => (columns, false),
            };
        let columns = columns.into_iter().map(|(name, value)| {
            let sql_type = match value.sql_type {
                SqlType::Array(element) if makes_rows => *element,
                whole => whole,
            };
            (Field::new(self.work, &name, sql_type), value.expr)
        });
        Ok(Generator { columns: columns.collect(), makes_rows, outer })
    }

    /// `None` if the item of a select list is not a generator.
    pub(super) fn generator_item(
        &mut self,
        expr: &ast::Expr,
        names: &[Ident],
        scope: Scope,
    ) -> Result<Option<Generator>> {
        let ast::Expr::Function(call) = expr else { return Ok(None) };
        if !matches!(self.function(&call.name), Ok((_, Kind::Generator))) {
            return Ok(None);
        }
        let Arguments { list, distinct, null_treatment } = Arguments::of(call)?;
        let decorated = distinct || null_treatment.is_some() || call.over.is_some() || call.filter.is_some();
        refuse([(decorated, "DISTINCT, FILTER, IGNORE NULLS or OVER on a function that makes rows")]).at(expr)?;
        let mut generator = self.generator(&call.name, list, scope)?;
        if !names.is_empty() && names.len() != generator.columns.len() {
            fail!(at expr, "{} names are given for {} columns", names.len(), generator.columns.len());
        }
        for ((field, _), name) in generator.columns.iter_mut().zip(names) {
            field.name.clone_from(&name.value);
        }
        Ok(Some(generator))
    }

    pub(super) fn lateral_view(&mut self, input: Relation, view: &ast::TableFactor, outer: bool) -> Result<Relation> {
        let (name, args, alias) = match view {
            ast::TableFactor::Function { name, args, alias, with_ordinality: false, .. } => (name, args, alias),
            ast::TableFactor::Table { name, args: Some(call), alias, .. } => (name, &call.args, alias),
            _ => fail!(at view, "only a function that makes rows can be lateral"),
        };
        let generator = self.generator(name, args, Scope::of(&input.fields, "LATERAL VIEW"))?;
        let generated = generator.fields().cloned().collect();
        let Relation { plan, mut fields } = generator.plan(self.work, input, outer)?;
        let generated = Relation { plan, fields: generated }.aliased(alias.as_ref()).at(name)?;
        fields.extend(generated.fields);
        Ok(Relation { plan: generated.plan, fields })
    }
}
