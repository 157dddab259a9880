//! Partition names, spelled as Hive spells their folders: `dt=2024-05-18/hr=8`.

use std::borrow::Cow;

use lakemill_types::{Column, fold};
use percent_encoding::percent_decode_str;

/// Stands for a NULL or empty value.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub fn partition_name<S: AsRef<str>>(columns: &[Column], values: &[Option<S>]) -> String {
    let mut name = String::new();
    for (column, value) in columns.iter().zip(values) {
        if !name.is_empty() {
            name.push('/');
        }
        escape(&fold(&column.name), &mut name);
        name.push('=');
        escape(value.as_ref().map(S::as_ref).filter(|text| !text.is_empty()).unwrap_or(DEFAULT_PARTITION), &mut name);
    }
    name
}

pub fn partition_values(name: &str) -> impl Iterator<Item = Option<Cow<'_, str>>> {
    let values = name.split('/').filter_map(|level| Some(level.split_once('=')?.1));
    values.map(|value| (value != DEFAULT_PARTITION).then(|| percent_decode_str(value).decode_utf8_lossy()))
}

/// Hive escapes these characters and leaves all others, Chinese included, as they are.
fn escape(text: &str, out: &mut String) {
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            out.push_str(&format!("%{:02X}", u32::from(c)));
        } else {
            out.push(c);
        }
    }
}

#[cfg(test)]
mod tests {
    use lakemill_types::SqlType;

    use super::*;

    #[test]
    fn values_survive_their_name() {
        let columns = ["DT", "城市", "n"].map(|name| Column::new(name, SqlType::String));
        let values = [Some("08:00/a=b%"), Some("北京 朝阳"), None];
        let name = partition_name(&columns, &values);
        assert_eq!(name, "dt=08%3A00%2Fa%3Db%25/城市=北京 朝阳/n=__HIVE_DEFAULT_PARTITION__");
        assert_eq!(partition_values(&name).collect::<Vec<_>>(), values.map(|value| value.map(Cow::from)));
    }
}
