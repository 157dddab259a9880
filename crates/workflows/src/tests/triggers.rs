use itertools::Itertools;
use lakemill_metastore::runs::State;

use super::*;
use crate::Backfill;

fn triggered(now: &str, worksheet: &str, trigger: &str) -> Bench {
    Bench::new(now, &format!("tasks: {{a: {{worksheet: {worksheet}}}}}\ntriggers: [{{{trigger}}}]"))
}

fn daily_in_new_york(now: &str, cron: &str) -> Bench {
    triggered(now, "ok", &format!("cron: '{cron}', timezone: America/New_York, enabled: true"))
}

#[test]
fn a_saved_trigger_does_nothing_until_it_is_started() {
    let mut bench = triggered("2025-03-01 00:01:00 +00", "ok", "cron: '*/10 * * * *', timezone: Asia/Shanghai");
    bench.pass(6, 5);
    bench.workspace.set_started("flow", None, true).unwrap();
    bench.pass(25, 1);
    assert_eq!(bench.history("%R"), ["00:40 succeeded", "00:50 succeeded"]);
}

#[test]
fn hundreds_due_in_one_second_each_run_once() {
    let workflow = "tasks: {a: {worksheet: ok}}\ntriggers: [{cron: '0 2 * * *', timezone: UTC, enabled: true}]";
    let mut bench = Bench::new("2025-03-01 01:59:00 +00", workflow);
    let others = (1..500).map(|number| Object {
        kind: ObjectKind::Workflow,
        name: format!("w{number}"),
        text: workflow.to_owned(),
    });
    bench.workspace.apply(&others.collect_vec(), &User::owner()).unwrap();
    bench.clock.0.send_replace(at("2025-03-01 02:00:00 +00"));
    for _ in 0..4 {
        (0..3).for_each(|_| bench.step());
        bench.kill();
    }
    bench.pass(2, 1);
    assert_eq!(bench.history("%R"), vec!["02:00 succeeded"; 500]);
    assert_eq!((bench.runs().iter().unique_by(|run| &run.workflow).count(), bench.done().len()), (500, 500));
}

#[test]
fn a_daily_time_that_daylight_saving_skips_runs_at_the_first_valid_moment() {
    let mut bench = daily_in_new_york("2025-03-08 00:00:00 -05", "30 2 * * *");
    bench.pass(3 * 48, 30);
    assert_eq!(bench.history("%d %R"), ["08 07:30 succeeded", "09 07:00 succeeded", "10 06:30 succeeded"]);
}

#[test]
fn a_daily_time_that_daylight_saving_repeats_runs_at_its_first_occurrence() {
    let mut bench = daily_in_new_york("2025-11-02 00:00:00 -04", "30 1,13 * * *");
    bench.pass(48, 30);
    assert_eq!(bench.history("%R"), ["05:30 succeeded", "18:30 succeeded"]);
}

#[test]
fn intervals_keep_their_pace_through_the_repeated_hour() {
    for event in ["every: 30 minutes", "cron: '*/30 * * * *'"] {
        let mut bench =
            triggered("2025-11-02 00:40:00 -04", "ok", &format!("{event}, timezone: America/New_York, enabled: true"));
        bench.pass(14, 10);
        assert_eq!(
            bench.history("%R"),
            ["05:00", "05:30", "06:00", "06:30", "07:00"].map(|time| format!("{time} succeeded"))
        );
    }
}

#[test]
fn a_trigger_that_was_paused_for_days_waits_for_its_next_time() {
    let mut bench = triggered("2025-03-01 00:30:00 +00", "ok", "every: 1h, missed: all, enabled: true");
    bench.workspace.set_started("flow", Some("1"), false).unwrap();
    bench.pass(3, 24 * 60);
    bench.workspace.set_started("flow", Some("1"), true).unwrap();
    bench.pass(4, 15);
    assert_eq!(bench.history("%d %R"), ["04 01:00 succeeded"]);
}

#[test]
fn february_30_is_refused_and_february_29_fires_in_leap_years() {
    let bench = triggered("2025-03-01 00:00:00 +00", "ok", "cron: '0 0 29 2 *', timezone: UTC");
    let next = bench.workspace.triggers("flow").unwrap().remove(0).next_times;
    assert_eq!(next[..2].iter().map(|time| time.format("%F")).join(" "), "2028-02-29 2032-02-29");
    let never = "tasks: {a: {worksheet: ok}}\ntriggers: [{cron: '0 0 30 2 *', timezone: UTC}]";
    assert!(bench.save(ObjectKind::Workflow, "flow", never).unwrap_err().to_string().contains("never comes"));
}

#[test]
fn sunday_is_0_or_7() {
    for day in [0, 7] {
        let bench =
            triggered("2025-03-01 00:00:00 +00", "ok", &format!("cron: '0 9 * * {day}', timezone: Asia/Shanghai"));
        assert_eq!(
            bench.workspace.triggers("flow").unwrap()[0].next_times[0].format("%a %d %R").to_string(),
            "Sun 02 01:00"
        );
    }
}

#[test]
fn a_run_that_hangs_overnight_brings_no_flood() {
    for (overlap, ran) in [("queue", 2), ("skip", 1), ("parallel", 17)] {
        let mut bench =
            triggered("2025-03-01 20:05:00 +00", "hang", &format!("every: 10m, overlap: {overlap}, enabled: true"));
        bench.pass(60, 10);
        bench.let_go();
        let runs = bench.runs();
        let skipped = runs.iter().filter(|run| run.state == State::Skipped && run.reason.is_some()).count();
        assert_eq!((bench.done().len(), skipped, runs.len()), (ran, 60 - ran, 60), "{overlap}");
    }
}

#[test]
fn times_that_were_missed_follow_the_policy_and_are_all_recorded() {
    let cases = [
        ("all", "succeeded succeeded succeeded"),
        ("last", "skipped skipped succeeded"),
        ("none", "skipped skipped skipped"),
    ];
    for (missed, states) in cases {
        let mut bench =
            triggered("2025-03-01 00:30:00 +00", "ok", &format!("every: 1 hour, missed: {missed}, enabled: true"));
        bench.kill();
        bench.pass(1, 180);
        assert_eq!(
            bench.history("%H"),
            (1..).zip(states.split(' ')).map(|(hour, state)| format!("0{hour} {state}")).collect_vec()
        );
    }
}

#[test]
fn a_clock_that_jumps_repeats_no_time_and_floods_nothing() {
    let mut bench = triggered("2025-03-01 00:00:30 +00", "ok", "every: 1 minute, enabled: true");
    [1, 1, -2, 1, 1, 1].into_iter().for_each(|minutes| bench.pass(1, minutes));
    assert_eq!(bench.history("%M"), ["01 succeeded", "02 succeeded", "03 succeeded"]);
    bench.pass(1, 50 * 365 * 24 * 60);
    assert_eq!((bench.done().len(), bench.runs().len()), (4, 3 + 1 + 1000));
}

#[test]
fn an_edit_keeps_each_trigger_started_or_paused() {
    let workflow = |triggers: &str| format!("tasks: {{a: {{worksheet: ok}}}}\ntriggers: [{triggers}]");
    let bench = Bench::new("2025-03-01 00:00:00 +00", &workflow("{every: 1h}, {every: 2h}"));
    bench.workspace.set_started("flow", Some("2"), true).unwrap();
    for (edited, started) in [
        ("{every: 2h}, {every: 1h}", [true, false]),
        ("{every: 3h}, {every: 1h}", [true, false]),
        ("{every: 1h, enabled: true}, {every: 5h}", [true, false]),
    ] {
        bench.save(ObjectKind::Workflow, "flow", &workflow(edited)).unwrap();
        assert_eq!(
            bench.workspace.triggers("flow").unwrap().iter().map(|trigger| trigger.is_started).collect_vec(),
            started
        );
    }
}

fn backfill(from: &str, to: &str, more: &str) -> Backfill {
    serde_saphyr::from_str(&format!("{{from: {from}, to: {to}, {more}}}")).unwrap()
}

#[test]
fn a_backfill_gives_the_dates_that_the_scheduled_runs_had() {
    let workflow = "dates: {dt: {shift: -1 day, format: yyyyMMdd}}\ntasks: {a: {worksheet: dt}}
triggers: [{cron: '1 0 * * *', timezone: Asia/Shanghai, enabled: true}]";
    let mut bench = Bench::new("2024-02-28 12:00:00 +08", workflow);
    bench.pass(3, 24 * 60);
    assert_eq!(bench.done(), ["20240228", "20240229", "20240301"]);
    bench.workspace.backfill("flow", &backfill("2024-02-29", "2024-03-02", ""), "owner", &Driver::Server).unwrap();
    bench.settle();
    bench
        .workspace
        .backfill("flow", &backfill("2024-02-28", "2024-03-02", "only_missing: true"), "owner", &Driver::Server)
        .unwrap();
    bench.settle();
    let request = RunRequest { date: "2024-03-01".parse().ok(), ..RunRequest::default() };
    bench.workspace.start("flow", &request, "owner", &Driver::Server).unwrap();
    bench.settle();
    assert_eq!(bench.done()[3..], ["20240228", "20240229", "20240301", "20240227", "20240229"]);
}

#[test]
fn a_backfill_is_serial_or_as_parallel_as_asked() {
    for (more, running) in [("", 1), ("parallel: 3", 3)] {
        let mut bench = Bench::new("2025-03-01 00:00:00 +00", "tasks: {a: {worksheet: hang}}");
        bench
            .workspace
            .backfill("flow", &backfill("2025-01-01", "2025-01-05", more), "owner", &Driver::Server)
            .unwrap();
        bench.settle();
        assert_eq!(
            bench.runs().iter().positions(|run| run.state == State::Running).collect_vec(),
            (0..running).collect_vec()
        );
        bench.let_go();
        assert_eq!(bench.done().len(), 5);
    }
}

#[test]
fn dates_follow_the_calendar() {
    let workflow = "dates:
  yesterday: {shift: -1 day, format: yyyy-MM-dd HH:mm}
  day_before: {shift: -24 hours, format: yyyy-MM-dd HH:mm}
  month_end: {start_of: month, shift: -1 day, format: yyyyMMdd}
  last_month: {shift: -1 month +19 days, format: yyyy年M月d日}
  monday: {start_of: week, shift: -1 week, format: E dd}
tasks: {a: {worksheet: ok}}\ntriggers: [{cron: '30 0 * * *', timezone: America/New_York}]";
    let bench = Bench::new("2025-03-10 00:30:00 -04", workflow);
    let parameters = bench.workspace.run(bench.start()).unwrap().0.parameters;
    let values =
        ["dt", "yesterday", "day_before", "month_end", "last_month", "monday"].map(|name| parameters[name].as_str());
    assert_eq!(values, ["20250310", "2025-03-09 00:30", "2025-03-08 23:30", "20250228", "2025年3月1日", "Mon 03"]);
}

#[test]
fn a_workflow_follows_another_with_its_dates() {
    let mut bench = Bench::new("2025-03-01 23:58:00 +00", "tasks: {a: {worksheet: hang}}");
    let follower = |when: &str| {
        format!(
            "tasks: {{a: {{worksheet: dt}}}}\ntriggers: [{{after: FLOW, when: {when}, timezone: UTC, enabled: true}}]"
        )
    };
    ["succeeded", "failed"].iter().for_each(|when| bench.save(ObjectKind::Workflow, when, &follower(when)).unwrap());
    bench.start();
    bench.pass(1, 10);
    bench.let_go();
    assert_eq!(bench.done(), ["hang", "20250301"]);
    let circle = "tasks: {a: {worksheet: ok}}\ntriggers: [{after: failed}]";
    assert!(bench.save(ObjectKind::Workflow, "flow", circle).unwrap_err().to_string().contains("its own end"));
}
