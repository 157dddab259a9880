//! Time, passed in. All times are milliseconds from 1970.

use std::time::Duration;

use async_trait::async_trait;

#[async_trait]
pub trait Clock: Send + Sync {
    fn now(&self) -> i64;

    async fn sleep_until(&self, time: i64);
}

pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> i64 {
        chrono::Utc::now().timestamp_millis()
    }

    async fn sleep_until(&self, time: i64) {
        tokio::time::sleep(Duration::from_millis(time.saturating_sub(self.now()).max(0).cast_unsigned())).await;
    }
}
