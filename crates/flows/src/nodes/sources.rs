//! Where rows come from.

use itertools::Itertools;
use lakemill_types::{SqlType, quote_name, quote_text};

use super::kind;
use crate::form::Widget::{Column, Connection, Expression, Schema, Sql, Table, Text, Texts};
use crate::form::choice;
use crate::step::{Built, Step, clause, name};
use crate::{Field, Kind, Result, Watermark, fail};

const MAX_SQL_INPUTS: usize = 8;

pub(super) fn place() -> Vec<Field> {
    vec![
        Connection.field("connection", "Source|数据源"),
        Schema.field("schema", "Schema|SCHEMA"),
        Table.field("table", "Table|表名"),
    ]
}

pub(super) fn kinds() -> Vec<Kind> {
    let narrowing =
        [Texts.field("columns", "Only these columns|只读取这些列"), Expression.field("filter", "Filter|过滤条件")];
    let reading = vec![
        Text.field("path", "Path|路径"),
        Text.field("sheet", "Sheet|Excel 工作表"),
        Text.field("encoding", "Encoding|编码"),
        Text.field("delimiter", "Delimiter|分隔符"),
        Text.field("header_row", "Header line|表头所在行"),
        Text.field("last_row", "Last line|结束行"),
        choice(
            "date_order",
            "Dates|日期顺序",
            &[["auto", "Automatic|自动"], ["dmy", "Day first|日在前"], ["mdy", "Month first|月在前"]],
        ),
        Text.field("decimal_mark", "Decimal mark|小数点"),
        Texts.field("type", "Types, as column=type|类型（列=类型）"),
    ];
    let script =
        vec![Texts.field("names", "Names of the inputs (t1, t2…)|输入的表名（t1、t2…）"), Sql.field("sql", "SQL|SQL")];
    vec![
        kind("table", "Table source|关系数据源", place().into_iter().chain(narrowing).collect(), table).taking(0, 0),
        kind("file", "File source|文件数据源", reading, file).taking(0, 0),
        kind("sql", "SQL script|SQL脚本", script, sql).taking(0, MAX_SQL_INPUTS),
        kind(
            "incremental",
            "Incremental load|增量抽取",
            vec![Column.field("column", "Rising column|增量字段")],
            incremental,
        ),
    ]
}

fn table(step: &Step) -> Result<Built> {
    let parts = step.optional("connection").into_iter().chain([step.text("schema")?, step.text("table")?]);
    let list = step.texts("columns").into_iter().map(quote_name).pad_using(1, |_| "*".to_owned()).join(", ");
    let filter = step.optional("filter").map(|_| step.expression("filter")).transpose()?.unwrap_or_default();
    Ok(format!("SELECT {list} FROM {}{}", parts.map(|part| quote_name(&part)).join("."), clause("WHERE", &filter))
        .into())
}

fn file(step: &Step) -> Result<Built> {
    let single = step.fields[1..]
        .iter()
        .filter(|field| field.key != "type")
        .filter_map(|field| Some((field.key, step.optional(field.key)?)));
    let types = step.texts("type").into_iter().map(|own| ("type", own.to_owned()));
    let options = single.filter(|(key, value)| (*key, &**value) != ("date_order", "auto")).chain(types);
    let arguments = [step.filled("path")?]
        .into_iter()
        .chain(options.map(|(key, value)| format!("--{}={value}", key.replace('_', "-"))));
    Ok(format!("SELECT * FROM read_file({})", arguments.map(|own| quote_text(&own)).join(", ")).into())
}

fn sql(step: &Step) -> Result<Built> {
    let Ok(query) = lakemill_syntax::split(&step.filled("sql")?).statements.into_iter().exactly_one() else {
        fail!("write one query")
    };
    lakemill_syntax::parse_query(&query.text)?;
    let named = step.inputs.iter().enumerate().map(|(at, input)| {
        let own = step.texts("names").get(at).map_or_else(|| format!("t{}", at + 1), |own| (*own).to_owned());
        format!("{} AS (SELECT * FROM {})", quote_name(&own), input.name)
    });
    Ok(format!(
        "SELECT * FROM ({} SELECT * FROM ({}\n) script) script",
        clause("WITH", &named.format(", ").to_string()),
        query.text
    )
    .into())
}

fn incremental(step: &Step) -> Result<Built> {
    let (column, input) = (step.column("column")?, step.input());
    let (own, key) = (name(column), format!("{} {}", step.id, lakemill_types::fold(&column.name)));
    // A time is kept as an instant, since the next run may have another zone.
    let is_time = column.sql_type == SqlType::Timestamp;
    let value = |mark: String| match is_time {
        true => format!("timestamp_micros(cast({} AS bigint))", quote_text(&mark)),
        false => format!("cast({} AS {})", quote_text(&mark), column.sql_type),
    };
    let low = step.catalog.watermark(&key).map(|mark| format!("{own} > {}", value(mark)));
    // Rows that arrive while the run reads are left for the next.
    let high = step
        .catalog
        .high_mark(&key)
        .map(|mark| if mark.is_empty() { "false".to_owned() } else { format!("{own} <= {}", value(mark)) });
    let rows = format!(
        "{} WHERE {}",
        input.name,
        [format!("{own} IS NOT NULL")].into_iter().chain(low).chain(high).join(" AND ")
    );
    let largest = if is_time { format!("unix_micros(max({own}))") } else { format!("max({own})") };
    Ok(Built {
        watermark: Some(Watermark { key, sql: format!("SELECT cast({largest} AS string) FROM {rows}") }),
        findings: vec![crate::step::finding(
            crate::Severity::Warning,
            format!("rows left out, as `{}` is NULL", column.name),
            format!("{} WHERE {own} IS NULL", input.name),
        )],
        ..format!("SELECT * FROM {rows}").into()
    })
}
