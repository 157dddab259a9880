//! `lakemill flow`, and the passwords that `apply` takes from the environment.

use anyhow::{Context, Result};
use lakemill_connections::Definition;
use lakemill_metastore::objects::{Object, ObjectKind};
use lakemill_metastore::users::OWNER;
use lakemill_workflows::FlowRequest;

use crate::cli::key_and_value;
use crate::home::Home;

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// A value for `${KEY}`
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = key_and_value)]
    parameters: Vec<(String, String)>,
    /// Incremental nodes read from the start
    #[arg(long)]
    full: bool,
}

pub async fn run(home: &Home, Args { name, parameters, full }: Args) -> Result<()> {
    let request = FlowRequest { parameters: parameters.into_iter().collect(), full };
    print!("{}", home.services().await?.workspace.run_flow(&name, request, OWNER, Default::default()).await?);
    Ok(())
}

/// Each with its connection's name.
pub fn passwords(objects: &[Object]) -> Result<Vec<(&str, String)>> {
    let mut all = Vec::new();
    for Object { name, text, .. } in objects.iter().filter(|object| object.kind == ObjectKind::Connection) {
        // One that does not parse is refused when it is saved.
        if let Ok(Definition { password_env: Some(variable), .. }) = Definition::parse(text) {
            let password = std::env::var(&variable)
                .ok()
                .with_context(|| format!("connection `{name}` needs its password in ${variable}"))?;
            all.push((name.as_str(), password));
        }
    }
    Ok(all)
}
