//! Plans that only inputs of some size get.

use crate::harness::Home;

#[test]
fn a_join_reads_the_partitions_and_row_groups_that_can_match() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    let tables = "create table facts (id bigint, part string) partitioned by (dt string);
        insert into facts select id, concat('p', id div 30000 * 2), concat('d', id div 30000) from range(120000);
        create table days (id bigint, part string, dt string);
        insert into days values (30001, 'p2', 'd1'), (90000, 'p6', 'd3'), (null, null, null)";
    client.run(tables).unwrap();
    for (key, matches) in [("id", 2), ("part", 60_000), ("dt", 60_000)] {
        let mut count = |kind| {
            client.run(&format!("select count(*) from days d {kind} join facts f on d.{key} = f.{key}")).unwrap()
        };
        assert_eq!(
            [count("inner"), count("left"), count("right")],
            [matches, matches + 1, 120_000].map(|own| own.to_string())
        );
    }
    let plan = client.run("explain analyze select count(*) from days d join facts f on d.part = f.part").unwrap();
    assert!(plan.contains("output_rows=60.00 K") && !plan.contains("output_rows=120.0 K"), "{plan}");
}

#[test]
fn a_last_join_gives_the_same_features_before_and_after_the_windows() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    let tables = "create table txn as select id, id % 101 card, id % 7 amount, id * 3 % 29989 ts from range(30000);
        create table limits as select id % 90 card, id * 50 since, id most from range(500)";
    client.run(tables).unwrap();
    // The second window reads the right side, so the join stays before it.
    let [(moved, moved_plan), (kept, kept_plan)] = ["amount", "if(most < 0, 0, amount)"].map(|value| {
        let query = format!(
            "select count(*), count(most), sum(hash(id, total, most)) from (select id, sum({value}) over w total, most
             from txn t last join limits l order by since on t.card = l.card and since <= ts
             window w as (partition by t.card order by ts rows between 5 preceding and current row)) f"
        );
        (client.run(&query).unwrap(), client.run(&format!("explain {query}")).unwrap())
    });
    assert_eq!(moved, kept);
    let joins_last = |plan: &str| plan.find("LastJoin").unwrap() < plan.find("FeatureWindows").unwrap();
    assert!(joins_last(&moved_plan) && !joins_last(&kept_plan), "{moved_plan}\n{kept_plan}");
}

#[test]
fn many_groups_and_many_distinct_values() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    client.run("create table t as select id, id * 7919 % 600000 k from range(1200000)").unwrap();
    let groups =
        "select count(*), min(n), max(n), sum(s) from (select concat(k) k, count(*) n, sum(id) s from t group by 1) g";
    assert_eq!(client.run(groups).unwrap(), format!("600000 2 2 {}", 1_200_000_u64 * 1_199_999 / 2));
    let distinct =
        "select id % 2, count(distinct k), count(distinct concat(k % 10)), count(*) from t group by 1 order by 1";
    assert_eq!(client.run(distinct).unwrap(), "0 300000 5 600000; 1 300000 5 600000");
}

#[test]
fn a_wide_distinct_holds_only_rows_that_may_repeat() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    // Of the last 1,000 rows, half repeat early ones, and half differ from them only in their text.
    let table = "create table t as select id % 150000 a, id % 150000 * 2 b, id % 3 c, if(id < 150500, 'x', 'y') d
        from range(151000)";
    client.run(table).unwrap();
    let query = "select count(*), count_if(d = 'y'), sum(a + b + c) > 0 from (select distinct * from t) u";
    assert_eq!(client.run(query).unwrap(), "150500 500 true");
    let plan = client.run(&format!("explain {query}")).unwrap();
    assert!(plan.contains("first_time"), "{plan}");
}

#[test]
fn explain_analyze_tells_what_share_passed_a_filter() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    client.run("create table t as select id, id % 4 a, id % 5 b from range(100000)").unwrap();
    let plan = client.run("explain analyze select sum(id) from t where a = 1 and b > 2").unwrap();
    assert!(plan.contains("selectivity=10%"), "{plan}");
}
