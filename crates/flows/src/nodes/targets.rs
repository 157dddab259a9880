//! Where rows go. A target's own output is the rows that it would write.

use itertools::Itertools;
use lakemill_types::{Column, WriteMode, did_you_mean, quote_name, quote_text, same_name};

use super::kind;
use super::sources::place;
use crate::form::Widget::{self, Columns, Flag, Text};
use crate::form::{choice, list};
use crate::step::{Built, Step, finding, name, names};
use crate::{Error, Finding, Kind, Result, Severity, Write, fail};

/// A column of the input, and the one that it is written to.
type Mapped<'a> = (&'a Column, Column);

pub(super) fn kinds() -> Vec<Kind> {
    let modes = [
        ["overwrite", "Overwrite|覆盖"],
        ["append", "Append|追加"],
        ["upsert", "Insert or update|插入或更新"],
        ["partition", "Overwrite partitions|覆盖分区"],
    ];
    let pair = vec![
        Widget::Column.field("column", "Column|源列"),
        Text.field("name", "Goes to|目标列"),
        Text.field("comment", "Comment, in a new table|注释（建表时）"),
    ];
    let writing = [
        Flag.field("create", "Create the table if it is missing|新建表"),
        choice("mode", "Mode|写入方式", &modes),
        Columns.field("keys", "Key|主键列").when("mode", &["upsert"]),
        Columns.field("partitions", "Partition columns of a new table|新表的分区列").when("mode", &["partition"]),
        Flag.field("keep_when_empty", "Keep the old rows when there are no new|无数据时保留原有数据")
            .when("mode", &["overwrite"]),
        list("mapping", "Column mapping (all, by name)|字段映射（默认按名称）", pair),
    ];
    let file_form = vec![
        Text.field("path", "Folder|目录"),
        choice("format", "Format|格式", &[["csv", "CSV|CSV"], ["parquet", "Parquet|Parquet"]]),
        choice("mode", "Mode|写入方式", &modes[..2]),
    ];
    vec![
        kind("target", "Table target|关系目标源", place().into_iter().chain(writing).collect(), table),
        kind("file_target", "File target|文件目标源", file_form, file),
    ]
}

/// A statement that is followed by the node's query, and then by `after`.
fn around(before: String, after: impl Into<String>) -> (String, Option<String>) {
    (before, Some(after.into()))
}

fn file(step: &Step) -> Result<Built> {
    let nulls = if step.choice("format") == "csv" { ", null_value=''" } else { "" };
    let options = format!("format='{}', mode='{}', coalesce=1{nulls}", step.choice("format"), step.choice("mode"));
    let export = around(
        "SELECT * FROM (".to_owned(),
        format!(") own INTO OUTFILE {} OPTIONS ({options})", quote_text(&step.filled("path")?)),
    );
    Ok(Built {
        write: Some(Write::Statements { all: vec![export], skips_empty: false }),
        ..step.input().with(&[]).into()
    })
}

fn mapping<'a>(step: &Step<'a>) -> Result<Vec<Mapped<'a>>> {
    let mut all = Vec::new();
    for entry in step.entries("mapping") {
        let own = entry.column("column")?;
        let target = Column::new(entry.optional("name").unwrap_or_else(|| own.name.clone()), own.sql_type.clone());
        all.push((own, Column { comment: entry.optional("comment"), ..target }));
    }
    let by_name = step.input().columns.iter().map(|own| (own, Column::new(&own.name, own.sql_type.clone())));
    Ok(if all.is_empty() { by_name.collect() } else { all })
}

fn targets_of(step: &Step, key: &str, mapped: &[Mapped]) -> Result<Vec<Column>> {
    let target = |own: &Column| {
        mapped
            .iter()
            .find(|pair| pair.0 == own)
            .map_or_else(|| fail!("`{}` is not among the mapped columns", own.name), |pair| Ok(pair.1.clone()))
    };
    step.columns(key)?.into_iter().map(target).collect()
}

fn table(step: &Step) -> Result<Built> {
    let (schema, table, mut mapped, mode) =
        (step.text("schema")?, step.text("table")?, mapping(step)?, step.choice("mode"));
    let (keys, skips_empty) = (targets_of(step, "keys", &mapped)?, step.flag("keep_when_empty"));
    if mode == "upsert" && keys.is_empty() {
        return step.missing("keys");
    }
    let (write, findings) = match step.optional("connection") {
        Some(connection) => {
            let mode = match mode {
                "append" => WriteMode::Append,
                "overwrite" => WriteMode::Overwrite,
                "upsert" => WriteMode::Upsert(keys.into_iter().map(|own| own.name).collect()),
                _ => fail!("only the warehouse has partitions"),
            };
            (Write::Remote { connection, schema, table, mode, creates: step.flag("create"), skips_empty }, Vec::new())
        }
        None => {
            let (all, findings) = to_warehouse(step, &schema, &table, &mut mapped, &keys)?;
            (Write::Statements { all, skips_empty }, findings)
        }
    };
    let list = mapped.iter().map(|(from, to)| format!("{} AS {}", name(from), name(to))).join(", ");
    Ok(Built { write: Some(write), findings, ..format!("SELECT {list} FROM {}", step.input().name).into() })
}

type Statements = Vec<(String, Option<String>)>;

fn to_warehouse(
    step: &Step,
    database: &str,
    table: &str,
    mapped: &mut [Mapped],
    keys: &[Column],
) -> Result<(Statements, Vec<Finding>)> {
    let (target, input, mut all) =
        (format!("{}.{}", quote_name(database), quote_name(table)), &step.input().name, Statements::new());
    let [columns, partitions] = match step.catalog.table(database, table).map_err(Error::Invalid)? {
        Some(found) => found,
        None if step.flag("create") => {
            let partitions = targets_of(step, "partitions", mapped)?;
            let columns =
                mapped.iter().map(|pair| pair.1.clone()).filter(|own| !partitions.contains(own)).collect_vec();
            let declared = |columns: &[Column]| {
                let comment = |own: &Column| {
                    own.comment.as_ref().map_or(String::new(), |text| format!(" COMMENT {}", quote_text(text)))
                };
                columns.iter().map(|own| format!("{} {}{}", name(own), own.sql_type, comment(own))).join(", ")
            };
            let partitioned = if partitions.is_empty() {
                String::new()
            } else {
                format!(" PARTITIONED BY ({})", declared(&partitions))
            };
            all.push((format!("CREATE TABLE IF NOT EXISTS {target} ({}){partitioned}", declared(&columns)), None));
            [columns, partitions]
        }
        None => {
            return Err(Error::Unconfigured(format!(
                "there is no table `{database}.{table}`; choose another, or have it created"
            )));
        }
    };
    let (stored, mut findings) = (columns.iter().chain(&partitions).collect_vec(), Vec::new());
    for (from, to) in mapped.iter() {
        let Some(own) = stored.iter().find(|own| same_name(&own.name, &to.name)) else {
            fail!("`{table}` has no column `{}`{}", to.name, did_you_mean(&to.name, stored.iter().map(|own| &own.name)))
        };
        // An INSERT would make such a value NULL, or cut it short.
        let (value, cast) = (name(from), format!("cast({} AS {})", name(from), own.sql_type));
        let is_cut = own.sql_type.is_integer() && from.sql_type.is_numeric()
            || own.sql_type.is_text() && from.sql_type.is_text();
        let lost = format!(
            "{input} WHERE {value} IS NOT NULL AND ({cast} IS NULL{})",
            if is_cut { format!(" OR {cast} <> {value}") } else { String::new() }
        );
        findings.extend((own.sql_type != from.sql_type).then(|| {
            finding(Severity::Failure, format!("rows whose `{}` does not fit {}", from.name, own.sql_type), lost)
        }));
    }
    // INSERT takes the partition columns last.
    mapped.sort_by_key(|pair| partitions.iter().position(|own| same_name(&own.name, &pair.1.name)));
    let list = names(mapped.iter().map(|pair| &pair.1));
    let inserting = |how: &str| around(format!("INSERT {how} TABLE {target} ({list}) SELECT * FROM ("), ") own");
    match (step.choice("mode"), partitions.is_empty()) {
        ("append", _) => all.push(inserting("INTO")),
        ("partition", true) => fail!("`{table}` has no partitions"),
        ("partition", false) | ("overwrite", true) => all.push(inserting("OVERWRITE")),
        // OVERWRITE would leave the partitions that get no rows. The rows may come from the table itself.
        ("overwrite", false) => all.extend([
            around(
                "CREATE OR REPLACE TEMPORARY TABLE default.lakemill_flow_rows AS SELECT * FROM (".to_owned(),
                ") own",
            ),
            (format!("TRUNCATE TABLE {target}"), None),
            (format!("INSERT INTO TABLE {target} ({list}) SELECT * FROM default.lakemill_flow_rows"), None),
        ]),
        _ => {
            let sources = step.columns("keys")?;
            let has_null = sources.iter().map(|own| name(own) + " IS NULL").join(" OR ");
            let repeated =
                format!("(SELECT 1 FROM {input} GROUP BY {} HAVING count(*) > 1 OR {has_null}) own", names(sources));
            findings.push(finding(Severity::Failure, "keys that are NULL or repeated", repeated));
            let each = |columns: &mut dyn Iterator<Item = &Column>, own: &str, joiner| {
                columns.map(|column| format!("{own}{0} = s.{0}", name(column))).join(joiner)
            };
            let (on, changes) =
                (each(&mut keys.iter(), "t.", " AND "), each(&mut mapped.iter().map(|pair| &pair.1), "", ", "));
            let values = mapped.iter().map(|pair| format!("s.{}", name(&pair.1))).join(", ");
            let rest = format!(
                ") s ON {on} WHEN MATCHED THEN UPDATE SET {changes} WHEN NOT MATCHED THEN INSERT ({list}) VALUES ({values})"
            );
            all.push(around(format!("MERGE INTO {target} t USING ("), rest));
        }
    }
    Ok((all, findings))
}
