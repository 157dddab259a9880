//! A table in another database.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use lakemill_connections::{Comparison, Connection, Literal, RemoteTable};
use lakemill_types::{Zone, arrow_schema};

use crate::exec::Streams;

pub(crate) struct RemoteSource {
    pub connection: Connection,
    pub table: RemoteTable,
    pub zone: Zone,
}

fn literal(value: &Expr) -> Option<Literal> {
    Some(match *value.as_literal()? {
        ScalarValue::Int8(number) => Literal::Number(number?.into(), 0),
        ScalarValue::Int16(number) => Literal::Number(number?.into(), 0),
        ScalarValue::Int32(number) => Literal::Number(number?.into(), 0),
        ScalarValue::Int64(number) => Literal::Number(number?.into(), 0),
        ScalarValue::Decimal128(digits, _, scale) => Literal::Number(digits?, scale.try_into().ok()?),
        ScalarValue::Utf8View(ref text) => Literal::Text(text.clone()?),
        ScalarValue::Date32(days) => Literal::Date(days?),
        ScalarValue::TimestampMicrosecond(micros, _) => Literal::Instant(micros?),
        _ => return None,
    })
}

impl RemoteSource {
    /// In the other database's SQL. It may keep more rows than the filter does, and never fewer.
    fn condition(&self, filter: &Expr) -> Option<String> {
        let (column, comparison) = match filter {
            Expr::IsNull(column) => (column, Comparison::IsNull),
            Expr::IsNotNull(column) => (column, Comparison::IsNotNull),
            Expr::InList(list) if !list.negated => {
                (&list.expr, Comparison::In(list.list.iter().map(literal).collect::<Option<_>>()?))
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And | Operator::Or => {
                    return Some(format!("({} {op} {})", self.condition(left)?, self.condition(right)?));
                }
                Operator::Eq => (left, Comparison::In(vec![literal(right)?])),
                Operator::Gt | Operator::GtEq => (left, Comparison::AtLeast(literal(right)?)),
                Operator::Lt | Operator::LtEq => (left, Comparison::AtMost(literal(right)?)),
                _ => return None,
            },
            _ => return None,
        };
        let name = &column.try_as_col()?.name;
        self.connection
            .address
            .dialect
            .condition(self.table.columns.iter().find(|own| own.column.name == *name)?, &comparison)
    }
}

#[async_trait]
impl TableProvider for RemoteSource {
    fn schema(&self) -> SchemaRef {
        arrow_schema(self.table.columns.iter().map(|own| &own.column))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Inexact, Unsupported};
        Ok(filters.iter().map(|filter| self.condition(filter).map_or(Unsupported, |_| Inexact)).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let (connection, mut table, zone) = (self.connection.clone(), self.table.clone(), self.zone);
        if let Some(chosen) = projection {
            table.columns = chosen.iter().map(|at| self.table.columns[*at].clone()).collect();
        }
        let conditions: Vec<_> = filters.iter().filter_map(|filter| self.condition(filter)).collect();
        let (label, schema) = (
            format!("{self:?} [{}]", conditions.join(" AND ")),
            arrow_schema(table.columns.iter().map(|own| &own.column)),
        );
        let limit = limit.filter(|_| filters.is_empty());
        Ok(Streams::new(label, schema, 1, None, move |_| {
            connection
                .read(table.clone(), &conditions, limit, zone)
                .map_err(|error| crate::Error::from(error).into())
                .boxed()
        }))
    }
}

impl fmt::Debug for RemoteSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.table.schema, self.table.name)
    }
}
