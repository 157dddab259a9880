use itertools::Itertools;
use rand::prelude::*;

use super::*;

const NOW: &str = "2025-03-01 00:00:30 +00";

#[test]
fn a_task_that_committed_just_before_the_kill_does_not_run_again() {
    let mut bench = Bench::new(NOW, "tasks: {a: {worksheet: late}, b: {worksheet: ok, needs: [a]}}");
    let id = bench.start();
    bench.settle();
    assert_eq!(bench.states(id), "running: succeeded waiting");
    bench.kill();
    bench.settle();
    assert_eq!(
        (bench.states(id).as_str(), bench.done()),
        ("succeeded: succeeded succeeded", vec!["commit, hang".into(), "ok".into()])
    );
}

/// Kills after each number of steps, and so in each pairing of the run's state with its tasks'.
#[test]
fn a_run_goes_on_and_a_cancel_completes_wherever_the_server_dies() {
    let workflow =
        "tasks: {a: {worksheet: ok}, b: {worksheet: flaky, retries: 2, needs: [a]}, c: {worksheet: dt, needs: [b]}}";
    let mut pairings = Vec::new();
    for (steps, cancels) in (0..24).cartesian_product([false, true]) {
        let mut bench = Bench::new(NOW, workflow);
        let id = bench.start();
        (0..steps).for_each(|_| bench.step());
        let (is_cancelled, done_before) = (cancels && bench.workspace.cancel(id).is_ok(), bench.done());
        pairings.push(bench.states(id));
        bench.kill();
        bench.settle();
        let states = bench.states(id);
        if is_cancelled && done_before.len() < 3 {
            assert!(states.starts_with("cancelled:") && !states.contains("ing"), "{states}");
            assert_eq!(bench.done(), done_before);
        } else {
            assert_eq!(states, "succeeded: succeeded succeeded succeeded");
            assert_eq!(bench.done(), ["ok", "flaky", "20250301"]);
        }
    }
    for reached in [
        "waiting: waiting",
        "running: waiting",
        "running: running",
        "running: succeeded waiting",
        "running: succeeded succeeded succeeded",
        "succeeded",
    ] {
        assert!(pairings.iter().any(|pairing| pairing.starts_with(reached)), "{reached} is not among {pairings:?}");
    }
}

#[test]
fn what_acts_outside_and_was_cut_off_fails_unless_it_has_retries() {
    for (retries, states, starts) in [(0, "failed: failed", 1), (1, "succeeded: succeeded", 2)] {
        let mut bench = Bench::new(NOW, &format!("tasks: {{a: {{shell: send, retries: {retries}}}}}"));
        let id = bench.start();
        bench.settle();
        bench.kill();
        bench.let_go();
        assert_eq!((bench.states(id).as_str(), bench.done().len()), (states, starts));
    }
}

#[test]
fn the_runs_of_a_command_line_end_with_it() {
    let mut bench = Bench::new(NOW, "tasks: {a: {worksheet: ok}}");
    let process = bench.workspace.this_process().unwrap();
    let id = bench.workspace.start("flow", &RunRequest::default(), "owner", &process).unwrap();
    bench.settle();
    assert_eq!(bench.states(id), "waiting: waiting");
    drop(process);
    bench.kill();
    bench.settle();
    assert_eq!(bench.states(id), "interrupted: interrupted");
}

#[test]
fn random_kills_lose_and_double_no_due_time() {
    let workflow = "dates: {dt: {format: HHmm}}\ntasks: {a: {worksheet: dt}, b: {worksheet: dt, needs: [a]}}
triggers: [{every: 1m, timezone: UTC, missed: all, enabled: true}]";
    for seed in 0..5 {
        let (mut bench, mut random, mut minutes) = (Bench::new(NOW, workflow), StdRng::seed_from_u64(seed), 0);
        while minutes < 30 {
            match random.random_range(0..10) {
                0 => bench.kill(),
                1 => {
                    bench.clock.0.send_modify(|now| *now += 60_000);
                    minutes += 1;
                }
                _ => bench.step(),
            }
        }
        bench.settle();
        assert_eq!(
            bench.done(),
            (1..=30).flat_map(|minute| vec![format!("00{minute:02}"); 2]).collect_vec(),
            "seed {seed}"
        );
    }
}
