//! TABLESAMPLE.

use datafusion::logical_expr::lit;
use lakemill_functions as functions;
use lakemill_syntax::ast::{self, Ident, TableSampleKind, TableSampleUnit};

use super::{Binder, Relation, Scope};
use crate::error::{Result, fail, refuse};

impl Binder<'_> {
    /// `bucketed_by` stands in for a missing `ON`.
    pub(super) fn sample(
        &mut self,
        rows: Relation,
        sample: Option<&TableSampleKind>,
        bucketed_by: Option<Vec<String>>,
    ) -> Result<Relation> {
        let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) = sample else {
            return Ok(rows);
        };
        refuse([(sample.offset.is_some(), "OFFSET in TABLESAMPLE")])?;
        let (cx, scope) = (self.context(), Scope::of(&rows.fields, "TABLESAMPLE"));
        let condition = match (&sample.bucket, &sample.quantity) {
            (Some(bucket), _) => {
                let number = |value: &ast::ValueWithSpan| value.to_string().parse::<i32>().unwrap_or(0);
                let (wanted, total) = (number(&bucket.bucket), number(&bucket.total));
                if !(1..=total).contains(&wanted) {
                    fail!("BUCKET x OUT OF y needs 1 <= x <= y");
                }
                let keys = match (&bucket.on, bucketed_by) {
                    (Some(key), _) => vec![self.value(key, scope)?],
                    (None, Some(names)) => {
                        names.iter().map(|name| self.name(&[&Ident::new(name)], scope)).collect::<Result<_>>()?
                    }
                    (None, None) => fail!("the table has no buckets, so TABLESAMPLE needs ON and an expression"),
                };
                ((functions::scalar("hash", keys, cx)?.expr & lit(i32::MAX)) % lit(total)).eq(lit(wanted - 1))
            }
            (None, Some(ast::TableSampleQuantity { value, unit: Some(TableSampleUnit::Rows), .. })) => {
                let count = self.count(value, "TABLESAMPLE")?;
                return rows.build(|plan| plan.limit(0, Some(count)));
            }
            (None, Some(ast::TableSampleQuantity { value, unit: Some(TableSampleUnit::Percent), .. })) => {
                let percent = self.constant_text(value, "TABLESAMPLE")?.and_then(|text| text.parse::<f64>().ok());
                let Some(percent @ 0.0..=100.0) = percent else {
                    fail!(at value, "a percentage lies between 0 and 100")
                };
                let seed = sample.seed.iter().map(|seed| functions::literal_number(&seed.value.to_string()));
                functions::scalar("rand", seed.collect::<Result<_, _>>()?, cx)?.expr.lt(lit(percent / 100.0))
            }
            _ => fail!("TABLESAMPLE takes `n ROWS`, `n PERCENT` or `BUCKET x OUT OF y`"),
        };
        rows.filter(self.work, condition)
    }
}
