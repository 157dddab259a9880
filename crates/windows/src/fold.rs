//! Aggregates whose states are small and can be merged. They slide without ever subtracting.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, PrimitiveArray};
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::error::Result;
use lakemill_types::views::Nulls;

use crate::{Partial, Sliding, Span};

pub(crate) type In<F> = <<F as Fold>::Input as ArrowPrimitiveType>::Native;
pub(crate) type Out<F> = <<F as Fold>::Output as ArrowPrimitiveType>::Native;

pub(crate) trait Fold: Clone + Send + Sync + 'static {
    type Input: ArrowPrimitiveType;
    type Output: ArrowPrimitiveType;
    /// The default is that of no rows.
    type State: Copy + Default + Send + Sync;
    const DEPENDS_ON_ORDER: bool = false;

    fn of(&self, value: In<Self>) -> Self::State;
    fn merge(&self, older: Self::State, newer: Self::State) -> Self::State;
    fn finish(&self, state: Self::State) -> Option<Out<Self>>;
}

/// A queue as two stacks. `suffixes` holds, for each row before `middle`, the state from it up to there.
#[derive(Clone, Default)]
pub(crate) struct Queue<S> {
    middle: usize,
    end: usize,
    newer: S,
}

impl<S: Copy + Default> Queue<S> {
    #[inline]
    pub fn state_of(
        &mut self,
        rows: Range<usize>,
        suffixes: &mut [S],
        of: impl Fn(usize) -> S,
        merge: impl Fn(S, S) -> S,
    ) -> S {
        if rows.is_empty() {
            return S::default();
        }
        if rows.start >= self.middle {
            let mut suffix = S::default();
            for row in rows.clone().rev() {
                suffix = merge(of(row), suffix);
                suffixes[row] = suffix;
            }
            *self = Self { middle: rows.end, end: rows.end, newer: S::default() };
        }
        self.newer = (self.end..rows.end).fold(self.newer, |state, row| merge(state, of(row)));
        self.end = rows.end;
        merge(suffixes[rows.start], self.newer)
    }
}

#[derive(Clone)]
pub(crate) struct Folding<F: Fold> {
    fold: F,
    result: DataType,
    state: F::State,
}

impl<F: Fold> Folding<F> {
    pub fn boxed(fold: F, result: &DataType) -> Box<dyn Sliding> {
        Box::new(Self { fold, result: result.clone(), state: F::State::default() })
    }

    #[inline]
    fn of(&self, values: &PrimitiveArray<F::Input>, row: usize) -> F::State {
        if values.is_valid(row) { self.fold.of(values.value(row)) } else { F::State::default() }
    }
}

impl<F: Fold> Sliding for Folding<F> {
    fn slide(&self, args: &[ArrayRef], spans: &[Span]) -> Result<ArrayRef> {
        let (values, mut queue) = (args[0].as_primitive::<F::Input>(), Queue::default());
        let (of, merge) = (|row| self.of(values, row), |older, newer| self.fold.merge(older, newer));
        let mut suffixes = vec![F::State::default(); values.len()];
        let mut nulls = Nulls::default();
        let results = spans.iter().enumerate().map(|(at, span)| {
            let earlier = queue.state_of(span.earlier(), &mut suffixes, of, merge);
            self.fold.finish(span.current.map_or(earlier, |row| merge(earlier, of(row as usize)))).unwrap_or_else(
                || {
                    nulls.note(at);
                    Default::default()
                },
            )
        });
        let results = PrimitiveArray::<F::Output>::new(results.collect::<Vec<_>>().into(), nulls.finish(spans.len()));
        Ok(Arc::new(results.with_data_type(self.result.clone())))
    }

    fn partial(&self) -> Option<Box<dyn Partial>> {
        (!F::DEPENDS_ON_ORDER).then(|| Box::new(self.clone()) as _)
    }
}

impl<F: Fold> Partial for Folding<F> {
    fn add(&mut self, values: &ArrayRef, rows: Range<usize>) {
        let values = values.as_primitive::<F::Input>();
        self.state = rows.fold(self.state, |state, row| self.fold.merge(state, self.of(values, row)));
    }

    fn merge(&mut self, other: &dyn Partial) {
        if let Some(other) = (other as &dyn Any).downcast_ref::<Self>() {
            self.state = self.fold.merge(self.state, other.state);
        }
    }

    fn finish(&self) -> ArrayRef {
        let result = match self.fold.finish(self.state) {
            Some(value) => PrimitiveArray::<F::Output>::from_value(value, 1),
            None => PrimitiveArray::new_null(1),
        };
        Arc::new(result.with_data_type(self.result.clone()))
    }
}

/// Of integers and decimals, whose sums are exact, and of the least or greatest of any numbers.
pub(crate) struct Combine<T, const HOW: u8>(PhantomData<fn(T)>);

pub(crate) const SUM: u8 = 0;
pub(crate) const MIN: u8 = 1;
pub(crate) const MAX: u8 = 2;

impl<T, const HOW: u8> Combine<T, HOW> {
    pub const NEW: Self = Self(PhantomData);
}

impl<T, const HOW: u8> Clone for Combine<T, HOW> {
    fn clone(&self) -> Self {
        Self::NEW
    }
}

impl<T: ArrowPrimitiveType, const HOW: u8> Fold for Combine<T, HOW> {
    type Input = T;
    type Output = T;
    type State = Option<T::Native>;

    fn of(&self, value: T::Native) -> Self::State {
        Some(value)
    }

    #[inline]
    fn merge(&self, older: Self::State, newer: Self::State) -> Self::State {
        let (Some(left), Some(right)) = (older, newer) else { return older.or(newer) };
        Some(match HOW {
            SUM => left.add_wrapping(right),
            _ if left.is_lt(right) == (HOW == MIN) => left,
            _ => right,
        })
    }

    fn finish(&self, state: Self::State) -> Self::State {
        state
    }
}

#[derive(Clone, Default)]
pub(crate) struct Count(i64);

impl Sliding for Count {
    fn slide(&self, args: &[ArrayRef], spans: &[Span]) -> Result<ArrayRef> {
        let before = args[0].logical_nulls().map(|nulls| crate::aggregation::counts_before(nulls.inner()));
        let within = |start: u32, end: u32| {
            before.as_ref().map_or(end - start, |before| before[end as usize] - before[start as usize])
        };
        let count = |span: &Span| within(span.start, span.end) + span.current.map_or(0, |row| within(row, row + 1));
        Ok(Arc::new(Int64Array::from_iter_values(spans.iter().map(|span| count(span).into()))))
    }

    fn partial(&self) -> Option<Box<dyn Partial>> {
        Some(Box::new(Self(0)))
    }
}

impl Partial for Count {
    fn add(&mut self, values: &ArrayRef, rows: Range<usize>) {
        let valid = |nulls: arrow::buffer::NullBuffer| nulls.inner().slice(rows.start, rows.len()).count_set_bits();
        self.0 += values.logical_nulls().map_or(rows.len(), valid) as i64;
    }

    fn merge(&mut self, other: &dyn Partial) {
        self.0 += (other as &dyn Any).downcast_ref::<Self>().map_or(0, |other| other.0);
    }

    fn finish(&self) -> ArrayRef {
        Arc::new(Int64Array::from_value(self.0, 1))
    }
}
