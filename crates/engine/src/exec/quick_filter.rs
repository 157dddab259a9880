//! Puts a filter's plain comparisons first, and runs each on the whole batch. DataFusion would copy out the rows that have
//! passed so far, which takes longer than comparing them all.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, StringViewArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, IsNotNullExpr, LikeExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, conjunction, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use futures::StreamExt;
use itertools::{Either, Itertools};
use lakemill_types::views::INLINE_BYTES;
use lakemill_windows::evaluate;
use memchr::memmem::Finder;

use super::streams::coalesced;
use super::substitute::Open;

/// A longer list is better looked up by hash.
const MOST_TEXTS: usize = 4;

type Expression = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
enum Test {
    Plain(Expression),
    /// By the column's position.
    OneOf(usize, StringViewArray),
    /// Arrow would compile a regular expression for each batch.
    Like(usize, Pattern),
}

/// Of LIKE, with no wildcard but `%`.
#[derive(Debug)]
struct Pattern {
    start: String,
    parts: Vec<Finder<'static>>,
    end: String,
    is_negated: bool,
}

/// False where one of them is false or NULL, so it suits only a filter.
#[derive(Debug)]
struct AllOf(Vec<Test>);

/// With the filter that does the work, and so has its metrics.
pub(super) fn instead_of(node: &Arc<dyn ExecutionPlan>) -> Option<(Open, Arc<dyn ExecutionPlan>)> {
    let filter = node.downcast_ref::<FilterExec>()?;
    let (predicate, batch_rows) = (quickened(filter.predicate(), &filter.input().schema()), filter.batch_size());
    // Left to gather batches itself, it would copy all that follow a small one.
    let filter = FilterExecBuilder::from(filter).with_predicate(predicate).with_batch_size(1).build().ok()?;
    let filter = Arc::new(filter);
    let own = Arc::clone(&filter);
    let open = move |number, context| Ok(coalesced(own.schema(), own.execute(number, context)?.boxed(), batch_rows));
    Some((Box::new(open), filter))
}

fn quickened(predicate: &Expression, schema: &Schema) -> Expression {
    let sort = |part: &Expression| Test::of(part, schema).map_or(Either::Right(Arc::clone(part)), Either::Left);
    let (mut quick, slow): (Vec<_>, Vec<_>) = split_conjunction(predicate).into_iter().partition_map(sort);
    if let [] | [Test::Plain(_)] = quick[..] {
        return Arc::clone(predicate);
    }
    quick.sort_by_key(|test| matches!(test, Test::Like(..)));
    conjunction([Arc::new(AllOf(quick)) as Expression].into_iter().chain(slow))
}

fn text(value: &Expression) -> Option<&str> {
    if let ScalarValue::Utf8View(text) = value.downcast_ref::<Literal>()?.value() { text.as_deref() } else { None }
}

/// The column that `test` compares with texts, and those.
fn texts(test: &Expression) -> Option<(usize, Vec<&str>)> {
    let position = |value: &Expression| value.downcast_ref::<Column>().map(Column::index);
    if let Some(list) = test.downcast_ref::<InListExpr>().filter(|list| !list.negated()) {
        return position(list.expr()).zip(list.list().iter().map(text).collect());
    }
    let test = test.downcast_ref::<BinaryExpr>()?;
    match test.op() {
        Operator::Eq => Some((position(test.left())?, vec![text(test.right())?])),
        Operator::Or => {
            let (left, right) = (texts(test.left())?, texts(test.right())?);
            (left.0 == right.0).then(|| (left.0, [left.1, right.1].concat()))
        }
        _ => None,
    }
}

impl Pattern {
    fn of(like: &LikeExpr) -> Option<Self> {
        let pattern = text(like.pattern()).filter(|own| !like.case_insensitive() && !own.contains(['_', '\\']))?;
        let [start, parts @ .., end] = &pattern.split('%').collect_vec()[..] else { return None };
        let parts = parts.iter().map(|part| Finder::new(part).into_owned()).collect_vec();
        (!parts.is_empty()).then(|| Self {
            start: (*start).to_owned(),
            parts,
            end: (*end).to_owned(),
            is_negated: like.negated(),
        })
    }

    fn passes<'a>(&self, value: &'a str) -> bool {
        let after = |rest: &'a [u8], part: &Finder| Some(&rest[part.find(rest)? + part.needle().len()..]);
        // Comparing with an empty string, whose pointer dangles, takes longer than the search.
        let rest = if self.start.is_empty() { Some(value) } else { value.strip_prefix(&self.start) };
        let inside = if self.end.is_empty() { rest } else { rest.and_then(|rest| rest.strip_suffix(&self.end)) };
        inside.and_then(|inside| self.parts.iter().try_fold(inside.as_bytes(), after)).is_some() != self.is_negated
    }
}

impl Test {
    fn of(test: &Expression, schema: &Schema) -> Option<Self> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let is_text = |column: &usize| *schema.field(*column).data_type() == DataType::Utf8View;
        if let Some((column, texts)) = texts(test) {
            return (texts.len() <= MOST_TEXTS && is_text(&column)).then(|| Self::OneOf(column, texts.into()));
        }
        if let Some(like) = test.downcast_ref::<LikeExpr>() {
            let column = like.expr().downcast_ref::<Column>().map(Column::index).filter(is_text)?;
            return Some(Self::Like(column, Pattern::of(like)?));
        }
        let is_plain = |value: &&Expression| {
            (value.is::<Column>() || value.is::<Literal>())
                && value.data_type(schema).is_ok_and(|own| own.is_primitive())
        };
        let compares =
            test.downcast_ref::<BinaryExpr>().is_some_and(|own| matches!(own.op(), Eq | NotEq | Lt | LtEq | Gt | GtEq));
        let is_quick = compares && test.children().iter().all(is_plain)
            || test.downcast_ref::<IsNotNullExpr>().is_some_and(|own| own.arg().is::<Column>());
        is_quick.then(|| Self::Plain(Arc::clone(test)))
    }

    /// Need be right only for the rows that have `passed` so far.
    fn passing(&self, rows: &RecordBatch, passed: &BooleanBuffer) -> Result<BooleanBuffer> {
        let (passes, nulls) = match self {
            Self::Plain(test) => evaluate(test, rows)?.as_boolean().clone().into_parts(),
            Self::OneOf(column, texts) => {
                let strings = rows.column(*column).as_string_view();
                let each = (0..texts.len()).map(|text| equal(strings, texts, text, passed));
                (each.fold(BooleanBuffer::new_unset(strings.len()), |any, own| &any | &own), strings.nulls().cloned())
            }
            Self::Like(column, pattern) => {
                let strings = rows.column(*column).as_string_view();
                (among(passed, |row| pattern.passes(strings.value(row))), strings.nulls().cloned())
            }
        };
        Ok(nulls.map_or(passes.clone(), |nulls| &passes & nulls.inner()))
    }
}

/// A view begins with the length and the first four bytes, and has the rest of a short value too.
fn equal(strings: &StringViewArray, texts: &StringViewArray, text: usize, passed: &BooleanBuffer) -> BooleanBuffer {
    let (views, wanted, text) = (&strings.views()[..], texts.views()[text], texts.value(text));
    if text.len() <= INLINE_BYTES {
        return BooleanBuffer::collect_bool(views.len(), |row| views[row] == wanted);
    }
    let alike = &BooleanBuffer::collect_bool(views.len(), |row| views[row] as u64 == wanted as u64) & passed;
    among(&alike, |row| strings.value(row) == text)
}

fn among(rows: &BooleanBuffer, passes: impl Fn(usize) -> bool) -> BooleanBuffer {
    let mut words = vec![0_u64; rows.len().div_ceil(64)];
    rows.set_indices().for_each(|row| words[row / 64] |= u64::from(passes(row)) << (row % 64));
    BooleanBuffer::new(words.into(), 0, rows.len())
}

impl PhysicalExpr for AllOf {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(false)
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ColumnarValue> {
        let mut passed = BooleanBuffer::new_set(rows.num_rows());
        for test in &self.0 {
            if passed.set_indices().next().is_some() {
                passed &= &test.passing(rows, &passed)?;
            }
        }
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(passed))))
    }

    fn children(&self) -> Vec<&Expression> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Expression>) -> Result<Expression> {
        Ok(self)
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl fmt::Display for AllOf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl PartialEq for AllOf {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for AllOf {}

impl Hash for AllOf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
    }
}
