//! `lakemill user` and `lakemill token`. Whoever can write to the home may manage its users.

use std::io::IsTerminal;

use anyhow::Result;
use clap::Subcommand;
use lakemill_metastore::users::{OWNER, Role};
use lakemill_server::{Accounts, Services, UserChange};

use crate::print::{local_time, show_table};

#[derive(Subcommand)]
pub enum Command {
    /// List the users
    List,
    /// Make a user, or change one
    Set {
        name: String,
        /// viewer, editor or administrator [default: viewer, for a new user]
        #[arg(long, value_parser = |text: &str| serde_json::from_value::<Role>(text.into()))]
        role: Option<Role>,
        /// Whether, as an editor, they may run Python cells, with the rights of the server's account
        #[arg(long, value_name = "true|false")]
        python: Option<bool>,
        /// Ask for a password, or read it from standard input
        #[arg(long)]
        password: bool,
    },
    /// Remove a user and their tokens
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct TokenArgs {
    #[arg(long, default_value = OWNER)]
    user: String,
    /// What the token is for
    #[arg(long, default_value = "command line")]
    name: String,
    /// How long it lasts [default: until it is revoked]
    #[arg(long)]
    days: Option<u16>,
    /// List the user's tokens instead
    #[arg(long, conflicts_with_all = ["name", "days", "revoke"])]
    list: bool,
    /// Revoke one instead
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "days"])]
    revoke: Option<i64>,
    /// Print the URL by which workers join, with its secret, instead
    #[arg(long, conflicts_with_all = ["user", "name", "days", "list", "revoke"])]
    worker: bool,
}

pub async fn run(services: &Services, command: Command) -> Result<()> {
    let accounts = Accounts::new(services.metastore().clone());
    match command {
        Command::List => {
            let users = services.metastore().read()?.users()?.into_iter();
            let has_password = |hash: Option<String>| if hash.is_some() { "yes" } else { "no" }.to_owned();
            show_table(
                ["user", "role", "password"],
                users.map(|user| vec![user.name, user.role.to_string(), has_password(user.password_hash)]),
                &[],
            )?;
        }
        Command::Set { name, role, python, password } => {
            let user = accounts
                .put_user(&name, UserChange { role, python, password: password.then(read_password).transpose()? })
                .await?;
            eprintln!("{}: {}", user.name, user.role);
        }
        Command::Remove { name } => accounts.remove_user(&name)?,
    }
    Ok(())
}

fn read_password() -> Result<String> {
    if std::io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password("password: ")?);
    }
    Ok(std::io::stdin().lines().next().transpose()?.unwrap_or_default())
}

pub fn token(services: &Services, args: &TokenArgs) -> Result<()> {
    let accounts = Accounts::new(services.metastore().clone());
    if args.worker {
        println!("{}", lakemill_server::join_url(&services.engine)?);
    } else if args.list {
        let tokens = services.metastore().read()?.api_tokens(&args.user)?.into_iter();
        let rows = tokens.map(|token| {
            vec![
                token.id.to_string(),
                token.name,
                local_time(token.created_at),
                token.expires_at.map(local_time).unwrap_or_default(),
            ]
        });
        show_table(["id", "name", "made", "expires"], rows, &[0])?;
    } else if let Some(id) = args.revoke {
        accounts.revoke_token(&args.user, id)?;
    } else {
        println!("{}", accounts.api_token(&args.user, &args.name, args.days)?.1);
    }
    Ok(())
}
