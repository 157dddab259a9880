//! `lakemill demo`: the workspace in `examples/demo`, served, and run once.

use anyhow::Result;
use lakemill_metastore::objects::{LATEST, Object, ObjectKind};
use lakemill_metastore::users::{OWNER, User};
use lakemill_workflows::{Driver, RunRequest};

use crate::home::Home;
use crate::serve;

const NAME: &str = "teahouse";

static FILES: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/../../examples/demo");

fn objects() -> Vec<Object> {
    let object = |kind, file: &include_dir::File| {
        Some(Object {
            kind,
            name: file.path().file_stem()?.to_str()?.to_owned(),
            text: file.contents_utf8()?.to_owned(),
        })
    };
    let of_kind = |kind| {
        FILES
            .get_dir(format!("{kind}s"))
            .into_iter()
            .flat_map(include_dir::Dir::files)
            .filter_map(move |file| object(kind, file))
    };
    ObjectKind::ALL.into_iter().flat_map(of_kind).collect()
}

pub async fn run(home: &Home, args: serve::Args) -> Result<()> {
    let workspace = home.services().await?.workspace;
    // A second start keeps what has been changed since the first.
    if workspace.metastore.read()?.object(ObjectKind::Workflow, NAME, LATEST)?.is_none() {
        workspace.apply(&objects(), &User::owner())?;
        workspace.start(NAME, &RunRequest::default(), OWNER, &Driver::Server)?;
    }
    serve::run(home, args).await
}
