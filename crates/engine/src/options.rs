//! The `OPTIONS (…)` of a statement.

use std::str::FromStr;

use lakemill_metastore::Properties;
use lakemill_types::did_you_mean;

use crate::error::{Result, fail};

#[derive(Clone, Copy)]
pub(crate) struct Options<'a>(pub &'a Properties);

impl<'a> Options<'a> {
    /// Refuses any that is not `known`.
    pub fn of(given: &'a Properties, known: &[&str]) -> Result<Self> {
        match given.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => fail!("the option `{name}` is not supported here{}", did_you_mean(name, known)),
            None => Ok(Self(given)),
        }
    }

    pub fn text(self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn parsed<T: FromStr>(self, name: &str, wanted: &str) -> Result<Option<T>> {
        match self.text(name).map(|text| (text, text.to_lowercase().parse())) {
            Some((text, Err(_))) => fail!("the option `{name}` must be {wanted}, not '{text}'"),
            parsed => Ok(parsed.and_then(|(_, value)| value.ok())),
        }
    }

    pub fn flag(self, name: &str, default: bool) -> Result<bool> {
        Ok(self.parsed(name, "true or false")?.unwrap_or(default))
    }

    /// The first choice is the default.
    pub fn choice(self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let text = self.text(name).unwrap_or(choices[0]);
        let Some(chosen) = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)) else {
            fail!("the option `{name}` must be one of {}, not '{text}'", choices.join(", "));
        };
        Ok(chosen)
    }
}
