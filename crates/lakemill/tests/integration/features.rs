//! On random tables and windows, a backfill, requests, and a direct reading of the rules all agree.

use itertools::Itertools;
use rand::prelude::*;

use crate::harness::{Client, Home};

#[derive(Clone, Copy)]
struct Row {
    id: i64,
    key: Option<i64>,
    time: Option<i64>,
    value: Option<i64>,
}

struct Window {
    unions: usize,
    by_range: bool,
    /// Each with whether it is open.
    start: Option<(i64, bool)>,
    end: (i64, bool),
    max_size: usize,
    excludes_time: bool,
    excludes_row: bool,
    leaves_out_own: bool,
}

const CALLS: [&str; 9] = [
    "count(m.v)",
    "sum(m.v)",
    "min(m.v)",
    "distinct_count(m.v)",
    "count_where(*, m.v > 2)",
    "first_value(m.id)",
    "lag(m.id, 2)",
    "count_where(m.id, m.v = lag(m.v, 0))",
    "sum_cate(m.id, m.v)",
];

fn text(value: Option<i64>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

impl Row {
    fn sql(&self) -> String {
        format!("({}, {}, {}, {})", self.id, text(self.key), text(self.time), text(self.value))
    }
}

impl Window {
    fn random(random: &mut StdRng, reach: i64) -> Self {
        let (by_range, end) =
            (random.random_bool(0.6), if random.random_bool(0.7) { 0 } else { random.random_range(0..4) });
        Self {
            unions: [0, 0, 1, 2][random.random_range(0..4)],
            by_range,
            start: random.random_bool(0.85).then(|| (end + random.random_range(0..reach), random.random_bool(0.3))),
            end: (end, random.random_bool(0.15)),
            max_size: if by_range && random.random_bool(0.3) { random.random_range(1..reach as usize) } else { 0 },
            excludes_time: random.random_bool(0.25),
            excludes_row: random.random_bool(0.25),
            leaves_out_own: random.random_bool(0.15),
        }
    }

    fn sql(&self) -> String {
        let bound =
            |(distance, is_open): (i64, bool)| format!("{distance} {} preceding", if is_open { "open" } else { "" });
        let flags = [
            (self.excludes_time, "exclude current_time"),
            (self.excludes_row, "exclude current_row"),
            (self.leaves_out_own, "instance_not_in_window"),
        ];
        format!(
            "({} partition by m.k order by m.ts {} between {} and {} {} {})",
            ["", "union u1", "union u1, (select * from u2 where v is not null)"][self.unions],
            if self.by_range { "rows_range" } else { "rows" },
            self.start.map_or("unbounded preceding".to_owned(), bound),
            bound(self.end),
            if self.max_size > 0 { format!("maxsize {}", self.max_size) } else { String::new() },
            flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).join(" "),
        )
    }

    /// Of the row at this place among the main table's.
    fn results(&self, [own, first, second]: [&[Row]; 3], place: usize) -> Vec<String> {
        let current = own[place];
        let second = second.iter().filter(|row| row.value.is_some() && self.unions > 1);
        let own = own.iter().filter(|row| !self.leaves_out_own || row.id == current.id);
        let candidates =
            second.chain(first.iter().filter(|_| self.unions > 0)).chain(own).filter(|row| row.key == current.key);
        let mut history =
            candidates.sorted_by_key(|row| row.time).take_while_inclusive(|row| row.id != current.id).collect_vec();
        history.retain(|row| !self.excludes_time || row.time != current.time || row.id == current.id);
        let distance = |at: usize, row: &Row| match self.by_range && row.id != current.id {
            true => Some(current.time? - row.time?),
            false => Some((history.len() - 1 - at) as i64),
        };
        let is_within = |distance: i64| {
            distance >= self.end.0 + i64::from(self.end.1)
                && self.start.is_none_or(|(start, is_open)| distance <= start - i64::from(is_open))
        };
        let frame = history.iter().enumerate().filter(|(at, row)| {
            distance(*at, row).is_some_and(is_within) && !(self.excludes_row && row.id == current.id)
        });
        let frame =
            frame.map(|(_, row)| *row).tail(if self.max_size > 0 { self.max_size } else { 10_000 }).collect_vec();
        let (values, count) =
            (frame.iter().filter_map(|row| row.value).collect_vec(), |count: usize| Some(count as i64));
        let numbers = [
            count(values.len()),
            values.iter().copied().reduce(|sum, value| sum + value),
            values.iter().copied().min(),
            count(frame.iter().map(|row| row.value.unwrap_or(0)).unique().count()),
            count(values.iter().filter(|value| **value > 2).count()),
            frame.first().map(|row| row.id),
            history.iter().nth_back(2).map(|row| row.id),
            count(values.iter().filter(|value| Some(**value) == current.value).count()),
        ];
        let total = |value: &i64| {
            format!("{value}:{}", frame.iter().filter(|row| row.value == Some(*value)).map(|row| row.id).sum::<i64>())
        };
        numbers.map(text).into_iter().chain([values.iter().sorted().dedup().map(total).join(",")]).collect()
    }
}

fn insert(client: &mut Client, target: &str, rows: &[Row]) {
    if !rows.is_empty() {
        client.run(&format!("insert into {target} values {}", rows.iter().map(Row::sql).join(","))).unwrap();
    }
}

/// A large table has enough rows of one key for its index to keep partial results.
fn agree(client: &mut Client, seed: u64, is_large: bool) {
    let (mut random, mut ids) = (StdRng::seed_from_u64(seed), 0..);
    let (count, times, keys) = if is_large { (900, 300, 1) } else { (30, 12, 3) };
    let mut table = |count: usize| {
        let mut maybe = |most: i64| random.random_bool(0.9).then(|| random.random_range(0..most));
        ids.by_ref()
            .take(count)
            .map(|id| Row { id, key: maybe(keys), time: maybe(times), value: maybe(6) })
            .collect_vec()
    };
    let (main, first, second, right) = (table(count), table(count / 3), table(count / 3), table(20));
    let (windows, has_test) =
        ([Window::random(&mut random, times), Window::random(&mut random, times)], random.random_bool(0.5));
    let expected = |own: &[Row], place: usize| {
        let row = own[place];
        let is_match = |other: &&Row| {
            row.key.is_some()
                && other.key == row.key
                && other.time.is_some()
                && other.time <= row.time
                && (!has_test || other.value > Some(2))
        };
        let joined = [Some(row.id), right.iter().filter(is_match).max_by_key(|other| other.time).map(|other| other.id)]
            .map(text);
        joined
            .into_iter()
            .chain(windows.iter().flat_map(|window| window.results([own, &first, &second], place)))
            .collect_vec()
    };
    let query = format!(
        "select m.id, r.id joined, {} from m last join r order by r.ts on m.k = r.k and r.ts <= m.ts {} window w0 as {}, w1 as {}",
        (0..2).cartesian_product(CALLS).map(|(window, call)| format!("{call} over w{window}")).join(", "),
        if has_test { "and r.v > 2" } else { "" },
        windows[0].sql(),
        windows[1].sql(),
    );
    client.run(&format!("create database d{seed}; use d{seed}")).unwrap();
    for (name, rows) in [("m", &main), ("u1", &first), ("u2", &second), ("r", &right)] {
        client.run(&format!("create table {name} (id bigint, k int, ts bigint, v int)")).unwrap();
        rows.chunks(count.div_ceil(2)).for_each(|rows| insert(client, name, rows));
        insert(client, &format!("online table {name}"), if name == "m" { &[] } else { rows });
    }
    for (place, row) in client
        .rows(&format!("{query} order by 1"))
        .unwrap()
        .into_iter()
        .zip_eq(0..count)
        .map(|(row, place)| (place, row))
    {
        assert_eq!(row, expected(&main, place), "seed {seed}: {query}");
    }
    client.run(&format!("deploy d {query}")).unwrap();
    // The times are in no order, so most rows are late.
    for start in (0..count).step_by(count / 10) {
        assert_eq!(
            client.rows(&format!("call d {}", main[start].sql())).unwrap(),
            [expected(&main[..=start], start)],
            "seed {seed}: {query}"
        );
        insert(client, "online table m", &main[start..start + count / 10]);
    }
    assert_eq!(
        client.run(&format!("{query} order by 1 config (execute_mode=online)")).unwrap(),
        client.run(&format!("{query} order by 1")).unwrap()
    );
    if !is_large {
        assert_eq!(client.run("check deployment d").unwrap(), "", "seed {seed}: {query}");
    }
}

#[test]
fn on_small_tables() {
    let home = Home::new().unwrap();
    (0..40).for_each(|seed| agree(&mut home.client().unwrap(), seed, false));
}

#[test]
fn on_tables_that_are_pre_aggregated() {
    let home = Home::new().unwrap();
    (100..108).for_each(|seed| agree(&mut home.client().unwrap(), seed, true));
}

#[test]
fn a_hot_key_is_shared_and_its_ties_follow_insertion() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    let rows = |first: usize| {
        format!(
            "insert into t select id, if(id % 4 > 0, 0, id % 1000), id div 5000 from range({first}, {})",
            first + 80_000
        )
    };
    client.run(&format!("create table t (id bigint, k bigint, ts bigint); set lakemill.memory_limit=1GB; {} order by id; {} order by id", rows(0), rows(80_000))).unwrap();
    let frames = "select id, lag(id) over w earlier, count(*) over w n from t window w as (partition by k order by ts rows_range between 9 preceding and current row)";
    let plain = "select id, lag(id) over w earlier, row_number() over w - count(*) over (partition by k order by ts range between unbounded preceding and 10 preceding) n
                 from t window w as (partition by k order by id)";
    let digest = |query: &str| format!("select count(*), sum(hash(id, earlier, bigint(n))) from ({query}) q");
    assert_eq!(client.run(&digest(frames)).unwrap(), client.run(&digest(plain)).unwrap());
}
