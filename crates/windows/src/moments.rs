//! Sums, means and variances of doubles.

use arrow::datatypes::Float64Type;

use crate::fold::Fold;

/// A sum, and what rounding has left out of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wide {
    high: f64,
    low: f64,
}

impl Wide {
    pub fn of(value: f64) -> Self {
        Self { high: value, low: 0.0 }
    }

    /// Knuth's two-sum.
    #[inline]
    pub fn plus(self, other: Self) -> Self {
        let high = self.high + other.high;
        let part = high - self.high;
        Self { high, low: (self.high - (high - part)) + (other.high - part) + other.low + self.low }
    }

    /// Dekker's product, which needs no fused multiply-add.
    #[inline]
    fn product(left: f64, right: f64) -> Self {
        let split = |value: f64| {
            let scaled = value * 134_217_729.0;
            let upper = scaled - (scaled - value);
            (upper, value - upper)
        };
        let (high, (a, b), (c, d)) = (left * right, split(left), split(right));
        Self { high, low: ((a * c - high) + a * d + b * c) + b * d }
    }

    fn times(self, other: Self) -> Self {
        let Self { high, low } = Self::product(self.high, other.high);
        Self { high, low: low + (self.high * other.low + self.low * other.high + self.low * other.low) }
    }

    pub fn value(self) -> f64 {
        if self.high.is_finite() { self.high + self.low } else { self.high }
    }
}

#[derive(Clone)]
pub(crate) struct Total {
    pub is_mean: bool,
}

impl Fold for Total {
    type Input = Float64Type;
    type Output = Float64Type;
    type State = (i64, Wide);

    fn of(&self, value: f64) -> Self::State {
        (1, Wide::of(value))
    }

    #[inline]
    fn merge(&self, older: Self::State, newer: Self::State) -> Self::State {
        (older.0 + newer.0, older.1.plus(newer.1))
    }

    fn finish(&self, (count, sum): Self::State) -> Option<f64> {
        (count > 0).then(|| if self.is_mean { sum.value() / count as f64 } else { sum.value() })
    }
}

#[derive(Clone)]
pub(crate) struct Spread {
    pub is_of_sample: bool,
    pub is_deviation: bool,
}

impl Fold for Spread {
    type Input = Float64Type;
    type Output = Float64Type;
    type State = (f64, Wide, Wide);

    #[inline]
    fn of(&self, value: f64) -> Self::State {
        (1.0, Wide::of(value), Wide::product(value, value))
    }

    #[inline]
    fn merge(&self, older: Self::State, newer: Self::State) -> Self::State {
        (older.0 + newer.0, older.1.plus(newer.1), older.2.plus(newer.2))
    }

    #[inline(always)]
    fn finish(&self, (count, sum, squares): Self::State) -> Option<f64> {
        let freedom = Some(count - f64::from(u8::from(self.is_of_sample))).filter(|freedom| *freedom > 0.0)?;
        let (scaled, squared) = (squares.times(Wide::of(count)), sum.times(sum));
        let difference = scaled.plus(Wide { high: -squared.high, low: -squared.low }).value();
        // What is left of equal values is only rounding.
        let variance = if difference <= scaled.high * count * 1e-30 { 0.0 } else { difference / (count * freedom) };
        Some(if self.is_deviation { variance.sqrt() } else { variance })
    }
}
