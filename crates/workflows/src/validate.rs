//! What makes an object valid, given the others.

use std::collections::HashSet;

use itertools::Itertools;
use lakemill_metastore::Reader;
use lakemill_metastore::objects::{LATEST, Object, ObjectKind};
use lakemill_types::{Zone, did_you_mean, fold, same_name};

use crate::definitions::{Dashboard, Task, Workflow, parse};
use crate::trigger::Trigger;
use crate::{ClusterDefinition, Error, Result, Workspace, fail, find, graph};

const MAX_TRIGGERS: usize = 100;

pub(crate) trait Within {
    fn within(self, place: impl std::fmt::Display) -> Self;
}

impl<T> Within for Result<T> {
    fn within(self, place: impl std::fmt::Display) -> Self {
        self.map_err(|error| match error {
            Error::Invalid(fault) | Error::Unknown(fault) => Error::Invalid(format!("{place}: {fault}")),
            other => other,
        })
    }
}

impl Workspace {
    /// `object` is the current one of its name.
    pub(crate) fn validate(&self, reader: &Reader, object: &Object) -> Result<()> {
        match object.kind {
            ObjectKind::Worksheet => Ok(()),
            ObjectKind::Notebook => crate::notebook::Notebook::parse(object).map(drop),
            ObjectKind::Flow => Ok(lakemill_flows::Flow::parse(&object.text).map(drop)?),
            ObjectKind::Connection => {
                let address = lakemill_connections::Definition::parse(&object.text).and_then(|own| own.address());
                address.map(drop).map_err(|error| Error::Invalid(error.0))
            }
            ObjectKind::Cluster => ClusterDefinition::parse(object).map(drop),
            ObjectKind::Dashboard => (1..).zip(parse::<Dashboard>(object)?.charts).try_for_each(|(number, chart)| {
                let worksheet = find(reader, ObjectKind::Worksheet, &chart.worksheet, LATEST);
                worksheet
                    .and_then(|saved| chart.script(&saved.object.text, &[]))
                    .map(drop)
                    .within(format!("chart {number}"))
            }),
            ObjectKind::Workflow => self.validate_workflow(reader, &Workflow::find(reader, &object.name, LATEST)?),
        }
    }

    fn validate_workflow(&self, reader: &Reader, workflow: &Workflow) -> Result<()> {
        let (now, webhooks) = (self.clock.now(), self.runner.webhooks());
        workflow
            .tasks
            .iter()
            .try_for_each(|(name, task)| validate_task(reader, task).within(format!("task `{name}`")))?;
        graph::needs(&workflow.tasks)?;
        for (name, date) in &workflow.dates {
            date.value(now, Zone::UTC).within(format!("date `{name}`"))?;
            if workflow.parameters.contains_key(name) {
                fail!("`{name}` is among both the parameters and the dates");
            }
        }
        if let Some(name) = workflow.on_failure.iter().find(|name| !webhooks.contains(name)) {
            let hint = did_you_mean(name, &webhooks);
            fail!("the home's lakemill.toml has no webhook `{name}`{hint}\n\n[webhooks]\n{name} = \"https://…\"");
        }
        if workflow.triggers.len() > MAX_TRIGGERS {
            fail!("a workflow has at most {MAX_TRIGGERS} triggers");
        }
        if let Some(name) = workflow.triggers.iter().map(|trigger| fold(&trigger.name)).duplicates().next() {
            fail!("two triggers are called `{name}`");
        }
        workflow.triggers.iter().try_for_each(|trigger| {
            let place = format!("trigger {}", trigger.name);
            trigger.validate(now).and_then(|()| refuse_loop(reader, workflow, trigger)).within(place)
        })
    }
}

fn validate_task(reader: &Reader, task: &Task) -> Result<()> {
    task.kind()?;
    task.object(reader, LATEST)?;
    ClusterDefinition::find(reader, task.cluster())?;
    (1..)
        .zip(task.checks.iter().flatten())
        .try_for_each(|(number, check)| check.counts().map(drop).within(format!("check {number}")))
}

fn refuse_loop(reader: &Reader, workflow: &Workflow, trigger: &Trigger) -> Result<()> {
    let (mut earlier, mut seen) = (Vec::from_iter(trigger.after().map(str::to_owned)), HashSet::new());
    while let Some(name) = earlier.pop() {
        if same_name(&name, &workflow.name) {
            fail!("the workflow would follow its own end, for ever");
        }
        if seen.insert(fold(&name)) {
            earlier.extend(
                Workflow::find(reader, &name, LATEST)?.triggers.iter().filter_map(Trigger::after).map(str::to_owned),
            );
        }
    }
    Ok(())
}
