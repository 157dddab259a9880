//! Which earlier rows a feature window holds. Backfills and requests both ask here.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Stands for NULL among order values, and so sorts first.
pub const NO_ORDER: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Whether distances are differences of order values, and not numbers of rows.
    pub by_range: bool,
    /// `None` is unbounded.
    pub start: Option<Bound>,
    pub end: Bound,
    pub max_size: Option<usize>,
    pub excludes_current_time: bool,
    pub excludes_current_row: bool,
    pub instance_not_in_window: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub struct Bound {
    pub distance: i64,
    pub is_open: bool,
}

#[derive(Clone, Copy)]
pub enum Edge {
    Start,
    End,
}

impl Frame {
    /// The rows from `start` places back to `end` places back, of the same history.
    pub fn rows_back(self, start: Option<i64>, end: i64) -> Self {
        let closed = |distance| Bound { distance, is_open: false };
        Self {
            by_range: false,
            start: start.map(closed),
            end: closed(end),
            max_size: None,
            excludes_current_row: false,
            ..self
        }
    }

    /// For order values that count in a unit `factor` times smaller than the frame's.
    pub fn scaled(self, factor: i64) -> Self {
        let scale = |bound: Bound| Bound { distance: bound.distance.saturating_mul(factor), ..bound };
        if self.by_range { Self { start: self.start.map(scale), end: scale(self.end), ..self } } else { self }
    }

    #[inline]
    pub fn farthest(&self) -> Option<i64> {
        self.start.map(|start| start.distance - i64::from(start.is_open))
    }

    #[inline]
    fn nearest(&self) -> i64 {
        self.end.distance.saturating_add(self.end.is_open.into())
    }

    #[inline]
    pub fn holds_current_row(&self) -> bool {
        !self.excludes_current_row && self.nearest() == 0 && self.farthest().is_none_or(|farthest| farthest >= 0)
    }

    /// The least and the greatest order value that an earlier row of the frame can have.
    #[inline]
    pub fn order_range(&self, order: i64) -> Option<(i64, i64)> {
        let nearest = if self.by_range { self.nearest() } else { 0 }.max(self.excludes_current_time.into());
        let greatest = order.checked_sub(nearest)?;
        let least = self.farthest().map_or(NO_ORDER, |farthest| order.saturating_sub(farthest)).max(NO_ORDER + 1);
        Some((if self.by_range { least } else { NO_ORDER }, greatest)).filter(|(least, greatest)| least <= greatest)
    }

    /// How many of the newest rows in [`Self::order_range`] can matter.
    #[inline]
    pub fn most_rows(&self) -> Option<usize> {
        match self.by_range {
            true => self.max_size.map(|size| size - usize::from(self.holds_current_row())),
            false => self.farthest().map(|farthest| farthest.max(0) as usize),
        }
    }

    /// The frame's part of `history`, the sorted rows before a current row that has this order value.
    /// `first_from` finds the first of them whose order value is at least the one it is given.
    #[inline]
    pub fn select(
        &self,
        order: i64,
        history: Range<usize>,
        mut first_from: impl FnMut(Edge, i64) -> usize,
    ) -> Range<usize> {
        let Some((least, greatest)) = self.order_range(order) else { return history.start..history.start };
        let newest = if greatest == order { history.end } else { first_from(Edge::End, greatest + 1) };
        let oldest = if self.by_range { first_from(Edge::Start, least) } else { history.start };
        let start = self.most_rows().map_or(oldest, |most| oldest.max(newest.saturating_sub(most)));
        let end = if self.by_range { newest } else { newest.saturating_sub(self.nearest().max(1) as usize - 1) };
        start..end.max(start)
    }
}
