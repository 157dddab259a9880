//! Aggregates over frames that slide.
//!
//! A backfill asks for many frames at once, and each row then enters and leaves an aggregate's state once. A request
//! asks for one frame, and may put it together from partial results that were kept. Sums are held to twice a
//! double's precision, so that the order in which they were added up does not show in the result.

mod aggregation;
mod distinct;
mod fold;
mod function;
mod moments;
mod pick;
mod recompute;
mod series;
mod tally;

use std::any::Any;
use std::ops::Range;

pub use aggregation::{Aggregation, evaluate, evaluate_all, physical};
use arrow::array::ArrayRef;
use datafusion::error::Result;
pub use function::{FrameFunction, Measure};
pub use tally::{Report, Statistic};

/// One frame: a run of earlier rows, and then perhaps the current row. Of a series of them, neither end moves back.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub current: Option<u32>,
}

impl Span {
    pub fn new(earlier: Range<usize>, current: Option<usize>) -> Self {
        Self { start: earlier.start as u32, end: earlier.end as u32, current: current.map(|row| row as u32) }
    }

    pub fn earlier(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Oldest first.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = u32> + use<> {
        (self.start..self.end).chain(self.current)
    }
}

trait Sliding: Send + Sync {
    /// A value for each span.
    fn slide(&self, args: &[ArrayRef], spans: &[Span]) -> Result<ArrayRef>;

    /// Whether a second argument is a constant, and no value of the rows.
    fn takes_default(&self) -> bool {
        false
    }

    /// Only an aggregate that skips NULLs, and does not depend on order, has one.
    fn partial(&self) -> Option<Box<dyn Partial>> {
        None
    }
}

/// An aggregate of some rows so far.
pub trait Partial: Any + Send + Sync {
    fn add(&mut self, values: &ArrayRef, rows: Range<usize>);

    /// `other` is of the same aggregate.
    fn merge(&mut self, other: &dyn Partial);

    /// Makes it smaller, to be kept and merged into others.
    fn seal(&mut self) {}

    /// An array of one value.
    fn finish(&self) -> ArrayRef;
}

/// The rows that a state holds, as it follows a series of spans.
#[derive(Default)]
struct Held(Range<usize>);

impl Held {
    /// Returns the rows that leave and those that enter.
    #[inline]
    fn move_to(&mut self, span: Range<usize>) -> (Range<usize>, Range<usize>) {
        if span.is_empty() {
            let end = self.0.end;
            return (std::mem::replace(&mut self.0, end..end), end..end);
        }
        if self.0.is_empty() {
            self.0 = span.start..span.start;
        }
        let moves = (self.0.start..span.start.min(self.0.end), self.0.end.max(span.start)..span.end);
        self.0 = span;
        moves
    }
}
