use lakemill_metastore::users::Role;

use super::*;

const NOW: &str = "2025-03-01 00:00:30 +00";
const DIAMOND: &str = "tasks:
  left: {worksheet: ok}
  right: {worksheet: fail}
  joined: {worksheet: ok, needs: [left, right]}
  last: {worksheet: ok, needs: [joined]}
";

#[test]
fn a_failed_branch_fails_the_run_and_holds_up_no_later_one() {
    let mut bench = Bench::new(NOW, &format!("{DIAMOND}triggers: [{{every: 1m, enabled: true}}]"));
    bench.pass(2, 1);
    assert_eq!([bench.states(1), bench.states(2)], ["failed: succeeded failed blocked blocked"; 2]);
}

#[test]
fn a_repair_redoes_only_what_failed_or_was_blocked() {
    let mut bench = Bench::new(NOW, DIAMOND);
    let id = bench.start();
    bench.settle();
    bench.save(ObjectKind::Worksheet, "fail", "mended").unwrap();
    bench.workspace.repair(id, &Driver::Server).unwrap();
    bench.settle();
    assert_eq!(bench.states(id), "succeeded: succeeded succeeded succeeded succeeded");
    assert_eq!(bench.done(), ["ok", "mended", "ok", "ok"]);
    assert_eq!(
        bench.workspace.attempts(id, "right").unwrap().iter().map(|own| own.state.to_string()).collect::<Vec<_>>(),
        ["failed", "succeeded"]
    );
    assert!(bench.workspace.repair(id, &Driver::Server).is_err());
}

#[test]
fn a_run_that_waits_behind_another_is_cancelled_at_once() {
    let mut bench = Bench::new(
        NOW,
        "tasks: {a: {worksheet: hang}, b: {worksheet: ok, needs: [a], run_if: all_done}}\ntriggers: [{every: 1m, enabled: true}]",
    );
    bench.pass(2, 1);
    bench.workspace.cancel(2).unwrap();
    assert_eq!([bench.states(1), bench.states(2)], ["running: running waiting", "cancelled: cancelled cancelled"]);
    bench.workspace.cancel(1).unwrap();
    bench.settle();
    assert_eq!((bench.states(1).as_str(), bench.done().len()), ("cancelled: cancelled cancelled", 0));
}

#[test]
fn run_if_rules_decide_what_follows() {
    let followers = "
  cleanup: {worksheet: ok, needs: [second], run_if: all_done}
  alarm: {worksheet: ok, needs: [second], run_if: any_failed}
  after_alarm: {worksheet: ok, needs: [alarm]}";
    let cases = [
        ("ok", "succeeded: succeeded succeeded succeeded skipped skipped"),
        ("fail", "failed: failed blocked succeeded succeeded succeeded"),
    ];
    for (first, states) in cases {
        let mut bench = Bench::new(
            NOW,
            &format!("tasks:\n  first: {{worksheet: {first}}}\n  second: {{worksheet: ok, needs: [first]}}{followers}"),
        );
        let id = bench.start();
        bench.settle();
        assert_eq!(bench.states(id), states);
    }
}

#[test]
fn retries_wait_their_delay_across_a_restart_and_timeouts_end_an_attempt() {
    let mut bench = Bench::new(
        NOW,
        "tasks:
  a: {worksheet: flaky, retries: 2, retry_delay_seconds: 120}
  b: {worksheet: hang, retries: 1, timeout_seconds: 30}",
    );
    let (id, mut seen) = (bench.start(), Vec::new());
    bench.settle();
    for minute in 1..=4 {
        bench.pass(1, 1);
        let starts = bench.puppet.starts.lock().clone();
        seen.push((starts["flaky"], starts["hang"]));
        if minute == 3 {
            bench.kill();
        }
    }
    assert_eq!((seen, bench.states(id).as_str()), (vec![(1, 2), (2, 2), (2, 2), (3, 2)], "failed: succeeded failed"));
    assert!(bench.workspace.attempts(id, "b").unwrap()[1].error.as_ref().unwrap().contains("timeout of 30 seconds"));
}

#[test]
fn a_run_keeps_the_versions_that_it_began_with() {
    let mut bench = Bench::new(NOW, "tasks: {a: {worksheet: hang}, b: {worksheet: ok, needs: [a]}}");
    bench.start();
    bench.settle();
    bench.save(ObjectKind::Worksheet, "ok", "edited").unwrap();
    bench.save(ObjectKind::Workflow, "flow", "tasks: {c: {worksheet: fail}}").unwrap();
    bench.kill();
    bench.let_go();
    assert_eq!(bench.done(), ["hang", "ok"]);
}

#[test]
fn one_task_runs_alone_or_with_its_neighbours() {
    let mut bench = Bench::new(NOW, &DIAMOND.replace("fail", "ok"));
    for (upstream, downstream, states) in [
        (false, false, "excluded excluded succeeded excluded"),
        (true, false, "succeeded succeeded succeeded excluded"),
        (false, true, "excluded excluded succeeded succeeded"),
    ] {
        let request = RunRequest { tasks: vec!["joined".to_owned()], upstream, downstream, ..RunRequest::default() };
        let id = bench.workspace.start("flow", &request, "owner", &Driver::Server).unwrap();
        bench.settle();
        assert_eq!(bench.states(id), format!("succeeded: {states}"));
    }
}

#[test]
fn a_webhook_is_called_until_it_takes_the_call() {
    let mut bench = Bench::new(NOW, "tasks: {a: {worksheet: fail}}\non_failure: [oncall]");
    bench.start();
    bench.settle();
    bench.kill();
    bench.puppet.calls.lock().1 = true;
    bench.pass(10, 1);
    let calls = bench.puppet.calls.lock().0.clone();
    assert!(
        calls.len() == 2 && calls[1].contains("Run 1 of flow failed in a") && calls[1].contains("it failed"),
        "{calls:?}"
    );
}

#[test]
fn a_task_has_the_least_rights_of_those_who_had_a_hand_in_it() {
    let workflow = "parameters: {p: x}\ntasks: {a: {worksheet: user}, b: {shell: echo, needs: [a]}}";
    let (mut bench, mei) = (Bench::new(NOW, workflow), User::new("mei", Role::Editor));
    bench.workspace.metastore.write(|writer| writer.put_user(&mei)).unwrap();
    bench.let_go();
    let run_as_mei = |bench: &mut Bench, parameters: &[(&str, &str)]| {
        let parameters = parameters.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let id = bench
            .workspace
            .start("flow", &RunRequest { parameters, ..RunRequest::default() }, "mei", &Driver::Server)
            .unwrap();
        bench.settle();
        std::mem::take(&mut *bench.puppet.done.lock()).join(" ") + ", " + &bench.states(id)
    };
    assert_eq!(run_as_mei(&mut bench, &[]), "owner echo, succeeded: succeeded succeeded");
    assert_eq!(run_as_mei(&mut bench, &[("p", "y")]), "mei, failed: succeeded failed");

    let edit = |kind, name: &str, text: &str| {
        bench.workspace.apply(&[Object { kind, name: name.to_owned(), text: text.to_owned() }], &mei)
    };
    std::assert_matches!(
        edit(ObjectKind::Workflow, "flow", &workflow.replace("p: x", "p: y")),
        Err(crate::Error::Denied(_))
    );
    edit(ObjectKind::Worksheet, "user", "by ${user}").unwrap();
    assert_eq!(run_as_mei(&mut bench, &[]), "by mei echo, succeeded: succeeded succeeded");
    bench.workspace.metastore.write(|writer| writer.remove_user("mei")).unwrap();
    assert_eq!(run_as_mei(&mut bench, &[]), ", failed: failed blocked");
}
