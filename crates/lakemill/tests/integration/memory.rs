//! Operators whose input is several times the memory limit spill, and give the same answers.

use crate::harness::Home;

const ROWS: u64 = 600_000;

/// Each row is about 200 bytes, and each `k` has two.
fn answer_within_little_memory(query: &str) -> String {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    let wide =
        format!("select id, id * 7919 % {} k, concat(id div 2, repeat('.', 180)) pad from range({ROWS})", ROWS / 2);
    client.run(&format!("create temporary view wide as {wide}; set lakemill.memory_limit=32MiB")).unwrap();
    client.run(query).unwrap()
}

#[test]
fn a_sort() {
    let query = "select count(*), sum(if(n = 1, id, 0)) from (select id, length(pad) l, row_number() over (order by pad desc, id desc) n from wide) t where l > 0";
    assert_eq!(answer_within_little_memory(query), format!("{ROWS} 199999"));
}

#[test]
fn an_aggregation() {
    let query =
        "select count(*), min(n), max(n), sum(s) from (select pad, count(*) n, sum(id) s from wide group by pad) t";
    assert_eq!(answer_within_little_memory(query), format!("{} 2 2 {}", ROWS / 2, ROWS * (ROWS - 1) / 2));
}

#[test]
fn a_distinct() {
    let query = "select count(*), sum(half) from (select distinct id div 2 half, pad from (select * from wide union all select * from wide) u) t";
    assert_eq!(answer_within_little_memory(query), format!("{} {}", ROWS / 2, ROWS / 2 * (ROWS / 2 - 1) / 2));
}

#[test]
fn a_full_join() {
    let query = "select count(*), count(a.pad), count(b.pad), sum(if(a.pad < b.pad, 1, 0) + if(a.pad >= b.pad, 1, 0))
                 from wide a full join (select id + 1000 id, pad from wide) b on a.id = b.id";
    assert_eq!(answer_within_little_memory(query), format!("{} {ROWS} {ROWS} {}", ROWS + 1000, ROWS - 1000));
}

#[test]
fn outer_joins_give_the_rows_that_they_give_with_ample_memory() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    let rows = |count, keys| {
        format!("select id, nullif(id * 7 % {keys}, 7) k, concat(id, 'a long string') s from range({count})")
    };
    client
        .run(&format!("create table a as {}; create table b as {}", rows(70_000, 60_000), rows(90_000, 9000)))
        .unwrap();
    let joins = ["a left join b on a.k = b.k", "a full join b on a.k = b.k - 99 and a.id % 3 < b.id % 5"];
    let lists = ["count(*)", "count(b.s), count(*)", "sum(hash(b.s, a.s, a.id) % 999), count(a.k), count(b.k)"];
    for (join, list) in joins.into_iter().flat_map(|join| lists.map(|list| (join, list))) {
        let mut within = |limit| client.run(&format!("set lakemill.memory_limit={limit}; select {list} from {join}"));
        assert_eq!(within("32MiB").unwrap(), within("8GB").unwrap(), "{list} from {join}");
    }
}

#[test]
fn an_anti_join() {
    let query =
        "select count(*) from wide a where not exists (select 1 from wide b where b.pad = a.pad and b.id > a.id)";
    assert_eq!(answer_within_little_memory(query), (ROWS / 2).to_string());
}

#[test]
fn a_window_holds_a_few_partitions_at_a_time() {
    let query = "select count(*), min(n), max(n), max(last - id) from
                 (select id, length(pad) l, count(*) over w n, max(id) over w last from wide window w as (partition by id div 10000)) t where l > 0";
    assert_eq!(answer_within_little_memory(query), format!("{ROWS} 10000 10000 9999"));
}

#[test]
fn a_window_partition_past_the_limit_is_an_error() {
    let query = "set lakemill.memory_limit=32MiB; select max(id - n) from (select id, count(*) over () n from range(9000000)) t";
    let home = Home::new().unwrap();
    let error = home.client().unwrap().run(query).unwrap_err();
    assert!(error.to_string().contains("one partition of a window"), "{error}");
}

#[test]
fn distinct_counts_of_few_groups() {
    assert_eq!(answer_within_little_memory("select count(distinct pad) from wide"), (ROWS / 2).to_string());
    let mixed = "select id % 2, count(distinct pad), count(*), sum(distinct k % 10) filter (where id < 4) from wide group by 1 order by 1";
    assert_eq!(answer_within_little_memory(mixed), format!("0 {0} {0} 8; 1 {0} {0} 16", ROWS / 2));
}

#[test]
fn a_distinct_count_of_one_value_that_does_not_fit() {
    let query = "select count(distinct if(id < 9, pad, repeat('.', 180))), count(*) from wide";
    assert_eq!(answer_within_little_memory(query), format!("6 {ROWS}"));
}

#[test]
fn a_feature_window() {
    let query = "select count(*), sum(n), sum(length(earlier)) from (select count(*) over w n, lag(pad) over w earlier from wide
                 window w as (partition by pad order by id rows_range between 1 preceding and current row)) t";
    let lengths: usize = (0..ROWS / 2).map(|half| half.to_string().len() + 180).sum();
    // With the larger limit, half of the rows stay in memory.
    for limit in ["32MiB", "128MiB"] {
        let answer = answer_within_little_memory(&format!("set lakemill.memory_limit={limit}; {query}"));
        assert_eq!(answer, format!("{ROWS} {} {lengths}", ROWS / 2 * 3));
    }
}

#[test]
fn a_last_join() {
    let query = "select count(*), count(b.id), sum(a.id - b.id) from wide a last join wide b order by b.id on a.pad = b.pad and b.id < a.id";
    assert_eq!(answer_within_little_memory(query), format!("{ROWS} {0} {0}", ROWS / 2));
}
