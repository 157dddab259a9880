//! A table's definition in words: DESCRIBE and SHOW CREATE TABLE.

use itertools::Itertools;
use lakemill_metastore::{Kind, Properties, Table, Version};
use lakemill_syntax::PartitionSpec;
use lakemill_syntax::ast::Ident;
use lakemill_types::{Column, SqlType, quote_name, quote_text};

use super::columns::position_of;
use super::rewrite::all_files;
use super::{Rows, partition_spec};
use crate::error::Result;
use crate::work::Work;

const TITLES: [&str; 3] = ["col_name", "data_type", "comment"];

fn column_row(column: &Column) -> [String; 3] {
    [column.name.clone(), column.sql_type.to_string(), column.comment.clone().unwrap_or_default()]
}

fn pair(name: &str, value: impl ToString) -> [String; 3] {
    [name.to_owned(), value.to_string(), String::new()]
}

pub(super) fn table(
    work: &Work,
    table: &Table,
    detailed: bool,
    spec: &PartitionSpec,
    column: Option<&Ident>,
) -> Result<Rows> {
    let definition = &table.definition;
    let partition = (!spec.is_empty()).then(|| partition_spec::existing(work, table, spec)).transpose()?;
    let columns = definition.all_columns().cloned().collect_vec();
    let mut rows = match column {
        Some(name) => vec![column_row(&columns[position_of(&columns, name)?])],
        None => columns.iter().map(column_row).collect(),
    };
    if column.is_none() && !definition.partition_columns.is_empty() {
        rows.extend([
            pair("", ""),
            pair("# Partition Information", ""),
            ["# col_name", TITLES[1], TITLES[2]].map(str::to_owned),
        ]);
        rows.extend(definition.partition_columns.iter().map(column_row));
    }
    if column.is_none() && detailed {
        rows.extend([pair("", ""), pair("# Detailed Table Information", ""), pair("Database:", &definition.database)]);
        rows.extend(details(work, table, partition.and_then(|partition| partition.location))?);
    }
    Ok(Rows { padded: true, ..Rows::of_text(TITLES, rows) })
}

fn details(work: &Work, table: &Table, partition_location: Option<String>) -> Result<Vec<[String; 3]>> {
    let definition = &table.definition;
    let mut rows = Vec::from_iter(definition.comment.as_ref().map(|comment| pair("Comment:", comment)));
    match &definition.kind {
        Kind::View(query) => rows.extend([pair("Table Type:", "VIRTUAL_VIEW"), pair("View Text:", &query.sql)]),
        Kind::Folder { location, external } => {
            rows.push(pair("Table Type:", if *external { "EXTERNAL_TABLE" } else { "MANAGED_TABLE" }));
            rows.push(pair("Location:", partition_location.as_ref().unwrap_or(location)));
            rows.push(pair("Format:", crate::scan::format_of(&definition.format, &definition.properties)?.name()));
        }
        Kind::Managed { query, .. } => {
            let files = all_files(work, table)?;
            rows.push(pair("Table Type:", if query.is_some() { "MATERIALIZED_VIEW" } else { "MANAGED_TABLE" }));
            rows.push(pair(
                "Location:",
                work.transaction.warehouse().table_link(&definition.database, &definition.name).display(),
            ));
            rows.extend([
                pair("Format:", "Delta Lake"),
                pair("Version:", table.version),
                pair("numFiles", files.len()),
            ]);
            rows.push(pair("numRows", files.iter().map(|file| file.rows).sum::<u64>()));
            rows.push(pair("totalSize", files.iter().map(|file| file.size).sum::<u64>()));
            rows.extend(query.as_ref().map(|query| pair("View Text:", &query.sql)));
        }
    }
    rows.extend(definition.indexes.iter().map(|index| pair("Index:", super::feature::index_clause(definition, index))));
    rows.extend(definition.links.iter().map(|link| pair("Linked Path:", &link.location)));
    rows.extend(
        definition
            .format
            .properties
            .iter()
            .chain(&definition.properties)
            .map(|(key, value)| pair(key, value.escape_debug())),
    );
    Ok(rows)
}

pub(super) fn history(work: &Work, table: &Table) -> Result<Rows> {
    let versions = work.transaction.catalog().history(table)?;
    let row = |entry: Version| {
        vec![Some(entry.version.to_string()), Some(entry.committed_at.to_string()), Some(entry.operation)]
    };
    let columns = [("version", SqlType::BigInt), ("committed_at", SqlType::Timestamp), ("operation", SqlType::String)];
    Rows::of_cells(&columns, versions.into_iter().map(row).collect())
}

fn bracketed(opening: &str, items: impl IntoIterator<Item = String>, lines: &mut Vec<String>) {
    let items = items.into_iter().collect_vec();
    if !items.is_empty() {
        lines.push(format!("{opening} ("));
        lines.extend(
            items
                .iter()
                .enumerate()
                .map(|(at, item)| format!("  {item}{}", if at + 1 == items.len() { ")" } else { "," })),
        );
    }
}

fn quoted(properties: &Properties) -> impl Iterator<Item = String> {
    properties.iter().map(|(key, value)| format!("{}={}", quote_text(key), quote_text(value)))
}

/// The lines of a statement that makes the same table again.
pub(super) fn create_statement(table: &Table) -> Vec<String> {
    let (definition, mut lines) = (&table.definition, Vec::new());
    let query = match &definition.kind {
        Kind::View(query) | Kind::Managed { query: Some(query), .. } => Some(query),
        _ => None,
    };
    let comment = |comment: &Option<String>| comment.as_ref().map(|comment| format!("COMMENT {}", quote_text(comment)));
    let column = |column: &Column| {
        [
            Some(quote_name(&column.name)),
            query.is_none().then(|| column.sql_type.to_string()),
            column.not_null.then(|| "NOT NULL".to_owned()),
            column.default.as_ref().map(|value| format!("DEFAULT {value}")),
            comment(&column.comment),
        ]
        .iter()
        .flatten()
        .join(" ")
    };
    let (temporary, noun) = (if table.temporary { "TEMPORARY " } else { "" }, definition.noun().to_uppercase());
    let opening =
        format!("CREATE {temporary}{noun} {}.{}", quote_name(&definition.database), quote_name(&definition.name));
    let indexes = definition
        .indexes
        .iter()
        .filter(|index| !index.is_automatic)
        .map(|index| super::feature::index_clause(definition, index));
    bracketed(&opening, definition.columns.iter().map(column).chain(indexes), &mut lines);
    lines.extend(comment(&definition.comment));
    bracketed("PARTITIONED BY", definition.partition_columns.iter().map(column), &mut lines);
    if let Some(buckets) = &definition.buckets {
        let keys = buckets
            .sorted_by
            .iter()
            .map(|(key, ascending)| format!("{} {}", quote_name(key), if *ascending { "ASC" } else { "DESC" }))
            .join(", ");
        let sorted = if keys.is_empty() { keys } else { format!(" SORTED BY ({keys})") };
        lines.push(format!(
            "CLUSTERED BY ({}){sorted} INTO {} BUCKETS",
            buckets.columns.iter().map(|key| quote_name(key)).join(", "),
            buckets.count
        ));
    }
    let format = &definition.format;
    let plain = (!format.properties.is_empty()).then_some("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe");
    lines.extend(format.serde.as_deref().or(plain).map(|serde| format!("ROW FORMAT SERDE {}", quote_text(serde))));
    bracketed("WITH SERDEPROPERTIES", quoted(&format.properties), &mut lines);
    lines.extend(format.stored_as.as_ref().map(|name| match name.contains('.') {
        true => format!(
            "STORED AS INPUTFORMAT {} OUTPUTFORMAT {}",
            quote_text(name),
            quote_text(&name.replace("Input", "Output"))
        ),
        false => format!("STORED AS {}", name.to_uppercase()),
    }));
    if let Kind::Folder { location, .. } = &definition.kind {
        lines.push(format!("LOCATION {}", quote_text(location)));
    }
    bracketed("TBLPROPERTIES", quoted(&definition.properties), &mut lines);
    lines.extend(query.iter().flat_map(|query| format!("AS {}", query.sql).lines().map(str::to_owned).collect_vec()));
    lines
}
