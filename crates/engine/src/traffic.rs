//! A deployment's recent calls, and how long they took.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;

const INTERVAL_SECONDS: i64 = 10;
const KEPT_INTERVALS: usize = 360;
/// From a microsecond to 16 seconds.
const BUCKETS: usize = 96;
const BUCKETS_PER_DOUBLING: f32 = 4.0;

#[derive(Default)]
pub struct Traffic(Mutex<VecDeque<Counts>>);

struct Counts {
    start: i64,
    failed: u32,
    buckets: [u32; BUCKETS],
}

/// Ten seconds that had calls. Its percentiles may be a fifth too high.
#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Interval {
    /// In milliseconds from 1970.
    start: i64,
    calls: u32,
    failed: u32,
    p50_ms: f32,
    p95_ms: f32,
    p99_ms: f32,
}

impl Traffic {
    pub fn count(&self, has_succeeded: bool, took: Duration) {
        let bucket = ((took.as_secs_f32() * 1e6).log2() * BUCKETS_PER_DOUBLING).ceil() as usize;
        let (start, mut all) = (chrono::Utc::now().timestamp() / INTERVAL_SECONDS * INTERVAL_SECONDS, self.0.lock());
        if all.back().is_none_or(|last| last.start < start) {
            let surplus = (all.len() + 1).saturating_sub(KEPT_INTERVALS);
            all.drain(..surplus);
            all.push_back(Counts { start, failed: 0, buckets: [0; BUCKETS] });
        }
        if let Some(last) = all.back_mut() {
            last.failed += u32::from(!has_succeeded);
            last.buckets[bucket.min(BUCKETS - 1)] += 1;
        }
    }

    /// Oldest first.
    pub fn intervals(&self) -> Vec<Interval> {
        let interval = |Counts { start, failed, buckets }: &Counts| {
            let calls = buckets.iter().sum();
            let [p50_ms, p95_ms, p99_ms] = [0.5, 0.95, 0.99].map(|share| {
                let so_far = buckets.iter().scan(0, |sum, count| Some(*sum + count).inspect(|next| *sum = *next));
                let below = so_far.take_while(|sum| f64::from(*sum) < share * f64::from(calls)).count();
                (below as f32 / BUCKETS_PER_DOUBLING).exp2() / 1000.0
            });
            Interval { start: start * 1000, calls, failed: *failed, p50_ms, p95_ms, p99_ms }
        };
        self.0.lock().iter().map(interval).collect()
    }
}
