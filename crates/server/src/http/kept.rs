//! What the server holds for a user between requests, until it has been idle for an hour.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::guard::Login;
use crate::Result;
use crate::error::fail;

const IDLE_LIFE: Duration = Duration::from_secs(3600);

/// A user's name, and an id.
type Key = (String, String);

pub(super) struct Kept<T> {
    noun: &'static str,
    most_of_a_user: usize,
    /// Of those for which it holds, the longest unused makes room for a new one.
    may_go: fn(&T) -> bool,
    all: Mutex<HashMap<Key, (Instant, Arc<T>)>>,
}

fn key(id: &str, login: &Login) -> Key {
    (login.user.name.clone(), id.to_owned())
}

impl<T> Kept<T> {
    pub fn new(noun: &'static str, most_of_a_user: usize) -> Self {
        Self { noun, most_of_a_user, may_go: |_| false, all: Mutex::default() }
    }

    pub fn making_room(self, may_go: fn(&T) -> bool) -> Self {
        Self { may_go, ..self }
    }

    /// One that is in use is not idle.
    pub fn forget_idle(&self) {
        self.all.lock().retain(|_, (used, kept)| {
            if Arc::strong_count(kept) > 1 {
                *used = Instant::now();
            }
            used.elapsed() < IDLE_LIFE
        });
    }

    pub fn get(&self, id: &str, login: &Login) -> Result<Arc<T>> {
        let mut all = self.all.lock();
        let Some((used, kept)) = all.get_mut(&key(id, login)) else {
            fail!(Unknown: "you have no {} {id}; one ends after an hour without use", self.noun)
        };
        *used = Instant::now();
        Ok(Arc::clone(kept))
    }

    pub fn insert(&self, id: &str, login: &Login, value: T) -> Result<Arc<T>> {
        let mut all = self.all.lock();
        let own = || all.iter().filter(|((user, _), _)| *user == login.user.name);
        if own().count() >= self.most_of_a_user {
            let oldest = own().filter(|(_, (_, kept))| (self.may_go)(kept)).min_by_key(|(_, (used, _))| *used);
            let Some(oldest) = oldest.map(|(key, _)| key.clone()) else {
                fail!(TooMany: "you have {} in use, and can begin no other {}", self.most_of_a_user, self.noun)
            };
            all.remove(&oldest);
        }
        Ok(Arc::clone(&all.entry(key(id, login)).or_insert((Instant::now(), Arc::new(value))).1))
    }

    pub fn remove(&self, id: &str, login: &Login) -> Result<Arc<T>> {
        let kept = self.get(id, login)?;
        self.all.lock().remove(&key(id, login));
        Ok(kept)
    }
}
