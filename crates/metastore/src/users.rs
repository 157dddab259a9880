//! Users, their roles, and the hashes of their passwords and tokens.

use std::fmt;

use lakemill_types::fold;
use rusqlite::Params;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Reader, Result, Writer};

/// The administrator whom every home has, and for whom the command line works.
pub const OWNER: &str = "owner";

/// Each may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Editor,
    Administrator,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct User {
    pub name: String,
    pub role: Role,
    /// Whether an editor may run Python cells, which have the rights of the server's own account.
    pub python: bool,
    #[serde(skip)]
    pub password_hash: Option<String>,
}

impl User {
    pub fn owner() -> Self {
        Self::new(OWNER, Role::Administrator)
    }

    pub fn new(name: &str, role: Role) -> Self {
        Self { name: name.to_owned(), role, python: false, password_hash: None }
    }

    pub fn may_run_python(&self) -> bool {
        self.role == Role::Administrator || self.role == Role::Editor && self.python
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Api,
    /// A browser's cookie.
    Session,
    /// A sign-in link, good for one use.
    Link,
}

impl Purpose {
    fn as_str(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Session => "session",
            Self::Link => "link",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Token {
    pub id: i64,
    pub name: String,
    pub created_at: i64,
    pub expires_at: Option<i64>,
}

impl Reader {
    pub fn users(&self) -> Result<Vec<User>> {
        self.users_where("true ORDER BY key", [])
    }

    pub fn user(&self, name: &str) -> Result<Option<User>> {
        Ok(self.users_where("key = ?", [fold(name)])?.pop())
    }

    pub fn user_of_token(&self, hash: &[u8], purpose: Purpose, now: i64) -> Result<Option<User>> {
        let condition =
            "key = (SELECT user_key FROM tokens WHERE hash = ? AND purpose = ? AND coalesce(expires_at > ?, true))";
        Ok(self.users_where(condition, (hash, purpose.as_str(), now))?.pop())
    }

    pub fn api_tokens(&self, user: &str) -> Result<Vec<Token>> {
        let sql =
            "SELECT id, name, created_at, expires_at FROM tokens WHERE user_key = ? AND purpose = 'api' ORDER BY id";
        self.rows(sql, [fold(user)], |row| {
            Ok(Token { id: row.get(0)?, name: row.get(1)?, created_at: row.get(2)?, expires_at: row.get(3)? })
        })
    }

    fn users_where(&self, condition: &str, params: impl Params) -> Result<Vec<User>> {
        self.rows(&format!("SELECT name, role, password_hash, python FROM users WHERE {condition}"), params, |row| {
            let role = serde_json::from_value(row.get::<_, String>(1)?.into())?;
            Ok(User { name: row.get(0)?, role, password_hash: row.get(2)?, python: row.get(3)? })
        })
    }
}

impl Writer {
    pub fn put_user(&self, User { name, role, python, password_hash }: &User) -> Result<()> {
        let sql = "INSERT INTO users VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT DO UPDATE SET role = ?3, password_hash = ?4, python = ?5";
        self.execute(sql, (fold(name), name, role.to_string(), password_hash, python)).map(drop)
    }

    /// With their tokens.
    pub fn remove_user(&self, name: &str) -> Result<bool> {
        Ok(self.execute("DELETE FROM users WHERE key = ?", [fold(name)])? > 0)
    }

    /// Sets the token's id, and forgets tokens that have expired.
    pub fn add_token(&self, user: &str, purpose: Purpose, hash: &[u8], token: &mut Token) -> Result<()> {
        self.execute("DELETE FROM tokens WHERE expires_at <= ?", [token.created_at])?;
        let values = (hash, fold(user), purpose.as_str(), &token.name, token.created_at, token.expires_at);
        token.id = self.number("INSERT INTO tokens VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id", values)?;
        Ok(())
    }

    pub fn remove_token(&self, hash: &[u8]) -> Result<()> {
        self.execute("DELETE FROM tokens WHERE hash = ?", [hash]).map(drop)
    }

    pub fn remove_api_token(&self, user: &str, id: i64) -> Result<bool> {
        Ok(self.execute("DELETE FROM tokens WHERE id = ? AND user_key = ? AND purpose = 'api'", (id, fold(user)))? > 0)
    }

    /// Signs the user out of every browser.
    pub fn end_sessions(&self, user: &str) -> Result<()> {
        self.execute("DELETE FROM tokens WHERE user_key = ? AND purpose != 'api'", [fold(user)]).map(drop)
    }
}
