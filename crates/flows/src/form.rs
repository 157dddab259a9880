//! How a kind of node describes itself. Each label is `English|中文`.

use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::step::{Built, Step};
use crate::{Result, fail};

pub(crate) type Build = fn(&Step) -> Result<Built>;

#[derive(Serialize, ToSchema)]
#[schema(as = NodeKind)]
pub struct Kind {
    pub name: &'static str,
    pub label: &'static str,
    pub group: &'static str,
    /// The least and the most.
    pub inputs: [usize; 2],
    /// The label of a second output, which a flow calls `NODE.rest`.
    pub rest: Option<&'static str>,
    pub fields: Vec<Field>,
    #[serde(skip)]
    pub(crate) build: Build,
}

#[derive(Serialize, ToSchema)]
#[schema(as = NodeField)]
pub struct Field {
    pub key: &'static str,
    pub label: &'static str,
    pub widget: Widget,
    /// Of a choice: each value with its label. The first is the default.
    pub options: Vec<[&'static str; 2]>,
    /// Which input a column is of.
    pub input: usize,
    /// Of each entry of a list.
    #[schema(no_recursion)]
    pub fields: Vec<Field>,
    /// It counts only while the choice with this first key has one of the values that follow.
    pub when: Vec<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Widget {
    Text,
    Texts,
    Flag,
    Choice,
    Column,
    Columns,
    Expression,
    Sql,
    List,
    Connection,
    Schema,
    Table,
}

impl Widget {
    pub(crate) fn field(self, key: &'static str, label: &'static str) -> Field {
        Field { key, label, widget: self, options: Vec::new(), input: 0, fields: Vec::new(), when: Vec::new() }
    }
}

pub(crate) fn choice(key: &'static str, label: &'static str, options: &[[&'static str; 2]]) -> Field {
    Field { options: options.to_vec(), ..Widget::Choice.field(key, label) }
}

pub(crate) fn list(key: &'static str, label: &'static str, fields: Vec<Field>) -> Field {
    Field { fields, ..Widget::List.field(key, label) }
}

impl Field {
    pub(crate) fn when(self, key: &'static str, values: &[&'static str]) -> Self {
        Self { when: [&[key], values].concat(), ..self }
    }

    pub(crate) fn of_right_input(self) -> Self {
        Self { input: 1, ..self }
    }
}

/// Refuses a key that no field has, and a value that its field cannot take.
pub(crate) fn validate(fields: &[Field], values: &Map<String, Value>) -> Result<()> {
    let is_scalar = |value: &Value| !value.is_array() && !value.is_object();
    for (key, value) in values {
        let Some(field) = fields.iter().find(|field| field.key == key) else {
            fail!("unknown key `{key}`{}", lakemill_types::did_you_mean(key, fields.iter().map(|field| field.key)))
        };
        match (field.widget, value) {
            (Widget::List, Value::Array(entries)) if entries.iter().all(Value::is_object) => {
                entries.iter().filter_map(Value::as_object).try_for_each(|entry| validate(&field.fields, entry))?;
            }
            (Widget::Texts | Widget::Columns, Value::Array(all)) if all.iter().all(Value::is_string) => {}
            (Widget::Texts | Widget::Columns, _) => fail!("`{key}` is a list of texts; quote any number in it"),
            (Widget::List, _) => fail!("`{key}` is a list of maps"),
            (Widget::Flag, value) if !value.is_boolean() => fail!("`{key}` is true or false"),
            (Widget::Choice, value) if !field.options.iter().any(|[name, _]| value == name) => {
                fail!("`{key}` is one of {}", itertools::join(field.options.iter().map(|[name, _]| name), ", "))
            }
            (_, value) if !is_scalar(value) => fail!("`{key}` is a single value"),
            _ => {}
        }
    }
    Ok(())
}
