//! What sessions see of each other.

use tokio_util::sync::CancellationToken;

use crate::harness::Home;

#[test]
fn nobody_meets_the_gap_between_drop_and_create() {
    let home = Home::new().unwrap();
    let (mut task, mut reader) = (home.client().unwrap(), home.client().unwrap());
    reader.run("create table t as select 1 n; create external table e location '/e' as select 1 n").unwrap();
    let both = "select t.n, e.n from t, e";
    task.session.begin().unwrap();
    for step in ["drop table t", "create table t as select 2 n", "insert overwrite table e select n + 1 from t"] {
        task.run(step).unwrap();
        assert_eq!(reader.run(both).unwrap(), "1 1");
    }
    assert_eq!(task.run(both).unwrap(), "2 3");
    task.commit().unwrap();
    assert_eq!(reader.run(both).unwrap(), "2 3");
}

#[test]
fn work_that_is_not_committed_leaves_no_files() {
    let home = Home::new().unwrap();
    let mut task = home.client().unwrap();
    task.session.begin().unwrap();
    task.run("create table t as select * from range(100); create temporary table u as select 1").unwrap();
    let tables = || std::fs::read_dir(home.outside().join("home/data")).unwrap().count();
    assert_eq!(tables(), 2);
    task.close();
    assert_eq!(tables(), 0);
    assert_eq!(home.client().unwrap().run("show tables").unwrap(), "");
}

#[test]
fn of_two_overwrites_the_later_commit_fails_and_appends_both_count() {
    let home = Home::new().unwrap();
    let (mut slow, mut quick) = (home.client().unwrap(), home.client().unwrap());
    quick.run("create table t as select 1 n").unwrap();
    for (statement, conflicts, rows) in
        [("insert overwrite table t select n + 1 from t", true, "2"), ("insert into t values (7)", false, "2; 7; 7")]
    {
        slow.session.begin().unwrap();
        slow.run(statement).unwrap();
        quick.run(statement).unwrap();
        assert_eq!(slow.commit().is_err_and(|error| error.kind() == lakemill_engine::ErrorKind::Conflict), conflicts);
        assert_eq!(quick.run("select * from t").unwrap(), rows);
    }
}

#[test]
fn temporary_tables_belong_to_their_session() {
    let home = Home::new().unwrap();
    let (mut owner, mut other) = (home.client().unwrap(), home.client().unwrap());
    owner.run("create table t as select 'lasting'; create temporary table t as select 'mine'").unwrap();
    other.run("create table u (n int)").unwrap();
    assert_eq!([owner.run("select * from t").unwrap(), other.run("select * from t").unwrap()], ["mine", "lasting"]);
}

#[test]
fn a_cancelled_statement_changes_nothing() {
    let home = Home::new().unwrap();
    let (mut client, cancel) = (home.client().unwrap(), CancellationToken::new());
    client.run("create table t as select 1L n").unwrap();
    client.session.cancel_with(cancel.clone());
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        cancel.cancel();
    });
    let error = client.run("insert overwrite table t select sum(id % 7) from range(100000000000000)").unwrap_err();
    assert!(error.to_string().starts_with("cancelled"), "{error}");
    assert_eq!(home.client().unwrap().run("select * from t").unwrap(), "1");
}

#[test]
fn small_files_merge_by_themselves_and_keep_their_order() {
    let home = Home::new().unwrap();
    let mut client = home.client().unwrap();
    client.run("create table t (n int)").unwrap();
    let numbers: Vec<_> = (0..40).map(|n| (n * 17 % 40).to_string()).collect();
    numbers.iter().for_each(|n| drop(client.run(&format!("insert into t values ({n})")).unwrap()));
    assert_eq!(client.run("select * from t").unwrap(), numbers.join("; "));
    assert!(client.run("describe formatted t").unwrap().contains("numFiles 9 "));
}

#[test]
fn online_and_offline_rows_commit_together() {
    let home = Home::new().unwrap();
    let (mut task, mut reader) = (home.client().unwrap(), home.client().unwrap());
    reader.run("create table t (n int)").unwrap();
    let mut counts = || {
        ["offline", "online"]
            .map(|mode| reader.run(&format!("select count(*) from t config (execute_mode={mode})")).unwrap())
    };
    let both = "insert into t values (1), (2); insert overwrite online table t select * from t";
    task.session.begin().unwrap();
    task.run(both).unwrap();
    assert!(
        task.run("select * from t config (execute_mode='online')").unwrap_err().to_string().contains("has committed")
    );
    task.close();
    assert_eq!(counts(), ["0", "0"]);
    let mut task = home.client().unwrap();
    task.session.begin().unwrap();
    task.run(both).unwrap();
    assert_eq!(counts(), ["0", "0"]);
    task.commit().unwrap();
    assert_eq!(counts(), ["2", "2"]);
}
