//! Nodes that choose and order rows.

use lakemill_types::quote_text;

use super::{divided, kind, order};
use crate::form::Widget::{Column, Columns, Expression, Text};
use crate::form::{choice, list};
use crate::step::{Built, Settings, Step, clause, name, names};
use crate::{Kind, Result, fail};

pub(super) fn kinds() -> Vec<Kind> {
    let tests = [
        ["=", "=|等于"],
        ["<>", "≠|不等于"],
        [">", ">|大于"],
        [">=", "≥|大于等于"],
        ["<", "<|小于"],
        ["<=", "≤|小于等于"],
        ["contains", "contains|包含"],
        ["startswith", "starts with|开头是"],
        ["is null", "is null|为空"],
        ["is not null", "is not null|不为空"],
    ];
    let value =
        Text.field("value", "Value|值").when("test", &["=", "<>", ">", ">=", "<", "<=", "contains", "startswith"]);
    let filter_form = vec![
        choice(
            "match",
            "Keep rows that meet|保留满足以下条件的行",
            &[["and", "All conditions|全部条件"], ["or", "Any condition|任一条件"], ["sql", "An expression|表达式"]],
        ),
        list(
            "conditions",
            "Conditions|条件",
            vec![Column.field("column", "Column|列"), choice("test", "Test|比较", &tests), value],
        )
        .when("match", &["and", "or"]),
        Expression.field("expression", "Expression|表达式").when("match", &["sql"]),
        Columns.field("columns", "Output columns (all)|输出列（默认全部）"),
    ];
    let keep = choice("keep", "Keep|保留", &[["first", "The first|第一条"], ["last", "The last|最后一条"]]);
    let sample_form = vec![
        choice("by", "By|方式", &[["fraction", "Fraction|按比例"], ["count", "Count|按行数"]]),
        Text.field("fraction", "Fraction, 0 to 1|比例（0 到 1）").when("by", &["fraction"]),
        Text.field("count", "Rows|行数").when("by", &["count"]),
        Text.field("seed", "Random seed|随机种子"),
        Columns.field("strata", "Within each|分层列"),
    ];
    vec![
        kind("filter", "Select rows|行选择 / 过滤与映射", filter_form, filter).with_rest("Others|其余"),
        kind(
            "deduplicate",
            "Deduplicate|去除重复值",
            vec![Columns.field("keys", "Key (all columns)|去重列（默认全部）"), keep, order()],
            deduplicate,
        ),
        kind("sort", "Sort|排序", vec![order(), Text.field("limit", "At most|最多行数")], sort),
        kind("sample", "Sample or split|采样 / 拆分", sample_form, sample).with_rest("Others|其余"),
    ]
}

fn condition(entry: &Settings) -> Result<String> {
    let column = entry.column("column")?;
    Ok(match entry.choice("test") {
        call @ ("contains" | "startswith") => {
            format!("{call}({}, {})", name(column), quote_text(&entry.text("value")?))
        }
        test if test.starts_with("is") => format!("{} {test}", name(column)),
        sign => format!("{} {sign} {}", name(column), entry.literal("value", column)?),
    })
}

fn filter(step: &Step) -> Result<Built> {
    let condition = match step.choice("match") {
        "sql" => step.expression("expression")?,
        joiner => step
            .some_entries("conditions")?
            .iter()
            .map(condition)
            .collect::<Result<Vec<_>>>()?
            .join(&format!(" {joiner} ")),
    };
    Ok(divided(&names(step.columns_or_all("columns")?), &step.input().name, &condition))
}

fn deduplicate(step: &Step) -> Result<Built> {
    let (input, keys, order) = (step.input(), step.columns("keys")?, step.order()?);
    if keys.is_empty() {
        return Ok(format!("SELECT DISTINCT * FROM {}", input.name).into());
    }
    let (keys, ties) = (names(keys), if order.is_empty() { "" } else { ", " });
    let wanted =
        if step.choice("keep") == "last" { format!("count(*) OVER (PARTITION BY {keys})") } else { "1".to_owned() };
    let place = format!("row_number() OVER (PARTITION BY {keys} ORDER BY {order}{ties}`#n`)");
    Ok(format!("SELECT {} FROM {} QUALIFY {place} = {wanted}", names(input.columns), input.numbered("own")).into())
}

fn sort(step: &Step) -> Result<Built> {
    step.some_entries("order")?;
    let limit = step.number::<u64>("limit")?.map_or(String::new(), |rows| format!(" LIMIT {rows}"));
    Ok(format!("SELECT * FROM {} ORDER BY {}{limit}", step.input().name, step.order()?).into())
}

/// Rows are shuffled by a hash of their place, so both outputs, and every run on the same rows, agree.
fn sample(step: &Step) -> Result<Built> {
    let (input, strata) = (step.input(), clause("PARTITION BY", &names(step.columns("strata")?)));
    let size = match (step.number::<u64>("count")?, step.number::<f64>("fraction")?) {
        (Some(rows), _) => rows.to_string(),
        (_, Some(share)) if (0.0..=1.0).contains(&share) => format!("round({share} * count(*) OVER ({strata}))"),
        (_, Some(_)) => fail!("a fraction is between 0 and 1"),
        _ => return step.missing(step.choice("by")),
    };
    let shuffled = format!("hash64(concat({}, ' ', `#n`))", quote_text(&step.optional("seed").unwrap_or_default()));
    let marked = format!(
        "(SELECT *, row_number() OVER ({strata} ORDER BY {shuffled}, `#n`) <= {size} AS `#in` FROM {}) own",
        input.numbered("own")
    );
    Ok(divided(&names(input.columns), &marked, "`#in`"))
}
