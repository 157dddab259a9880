//! What a kind of node is given, and what it gives back. Whatever users type leaves here quoted or parsed.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::str::FromStr;

use itertools::Itertools;
use lakemill_types::{Column, did_you_mean, quote_name, quote_text, same_name};
use serde_json::{Map, Value};

use crate::{Catalog, Error, Field, Finding, Result, Severity, Watermark, Write, fail};

pub(crate) struct Input<'a> {
    /// Quoted.
    pub name: String,
    pub columns: &'a [Column],
}

/// A node's settings, or an entry of one of its lists.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub fields: &'static [Field],
    pub values: &'a Map<String, Value>,
    pub inputs: &'a [Input<'a>],
    pub variables: &'a BTreeMap<String, String>,
}

pub(crate) struct Step<'a> {
    pub id: &'a str,
    pub settings: Settings<'a>,
    pub catalog: &'a dyn Catalog,
}

impl<'a> Deref for Step<'a> {
    type Target = Settings<'a>;

    fn deref(&self) -> &Settings<'a> {
        &self.settings
    }
}

/// Queries over the inputs.
#[derive(Default)]
pub(crate) struct Built {
    pub rows: String,
    pub rest: Option<String>,
    pub findings: Vec<Finding>,
    pub write: Option<Write>,
    pub watermark: Option<Watermark>,
}

impl From<String> for Built {
    fn from(rows: String) -> Self {
        Self { rows, ..Self::default() }
    }
}

/// `rows` is what follows FROM, and `label` says what those rows are.
pub(crate) fn finding(severity: Severity, label: impl Into<String>, rows: impl std::fmt::Display) -> Finding {
    Finding { severity, label: label.into(), sql: format!("SELECT count(*) FROM {rows}") }
}

pub(crate) fn name(column: &Column) -> String {
    quote_name(&column.name)
}

pub(crate) fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(name).join(", ")
}

/// A clause with its list, or nothing.
pub(crate) fn clause(keyword: &str, list: &str) -> String {
    if list.is_empty() { String::new() } else { format!(" {keyword} {list}") }
}

/// The name, or the first of `name_2`, `name_3` and so on that is free.
pub(crate) fn unused(name: &str, taken: &[String]) -> String {
    let candidates = (1..).map(|number| if number == 1 { name.to_owned() } else { format!("{name}_{number}") });
    { candidates }.find(|own| !taken.iter().any(|other| same_name(own, other))).unwrap_or_default()
}

impl Input<'_> {
    pub fn column(&self, wanted: &str) -> Result<&Column> {
        let hint = || did_you_mean(wanted, self.columns.iter().map(|column| &column.name));
        self.columns
            .iter()
            .find(|own| same_name(&own.name, wanted))
            .map_or_else(|| fail!("unknown column `{wanted}`{}", hint()), Ok)
    }

    /// All columns. Each of `computed` replaces the one of its name, or else comes at the end.
    pub fn list_with(&self, computed: &[(String, String)]) -> String {
        let named = |(own, value): &(String, String)| format!("{value} AS {}", quote_name(own));
        let old = self.columns.iter().map(|column| {
            computed.iter().find(|own| same_name(&own.0, &column.name)).map_or_else(|| name(column), named)
        });
        old.chain(computed.iter().filter(|own| self.column(&own.0).is_err()).map(named)).join(", ")
    }

    pub fn with(&self, computed: &[(String, String)]) -> String {
        format!("SELECT {} FROM {}", self.list_with(computed), self.name)
    }

    /// The rows with a column `#n` that numbers them in their order, as an item of FROM.
    pub fn numbered(&self, alias: &str) -> String {
        format!("(SELECT *, row_number() OVER () AS `#n` FROM {}) {alias}", self.name)
    }
}

impl<'a> Settings<'a> {
    pub fn input(&self) -> &'a Input<'a> {
        &self.inputs[0]
    }

    fn field(&self, key: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.key == key)
    }

    fn value(&self, key: &str) -> Option<&'a Value> {
        let counts =
            self.field(key)?.when.split_first().is_none_or(|(other, values)| values.contains(&self.choice(other)));
        self.values.get(key).filter(|value| counts && !value.is_null())
    }

    pub fn missing<T>(&self, key: &str) -> Result<T> {
        let label = self.field(key).and_then(|field| field.label.split('|').next()).unwrap_or(key);
        Err(Error::Unconfigured(format!("\"{label}\" is not set")))
    }

    pub fn optional(&self, key: &str) -> Option<String> {
        self.value(key)
            .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            .filter(|text| !text.is_empty())
    }

    pub fn text(&self, key: &str) -> Result<String> {
        self.optional(key).map_or_else(|| self.missing(key), Ok)
    }

    pub fn texts(&self, key: &str) -> Vec<&'a str> {
        self.value(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    }

    pub fn number<N: FromStr>(&self, key: &str) -> Result<Option<N>> {
        self.optional(key)
            .map(|text| text.trim().parse().or_else(|_| fail!("`{text}` is not a number that `{key}` can be")))
            .transpose()
    }

    pub fn flag(&self, key: &str) -> bool {
        self.value(key) == Some(&Value::Bool(true))
    }

    /// Always one of the field's own words, so it may go into SQL.
    pub fn choice(&self, key: &str) -> &'static str {
        let options = self.field(key).into_iter().flat_map(|field| &field.options).map(|[name, _]| *name);
        options.find_or_first(|name| self.value(key).is_some_and(|value| value == name)).unwrap_or_default()
    }

    fn owner(&self, key: &str) -> &'a Input<'a> {
        &self.inputs[self.field(key).map_or(0, |field| field.input)]
    }

    pub fn column(&self, key: &str) -> Result<&'a Column> {
        self.owner(key).column(&self.text(key)?)
    }

    pub fn columns(&self, key: &str) -> Result<Vec<&'a Column>> {
        self.texts(key).into_iter().map(|own| self.owner(key).column(own)).collect()
    }

    pub fn columns_or_all(&self, key: &str) -> Result<Vec<&'a Column>> {
        if self.texts(key).is_empty() { Ok(self.owner(key).columns.iter().collect()) } else { self.columns(key) }
    }

    pub fn some_columns(&self, key: &str) -> Result<Vec<&'a Column>> {
        if self.texts(key).is_empty() { self.missing(key) } else { self.columns(key) }
    }

    pub fn entries(&self, key: &str) -> Vec<Self> {
        let fields = self.field(key).map_or(&[][..], |field| &field.fields);
        let all = self.value(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_object);
        all.map(|values| Self { fields, values, ..*self }).collect()
    }

    pub fn some_entries(&self, key: &str) -> Result<Vec<Self>> {
        Some(self.entries(key)).filter(|all| !all.is_empty()).map_or_else(|| self.missing(key), Ok)
    }

    /// With the flow's variables filled in.
    pub fn filled(&self, key: &str) -> Result<String> {
        let variable = |name: &str| self.variables.get(name.trim_start_matches("hivevar:")).cloned();
        Ok(lakemill_syntax::substitute(&self.text(key)?, &variable)?)
    }

    /// One whole expression, so that it cannot reach outside its parentheses.
    pub fn expression(&self, key: &str) -> Result<String> {
        let text = self.filled(key)?;
        lakemill_syntax::parse_expression(&text)?;
        Ok(if text.contains("--") { format!("({text}\n)") } else { format!("({text})") })
    }

    /// A typed value, as a literal of the column's type.
    pub fn literal(&self, key: &str, column: &Column) -> Result<String> {
        literal(&self.optional(key).unwrap_or_default(), column)
    }

    /// The list of an ORDER BY.
    pub fn order(&self) -> Result<String> {
        let key = |own: &Self| {
            Ok(format!("{} {} NULLS {}", name(own.column("column")?), own.choice("direction"), own.choice("nulls")))
        };
        self.entries("order").iter().map(key).process_results(|mut keys| keys.join(", "))
    }
}

pub(crate) fn literal(text: &str, column: &Column) -> Result<String> {
    let is_exact_number = lakemill_syntax::parse_expression(text).is_ok()
        && text.trim_start_matches('-').replacen('.', "", 1).parse::<u128>().is_ok();
    Ok(match &column.sql_type {
        own if own.is_text() => quote_text(text),
        // Cast to an integer column's type, 2.5 would be compared as 2.
        own if own.is_numeric() && is_exact_number => format!("({text})"),
        own if lakemill_types::TextColumn::new(own, lakemill_types::Zone::UTC, 1).push(Some(text)) => {
            format!("cast({} AS {own})", quote_text(text))
        }
        own => fail!("`{text}` is no value of `{}`, which is {own}", column.name),
    })
}
