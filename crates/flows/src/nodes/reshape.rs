//! Nodes that change what a row stands for.

use itertools::Itertools;
use lakemill_types::{quote_name, quote_text};

use super::kind;
use crate::form::Widget::{Column, Columns, Flag, Text, Texts};
use crate::form::{choice, list};
use crate::step::{Built, Settings, Step, clause, finding, literal, name, names};
use crate::{Field, Kind, Result, Severity};

fn function() -> Field {
    let all = [
        ["sum", "Sum|求和"],
        ["count", "Count|计数"],
        ["distinct", "Distinct count|去重计数"],
        ["avg", "Average|平均值"],
        ["min", "Minimum|最小值"],
        ["max", "Maximum|最大值"],
        ["median", "Median|中位数"],
        ["list", "Text list|文本合并"],
    ];
    choice("function", "Function|聚合方式", &all)
}

pub(super) fn kinds() -> Vec<Kind> {
    let groups = || Columns.field("groups", "Group by|分组列");
    let values = list(
        "columns",
        "Aggregates|聚合列",
        vec![function(), Column.field("column", "Column|列"), Text.field("name", "Name|名称")],
    );
    let pivot_form = vec![
        groups(),
        Column.field("names_from", "Names from|列名来源"),
        Texts.field("names", "Its values that become columns|要转成列的值"),
        Column.field("column", "Values from|值来源"),
        function(),
    ];
    let unpivot_form = vec![
        Columns.field("columns", "Columns that become rows|要转成行的列"),
        Text.field("name", "Column of names|名称列"),
        Text.field("value", "Column of values|值列"),
        Flag.field("keep_nulls", "Keep nulls|保留空值"),
    ];
    vec![
        kind("aggregate", "Aggregate|聚合", vec![groups(), values], aggregate),
        kind("pivot", "Pivot|行转列", pivot_form, pivot),
        kind("unpivot", "Unpivot|列转行", unpivot_form, unpivot),
    ]
}

fn call(settings: &Settings, value: &str) -> String {
    match settings.choice("function") {
        "distinct" => format!("count(DISTINCT {value})"),
        "list" => format!("concat_ws(', ', sort_array(collect_list(cast({value} AS string))))"),
        other => format!("{other}({value})"),
    }
}

fn grouped(step: &Step, aggregates: Vec<String>) -> Result<String> {
    let groups = step.columns("groups")?;
    let list = groups.iter().map(|own| name(own)).chain(aggregates).join(", ");
    Ok(format!("SELECT {list} FROM {}{}", step.input().name, clause("GROUP BY", &names(groups))))
}

fn aggregate(step: &Step) -> Result<Built> {
    let named = |own: &Settings| {
        let (function, column) = (own.choice("function"), own.optional("column"));
        let value = if function == "count" && column.is_none() { "*".to_owned() } else { name(own.column("column")?) };
        let usual = column.into_iter().chain([function.to_owned()]).join("_");
        Ok(format!("{} AS {}", call(own, &value), quote_name(&own.optional("name").unwrap_or(usual))))
    };
    Ok(grouped(step, step.some_entries("columns")?.iter().map(named).collect::<Result<_>>()?)?.into())
}

fn pivot(step: &Step) -> Result<Built> {
    let (source, value, listed) = (step.column("names_from")?, name(step.column("column")?), step.texts("names"));
    let literals: Vec<_> = listed.iter().map(|own| literal(own, source)).try_collect()?;
    if listed.is_empty() {
        return step.missing("names");
    }
    let columns = listed.iter().zip(&literals).map(|(own, literal)| {
        format!("{} AS {}", call(step, &format!("if({} = {literal}, {value}, NULL)", name(source))), quote_name(own))
    });
    let others =
        format!("{} WHERE NOT coalesce({} IN ({}), false)", step.input().name, name(source), literals.join(", "));
    Ok(Built {
        findings: vec![finding(Severity::Warning, "rows whose value has no column", others)],
        ..grouped(step, columns.collect())?.into()
    })
}

fn unpivot(step: &Step) -> Result<Built> {
    let (input, turned) = (step.input(), step.some_columns("columns")?);
    let new = [
        format!("`#name` AS {}", quote_name(&step.text("name")?)),
        format!("`#value` AS {}", quote_name(&step.text("value")?)),
    ];
    let list = input.columns.iter().filter(|own| !turned.contains(own)).map(name).chain(new).join(", ");
    let pairs = turned.iter().map(|own| format!("{}, {}", quote_text(&own.name), name(own))).join(", ");
    let filter = if step.flag("keep_nulls") { "" } else { " WHERE `#value` IS NOT NULL" };
    Ok(format!(
        "SELECT {list} FROM {} LATERAL VIEW stack({}, {pairs}) pairs AS `#name`, `#value`{filter}",
        input.name,
        turned.len()
    )
    .into())
}
