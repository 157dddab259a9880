//! Slows down the guessing of passwords, and floods of requests.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use lakemill_types::fold;
use parking_lot::Mutex;

use crate::Result;
use crate::error::fail;

const WINDOW: Duration = Duration::from_secs(15 * 60);

/// One address cannot lock a user out of the others, and many addresses together still get few guesses.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Guesser {
    AtUserFrom(String, IpAddr),
    AtUser(String),
    From(IpAddr),
}

#[derive(Default)]
pub(crate) struct Throttle(Mutex<HashMap<Guesser, (Instant, u32)>>);

fn allowances(user: &str, address: IpAddr) -> [(Guesser, u32); 3] {
    [(Guesser::AtUserFrom(fold(user), address), 10), (Guesser::AtUser(fold(user)), 100), (Guesser::From(address), 100)]
}

impl Throttle {
    /// Counts a guess before it is checked, so that many at once gain nothing.
    pub fn count(&self, user: &str, address: IpAddr, now: Instant) -> Result<()> {
        let (mut guesses, allowances) = (self.0.lock(), allowances(user, address));
        guesses.retain(|_, (since, _)| now.duration_since(*since) < WINDOW);
        if allowances.iter().any(|(guesser, most)| guesses.get(guesser).is_some_and(|(_, made)| made >= most)) {
            fail!(TooMany: "too many wrong passwords; try again in {} minutes", WINDOW.as_secs() / 60);
        }
        allowances.into_iter().for_each(|(guesser, _)| guesses.entry(guesser).or_insert((now, 0)).1 += 1);
        Ok(())
    }

    /// The guess was right.
    pub fn forgive(&self, user: &str, address: IpAddr) {
        let mut guesses = self.0.lock();
        for (guesser, _) in allowances(user, address) {
            guesses.entry(guesser).and_modify(|(_, made)| *made = made.saturating_sub(1));
        }
    }
}

/// When the current second began, and each user's requests in it.
#[derive(Default)]
pub(crate) struct RequestRates(Mutex<(Option<Instant>, HashMap<String, u64>)>);

impl RequestRates {
    pub fn count(&self, user: &str, most: u64) -> Result<()> {
        let (since, counts) = &mut *self.0.lock();
        if since.is_none_or(|since| since.elapsed() >= Duration::from_secs(1)) {
            *since = Some(Instant::now());
            counts.clear();
        }
        let made = counts.entry(user.to_owned()).or_default();
        *made += 1;
        if *made > most {
            fail!(TooMany: "a user may send {most} requests a second; lakemill.requests_per_second sets that");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesses_run_out_and_come_back() {
        let (throttle, now, from) = (Throttle::default(), Instant::now(), |host: u8| IpAddr::from([192, 0, 2, host]));
        let allowed =
            |user: &str, host, now| (0..200).filter(|_| throttle.count(user, from(host), now).is_ok()).count();
        assert_eq!([allowed("mei", 1, now), allowed("MEI", 1, now), allowed("li", 1, now)], [10, 0, 10]);
        assert_eq!((2..30).map(|host| allowed("mei", host, now)).sum::<usize>(), 90);
        assert_eq!(allowed("mei", 1, now + WINDOW), 10);
    }
}
