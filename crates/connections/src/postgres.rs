//! PostgreSQL, through COPY in both directions.

use std::error::Error as _;
use std::pin::pin;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use itertools::Itertools;
use lakemill_types::{Column, SqlType};
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::batcher::Batcher;
use crate::dialect::decimal_of;
use crate::link::{KEEPALIVE, Link, Value, pairs};
use crate::{Connection, Dialect, Error, RemoteColumn, Result};

/// PostgreSQL counts from 2000.
const EPOCH_DAYS: i128 = 10_957;
const COPY_HEADER_BYTES: usize = 19;

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self(error.source().map_or_else(|| error.to_string(), ToString::to_string))
    }
}

pub(crate) struct Postgres(Client, tokio::task::AbortHandle);

impl Drop for Postgres {
    fn drop(&mut self) {
        // Or the driver would read a COPY to its end.
        self.1.abort();
    }
}

impl Postgres {
    pub async fn open(Connection { address, password }: &Connection) -> Result<Self> {
        let (mut config, mut roots) = (Config::new(), rustls::RootCertStore::empty());
        config.host(&address.host).port(address.port).user(&address.user).dbname(&address.database);
        config.password(password.as_deref().unwrap_or_default()).application_name("lakemill");
        config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE / 3).keepalives_retries(3);
        config.ssl_mode(if address.has_tls { SslMode::Require } else { SslMode::Disable });
        if address.has_tls {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let tls = tls
            .with_safe_default_protocol_versions()
            .map_err(|error| Error(error.to_string()))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let (client, driver) = config.connect(MakeRustlsConnect::new(tls)).await?;
        let mut own = Self(client, tokio::spawn(driver).abort_handle());
        own.execute("SET TIME ZONE 'UTC'; SET datestyle = 'ISO'").await.map(|()| own)
    }
}

#[async_trait]
impl Link for Postgres {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        Ok(self.0.batch_execute(sql).await?)
    }

    async fn texts(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let rows = self.0.query_typed(sql, &[]).await?;
        Ok(rows.iter().map(|row| (0..row.len()).map(|at| row.try_get::<_, String>(at)).try_collect()).try_collect()?)
    }

    async fn tables(&mut self) -> Result<Vec<(String, String)>> {
        let sql = "SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace \
                   WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)' ORDER BY 1, 2";
        self.texts(sql).await.map(pairs)
    }

    async fn columns(&mut self, schema: &str, table: &str) -> Result<Vec<RemoteColumn>> {
        let sql = format!(
            "SELECT attname::text, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END \
             FROM pg_attribute JOIN pg_type t ON t.oid = atttypid \
             WHERE attrelid = {}::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            Dialect::Postgres.text(&Dialect::Postgres.table(schema, table))
        );
        Ok(pairs(self.texts(&sql).await?).into_iter().map(column).collect())
    }

    async fn read(&mut self, sql: &str, mut batcher: Batcher<'_>) -> Result<()> {
        let mut messages = pin!(self.0.copy_out(&format!("COPY ({sql}) TO STDOUT (FORMAT binary)")).await?);
        // The server sends a message for each row.
        let mut skipped = COPY_HEADER_BYTES;
        while let Some(message) = messages.try_next().await? {
            let mut rest = message.get(std::mem::take(&mut skipped)..).unwrap_or_default();
            if i16::from_be_bytes(take(&mut rest)?) < 0 {
                continue;
            }
            for at in 0..batcher.columns.len() {
                match usize::try_from(i32::from_be_bytes(take(&mut rest)?)) {
                    Ok(length) => push(&mut batcher, at, rest.split_off(..length).ok_or_else(cut_short)?)?,
                    Err(_) => batcher.push(at, None)?,
                }
            }
            if batcher.end_row() {
                batcher.send().await?;
            }
        }
        batcher.send().await
    }

    async fn insert(&mut self, target: &str, rows: Vec<Vec<Value>>) -> Result<()> {
        let field = |value| match value {
            Value::Null => String::new(),
            Value::Number(digits) => digits,
            Value::Text(text) => format!("\"{}\"", text.replace('"', "\"\"")),
            Value::Bytes(bytes) => format!("\\x{:02x}", bytes.iter().format("")),
        };
        let csv: String = rows.into_iter().map(|row| row.into_iter().map(field).join(",") + "\n").collect();
        let mut sink = pin!(self.0.copy_in(&format!("COPY {target} FROM STDIN (FORMAT csv)")).await?);
        sink.send(Bytes::from(csv)).await?;
        Ok(sink.finish().await.map(drop)?)
    }
}

fn column((name, declared): (String, String)) -> RemoteColumn {
    let base = if declared.ends_with(']') { "array" } else { declared.split('(').next().unwrap_or_default() };
    let sql_type = match base {
        "boolean" => SqlType::Boolean,
        "smallint" => SqlType::SmallInt,
        "integer" => SqlType::Int,
        "bigint" => SqlType::BigInt,
        "real" => SqlType::Float,
        "double precision" => SqlType::Double,
        "numeric" => decimal_of(&declared),
        "date" => SqlType::Date,
        "bytea" => SqlType::Binary,
        "timestamp" | "timestamp with time zone" | "timestamp without time zone" => SqlType::Timestamp,
        _ => SqlType::String,
    };
    RemoteColumn {
        is_wall_time: sql_type == SqlType::Timestamp && declared.contains("without"),
        is_comparable: sql_type != SqlType::String || matches!(base, "text" | "character varying" | "character"),
        column: Column::new(name, sql_type),
    }
}

fn cut_short() -> Error {
    Error("the server sent a part of a row".to_owned())
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
    *bytes = rest;
    Ok(*first)
}

fn push(batcher: &mut Batcher, at: usize, mut bytes: &[u8]) -> Result<()> {
    let number = match batcher.columns[at].column.sql_type {
        SqlType::Boolean => u8::from_be_bytes(take(&mut bytes)?).into(),
        SqlType::SmallInt => i16::from_be_bytes(take(&mut bytes)?).into(),
        SqlType::Int | SqlType::Float => i32::from_be_bytes(take(&mut bytes)?).into(),
        SqlType::BigInt | SqlType::Double => i64::from_be_bytes(take(&mut bytes)?).into(),
        SqlType::Date => match i32::from_be_bytes(take(&mut bytes)?) {
            i32::MIN | i32::MAX => return batcher.unfit(at, "infinity"),
            days => i128::from(days) + EPOCH_DAYS,
        },
        SqlType::Timestamp => match i64::from_be_bytes(take(&mut bytes)?) {
            i64::MIN | i64::MAX => return batcher.unfit(at, "infinity"),
            micros => i128::from(micros) + EPOCH_DAYS * 86_400_000_000,
        },
        SqlType::Decimal(precision, scale) => {
            match decimal(bytes, scale).filter(|own| own.abs() < 10_i128.pow(precision.into())) {
                Some(digits) => digits,
                None => return batcher.unfit(at, "NaN or a number with too many digits"),
            }
        }
        _ => return batcher.push(at, Some(bytes)),
    };
    batcher.push_number(at, number);
    Ok(())
}

/// A count of groups, the power of 10,000 of the first, a sign, a scale, and then the groups of four digits.
fn decimal(bytes: &[u8], scale: u8) -> Option<i128> {
    let mut words = bytes.as_chunks().0.iter().map(|pair| i16::from_be_bytes(*pair));
    let (_, weight, sign, _) = words.next_tuple()?;
    let mut digits = 0_i128;
    for (place, group) in (0..).zip(words) {
        let (power, group) = (4 * (i32::from(weight) - place) + i32::from(scale), i128::from(group));
        let factor = 10_i128.checked_pow(power.unsigned_abs())?;
        let part =
            if power >= 0 { group.checked_mul(factor)? } else { (group % factor == 0).then_some(group / factor)? };
        digits = digits.checked_add(part)?;
    }
    match sign {
        0 => Some(digits),
        0x4000 => Some(-digits),
        _ => None,
    }
}
