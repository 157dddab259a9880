//! Hive's JSON paths, followed through the text of a document.

use super::scanner::Scanner;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Key(String),
    Index(usize),
    Every,
}

/// `None` for a path that matches nothing because it is malformed.
pub(super) fn steps(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(quoted) = rest.strip_prefix("['") {
            quoted.split_once("']").map(|(key, rest)| (Step::Key(key.to_owned()), rest))?
        } else if let Some(index) = rest.strip_prefix('[').or(rest.strip_prefix(".[")) {
            let (index, rest) = index.split_once(']')?;
            (if index == "*" { Step::Every } else { Step::Index(index.parse().ok()?) }, rest)
        } else {
            let named = rest.strip_prefix('.')?;
            let (key, rest) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            (Step::Key(key.to_owned()), (!key.is_empty()).then_some(rest)?)
        };
        steps.push(step);
    }
    Some(steps)
}

/// The text of each item, if `json` is an array.
pub(super) fn items(json: &str) -> Option<Vec<&str>> {
    let mut items = Vec::new();
    Scanner::new(json).items(|scanner| scanner.value().map(|item| items.push(item)))?;
    Some(items)
}

fn member<'j>(json: &'j str, wanted: &str) -> Option<&'j str> {
    let mut found = None;
    Scanner::new(json)
        .members(|scanner, key| scanner.value().map(|value| found = key.is(wanted).then_some(value).or(found)))?;
    found.filter(|found| *found != "null")
}

pub(super) enum Found<'j> {
    One(&'j str),
    /// Gathered from several places; it prints as an array.
    Many(Vec<&'j str>),
}

pub(super) fn follow<'j>(json: &'j str, steps: &[Step]) -> Option<Found<'j>> {
    steps.iter().try_fold(Found::One(json), |found, step| {
        let mut all = match (found, step) {
            (Found::One(object), Step::Key(key)) if object.starts_with('{') => {
                return member(object, key).map(Found::One);
            }
            (Found::One(array), _) => items(array)?,
            (Found::Many(all), _) => all,
        };
        match step {
            Step::Index(index) => return all.get(*index).copied().map(Found::One),
            Step::Every if all.len() == 1 => return all.pop().map(Found::One),
            Step::Every => {}
            Step::Key(key) => {
                let members = all.into_iter().filter_map(|item| member(item, key));
                all = members.flat_map(|member| items(member).unwrap_or_else(|| vec![member])).collect();
            }
        }
        (!all.is_empty()).then_some(Found::Many(all))
    })
}
