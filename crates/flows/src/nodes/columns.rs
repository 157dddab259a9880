//! Nodes that add, change and remove columns.

use itertools::Itertools;
use lakemill_types::{SqlType, quote_name, quote_text};

use super::{divided, kind, order};
use crate::form::Widget::{Column, Columns, Expression, Flag, Text, Texts};
use crate::form::{choice, list};
use crate::step::{Built, Settings, Step, clause, finding, name, names};
use crate::{Field, Kind, Result, Severity, fail};

fn column() -> Field {
    Column.field("column", "Column|列")
}

fn new_name() -> Field {
    Text.field("name", "Name|名称")
}

pub(super) fn kinds() -> Vec<Kind> {
    let actions = [
        ["drop", "Drop the row|过滤整行"],
        ["constant", "A constant|指定值"],
        ["mean", "The mean|平均值"],
        ["median", "The median|中位数"],
        ["mode", "The commonest|众数"],
        ["min", "The least|最小值"],
        ["max", "The greatest|最大值"],
        ["previous", "The previous row's|上一行的值"],
    ];
    let nulls_form = vec![
        Columns.field("columns", "Columns|选择列"),
        choice("action", "In place of a null|处理方式", &actions),
        Text.field("value", "Value|值").when("action", &["constant"]),
        Flag.field("blank", "Blank text counts as null|空白文本视为空值"),
    ];
    let derived = list(
        "columns",
        "Derived columns|派生列配置",
        vec![new_name(), Expression.field("expression", "Expression|表达式")],
    );
    let select_form = vec![
        choice("action", "Action|方式", &[["keep", "Keep, in this order|保留并按此排序"], ["drop", "Drop|删除"]]),
        Columns.field("columns", "Columns|选择列"),
    ];
    let changes = vec![
        column(),
        Text.field("name", "New name|新名称"),
        Text.field("type", "New type|新类型"),
        Text.field("format", "Date format|日期格式"),
    ];
    let on_error =
        [["fail", "Fail|报错"], ["empty", "Make it null|置为空值"], ["reject", "Reject the row|输出到拒绝端口"]];
    let metadata_form = vec![
        list("columns", "Changes|修改", changes),
        choice("on_error", "If a value does not convert|转换失败时", &on_error),
    ];
    let sequence_form = vec![
        new_name(),
        Text.field("start", "Start (1)|起始值（1）"),
        Text.field("step", "Step (1)|步长（1）"),
        order(),
        Columns.field("groups", "Restart for each|分组"),
    ];
    let split_form = vec![
        column(),
        choice(
            "by",
            "By|方式",
            &[["delimiter", "Delimiter|分隔符"], ["pattern", "Pattern|正则表达式"], ["width", "Width|固定宽度"]],
        ),
        Text.field("separator", "Separator|分隔符").when("by", &["delimiter", "pattern"]),
        Text.field("width", "Characters|字符数").when("by", &["width"]),
        choice("into", "Into|拆分为", &[["columns", "Columns|多列"], ["rows", "Rows|多行"]]),
        Texts.field("names", "New columns|新列名").when("into", &["columns"]),
    ];
    let replace_form = vec![
        column(),
        choice("by", "By|方式", &[["value", "Whole value|整值匹配"], ["pattern", "Pattern|正则表达式"]]),
        list("pairs", "Replacements|替换规则", vec![Text.field("from", "From|原值"), Text.field("to", "To|新值")]),
    ];
    let paths = list(
        "paths",
        "Fields|字段",
        vec![
            Text.field("path", "Path, as $.a.b|路径（如 $.a.b）"),
            new_name(),
            Text.field("type", "Type (string)|类型（string）"),
        ],
    );
    let functions = [
        ["rank", "Rank|排名"],
        ["dense_rank", "Rank without gaps|连续排名"],
        ["lag", "The previous value|上一行的值"],
        ["lead", "The next value|下一行的值"],
        ["sum", "Running total|累计求和"],
    ];
    let calls = vec![
        choice("function", "Function|函数", &functions),
        column().when("function", &["lag", "lead", "sum"]),
        new_name(),
    ];
    let window_form =
        vec![Columns.field("groups", "For each|分组"), order(), list("columns", "New columns|新列", calls)];
    vec![
        kind("nulls", "Null handling|空值处理", nulls_form, nulls),
        kind("derive", "Derived column|派生列", vec![derived], derive),
        kind("select", "Select columns|列选择", select_form, select),
        kind("metadata", "Edit metadata|元数据编辑", metadata_form, metadata).with_rest("Rejected|拒绝"),
        kind("sequence", "Sequence|增加序列号", sequence_form, sequence),
        kind("split_column", "Split column|分列", split_form, split),
        kind("replace", "Replace values|值替换", replace_form, replace),
        kind("json", "Parse JSON|JSON解析", vec![column(), paths], json),
        kind("window", "Window|窗口计算", window_form, window),
    ]
}

fn nulls(step: &Step) -> Result<Built> {
    let (input, columns, action) = (step.input(), step.some_columns("columns")?, step.choice("action"));
    let present = |column: &lakemill_types::Column| match name(column) {
        own if step.flag("blank") && column.sql_type.is_text() => {
            format!("if({own} RLIKE '^[\\\\s　]*$', NULL, {own})")
        }
        own => own,
    };
    if action == "drop" {
        return Ok(format!(
            "SELECT * FROM {} WHERE {}",
            input.name,
            columns.iter().map(|own| present(own) + " IS NOT NULL").join(" AND ")
        )
        .into());
    }
    let filled = |column: &&lakemill_types::Column| {
        let (own, from) = (present(column), &input.name);
        let filling = match action {
            "mean" | "median" if !column.sql_type.is_numeric() => {
                fail!("`{}` is {}, which has no {action}", column.name, column.sql_type)
            }
            "constant" => step.literal("value", column)?,
            "mode" => format!(
                "(SELECT v FROM (SELECT {own} AS v FROM {from}) own WHERE v IS NOT NULL GROUP BY v ORDER BY count(*) DESC, v LIMIT 1)"
            ),
            "previous" => format!("last_value({own}, true) OVER (ORDER BY `#n` ROWS UNBOUNDED PRECEDING)"),
            _ => format!("(SELECT {action}({own}) FROM {from})"),
        };
        Ok((column.name.clone(), format!("coalesce({own}, {filling})")))
    };
    let list = input.list_with(&columns.iter().map(filled).collect::<Result<Vec<_>>>()?);
    Ok(format!("SELECT {list} FROM {}", if action == "previous" { input.numbered("own") } else { input.name.clone() })
        .into())
}

fn computed(step: &Step, key: &str, value: impl Fn(&Settings) -> Result<String>) -> Result<Vec<(String, String)>> {
    let all: Vec<_> = step
        .some_entries(key)?
        .iter()
        .map(|own| Ok::<_, crate::Error>((own.text("name")?, value(own)?)))
        .try_collect()?;
    if let Some((twice, _)) = all.iter().duplicates_by(|own| lakemill_types::fold(&own.0)).next() {
        fail!("two of its columns are called `{twice}`");
    }
    Ok(all)
}

fn derive(step: &Step) -> Result<Built> {
    Ok(step.input().with(&computed(step, "columns", |own| own.expression("expression"))?).into())
}

fn select(step: &Step) -> Result<Built> {
    let (input, chosen) = (step.input(), step.some_columns("columns")?);
    let kept = if step.choice("action") == "keep" {
        chosen
    } else {
        input.columns.iter().filter(|own| !chosen.contains(own)).collect()
    };
    if kept.is_empty() {
        fail!("no column is left");
    }
    Ok(format!("SELECT {} FROM {}", names(kept), input.name).into())
}

fn type_of(entry: &Settings) -> Result<Option<SqlType>> {
    Ok(entry.optional("type").map(|text| lakemill_syntax::parse_type(&text)).transpose()?)
}

fn metadata(step: &Step) -> Result<Built> {
    let (input, mut failures) = (step.input(), Vec::new());
    let mut list = input.columns.iter().map(name).collect_vec();
    for entry in step.some_entries("columns")? {
        let (column, target) = (entry.column("column")?, type_of(&entry)?);
        let value = match (&target, entry.optional("format").map(|format| quote_text(&format))) {
            (None, None) => name(column),
            (Some(to), None) => format!("cast({} AS {to})", name(column)),
            (Some(to @ (SqlType::Date | SqlType::Timestamp)), Some(format)) => {
                format!("cast(to_timestamp({}, {format}) AS {to})", name(column))
            }
            (Some(SqlType::String), Some(format)) => format!("date_format({}, {format})", name(column)),
            (_, Some(_)) => fail!("a format goes with the types date, timestamp and string"),
        };
        failures.extend(target.map(|to| {
            (
                format!("rows whose `{}` is no {to}", column.name),
                format!("({} IS NOT NULL AND {value} IS NULL)", name(column)),
            )
        }));
        let at = input.columns.iter().position(|own| own == column).unwrap_or_default();
        list[at] = format!("{value} AS {}", quote_name(&entry.optional("name").unwrap_or_else(|| column.name.clone())));
    }
    let rejected = failures
        .iter()
        .filter(|_| step.choice("on_error") == "reject")
        .map(|own| own.1.as_str())
        .pad_using(1, |_| "false")
        .join(" OR ");
    let severity = if step.choice("on_error") == "fail" { Severity::Failure } else { Severity::Note };
    Ok(Built {
        rest: divided("*", &input.name, &format!("NOT ({rejected})")).rest,
        findings: failures
            .into_iter()
            .map(|(label, test)| finding(severity, label, format!("{} WHERE {test}", input.name)))
            .collect(),
        ..format!("SELECT {} FROM {} WHERE NOT ({rejected})", list.join(", "), input.name).into()
    })
}

fn sequence(step: &Step) -> Result<Built> {
    let (input, order, groups) = (step.input(), step.order()?, clause("PARTITION BY", &names(step.columns("groups")?)));
    let (from, order) =
        if order.is_empty() { (input.numbered("own"), "`#n`".to_owned()) } else { (input.name.clone(), order) };
    let (start, stride) = (step.number::<i64>("start")?.unwrap_or(1), step.number::<i64>("step")?.unwrap_or(1));
    let number = format!("{start} + (cast(row_number() OVER ({groups} ORDER BY {order}) AS bigint) - 1) * {stride}");
    Ok(format!("SELECT {number} AS {}, {} FROM {from}", quote_name(&step.text("name")?), names(input.columns)).into())
}

fn split(step: &Step) -> Result<Built> {
    let (input, column) = (step.input(), step.column("column")?);
    let parts = match (step.choice("by"), step.number::<std::num::NonZeroU16>("width")?) {
        ("width", None) => return step.missing("width"),
        ("width", Some(width)) => format!("regexp_extract_all({}, '(?s).{{1,{width}}}', 0)", name(column)),
        ("pattern", _) => format!("split({}, {})", name(column), quote_text(&step.text("separator")?)),
        _ => {
            let escaped: String =
                step.text("separator")?.chars().map(|own| format!("\\x{{{:x}}}", u32::from(own))).collect();
            format!("split({}, {})", name(column), quote_text(&escaped))
        }
    };
    if step.choice("into") == "rows" {
        let list = input.list_with(&[(column.name.clone(), "`#part`".to_owned())]);
        return Ok(
            format!("SELECT {list} FROM {} LATERAL VIEW OUTER explode({parts}) parts AS `#part`", input.name).into()
        );
    }
    let new = step
        .texts("names")
        .into_iter()
        .enumerate()
        .map(|(at, own)| (own.to_owned(), format!("{parts}[{at}]")))
        .collect_vec();
    if new.is_empty() {
        return step.missing("names");
    }
    let too_many = finding(
        Severity::Warning,
        "rows with more parts than new columns",
        format!("{} WHERE size({parts}) > {}", input.name, new.len()),
    );
    Ok(Built { findings: vec![too_many], ..input.with(&new).into() })
}

fn replace(step: &Step) -> Result<Built> {
    let (column, pairs) = (step.column("column")?, step.some_entries("pairs")?);
    let value = if step.choice("by") == "pattern" {
        pairs.iter().try_fold(name(column), |inner, pair| {
            Ok::<_, crate::Error>(format!(
                "regexp_replace({inner}, {}, {})",
                quote_text(&pair.text("from")?),
                quote_text(&pair.optional("to").unwrap_or_default())
            ))
        })?
    } else {
        let case = |pair: &Settings| {
            Ok(format!("WHEN {} THEN {}", pair.literal("from", column)?, pair.literal("to", column)?))
        };
        format!(
            "CASE {0} {1} ELSE {0} END",
            name(column),
            pairs.iter().map(case).collect::<Result<Vec<_>>>()?.join(" ")
        )
    };
    Ok(step.input().with(&[(column.name.clone(), value)]).into())
}

fn json(step: &Step) -> Result<Built> {
    let source = name(step.column("column")?);
    let field = |own: &Settings| {
        Ok(format!(
            "cast(get_json_object({source}, {}) AS {})",
            quote_text(&own.text("path")?),
            type_of(own)?.unwrap_or(SqlType::String)
        ))
    };
    Ok(step.input().with(&computed(step, "paths", field)?).into())
}

fn window(step: &Step) -> Result<Built> {
    step.some_entries("order")?;
    let over = format!("{} ORDER BY {}", clause("PARTITION BY", &names(step.columns("groups")?)), step.order()?);
    let call = |own: &Settings| {
        Ok(match own.choice("function") {
            ranking @ ("rank" | "dense_rank") => format!("{ranking}() OVER ({over})"),
            "sum" => format!("sum({}) OVER ({over} ROWS UNBOUNDED PRECEDING)", name(own.column("column")?)),
            other => format!("{other}({}) OVER ({over})", name(own.column("column")?)),
        })
    };
    Ok(step.input().with(&computed(step, "columns", call)?).into())
}
