//! Makes all `get_json_object` calls on one column share one parse.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray};
use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use indexmap::IndexMap;
use itertools::Itertools;
use lakemill_types::SqlType;
use lakemill_types::views::Views;

use super::GET_JSON_OBJECT;
use super::extract::{Extractor, Scratch};
use crate::kernel::{Args, Kernel};
use crate::recipe::{Maker, Making};
use crate::{Result, Typed, fail};

/// Runs after the optimizer, which would push filters through the shared parse and so repeat it.
pub fn share_json_parses(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_down_with_subqueries(|mut node| {
        let mut changed = false;
        while let Some(shared) = share_one(&node)? {
            (node, changed) = (shared, true);
        }
        Ok(Transformed::new_transformed(node, changed))
    })
    .map(|plan| plan.data)
}

fn as_call(expr: &Expr) -> Option<(&Column, &str)> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == GET_JSON_OBJECT => {
            Some((call.args[0].try_as_col()?, call.args[1].as_literal()?.try_as_str()??))
        }
        _ => None,
    }
}

/// Shares the calls on one column among `top` and the projections and filters directly under it.
fn share_one(top: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let passes_rows = |plan: &&LogicalPlan| matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Filter(_));
    if !passes_rows(&top) && !matches!(top, LogicalPlan::Aggregate(_)) {
        return Ok(None);
    }
    let chain = std::iter::successors(Some(top), |node| node.inputs().pop().filter(passes_rows)).collect_vec();
    let mut calls = IndexMap::<Column, (usize, Vec<String>)>::new();
    for (level, node) in chain.iter().enumerate() {
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Some((column, path)) = as_call(expr) {
                    let (lowest, paths) = calls.entry(column.clone()).or_default();
                    *lowest = level;
                    paths.push(path.to_owned());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
    }
    let Some((column, (lowest, paths))) = calls.into_iter().find(|(_, (_, paths))| paths.len() > 1) else {
        return Ok(None);
    };
    let paths = paths.into_iter().unique().collect_vec();
    let parse = parse_all(Typed::new(Expr::Column(column.clone()), SqlType::String), &paths);
    let parsed = Column::new_unqualified(format!("{}#parsed", column.flat_name()));
    let fields = |path: &str| {
        crate::field(
            Typed::new(Expr::Column(parsed.clone()), parse.sql_type.clone()),
            &paths.iter().position(|known| known == path).unwrap_or_default().to_string(),
        )
    };

    let input = chain[lowest].inputs()[0].clone();
    let exprs = input.schema().columns().into_iter().map(Expr::Column).chain([parse.expr.clone().alias(&parsed.name)]);
    let mut plan = LogicalPlan::Projection(Projection::try_new(exprs.collect(), Arc::new(input))?);
    for (level, node) in chain[..=lowest].iter().enumerate().rev() {
        let (names, mut exprs) = (NamePreserver::new(node), Vec::new());
        for expr in node.expressions() {
            let name = names.save(&expr);
            let rewritten = expr.transform_up(|expr| match as_call(&expr).filter(|call| *call.0 == column) {
                Some((_, path)) => Ok(Transformed::yes(fields(path)?.expr)),
                None => Ok(Transformed::no(expr)),
            })?;
            exprs.push(name.restore(rewritten.data));
        }
        exprs.extend((level > 0 && matches!(node, LogicalPlan::Projection(_))).then(|| Expr::Column(parsed.clone())));
        plan = node.with_new_exprs(exprs, vec![plan])?;
    }
    if matches!(top, LogicalPlan::Filter(_)) {
        plan = LogicalPlan::Projection(Projection::new_from_schema(Arc::new(plan), Arc::clone(top.schema())));
    }
    Ok(Some(plan))
}

/// A struct with a field for each path, named by its number.
pub(crate) fn parse_all(documents: Typed, paths: &[String]) -> Typed {
    let _making = Making::begin(Maker::ParseJson(paths.to_vec()), [&documents], None);
    let extractor = Extractor::new(paths.iter().map(String::as_str));
    let run = move |args: &Args| -> Result<ArrayRef> {
        let DataType::Struct(fields) = &args.result else { fail!("a struct was expected") };
        let (mut results, mut scratch) =
            (fields.iter().map(|_| Views::new(args.rows)).collect_vec(), Scratch::default());
        args.arrays[0].as_string_view().iter().for_each(|json| extractor.extract(json, &mut scratch, &mut results));
        Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            results.into_iter().map(|texts| Arc::new(texts.finish()) as _).collect(),
            None,
        )?))
    };
    let result = SqlType::Struct((0..paths.len()).map(|number| (number.to_string(), SqlType::String)).collect());
    Kernel::new(format!("parse_json{paths:?}"), result, run).call([documents])
}
