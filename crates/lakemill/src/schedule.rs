//! `lakemill trigger` and `lakemill cluster`.

use anyhow::{Context, Result};
use clap::Subcommand;
use itertools::Itertools;
use lakemill_engine::ClusterState;
use lakemill_metastore::objects::ObjectKind;
use lakemill_workflows::TriggerView;

use crate::home::Home;
use crate::print::{local_time, show_table, zoned_time};

#[derive(Subcommand)]
pub enum TriggerCommand {
    /// List triggers and their next times
    List { workflow: Option<String> },
    /// Start a workflow's triggers, or one of them
    Start { workflow: String, trigger: Option<String> },
    /// Pause a workflow's triggers, or one of them
    Pause { workflow: String, trigger: Option<String> },
}

pub async fn trigger(home: &Home, command: TriggerCommand) -> Result<()> {
    let workspace = home.services().await?.workspace;
    let workflow = match command {
        TriggerCommand::List { workflow } => workflow,
        TriggerCommand::Start { workflow, trigger } => {
            workspace.set_started(&workflow, trigger.as_deref(), true).map(|()| Some(workflow))?
        }
        TriggerCommand::Pause { workflow, trigger } => {
            workspace.set_started(&workflow, trigger.as_deref(), false).map(|()| Some(workflow))?
        }
    };
    let workflows = match workflow {
        Some(name) => vec![name],
        None => workspace.metastore.read()?.object_names(ObjectKind::Workflow)?,
    };
    let triggers: Vec<_> = workflows.iter().map(|name| workspace.triggers(name)).flatten_ok().try_collect()?;
    if triggers.iter().any(|trigger| trigger.is_started) && home.server().await?.is_none() {
        eprintln!("note: triggers fire only while `lakemill serve` runs");
    }
    let row = |TriggerView { workflow, name, event, is_started, next_times }| {
        let times =
            next_times.iter().take(2).map(|time: &chrono::DateTime<_>| zoned_time(time.timestamp_millis())).join(", ");
        vec![workflow, name, event, if is_started { "started" } else { "paused" }.to_owned(), times]
    };
    Ok(show_table(["workflow", "trigger", "fires", "state", "next"], triggers.into_iter().map(row), &[])?)
}

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Show the server's clusters and their queues
    List,
    /// Let a stopped cluster's jobs start
    Start { name: String },
    /// Let running jobs finish, and make new ones wait
    Stop { name: String },
}

pub async fn cluster(home: &Home, command: ClusterCommand) -> Result<()> {
    match command {
        ClusterCommand::List => {
            show_clusters(&home.server().await?.context("no server is running on this home")?.clusters().await?)
        }
        ClusterCommand::Start { name } => Ok(home.services().await?.workspace.set_cluster_stopped(&name, false)?),
        ClusterCommand::Stop { name } => Ok(home.services().await?.workspace.set_cluster_stopped(&name, true)?),
    }
}

fn show_clusters(clusters: &[ClusterState]) -> Result<()> {
    let row = |ClusterState { name, size, is_stopped, memory_in_use, .. }: &ClusterState| {
        let (state, memory) = (
            if *is_stopped { "stopped" } else { "started" },
            format!("{} of {} MB", memory_in_use >> 20, size.memory_bytes >> 20),
        );
        vec![name.clone(), state.to_owned(), size.threads.to_string(), memory, size.queries.to_string()]
    };
    show_table(["cluster", "state", "threads", "memory", "jobs at once"], clusters.iter().map(row), &[2, 3, 4])?;
    let jobs =
        clusters.iter().flat_map(|cluster| cluster.jobs.iter().map(move |job| (cluster, job))).map(|(cluster, job)| {
            let (state, since) = job.started_at.map_or(("waiting", job.queued_at), |time| ("running", time));
            let label = job.label.split_whitespace().join(" ").chars().take(60).collect();
            vec![
                job.id.to_string(),
                cluster.name.clone(),
                job.user.clone(),
                state.to_owned(),
                local_time(since.timestamp_millis()),
                label,
            ]
        });
    Ok(show_table(["job", "cluster", "user", "state", "since", "what"], jobs, &[0])?)
}
