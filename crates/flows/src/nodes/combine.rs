//! Nodes with several inputs.

use itertools::Itertools;
use lakemill_types::{Column, fold, quote_name};

use super::kind;
use crate::form::Widget::{self, Columns, Flag};
use crate::form::{choice, list};
use crate::step::{Built, Input, Settings, Step, finding, name, unused};
use crate::{Kind, Result, Severity, fail};

const MAX_APPENDED: usize = 16;

pub(super) fn kinds() -> Vec<Kind> {
    let types = [
        ["inner", "Inner|内连接"],
        ["left", "Left|左连接"],
        ["right", "Right|右连接"],
        ["full", "Full|全连接"],
        ["semi", "Left rows with a match|半连接"],
        ["anti", "Left rows without a match|反连接"],
        ["cross", "Every pair|交叉连接"],
    ];
    let pair = vec![
        Widget::Column.field("left", "Left|左表列"),
        Widget::Column.field("right", "Right|右表列").of_right_input(),
    ];
    let join_form = vec![
        choice("type", "Type|连接方式", &types),
        list("keys", "Keys|连接条件", pair).when("type", &["inner", "left", "right", "full", "semi", "anti"]),
        Columns.field("left_columns", "Left columns (all)|左表输出列（默认全部）"),
        Columns
            .field("right_columns", "Right columns (all)|右表输出列（默认全部）")
            .of_right_input()
            .when("type", &["inner", "left", "right", "full", "cross"]),
    ];
    let matching = [
        ["name", "By name, all columns|按名称，全部列"],
        ["shared", "By name, shared columns|按名称，仅共有列"],
        ["position", "By position|按位置"],
    ];
    let append_form = vec![
        choice("by", "Match columns|列的对应方式", &matching),
        Flag.field("distinct", "Drop repeated rows|去除重复行"),
    ];
    vec![
        kind("join", "JOIN|JOIN", join_form, join).taking(2, 2),
        kind("append_rows", "Append rows|合并行", append_form, append_rows).taking(2, MAX_APPENDED),
        kind("append_columns", "Append columns|合并列", Vec::new(), append_columns).taking(2, 2),
        kind(
            "compare",
            "Compare|比较新旧数据",
            vec![Columns.field("keys", "Key; the upper input is the old one|主键列（上方输入为旧数据）")],
            compare,
        )
        .taking(2, 2),
    ]
}

/// Those of `l`, then those of `r`, of which one whose name is taken gets a number.
fn side_by_side(left: &[&Column], right: &[&Column]) -> String {
    let mut taken = left.iter().chain(right).map(|own| own.name.clone()).collect_vec();
    let renamed = right.iter().map(|own| {
        let is_shared = left.iter().any(|other| fold(&other.name) == fold(&own.name));
        let free = if is_shared { unused(&own.name, &taken) } else { own.name.clone() };
        taken.push(free.clone());
        format!("r.{} AS {}", name(own), quote_name(&free))
    });
    left.iter().map(|own| format!("l.{}", name(own))).chain(renamed).join(", ")
}

fn join(step: &Step) -> Result<Built> {
    let (left, right, how) = (&step.inputs[0].name, &step.inputs[1].name, step.choice("type"));
    let only_filters = matches!(how, "semi" | "anti");
    let list = side_by_side(
        &step.columns_or_all("left_columns")?,
        &if only_filters { Vec::new() } else { step.columns_or_all("right_columns")? },
    );
    if how == "cross" {
        return Ok(format!("SELECT {list} FROM {left} l CROSS JOIN {right} r").into());
    }
    let equal = |key: &Settings| Ok(format!("l.{} = r.{}", name(key.column("left")?), name(key.column("right")?)));
    let on = step.some_entries("keys")?.iter().map(equal).collect::<Result<Vec<_>>>()?.join(" AND ");
    let pairs = format!("(SELECT count(*) FROM {left} l JOIN {right} r ON {on})");
    let multiplied = crate::Finding {
        severity: Severity::Note,
        label: "more rows, as keys repeat on the right|右表连接键重复，多出的行".to_owned(),
        sql: format!("SELECT {pairs} - count(*) FROM {left} l LEFT SEMI JOIN {right} r ON {on}"),
    };
    let unmatched = [
        finding(
            Severity::Note,
            "left rows without a match|左表未匹配的行",
            format!("{left} l LEFT ANTI JOIN {right} r ON {on}"),
        ),
        finding(
            Severity::Note,
            "right rows without a match|右表未匹配的行",
            format!("{right} r LEFT ANTI JOIN {left} l ON {on}"),
        ),
    ];
    Ok(Built {
        findings: unmatched.into_iter().chain((!only_filters).then_some(multiplied)).collect(),
        ..format!("SELECT {list} FROM {left} l {}{how} JOIN {right} r ON {on}", if only_filters { "left " } else { "" })
            .into()
    })
}

fn append_rows(step: &Step) -> Result<Built> {
    let all = step.inputs.iter().flat_map(|input| input.columns).unique_by(|own| fold(&own.name));
    let wanted = all
        .filter(|own| step.choice("by") == "name" || step.inputs.iter().all(|input| input.column(&own.name).is_ok()))
        .collect_vec();
    if wanted.is_empty() && step.choice("by") == "shared" {
        fail!("the inputs share no column");
    }
    let rows = |input: &Input| {
        let value = |own: &&Column| input.column(&own.name).map_or_else(|_| format!("NULL AS {}", name(own)), name);
        format!(
            "SELECT {} FROM {}",
            if step.choice("by") == "position" { "*".to_owned() } else { wanted.iter().map(value).join(", ") },
            input.name
        )
    };
    Ok(step.inputs.iter().map(rows).join(if step.flag("distinct") { " UNION " } else { " UNION ALL " }).into())
}

fn append_columns(step: &Step) -> Result<Built> {
    let (left, right) = (&step.inputs[0], &step.inputs[1]);
    let list = side_by_side(&left.columns.iter().collect_vec(), &right.columns.iter().collect_vec());
    Ok(format!(
        "SELECT {list} FROM {} FULL JOIN {} ON l.`#n` = r.`#n` ORDER BY coalesce(l.`#n`, r.`#n`)",
        left.numbered("l"),
        right.numbered("r")
    )
    .into())
}

/// The first input is the old one. A removed row has its old values, and any other its new.
fn compare(step: &Step) -> Result<Built> {
    let (old, new) = (&step.inputs[0], &step.inputs[1]);
    let shared = old.columns.iter().filter(|own| new.column(&own.name).is_ok()).collect_vec();
    let same = |columns: &[&Column]| columns.iter().map(|own| format!("l.{0} <=> r.{0}", name(own))).join(" AND ");
    let change = quote_name(&unused("change", &shared.iter().map(|own| own.name.clone()).collect_vec()));
    let values = shared.iter().map(|own| format!("if(r.`#in`, r.{0}, l.{0}) AS {0}", name(own))).join(", ");
    let marked = |input: &Input| format!("(SELECT *, true AS `#in` FROM {})", input.name);
    Ok(format!(
        "SELECT CASE WHEN l.`#in` IS NULL THEN 'added' WHEN r.`#in` IS NULL THEN 'removed' ELSE 'changed' END AS {change}, {values} \
         FROM {} l FULL JOIN {} r ON {} WHERE l.`#in` IS NULL OR r.`#in` IS NULL OR NOT ({})",
        marked(old),
        marked(new),
        same(&step.some_columns("keys")?),
        same(&shared)
    )
    .into())
}
