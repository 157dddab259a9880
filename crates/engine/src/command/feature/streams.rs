//! Kafka streams. The server reads them; see its `streams` module.

use itertools::Itertools;
use lakemill_metastore::Properties;
use lakemill_metastore::features::Stream;
use lakemill_metastore::users::Role;
use lakemill_syntax::Name;
use lakemill_types::{SqlType, same_name};

use super::database_of;
use crate::command::Rows;
use crate::command::create::check_name;
use crate::error::{Result, fail};
use crate::options::Options;
use crate::work::Work;

pub(super) const COLUMNS: &[(&str, SqlType)] = &[
    ("stream", SqlType::String),
    ("table", SqlType::String),
    ("topic", SqlType::String),
    ("rows", SqlType::BigInt),
    ("rejected", SqlType::BigInt),
    ("next_offsets", SqlType::String),
    ("error", SqlType::String),
];
pub(super) const REJECT_COLUMNS: &[(&str, SqlType)] = &[
    ("partition", SqlType::Int),
    ("offset", SqlType::BigInt),
    ("error", SqlType::String),
    ("message", SqlType::String),
];

pub(super) fn create(work: &Work, name: &Name, if_not_exists: bool, table: &Name, given: &Properties) -> Result<()> {
    work.settings.caller.require(Role::Administrator, "make the server connect to other hosts")?;
    let (options, database, table) =
        (Options::of(given, &["brokers", "topic", "start"])?, database_of(work, name)?, work.table(table)?);
    let (Some(brokers), Some(topic)) = (options.text("brokers"), options.text("topic")) else {
        fail!("a stream needs OPTIONS (brokers='host:port', topic='name')");
    };
    check_name(&name.name)?;
    if table.temporary || table.definition.noun().ends_with("view") {
        fail!("a stream needs a lasting table, and {} is not one", table.definition);
    }
    let stream = Stream {
        id: uuid::Uuid::now_v7().to_string(),
        name: name.name.value.clone(),
        table: table.id,
        brokers: brokers.split(',').map(|broker| broker.trim().to_owned()).collect(),
        topic: topic.to_owned(),
        starts_at_end: options.choice("start", &["earliest", "latest"])? == "latest",
        zone: work.context.zone,
    };
    let mut catalog = work.transaction.catalog();
    match catalog.entry::<Stream>(&database, &stream.name)? {
        Some(_) if if_not_exists => Ok(()),
        Some(other) => fail!(at & name.name, "stream {database}.{} already exists", other.name),
        None => Ok(catalog.put_entry(&database, &name.name.value, Some(stream))?),
    }
}

fn find(work: &Work, name: &Name) -> Result<Stream> {
    let database = database_of(work, name)?;
    let found = work.transaction.catalog().entry(&database, &name.name.value)?;
    found.map_or_else(|| fail!(at & name.name, "unknown stream `{database}.{}`", name.name.value), Ok)
}

pub(super) fn drop(work: &Work, name: &Name, if_exists: bool) -> Result<()> {
    let database =
        if if_exists { database_of(work, name) } else { find(work, name).and_then(|_| database_of(work, name)) }?;
    Ok(work.transaction.catalog().put_entry::<Stream>(&database, &name.name.value, None)?)
}

pub(super) async fn list(work: &Work) -> Result<Rows> {
    let (all, mut rows) = (work.transaction.catalog().entries::<Stream>()?, Vec::new());
    for (.., stream) in all.into_iter().filter(|(database, ..)| same_name(database, &work.context.database)) {
        let positions = work.engine.online().await?.stream_positions(stream.id.clone()).await?;
        let table = work
            .transaction
            .warehouse()
            .metastore()
            .read()?
            .table_by_id(&stream.table)?
            .map(|(table, _)| table.definition.to_string());
        let (taken, rejected) =
            positions.iter().fold((0, 0), |(rows, rejected), own| (rows + own.rows, rejected + own.rejected));
        let offsets = positions.iter().map(|own| format!("{}:{}", own.partition, own.next_offset)).join(",");
        let error = work.engine.stream_faults.lock().get(&stream.id).cloned();
        rows.push(vec![
            Some(stream.name),
            table,
            Some(stream.topic),
            Some(taken.to_string()),
            Some(rejected.to_string()),
            Some(offsets),
            error,
        ]);
    }
    Rows::of_cells(COLUMNS, rows)
}

pub(super) async fn rejects(work: &Work, name: &Name) -> Result<Rows> {
    let rejected = work.engine.online().await?.rejected_messages(find(work, name)?.id).await?.into_iter();
    let cells = rejected.map(|own| {
        [
            own.partition.to_string(),
            own.offset.to_string(),
            own.error,
            String::from_utf8_lossy(&own.message).into_owned(),
        ]
    });
    Rows::of_cells(REJECT_COLUMNS, cells.map(|row| row.map(Some).into()).collect())
}
