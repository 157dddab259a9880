//! `lakemill demo`: the workspace in `examples/demo`, run from end to end.

use std::process::ExitCode;

use anyhow::Result;
use lakemill_metastore::objects::{Object, ObjectKind};
use lakemill_metastore::users::User;

use crate::home::Home;
use crate::{dashboard, runs};

const NAME: &str = "teahouse";

macro_rules! objects {
    ($($kind:ident $folder:literal $name:literal $extension:literal,)*) => {
        [$(Object {
            kind: ObjectKind::$kind,
            name: $name.to_owned(),
            text: include_str!(concat!("../../../examples/demo/", $folder, "/", $name, ".", $extension)).to_owned(),
        }),*]
    };
}

pub async fn run(home: &Home) -> Result<ExitCode> {
    let objects = objects![
        Worksheet "worksheets" "teahouse_raw" "sql",
        Worksheet "worksheets" "teahouse_clean_orders" "sql",
        Worksheet "worksheets" "teahouse_clean_menu" "sql",
        Worksheet "worksheets" "teahouse_join" "sql",
        Worksheet "worksheets" "teahouse_sales" "sql",
        Dashboard "dashboards" "teahouse" "yaml",
        Workflow "workflows" "teahouse" "yaml",
    ];
    home.services().await?.workspace.apply(&objects, &User::owner())?;
    if runs::run(home, runs::RunArgs { workflow: NAME.to_owned(), ..Default::default() }).await? != ExitCode::SUCCESS {
        return Ok(ExitCode::FAILURE);
    }
    let status = dashboard::show(home, &dashboard::Args { name: NAME.to_owned(), ..Default::default() }).await?;
    let lakemill = format!("{} --home {:?}", std::env::args().next().unwrap_or_default(), home.0);
    eprintln!(
        "Query the tables:   {lakemill} sql --database {NAME}\nEdit the pipeline:  {lakemill} export my-workspace"
    );
    Ok(status)
}
