//! What a task does, and with whose rights.

use itertools::Itertools;
use lakemill_metastore::cell_runs::Owner;
use lakemill_metastore::objects::ObjectKind;
use lakemill_metastore::runs::TaskRun;
use lakemill_metastore::users::{Role, User};
use lakemill_metastore::{Reader, Writer};
use tokio_util::sync::CancellationToken;

use crate::checks::{self, Count};
use crate::cluster::SCRIPTS_CLUSTER;
use crate::dashboard::PinnedDashboard;
use crate::drive::Context;
use crate::notebook::Notebook;
use crate::{CellRuns, Failure, Job, Log, Place, Result, Success, Workspace, fail};

pub(crate) struct Work {
    pub job: Job,
    kind: Kind,
    cluster: String,
}

enum Kind {
    Worksheet,
    /// With its run's id and its task's position.
    Notebook(Notebook, i64, usize),
    Flow(crate::FlowRun),
    Dashboard(PinnedDashboard),
    Checks(Vec<Count>),
    Shell,
}

/// Anyone who had a hand in a script, or in the variables spliced into it, could make it do anything. So it gets
/// the rights of the least of them, as those are now.
pub(crate) fn least_rights(reader: &Reader, authors: &[String]) -> Result<User> {
    let mut users = Vec::new();
    for name in authors.iter().unique() {
        match reader.user(name)? {
            Some(user) => users.push(user),
            None => fail!(Denied: "this was last changed by {name}, who is no longer a user; save it again"),
        }
    }
    users
        .into_iter()
        .min_by_key(|user| (user.role, user.may_run_python()))
        .map_or_else(|| fail!("this has no author"), Ok)
}

impl Work {
    pub fn new(
        Context { workspace, run, workflow, .. }: &Context,
        task: &TaskRun,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let (reader, definition) = (workspace.metastore.read()?, &workflow.tasks[task.position]);
        let own = format!("task {} of {}", task.name, run.workflow);
        let (kind, source, text, mut authors) = match (definition.object(&reader, task.revision)?, &definition.shell) {
            _ if let Some(job) = &run.job => (Kind::Worksheet, format!("job {}", run.id), job.sql.clone(), Vec::new()),
            (Some(saved), _) if saved.object.kind == ObjectKind::Worksheet => {
                (Kind::Worksheet, format!("worksheet {}", saved.object.name), saved.object.text, vec![saved.saved_by])
            }
            (Some(saved), _) if saved.object.kind == ObjectKind::Notebook => {
                let kind = Kind::Notebook(Notebook::parse(&saved.object)?, run.id, task.position);
                (kind, format!("notebook {}", saved.object.name), String::new(), vec![saved.saved_by])
            }
            (Some(saved), _) if saved.object.kind == ObjectKind::Flow => {
                let kind = Kind::Flow(crate::FlowRun::new(&reader, &saved.object.name, &saved.object.text)?);
                (kind, format!("flow {}", saved.object.name), String::new(), vec![saved.saved_by])
            }
            (Some(saved), _) => {
                let dashboard = PinnedDashboard::new(&reader, saved, task.revision)?;
                let authors = dashboard.authors.clone();
                (Kind::Dashboard(dashboard), own, String::new(), authors)
            }
            (None, Some(script)) => (Kind::Shell, own, script.clone(), Vec::new()),
            (None, None) => {
                let counts =
                    definition.checks.iter().flatten().map(|check| check.counts()).flatten_ok().try_collect()?;
                (Kind::Checks(counts), own, String::new(), Vec::new())
            }
        };
        authors.push(workflow.saved_by.clone());
        authors.extend(run.started_by.clone().filter(|_| run.has_given_parameters));
        let mut user = least_rights(&reader, &authors)?;
        match kind {
            Kind::Shell if user.role < Role::Administrator => {
                fail!(Denied: "only administrators may run shell scripts, and this has the rights of {} ({})", user.name, user.role)
            }
            Kind::Checks(_) => user.role = Role::Viewer,
            _ => {}
        }
        let job = Job {
            source,
            text,
            variables: run.parameters.clone(),
            statement: run.job.clone(),
            user,
            cancel,
            log: Log::default(),
            is_full: run.is_full,
            reuses: Default::default(),
        };
        Ok(Self { job, kind, cluster: task.cluster.clone() })
    }

    /// The cluster whose queue it joins.
    pub fn queue(&self) -> &str {
        if matches!(self.kind, Kind::Shell) { SCRIPTS_CLUSTER } else { &self.cluster }
    }

    /// Whether an attempt that did not finish may still have done something.
    pub fn acts_outside(&self) -> bool {
        let filled = |text: &str| {
            lakemill_syntax::substitute(text, &|name| {
                self.job.variables.get(name.trim_start_matches("hivevar:")).cloned()
            })
        };
        let is_outside = |text: &str| lakemill_syntax::parse(text).is_ok_and(|statement| statement.acts_outside());
        let has_outside = |text: &str| {
            filled(text).is_ok_and(|script| {
                lakemill_syntax::split(&script).statements.iter().any(|piece| is_outside(&piece.text))
            })
        };
        match &self.kind {
            Kind::Shell => true,
            Kind::Flow(run) => run.flow.writes_outside(),
            Kind::Worksheet => has_outside(&self.job.text),
            Kind::Notebook(notebook, ..) => {
                notebook.has_python() || notebook.cells.iter().filter_map(|cell| cell.sql.as_deref()).any(has_outside)
            }
            Kind::Dashboard(_) | Kind::Checks(_) => false,
        }
    }

    pub async fn perform(&self, workspace: &Workspace, place: &dyn Place, success: Success) -> Result<(), Failure> {
        let (mut charts, mut error) = (None, None);
        match &self.kind {
            Kind::Worksheet => return place.write(self.job.clone(), success).await,
            Kind::Notebook(notebook, run, position) => {
                let (ran, owner) = (CellRuns::default(), Owner::Task(*run, *position));
                let keep = move |writer: &Writer, ran: &CellRuns| {
                    writer.retain_cell_runs(owner, &[])?;
                    ran.lock().iter().try_for_each(|run| writer.save_cell_run(owner, &run.cell.id, run))
                };
                let own = CellRuns::clone(&ran);
                let success: Success = Box::new(move |rows| {
                    Box::new(move |writer| keep(writer, &own).and_then(|()| success(rows)(writer)))
                });
                let outcome = place.notebook(self.job.clone(), notebook.clone(), CellRuns::clone(&ran), success).await;
                if outcome.is_err() {
                    workspace.metastore.write(|writer| keep(writer, &ran)).map_err(Failure::new)?;
                }
                return outcome;
            }
            Kind::Flow(run) => {
                // An attempt that lost a race must start from where the winner left off.
                let watermarks =
                    workspace.metastore.read().and_then(|reader| reader.watermarks(&run.name)).map_err(Failure::new)?;
                let variables = run.variables(Default::default(), self.job.variables.clone());
                return place
                    .flow(Job { variables, ..self.job.clone() }, crate::FlowRun { watermarks, ..run.clone() }, success)
                    .await;
            }
            Kind::Shell => place.shell(self.job.clone(), &self.cluster).await?,
            Kind::Checks(counts) => checks::run(counts, place, &self.job).await?,
            Kind::Dashboard(dashboard) => {
                let computed = dashboard.compute(place, &self.job, workspace.clock.now()).await;
                (charts, error) = (Some(computed.0), computed.1);
            }
        }
        let mut records = charts.into_iter().chain(error.is_none().then(|| success(0)));
        workspace.metastore.write(|writer| records.try_for_each(|record| record(writer))).map_err(Failure::new)?;
        error.map_or(Ok(()), |message| Err(Failure::new(message)))
    }
}
