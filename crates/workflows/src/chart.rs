//! What a chart says, and the SQL that computes it.

use itertools::Itertools;
use lakemill_syntax::ast::SetExpr;
use lakemill_syntax::{Statement, parse_query, split};
use lakemill_types::{Column, SqlType, fold, quote_name, quote_text, same_name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result, fail};

/// Its rows have the axis, the series if there is one, and the value.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Chart {
    /// A notebook's chart has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub worksheet: String,
    #[serde(rename = "type")]
    pub kind: ChartKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// A column of the worksheet's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub axis: Option<String>,
    /// Of an axis of dates or times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bucket: Option<Bucket>,
    /// A column whose values split the chart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
    /// An aggregate over the worksheet's result, in SQL.
    pub value: String,
    /// Its left, top, width and height on a grid of 12 columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<[u16; 4]>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChartKind {
    Pie,
    Bar,
    Line,
    Area,
    Scatter,
    Table,
    /// One value, with no axis.
    Number,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Bucket {
    Day,
    Week,
    Month,
    Year,
}

/// Keeps the rows that meet all that it gives. Values are written as text.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub column: String,
    bucket: Option<Bucket>,
    values: Option<Vec<Option<String>>>,
    from: Option<String>,
    to: Option<String>,
}

fn bucketed(column: &str, bucket: Option<Bucket>) -> String {
    let name = quote_name(column);
    bucket.map_or(name.clone(), |unit| format!("to_date(date_trunc('{unit:?}', cast({name} AS timestamp)))"))
}

impl Filter {
    /// `None` if its column is not among these.
    pub(crate) fn condition(&self, columns: &[Column]) -> Option<String> {
        let column = columns.iter().find(|column| same_name(&column.name, &self.column))?;
        let (own, sql_type) =
            (bucketed(&column.name, self.bucket), self.bucket.map_or(&column.sql_type, |_| &SqlType::Date));
        let literal = |text: &String| format!("cast({} AS {sql_type})", quote_text(text));
        let among = self.values.as_ref().map(|values| {
            let listed = values.iter().flatten().map(literal).chain(["NULL".to_owned()]).join(", ");
            format!("({own} IN ({listed}) OR {own} IS NULL AND {})", values.contains(&None))
        });
        let bounds = [(">=", &self.from), ("<=", &self.to)].into_iter();
        let bounds = bounds.filter_map(|(sign, bound)| Some(format!("{own} {sign} {}", literal(bound.as_ref()?))));
        Some(among.into_iter().chain(bounds).chain(["true".to_owned()]).join(" AND "))
    }
}

impl Chart {
    /// Tells apart what charts compute, so that moving or retitling one keeps its rows.
    pub(crate) fn key(&self) -> String {
        serde_json::json!([fold(&self.worksheet), self.axis, self.bucket, self.series, self.value]).to_string()
    }

    /// The worksheet, with its last query aggregated over the rows that meet the conditions.
    pub fn script(&self, worksheet: &str, conditions: &[String]) -> Result<String> {
        if self.axis.is_none() != (self.kind == ChartKind::Number) {
            fail!("a chart needs an axis, unless its type is `number`");
        }
        if self.series.is_some() && matches!(self.kind, ChartKind::Pie | ChartKind::Number)
            || self.bucket.is_some() && self.axis.is_none()
        {
            fail!("a pie has no `series`, and a number has no `series` or `bucket`");
        }
        let value = parse_query(&format!("SELECT {}", self.value))
            .map_err(|error| Error::Invalid(format!("in the value '{}': {error}", self.value)))?;
        if !matches!(&*value.body, SetExpr::Select(select) if select.projection.len() == 1 && select.from.is_empty()) {
            fail!("the value '{}' must be one expression, such as sum(amount)", self.value);
        }
        let axis = self.axis.iter().map(|axis| bucketed(axis, self.bucket));
        let keys = axis.chain(self.series.as_deref().map(quote_name)).map(|key| key + ", ").collect_vec();
        let mut rest = conditions
            .iter()
            .enumerate()
            .map(|(at, own)| format!("\n{} {own}", if at == 0 { "WHERE" } else { "AND" }))
            .join("");
        if !keys.is_empty() {
            rest += &format!("\nGROUP BY {0} ORDER BY {0}", (1..=keys.len()).join(", "));
        }
        self.over(worksheet, &(keys.concat() + &self.value), &rest)
    }

    /// The worksheet, with a SELECT around its last query.
    pub(crate) fn over(&self, worksheet: &str, select_list: &str, rest: &str) -> Result<String> {
        let mut statements: Vec<_> = split(worksheet).statements.into_iter().map(|piece| piece.text).collect();
        // A statement with variables may not parse until they are filled in.
        let parsed = |text: &String| lakemill_syntax::parse(text).ok();
        let Some(query) =
            statements.pop().filter(|last| parsed(last).is_none_or(|last| matches!(last, Statement::Query(_))))
        else {
            fail!("worksheet `{}` does not end in a query", self.worksheet);
        };
        statements.retain(|text| !matches!(parsed(text), Some(Statement::Query(_))));
        if !statements.iter().filter_map(parsed).all(|statement| only_sets_up(&statement)) {
            fail!(
                "worksheet `{}` changes tables; before a chart's query it may only have USE, SET, and temporary tables and views",
                self.worksheet
            );
        }
        statements.push(format!("SELECT {select_list}\nFROM ({query}\n) result{rest}"));
        Ok(statements.join("\n;"))
    }
}

fn only_sets_up(statement: &Statement) -> bool {
    match statement {
        Statement::CreateTable(table) => table.temporary,
        Statement::CreateView(view) => view.temporary,
        Statement::CreateFunction { temporary, .. } => *temporary,
        other => matches!(other, Statement::Use(_) | Statement::Set { .. } | Statement::SetTimeZone(_)),
    }
}
