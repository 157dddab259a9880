//! `RegexSerDe`: the groups of a regular expression are the columns.

use fancy_regex::Regex;
use lakemill_types::java_regex;

use super::builder::Record;
use crate::properties::Properties;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub fn new(properties: Properties) -> Result<Self> {
        let missing = || Error::Declaration("RegexSerDe needs the property 'input.regex'".into());
        let pattern = properties.text("input.regex").ok_or_else(missing)?;
        let flags = if properties.flag("input.regex.case.insensitive") { "si" } else { "s" };
        // First as the user wrote it, which is how an error should quote it.
        let whole_line = java_regex(pattern).and_then(|_| java_regex(&format!(r"\A(?{flags}:{pattern})\z")));
        whole_line.map(Self).map_err(Error::Declaration)
    }

    pub(super) fn check_width(&self, columns: usize) -> Result<(), String> {
        match self.0.captures_len() - 1 {
            groups if groups == columns => Ok(()),
            groups => Err(format!("'input.regex' has {groups} groups, but the table has {columns} columns")),
        }
    }

    pub(super) fn parse(&self, line: &str, row: &mut Record) -> Result<(), String> {
        if !row.members.is_empty()
            && let Some(groups) = self.0.captures(line).map_err(|error| error.to_string())?
        {
            for member in &mut row.members {
                if let Some(group) = groups.get(member.position + 1) {
                    member.values.push_text(group.as_str());
                }
            }
        }
        row.close();
        Ok(())
    }
}
