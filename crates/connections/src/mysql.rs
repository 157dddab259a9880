//! MySQL and MariaDB.

use async_trait::async_trait;
use chrono::NaiveDate;
use itertools::Itertools;
use lakemill_types::{Column, SqlType};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row, SslOpts, Value as Wire};

use crate::batcher::Batcher;
use crate::dialect::decimal_of;
use crate::link::{KEEPALIVE, Link, Value, pairs};
use crate::{Connection, Dialect, RemoteColumn, Result};

/// Well below the smallest `max_allowed_packet` in use.
const STATEMENT_BYTES: usize = 512 << 10;
/// Strict, so that nothing is cut to fit; and with backslashes as [`Dialect::text`] takes them.
const SET_UP: &str = "SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 3600, sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'";

pub(crate) struct Mysql(Conn);

impl Mysql {
    pub async fn open(Connection { address, password }: &Connection) -> Result<Self> {
        let roots =
            || rustls_native_certs::load_native_certs().certs.into_iter().map(|own| own.to_vec().into()).collect();
        let options = OptsBuilder::default()
            .ip_or_hostname(&address.host)
            .tcp_port(address.port)
            .user(Some(&address.user))
            .pass(password.as_ref())
            .db_name(Some(&address.database).filter(|name| !name.is_empty()))
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE))
            .ssl_opts(address.has_tls.then(|| SslOpts::default().with_root_certs(roots())));
        let mut own = Self(Conn::new(options).await?);
        own.execute(SET_UP).await.map(|()| own)
    }
}

#[async_trait]
impl Link for Mysql {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        Ok(self.0.query_drop(sql).await?)
    }

    async fn texts(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let text = |value| mysql_async::from_value_opt(value).unwrap_or_default();
        Ok(self.0.query_map(sql, |row: Row| row.unwrap().into_iter().map(text).collect()).await?)
    }

    async fn tables(&mut self) -> Result<Vec<(String, String)>> {
        let sql = "SELECT table_schema, table_name FROM information_schema.tables \
                   WHERE table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys') ORDER BY 1, 2";
        self.texts(sql).await.map(pairs)
    }

    async fn columns(&mut self, schema: &str, table: &str) -> Result<Vec<RemoteColumn>> {
        let described = self.texts(&format!("SHOW COLUMNS FROM {}", Dialect::Mysql.table(schema, table))).await?;
        Ok(pairs(described).into_iter().map(column).collect())
    }

    async fn read(&mut self, sql: &str, mut batcher: Batcher<'_>) -> Result<()> {
        // A prepared statement, as the text protocol rounds floats.
        let mut rows = self.0.exec_iter(sql, ()).await?;
        while let Some(row) = rows.next().await? {
            for (at, value) in (0..batcher.columns.len()).zip(row.unwrap()) {
                push(&mut batcher, at, value)?;
            }
            if batcher.end_row() {
                batcher.send().await?;
            }
        }
        batcher.send().await
    }

    async fn insert(&mut self, target: &str, rows: Vec<Vec<Value>>) -> Result<()> {
        let literal = |value| match value {
            Value::Null => "NULL".to_owned(),
            Value::Number(digits) => digits,
            Value::Text(text) => Dialect::Mysql.text(&text),
            Value::Bytes(bytes) => format!("X'{:02x}'", bytes.iter().format("")),
        };
        let (last, mut listed) = (rows.len(), String::new());
        for (number, row) in (1..).zip(rows) {
            listed += &format!(",({})", row.into_iter().map(literal).join(","));
            if listed.len() > STATEMENT_BYTES || number == last {
                self.execute(&format!("INSERT INTO {target} VALUES {}", &std::mem::take(&mut listed)[1..])).await?;
            }
        }
        Ok(())
    }
}

fn column((name, declared): (String, String)) -> RemoteColumn {
    let base = declared.split(['(', ' ']).next().unwrap_or_default();
    let sql_type = match (base, declared.contains("unsigned")) {
        ("tinyint", false) => SqlType::TinyInt,
        ("tinyint" | "year", _) | ("smallint", false) => SqlType::SmallInt,
        ("smallint" | "mediumint", _) | ("int", false) => SqlType::Int,
        ("int", true) | ("bigint", false) => SqlType::BigInt,
        ("bigint", true) => SqlType::Decimal(20, 0),
        ("decimal", _) => decimal_of(&declared),
        ("float", _) => SqlType::Float,
        ("double", _) => SqlType::Double,
        ("date", _) => SqlType::Date,
        ("datetime" | "timestamp", _) => SqlType::Timestamp,
        ("char" | "varchar" | "enum" | "set" | "json" | "time" | "uuid" | "inet4" | "inet6", _) => SqlType::String,
        _ if base.ends_with("text") => SqlType::String,
        _ => SqlType::Binary,
    };
    RemoteColumn {
        is_wall_time: base == "datetime",
        // A year compares with 70 as with 1970.
        is_comparable: base != "year"
            && (sql_type != SqlType::String || base.ends_with("char") || base.ends_with("text")),
        column: Column::new(name, sql_type),
    }
}

fn push(batcher: &mut Batcher, at: usize, value: Wire) -> Result<()> {
    let number = match value {
        Wire::NULL | Wire::Date(0, 0, 0, ..) => return batcher.push(at, None),
        Wire::Bytes(bytes) => return batcher.push(at, Some(&bytes)),
        Wire::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            let text = format!("{sign}{hours:02}:{minutes:02}:{seconds:02}.{micros:06}");
            return batcher.push(at, Some(text.trim_end_matches(".000000").as_bytes()));
        }
        Wire::Int(number) => number.into(),
        Wire::UInt(number) => number.into(),
        Wire::Float(number) => number.to_bits().into(),
        Wire::Double(number) => number.to_bits().into(),
        Wire::Date(year, month, day, hour, minute, second, micros) => {
            let date = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into());
            let Some(time) =
                date.and_then(|date| date.and_hms_micro_opt(hour.into(), minute.into(), second.into(), micros))
            else {
                return batcher.unfit(at, format!("{year:04}-{month:02}-{day:02}"));
            };
            let per_unit = if batcher.columns[at].column.sql_type == SqlType::Date { 86_400_000_000 } else { 1 };
            (time.and_utc().timestamp_micros() / per_unit).into()
        }
    };
    batcher.push_number(at, number);
    Ok(())
}
