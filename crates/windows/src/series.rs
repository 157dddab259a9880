//! Aggregates of a series in its order.

use arrow::datatypes::Float64Type;

use crate::fold::Fold;

#[derive(Clone)]
pub(crate) struct WeightedMean {
    /// What a value's weight is multiplied by when a newer one comes.
    pub decay: f64,
}

impl Fold for WeightedMean {
    type Input = Float64Type;
    type Output = Float64Type;
    /// The weighted sum, the sum of the weights, and what these rows do to the weights of older ones.
    type State = Option<(f64, f64, f64)>;
    const DEPENDS_ON_ORDER: bool = true;

    fn of(&self, value: f64) -> Self::State {
        Some((value, 1.0, self.decay))
    }

    fn merge(&self, older: Self::State, newer: Self::State) -> Self::State {
        let (Some(old), Some((sum, weight, decay))) = (older, newer) else { return older.or(newer) };
        Some((old.0 * decay + sum, old.1 * decay + weight, old.2 * decay))
    }

    fn finish(&self, state: Self::State) -> Option<f64> {
        state.map(|(sum, weight, _)| sum / weight)
    }
}

#[derive(Clone)]
pub(crate) struct Drawdown;

impl Fold for Drawdown {
    type Input = Float64Type;
    type Output = Float64Type;
    /// The peak, the trough, and the deepest fall.
    type State = Option<(f64, f64, f64)>;
    const DEPENDS_ON_ORDER: bool = true;

    fn of(&self, value: f64) -> Self::State {
        (value >= 0.0).then_some((value, value, 0.0))
    }

    fn merge(&self, older: Self::State, newer: Self::State) -> Self::State {
        let (Some(old), Some(new)) = (older, newer) else { return older.or(newer) };
        // From a peak of 0 this is NaN or negative, which `max` passes over.
        let across = (old.0 - new.1) / old.0;
        Some((old.0.max(new.0), old.1.min(new.1), old.2.max(new.2).max(across)))
    }

    fn finish(&self, state: Self::State) -> Option<f64> {
        state.map(|(.., fall)| fall)
    }
}
