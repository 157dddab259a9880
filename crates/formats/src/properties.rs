//! A table's SerDe and table properties, read as options.

use std::collections::BTreeMap;

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Properties<'a>(pub &'a BTreeMap<String, String>);

impl<'a> Properties<'a> {
    pub fn text(self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn flag(self, key: &str) -> bool {
        self.text(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn count(self, key: &str) -> Result<usize> {
        self.text(key).map_or(Ok(0), |value| value.trim().parse().map_err(|_| self.refusal(key, "it must be a count")))
    }

    /// The option that the value names, in any case. The first one is the default.
    pub fn choice<T: Copy>(self, key: &str, options: &[(&str, T)]) -> Result<T> {
        let is_named = |name: &str| self.text(key).is_none_or(|value| value.eq_ignore_ascii_case(name));
        options.iter().find(|(name, _)| is_named(name)).map(|(_, option)| *option).ok_or_else(|| {
            let names: Vec<_> = options.iter().map(|(name, _)| *name).collect();
            self.refusal(key, &format!("use {}", names.join(", ")))
        })
    }

    /// Refuses any value but `default`.
    pub fn only(self, key: &str, default: &str) -> Result<()> {
        self.choice(key, &[(default, ())])
    }

    /// Refuses every key that starts with `prefix`.
    pub fn without(self, prefix: &str, advice: &str) -> Result<()> {
        self.0.keys().find(|key| key.starts_with(prefix)).map_or(Ok(()), |key| Err(self.refusal(key, advice)))
    }

    pub fn refusal(self, key: &str, advice: &str) -> Error {
        let value = lakemill_types::quote_text(self.text(key).unwrap_or_default());
        Error::Declaration(format!("property '{key}'={value} is not supported: {advice}"))
    }
}
