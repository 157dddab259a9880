//! The node that checks rows.

use itertools::Itertools;
use lakemill_types::quote_text;

use super::{divided, kind};
use crate::form::Widget::{Column, Text};
use crate::form::{choice, list};
use crate::step::{Built, Settings, Step, finding, name, names};
use crate::{Kind, Result, Severity};

pub(super) fn kinds() -> Vec<Kind> {
    let rules = [
        ["not_null", "Not null|非空"],
        ["unique", "Unique|唯一"],
        ["range", "In a range|取值范围"],
        ["pattern", "Matches a pattern|正则匹配"],
        ["rows", "Row count|行数"],
    ];
    let rule = vec![
        choice("rule", "Rule|规则", &rules),
        Column.field("column", "Column|列").when("rule", &["not_null", "unique", "range", "pattern"]),
        Text.field("min", "At least|最小值").when("rule", &["range", "rows"]),
        Text.field("max", "At most|最大值").when("rule", &["range", "rows"]),
        Text.field("pattern", "Pattern|正则表达式").when("rule", &["pattern"]),
    ];
    let actions =
        [["fail", "Fail the run|使运行失败"], ["warn", "Warn|仅警告"], ["reject", "Reject the row|输出到拒绝端口"]];
    let form = vec![list("rules", "Rules|规则", rule), choice("action", "If a rule is broken|违反规则时", &actions)];
    vec![kind("check", "Check|数据校验", form, check).with_rest("Rejected|拒绝")]
}

/// What holds for a good row. A null breaks only `not_null`.
fn test(rule: &Settings) -> Result<String> {
    let (column, kind) = (rule.column("column")?, rule.choice("rule"));
    let holds = match kind {
        "not_null" => return Ok(format!("{} IS NOT NULL", name(column))),
        "unique" => format!("count(*) OVER (PARTITION BY {}) = 1", name(column)),
        "pattern" => format!("{} RLIKE {}", name(column), quote_text(&rule.text("pattern")?)),
        _ => bounds(rule, &name(column), column)?,
    };
    Ok(format!("({} IS NULL OR {holds})", name(column)))
}

fn bounds(rule: &Settings, value: &str, column: &lakemill_types::Column) -> Result<String> {
    let given = [("min", ">="), ("max", "<=")].into_iter().filter(|(key, _)| rule.optional(key).is_some());
    let all: Vec<_> = given
        .map(|(key, sign)| rule.literal(key, column).map(|bound| format!("{value} {sign} {bound}")))
        .try_collect()?;
    if all.is_empty() { rule.missing("min") } else { Ok(all.join(" AND ")) }
}

fn check(step: &Step) -> Result<Built> {
    let (input, action, mut tests, mut findings) = (step.input(), step.choice("action"), Vec::new(), Vec::new());
    let strictest = if action == "warn" { Severity::Warning } else { Severity::Failure };
    for rule in step.some_entries("rules")? {
        if rule.choice("rule") == "rows" {
            let within = bounds(&rule, "n", &lakemill_types::Column::new("rows", lakemill_types::SqlType::BigInt))?;
            findings.push(finding(
                strictest,
                "row count out of range",
                format!("(SELECT count(*) AS n FROM {}) own WHERE NOT ({within})", input.name),
            ));
            continue;
        }
        let (holds, label) =
            (test(&rule)?, format!("rows that break `{}` on `{}`", rule.choice("rule"), rule.text("column")?));
        let broken = format!("(SELECT {holds} AS holds FROM {}) own WHERE NOT holds", input.name);
        findings.push(finding(if action == "reject" { Severity::Note } else { strictest }, label, broken));
        tests.push(holds);
    }
    let marked = format!(
        "(SELECT *, {} AS `#holds` FROM {}) own",
        tests.into_iter().pad_using(1, |_| "true".to_owned()).join(" AND "),
        input.name
    );
    let Built { rows, rest, .. } = divided(&names(input.columns), &marked, "`#holds`");
    Ok(Built { findings, rest, ..if action == "reject" { rows } else { input.with(&[]) }.into() })
}
