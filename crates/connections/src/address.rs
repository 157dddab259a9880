//! What a connection's file says.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use crate::{Dialect, Error, Result, fail};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    url: String,
    /// The environment variable from which `lakemill apply` takes the password.
    pub password_env: Option<String>,
}

#[derive(Clone)]
pub struct Address {
    pub dialect: Dialect,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) user: String,
    /// Of SQLite, the file.
    pub(crate) database: String,
    pub(crate) has_tls: bool,
}

impl Definition {
    pub fn parse(text: &str) -> Result<Self> {
        // The parser's message quotes the text, which may hold a password by mistake.
        let unreadable = |_| Error("a connection has `url` and perhaps `password_env`, and nothing else".to_owned());
        serde_saphyr::from_str(text).map_err(unreadable)
    }

    pub fn address(&self) -> Result<Address> {
        let url = Url::parse(&self.url).map_err(|error| Error(format!("`url` is no URL: {error}")))?;
        let (dialect, port) = match url.scheme() {
            "postgres" | "postgresql" => (Dialect::Postgres, 5432),
            "mysql" | "mariadb" => (Dialect::Mysql, 3306),
            "sqlite" => (Dialect::Sqlite, 0),
            other => fail!("`{other}://` is not supported; use postgres://, mysql:// or sqlite://"),
        };
        if url.password().is_some() {
            fail!("a password in `url` would be exported and shown; use `password_env`, or the studio");
        }
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (host, path) =
            (url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(), decoded(url.path()));
        let is_file = dialect == Dialect::Sqlite;
        if is_file != host.is_empty() || is_file && !path.starts_with('/') || host.contains('%') {
            fail!("write postgres://user@host:5432/database, the same with mysql://, or sqlite:///absolute/path");
        }
        let mut has_tls = host != "localhost" && !host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
        for (key, value) in url.query_pairs() {
            has_tls = match (&*key, &*value) {
                ("sslmode", "disable") => false,
                ("sslmode", "verify-full") => true,
                _ => fail!("`url` takes no `{key}` but sslmode=disable or sslmode=verify-full"),
            };
        }
        let database = if is_file { path } else { path.trim_start_matches('/').to_owned() };
        Ok(Address {
            dialect,
            host,
            port: url.port().unwrap_or(port),
            user: decoded(url.username()),
            database,
            has_tls,
        })
    }
}
