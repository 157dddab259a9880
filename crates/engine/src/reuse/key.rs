//! Names a plan, with all that decides its result but the rows of its tables.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion_proto::bytes::Serializeable;
use sha2::{Digest, Sha256};

use super::{Shortcut, stop};
use crate::scan::{LooseFile, OnlineSource, RangeSource, TableSource};
use crate::work::Work;

/// Another build may have mended a function.
static BUILD: LazyLock<Option<u64>> =
    LazyLock::new(|| std::env::current_exe().and_then(|program| program.metadata()).ok().map(|file| file.len()));

#[derive(Default)]
struct Digester(Sha256);

impl Hasher for Digester {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.digest() as u64
    }
}

impl Digester {
    fn digest(&self) -> u128 {
        self.0.clone().finalize()[..16].iter().fold(0, |all, byte| all << 8 | u128::from(*byte))
    }
}

pub(super) fn digest(facts: impl Hash) -> u128 {
    let mut digester = Digester::default();
    facts.hash(&mut digester);
    digester.digest()
}

pub(super) fn name(facts: impl Hash) -> String {
    format!("{:032x}", digest(facts))
}

/// Of an optimized plan, in which views have been expanded and constants worked out.
pub(super) fn of(work: &Work, plan: &LogicalPlan) -> Shortcut<String> {
    if work.context.has_read_clock.load(Ordering::Relaxed) {
        return stop("it reads the clock");
    }
    let (mut literals, mut scans, mut volatile) = (Vec::new(), Vec::new(), None);
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            scans.push(scan.clone());
        }
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                match part {
                    // Neither their hashes nor their texts tell all values apart.
                    Expr::Literal(..) => literals.push(part.to_bytes()?),
                    Expr::ScalarFunction(call) if part.is_volatile_node() && call.name() != "opaque" => {
                        volatile = Some(call.name().to_owned());
                    }
                    _ => {}
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    if let Some(function) = volatile {
        return stop(format!("{function}() has to run each time"));
    }
    let sources = scans.iter().map(source).collect::<Shortcut<Vec<_>>>()?;
    let settings = (work.context.zone.to_string(), work.one_stream.load(Ordering::Relaxed));
    let text = plan.display_indent_schema().to_string();
    Ok(name((env!("CARGO_PKG_VERSION"), *BUILD, settings, plan, text, literals, sources)))
}

/// How a leaf turns its files into rows.
fn source(scan: &TableScan) -> Shortcut<String> {
    let provider = source_as_provider(&scan.source)?;
    Ok(match provider.downcast_ref::<TableSource>() {
        Some(table) => table.reading()?,
        None if let Some(range) = provider.downcast_ref::<RangeSource>() => format!("{range:?}"),
        None if let Some(file) = provider.downcast_ref::<LooseFile>() => file.identity()?,
        None if provider.downcast_ref::<OnlineSource>().is_some() => return stop("it reads online rows"),
        None => return stop("it reads another database"),
    })
}
