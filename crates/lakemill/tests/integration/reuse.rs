//! Random pipelines under random histories: a home that reuses must always hold what one that rebuilds does.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::harness::{Client, Home};

const STEPS: usize = 6;
const ROUNDS: usize = 9;

/// Every relation has the columns `k int, g string, v bigint, dt string`. `A` and `B` stand for two of them.
const QUERIES: &[&str] = &[
    "select * from A where v % 3 != 0",
    "select k, upper(g) g, v + hour(cast(timestamp '2024-05-18 00:00:00+00:00' as string)) v, dt from A",
    "select k, g, unix_timestamp(dt) % 1000 + v v, dt from A",
    "select * from A union all select * from B",
    "select distinct * from A",
    "select k, concat(g, 'x') g, v, dt from (select distinct * from A where v is not null) t",
    "select a.k, b.g, a.v + b.v v, a.dt from A a join B b on a.k = b.k and a.v % 4 = b.v % 4",
    "select a.k, b.g, coalesce(b.v, -1) v, a.dt from A a left join B b on a.k = b.k and b.v % 5 = 0",
    "select a.k, b.g, a.v, a.dt from A a left join dims b on a.k = b.k",
    "select a.k, a.g, b.v, a.dt from dims a left join B b on a.k = b.k",
    "select b.k, a.g, b.v, b.dt from A a right join dims b on a.k = b.k and a.dt = b.dt",
    "select k, g, sum(v) v, dt from A group by k, g, dt",
    "select cast(count(v) as int) k, max(g) g, min(v) v, dt from A group by dt",
    "select k, min(g) g, cast(avg(v) * 1000 + sum(cast(v as decimal(12, 2))) as bigint) v, max(dt) dt from A group by k",
    "select cast(count(*) as int) k, 'all' g, sum(v) v, min(dt) dt from A where g is not null",
    "select a.k, max(b.g) g, count(b.v) v, a.dt from dims a left join B b on a.k = b.k group by a.k, a.dt",
    "select cast(count(distinct k) as int) k, g, count(*) v, '2024-05-01' dt from A group by g having count(*) > 1",
    "select k, g, sum(v) over (partition by dt, k) v, dt from A",
    "select * from A where k in (select k from B where v > 40)",
    "select * from A where v > (select avg(v) from B)",
    "select k, part g, v, dt from A lateral view explode(array(g, 'y')) t as part",
    "select * from A where dt >= '2024-05-03' order by v, k, g, dt limit 20",
];

/// `T` is the table and `Q` the query.
const TARGETS: &[&str] = &[
    "drop table if exists T; create table T as Q",
    "drop table if exists T; create table T partitioned by (dt) as Q",
    "drop view if exists T; create materialized view T as Q",
    "create materialized view if not exists T as Q; refresh materialized view T",
    "create table if not exists T (k int, g string, v bigint, dt string); insert overwrite table T Q",
    "create table if not exists T (k int, g string, v bigint) partitioned by (dt string); insert overwrite table T partition (dt) Q",
    "create external table if not exists T (k int, g string, v bigint) partitioned by (dt string) location '/T'; insert overwrite table T partition (dt) Q",
];

struct Trial {
    random: StdRng,
    /// The first reuses.
    homes: [Home; 2],
    zone: &'static str,
    folder: PathBuf,
    /// Whether a replaced file keeps all that the key is made from.
    blinds_key: bool,
    reasons: Vec<String>,
}

impl Trial {
    fn client(&self, side: usize) -> Client {
        let mut client = self.homes[side].client().unwrap();
        client.run(&format!("set time zone '{}'; set lakemill.reuse={}", self.zone, side == 0)).unwrap();
        client
    }

    fn on_both(&self, sql: &str) {
        (0..2).for_each(|side| drop(self.client(side).run(sql).unwrap_or_else(|error| panic!("{sql}: {error}"))));
    }

    fn row(&mut self) -> [String; 4] {
        let mut value = |most: u32, text: &dyn Fn(u32) -> String| match self.random.random_range(0..=most) {
            0 => "null".to_owned(),
            number => text(number),
        };
        let number = |number: u32| number.to_string();
        [
            value(30, &number),
            value(4, &|n| format!("'g{n}'")),
            value(60, &number),
            value(6, &|n| format!("'2024-05-0{n}'")),
        ]
    }

    fn values(&mut self, count: usize, width: usize) -> String {
        Vec::from_iter((0..count).map(|_| format!("({})", self.row()[..width].join(", ")))).join(", ")
    }

    /// Always of the same size.
    fn write_file(&mut self, number: u32) {
        let line =
            |_| format!("{},g1,{},2024-05-02\n", self.random.random_range(10..30), self.random.random_range(10..60));
        let (text, path) = ((0..8).map(line).collect::<String>(), self.folder.join(number.to_string()));
        let modified = path.metadata().and_then(|old| old.modified()).ok().filter(|_| self.blinds_key);
        fs::write(&path, text).unwrap();
        if let Some(time) = modified {
            fs::File::open(&path).unwrap().set_modified(time).unwrap();
        }
    }

    fn set_up(&mut self) {
        fs::create_dir(&self.folder).unwrap();
        (0..3).for_each(|number| self.write_file(number));
        let (facts, days, dims) = (self.values(60, 4), self.values(60, 4), self.values(20, 4));
        self.on_both(&format!(
            "create table facts (k int, g string, v bigint, dt string); insert into facts values {facts};
             create table dims like facts; insert into dims values {dims};
             create table days (k int, g string, v bigint) partitioned by (dt string); insert into days values {days};
             create external table files (k int, g string, v bigint, dt string)
                 row format delimited fields terminated by ',' location 'file://{}';
             create view recent as select * from facts where v > 5",
            self.folder.display()
        ));
    }

    fn pipeline(&mut self) -> Vec<String> {
        let (mut names, mut steps) =
            (["facts", "days", "days", "files", "recent"].map(String::from).to_vec(), Vec::new());
        for step in 0..STEPS {
            let mut pick = |all: &[&str]| (*all.choose(&mut self.random).unwrap()).to_owned();
            let known = Vec::from_iter(names.iter().map(String::as_str));
            let query =
                pick(QUERIES).replace(" A", &format!(" {}", pick(&known))).replace(" B", &format!(" {}", pick(&known)));
            steps.push(pick(TARGETS).replace('T', &format!("t{step}")).replace('Q', &query));
            names.extend([format!("t{step}"), format!("t{step}")]);
        }
        steps
    }

    fn change(&mut self, steps: &[String]) {
        let table = *["facts", "facts", "days", "days", "dims"].choose(&mut self.random).unwrap();
        let (number, step) = (self.random.random_range(1..7), self.random.random_range(0..STEPS));
        let is_plain_table = steps[step].contains("table") && !steps[step].contains("external");
        let sql = match self.random.random_range(0..20) {
            0..8 => format!("insert into {table} values {}", self.values(3, 4)),
            8 => format!("insert into {table} select * from {table} where v = {number}; optimize {table}"),
            9 => format!("insert overwrite table days partition (dt='2024-05-0{number}') values {}", self.values(9, 3)),
            10 => format!("alter table days drop if exists partition (dt='2024-05-0{number}')"),
            11 => format!("delete from {table} where k = {number}"),
            12 => format!("insert overwrite table facts values {}", self.values(40, 4)),
            13 => format!("create or replace view recent as select * from facts where v > {number}"),
            14 => return self.zone = ["UTC", "Asia/Shanghai", "America/Lima"].choose(&mut self.random).unwrap(),
            15 | 16 => return self.write_file(number - 1),
            17 => format!("optimize {table}; vacuum {table} retain 0 hours"),
            18 if is_plain_table => format!("optimize t{step}; vacuum t{step} retain 0 hours"),
            19 if is_plain_table => format!("delete from t{step} where k < 9"),
            _ => return,
        };
        self.on_both(&sql);
    }

    /// The process dies in the middle of a task.
    fn crash(&mut self, steps: &[String]) {
        let mut client = self.client(0);
        client.session.begin().unwrap();
        client.run(&steps[..=self.random.random_range(0..STEPS)].join(";")).unwrap();
        drop(client);
        self.homes[0].reopen().unwrap();
    }

    /// Fails with the first table that differs.
    fn run(&mut self, steps: &[String]) -> Result<(), String> {
        let is_one_task = self.random.random_bool(0.3);
        let tables = [0, 1].map(|side| {
            let mut client = self.client(side);
            is_one_task.then(|| client.session.begin().unwrap());
            steps.iter().for_each(|step| drop(client.run(step).unwrap_or_else(|error| panic!("{step}: {error}"))));
            is_one_task.then(|| client.commit().unwrap());
            self.reasons.extend(client.reuses.iter().filter(|_| side == 0).map(|reuse| reuse.reason.clone()));
            let sorted = |step| client.run(&format!("select * from t{step} order by 1, 2, 3, 4")).unwrap();
            Vec::from_iter((0..STEPS).map(sorted))
        });
        match (0..STEPS).find(|step| tables[0][*step] != tables[1][*step]) {
            Some(step) => Err(format!(
                "{}\nreused:  {}\nrebuilt: {}",
                steps[..=step].join(";\n"),
                tables[0][step],
                tables[1][step]
            )),
            None => Ok(()),
        }
    }
}

/// The reasons that were reported.
fn trial(seed: u64, blinds_key: bool) -> Result<Vec<String>, String> {
    let homes = [Home::new().unwrap(), Home::new().unwrap()];
    let (random, folder) = (StdRng::seed_from_u64(seed), homes[0].outside().join("files"));
    let mut trial = Trial { random, homes, zone: "UTC", folder, blinds_key, reasons: Vec::new() };
    trial.set_up();
    let steps = trial.pipeline();
    for round in 0..ROUNDS {
        trial.run(&steps).map_err(|difference| format!("seed {seed}, round {round}:\n{difference}"))?;
        (0..trial.random.random_range(1..4)).for_each(|_| trial.change(&steps));
        if trial.random.random_bool(0.15) {
            trial.crash(&steps);
        }
    }
    Ok(trial.reasons)
}

/// `REUSE_SEEDS=500` tries more.
#[test]
fn reuse_equals_a_rebuild() {
    let mut counts = BTreeMap::<_, usize>::new();
    for seed in 0..std::env::var("REUSE_SEEDS").map_or(6, |count| count.parse().unwrap()) {
        for reason in trial(seed, false).unwrap_or_else(|difference| panic!("{difference}")) {
            assert!(!reason.contains("reuse failed"), "seed {seed}: {reason}");
            let kinds = ["unchanged", "new rows of", "changed partitions", "kept subtotals"];
            *counts.entry(kinds.into_iter().find(|kind| reason.contains(kind))).or_default() += 1;
        }
    }
    assert_eq!(counts.len(), 5, "some kind of reuse was never tried: {counts:?}");
}

#[test]
fn the_trials_catch_a_key_that_misses_a_change() {
    assert!((0..40).any(|seed| trial(seed, true).is_err()));
}

fn reasons(client: &mut Client, sql: &str) -> String {
    client.reuses.clear();
    client.run(sql).unwrap();
    Vec::from_iter(client.reuses.iter().map(ToString::to_string)).join("; ")
}

#[test]
fn what_may_differ_each_time_is_computed_each_time() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    client.run("create table t as select id from range(9)").unwrap();
    for (value, reason) in [
        ("current_date()", "it reads the clock"),
        ("unix_timestamp()", "it reads the clock"),
        ("rand()", "rand() has"),
        ("uuid()", "uuid() has"),
    ] {
        let sql = format!("create or replace table u as select id, {value} x from t");
        assert!(reasons(&mut client, &format!("{sql}; {sql}")).matches(reason).count() == 2, "{value}");
    }
}

#[test]
fn literals_that_print_alike_have_keys_of_their_own() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    for (list, size) in [("'a, b'", "1"), ("'a', 'b'", "2")] {
        client.run(&format!("create or replace table u as select array({list}) x from range(1)")).unwrap();
        assert_eq!(client.run("select size(x) from u").unwrap(), size);
    }
}

#[test]
fn compaction_forces_no_rebuild_and_explain_says_so() {
    let home = Home::new().unwrap();
    let (mut client, copy) = (home.client().unwrap(), "create or replace table u as select id * 2 x from t");
    client
        .run(&format!("create table t as select id from range(9); {copy}; insert into t values (9); optimize t"))
        .unwrap();
    let expected = "default.u partly reused: only the new rows of default.t are computed";
    assert!(client.run(&format!("explain {copy}")).unwrap().starts_with(&format!("Reuse: {expected}")));
    assert_eq!(reasons(&mut client, copy), expected);
    assert_eq!(client.run("select count(*), sum(x) from u").unwrap(), "10 90");
    assert!(
        reasons(&mut client, &format!("set lakemill.reuse=rebuild; {copy}")).contains("a full rebuild was asked for")
    );
}
