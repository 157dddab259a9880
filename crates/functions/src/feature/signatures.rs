//! Tagged features and labels, written as lines for a trainer.

use std::sync::Arc;

use arrow::array::StringViewArray;
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use lakemill_types::SqlType;

use crate::call::Call;
use crate::catalogue::Function;
use crate::kernel::{Args, Kernel};
use crate::rows::{Double, Long, each_row};
use crate::{Result, Typed, cast, fail, scalar};

pub(crate) const FUNCTIONS: &[Function] = &[
    ("continuous regression_label", "x", |call| call.all(&SqlType::Double).map(tagged)),
    ("multiclass_label gcformat_index", "n", |call| call.all(&SqlType::BigInt).map(tagged)),
    ("binary_label", "value", |call| call.all(&SqlType::Boolean)?.all(&SqlType::BigInt).map(tagged)),
    ("discrete", "value[, buckets]", |mut call| {
        call.args[0] = scalar("hash64", vec![call.args[0].clone()], call.cx)?;
        if let Some(buckets) = call.args.get(1) {
            call.args[1] = cast(buckets.clone(), &SqlType::BigInt, call.cx)?;
            let bucket = each_row!(|hash: Long, buckets: Long| -> Long {
                (buckets > 0).then(|| (hash.cast_unsigned() % buckets.cast_unsigned()).cast_signed())
            });
            call.args[0] = Kernel::new("bucket", SqlType::BigInt, bucket).call(call.args.clone());
        }
        Ok(tagged(call))
    }),
    ("csv", "tag, ...", |call| formatter(call, csv)),
    ("libsvm", "tag, ...", |call| formatter(call, libsvm)),
    ("gcformat", "tag, ...", |call| formatter(call, gcformat)),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tag {
    Continuous,
    Hashed,
    Bucketed,
    Label,
    Index,
}

/// One tag's part of a row.
struct Item {
    tag: Tag,
    value: Option<String>,
    /// Of a bucketed feature: its bucket, and how many there are.
    bucket: (i64, i64),
}

/// Volatile, so that it is still there for the formatter to see if its value is a constant.
fn tagged(call: Call) -> Typed {
    Kernel::new(call.name, call.type_of(0).clone(), |args| args.full(0)).volatile().call(call.args)
}

fn formatter(call: Call, format: fn(&[Item]) -> String) -> Result<Typed> {
    let (mut tags, mut values) = (Vec::new(), Vec::new());
    for (index, arg) in call.args.iter().enumerate() {
        let Expr::ScalarFunction(inner) = &arg.expr else { return call.mismatch(index, "a tag such as continuous(x)") };
        let tag = match (inner.name(), inner.args.len()) {
            ("continuous", _) => Tag::Continuous,
            ("discrete", 1) => Tag::Hashed,
            ("discrete", _) => Tag::Bucketed,
            ("gcformat_index", _) => Tag::Index,
            ("binary_label" | "multiclass_label" | "regression_label", _) => Tag::Label,
            _ => return call.mismatch(index, "a tag such as continuous(x)"),
        };
        if tag == Tag::Index && call.name != "gcformat" {
            fail!("gcformat_index() is only for gcformat()");
        }
        tags.push((tag, values.len(), arg.sql_type == SqlType::Double));
        values.extend(inner.args.iter().map(|expr| Typed::new(expr.clone(), arg.sql_type.clone())));
    }
    let name = format!("{}{tags:?}", call.name);
    let run = move |args: &Args| {
        let item = |row, &(tag, at, is_real): &(Tag, usize, bool)| {
            let whole = |at| args.read::<Long>(at).get(row);
            let value = if is_real {
                args.read::<Double>(at).get(row).map(|x| format!("{x:.6}"))
            } else {
                whole(at).map(|n| n.to_string())
            };
            let bucket =
                if tag == Tag::Bucketed { (whole(at).unwrap_or(0), whole(at + 1).unwrap_or(0).max(0)) } else { (0, 0) };
            Item { tag, value, bucket }
        };
        let lines = (0..args.rows).map(|row| format(&tags.iter().map(|tag| item(row, tag)).collect_vec()));
        Ok(Arc::new(StringViewArray::from_iter_values(lines)) as _)
    };
    Ok(Kernel::new(name, SqlType::String, run).call(values))
}

fn values_of(items: &[Item], tag: Tag) -> impl Iterator<Item = String> {
    items.iter().filter(move |item| item.tag == tag).filter_map(|item| item.value.clone())
}

fn csv(items: &[Item]) -> String {
    items.iter().map(|item| item.value.as_deref().unwrap_or_default()).join(",")
}

fn libsvm(items: &[Item]) -> String {
    let mut next = 1_i64;
    let features = items.iter().filter_map(|Item { tag, value, bucket: (bucket, buckets) }| {
        let slot = next;
        next = next.saturating_add(buckets + i64::from(*tag == Tag::Continuous));
        match (tag, value.as_ref()?) {
            (Tag::Continuous, value) => Some(format!("{slot}:{value}")),
            (Tag::Bucketed, _) => Some(format!("{}:1", slot.saturating_add(*bucket))),
            (Tag::Hashed, hash) => Some(format!("{hash}:1")),
            (Tag::Label | Tag::Index, _) => None,
        }
    });
    values_of(items, Tag::Label).chain(features).join(" ")
}

fn gcformat(items: &[Item]) -> String {
    let features = (1_i64..).zip(items.iter().filter(|item| !matches!(item.tag, Tag::Label | Tag::Index)));
    let features = features.filter_map(|(slot, item)| match (item.tag, item.value.as_ref()?) {
        (Tag::Continuous, value) => {
            Some(format!(" {slot}:{}:{value}", farmhash::fingerprint64(&slot.to_le_bytes()).cast_signed()))
        }
        (_, hash) => Some(format!(" {slot}:{hash}")),
    });
    format!("{}|{}", values_of(items, Tag::Label).chain(values_of(items, Tag::Index)).join(" "), features.format(""))
}
