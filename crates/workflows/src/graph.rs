//! The tasks of a workflow as a graph.

use indexmap::IndexMap;
use itertools::Itertools;
use lakemill_types::{did_you_mean, same_name};

use crate::definitions::Task;
use crate::{Result, fail};

const MAX_TASKS: usize = 10_000;

pub(crate) fn position(tasks: &IndexMap<String, Task>, name: &str) -> Option<usize> {
    tasks.get_index_of(name).or_else(|| tasks.keys().position(|known| same_name(known, name)))
}

/// For each task, the positions of those it needs. A cycle is refused.
pub(crate) fn needs(tasks: &IndexMap<String, Task>) -> Result<Vec<Vec<usize>>> {
    if tasks.len() > MAX_TASKS {
        fail!("a workflow has at most {MAX_TASKS} tasks");
    }
    let known = |own: &str, needed: &String| match position(tasks, needed) {
        Some(position) => Ok(position),
        None => fail!("task `{own}` needs the unknown task `{needed}`{}", did_you_mean(needed, tasks.keys())),
    };
    let needs: Vec<Vec<_>> =
        tasks.iter().map(|(name, task)| task.needs.iter().map(|needed| known(name, needed)).collect()).try_collect()?;

    // Tasks that can run are struck off; from any that is left, following its needs leads into a cycle.
    let (mut unmet, followers) = (needs.iter().map(Vec::len).collect_vec(), followers(&needs));
    let mut ready = unmet.iter().positions(|count| *count == 0).collect_vec();
    while let Some(task) = ready.pop() {
        for follower in &followers[task] {
            unmet[*follower] -= 1;
            ready.extend((unmet[*follower] == 0).then_some(*follower));
        }
    }
    let walk = std::iter::successors(unmet.iter().position(|count| *count > 0), |task| {
        needs[*task].iter().copied().find(|needed| unmet[*needed] > 0)
    });
    let Some(start) = walk.clone().duplicates().next() else { return Ok(needs) };
    let cycle = walk.skip_while(|task| *task != start).skip(1).take_while_inclusive(|task| *task != start);
    fail!(
        "the tasks form a cycle: {}",
        [start].into_iter().chain(cycle).filter_map(|task| tasks.get_index(task)).map(|(name, _)| name).join(" needs ")
    )
}

pub(crate) fn followers(needs: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut followers = vec![Vec::new(); needs.len()];
    needs.iter().enumerate().for_each(|(task, needed)| needed.iter().for_each(|needed| followers[*needed].push(task)));
    followers
}

/// For each task, whether the edges lead to it from one of `starts`, or it is one of them.
pub(crate) fn reached(edges: &[Vec<usize>], starts: &[usize]) -> Vec<bool> {
    let (mut is_reached, mut next) = (vec![false; edges.len()], starts.to_vec());
    while let Some(task) = next.pop() {
        if !std::mem::replace(&mut is_reached[task], true) {
            next.extend(&edges[task]);
        }
    }
    is_reached
}
