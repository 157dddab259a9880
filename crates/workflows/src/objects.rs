//! Saving and removing workspace objects.

use lakemill_metastore::Writer;
use lakemill_metastore::objects::{LATEST, Object, ObjectKind, Saved};
use lakemill_metastore::users::{Role, User};
use serde::Serialize;
use utoipa::ToSchema;

use crate::chart::Chart;
use crate::definitions::{Dashboard, Workflow, parse};
use crate::files::{MAX_FILE_BYTES, file_name};
use crate::firing::sync_triggers;
use crate::validate::Within;
use crate::{Result, Workspace, fail, find};

/// With its extension, a name must fit a file system's 255 bytes.
const MAX_NAME_BYTES: usize = 240;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Applied {
    pub saved: Vec<SavedVersion>,
    pub unchanged: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SavedVersion {
    pub kind: ObjectKind,
    pub name: String,
    pub version: i64,
}

impl Workspace {
    /// Saves all of the objects or, if that would leave any object of the home invalid, none.
    pub fn apply(&self, objects: &[Object], user: &User) -> Result<Applied> {
        self.change(|writer, now| self.save_all(writer, objects, user, now))
    }

    /// Saves over `base_version` only, which is 0 for a new object. Returns the version that is then current.
    pub fn save(&self, object: Object, base_version: i64, user: &User) -> Result<i64> {
        self.change(|writer, now| {
            let current = writer.object(object.kind, &object.name, LATEST)?.map_or(0, |saved| saved.version);
            if current != base_version {
                let Object { kind, name, .. } = object;
                fail!(Conflict: "{kind} `{name}` is at version {current}, and this edit began from {base_version}");
            }
            Ok(self.save_all(writer, &[object], user, now)?.saved.pop().map_or(current, |saved| saved.version))
        })
    }

    /// Refused while another object uses it. Its versions are kept.
    pub fn remove(&self, kind: ObjectKind, name: &str, user: &User) -> Result<()> {
        self.change(|writer, now| self.remove_now(writer, kind, name, user, now))
    }

    /// With its versions. Refused while another object uses it, and for kinds whose name others remember.
    pub fn rename(&self, kind: ObjectKind, name: &str, to: &str, user: &User) -> Result<()> {
        if matches!(kind, ObjectKind::Cluster | ObjectKind::Connection | ObjectKind::Flow | ObjectKind::Workflow) {
            fail!("a {kind} cannot be renamed, as runs, queries or watermarks go by its name");
        }
        self.change(|writer, now| {
            let renamed = Object { name: to.to_owned(), ..find(writer, kind, name, LATEST)?.object };
            require_fit(&renamed)?;
            if writer.object(kind, to, LATEST)?.is_some() {
                fail!(Conflict: "there is a {kind} `{to}` already");
            }
            writer.hand_over(kind, name, to)?;
            self.remove_now(writer, kind, name, user, now)
        })
    }

    fn remove_now(&self, writer: &Writer, kind: ObjectKind, name: &str, user: &User, now: i64) -> Result<()> {
        let object = find(writer, kind, name, LATEST)?.object;
        require_rights(&object, user)?;
        writer.remove_object(kind, &object.name, &user.name, now)?;
        match kind {
            ObjectKind::Workflow => sync_triggers(writer, name, &[], now)?,
            ObjectKind::Connection => writer.set_sealed_password(name, None)?,
            ObjectKind::Flow => writer.forget_watermarks(name)?,
            ObjectKind::Cluster => writer.set_cluster_stopped(name, false)?,
            ObjectKind::Worksheet | ObjectKind::Notebook | ObjectKind::Dashboard => {}
        }
        let users: Vec<_> = self.invalid_objects(writer, kind)?.iter().map(file_name).collect();
        if !users.is_empty() {
            fail!(Conflict: "{kind} `{name}` is used by {}", users.join(", "));
        }
        Ok(())
    }

    pub fn objects(&self) -> Result<Vec<Object>> {
        let reader = self.metastore.read()?;
        Ok(ObjectKind::ALL.iter().map(|kind| reader.objects(*kind)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn save_all(&self, writer: &Writer, objects: &[Object], user: &User, now: i64) -> Result<Applied> {
        let (mut applied, mut changed) = (Applied::default(), Vec::new());
        for object in objects {
            let current = writer.object(object.kind, &object.name, LATEST)?;
            if current.as_ref().is_some_and(|current| current.object == *object) && has_author(writer, current)? {
                applied.unchanged += 1;
                continue;
            }
            require_fit(object)?;
            require_rights(object, user)?;
            let version = writer.save_object(object, &user.name, now)?;
            applied.saved.push(SavedVersion { kind: object.kind, name: object.name.clone(), version });
            changed.push(object);
        }
        changed.iter().try_for_each(|object| self.validate(writer, object).within(file_name(object)))?;
        // Of all edits, only a worksheet's can break another object: the charts that are drawn from it.
        if changed.iter().any(|object| object.kind == ObjectKind::Worksheet) {
            let dashboards = writer.objects(ObjectKind::Dashboard)?;
            dashboards.iter().try_for_each(|object| self.validate(writer, object).within(file_name(object)))?;
        }
        for object in changed {
            match object.kind {
                ObjectKind::Dashboard => {
                    let charts: Vec<_> = parse::<Dashboard>(object)?.charts.iter().map(Chart::key).collect();
                    writer.retain_charts(&object.name, &charts)?;
                }
                ObjectKind::Workflow => {
                    sync_triggers(writer, &object.name, &Workflow::find(writer, &object.name, LATEST)?.triggers, now)?;
                }
                _ => {}
            }
        }
        Ok(applied)
    }

    /// Of those that can refer to an object of `kind`.
    fn invalid_objects(&self, writer: &Writer, kind: ObjectKind) -> Result<Vec<Object>> {
        let mut invalid = Vec::new();
        for later in ObjectKind::ALL.into_iter().filter(|later| *later >= kind) {
            let all = writer.objects(later)?.into_iter();
            invalid.extend(all.filter(|object| self.validate(writer, object).is_err()));
        }
        Ok(invalid)
    }
}

/// An object whose author has gone cannot run, so saving it again, unchanged, adopts it.
fn has_author(writer: &Writer, saved: Option<Saved>) -> Result<bool> {
    let author = saved.map(|saved| writer.user(&saved.saved_by)).transpose()?.flatten();
    Ok(author.is_some_and(|author| author.role > Role::Viewer))
}

/// Every object can be exported as a file.
fn require_fit(Object { kind, name, text }: &Object) -> Result<()> {
    let is_unfit = name.starts_with('.') || name.contains(|c: char| c == '/' || c == '\\' || c.is_control());
    if is_unfit || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        fail!("the name of a {kind} has 1 to {MAX_NAME_BYTES} bytes, no `/` or `\\`, and no `.` at its start");
    }
    if text.len() as u64 > MAX_FILE_BYTES {
        fail!("a {kind} may be at most {} MB long", MAX_FILE_BYTES >> 20);
    }
    Ok(())
}

fn require_rights(object: &Object, user: &User) -> Result<()> {
    let has_shell =
        || parse::<Workflow>(object).is_ok_and(|workflow| workflow.tasks.values().any(|task| task.shell.is_some()));
    let (needed, what) = match object.kind {
        ObjectKind::Cluster => (Role::Administrator, "a cluster"),
        ObjectKind::Connection => (Role::Administrator, "a connection"),
        ObjectKind::Workflow if has_shell() => (Role::Administrator, "a workflow that has a shell task"),
        _ => (Role::Editor, "the workspace"),
    };
    if user.role < needed {
        fail!(Denied: "{}: only {needed}s may change {what}", file_name(object));
    }
    Ok(())
}
