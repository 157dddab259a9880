//! Indexes of online rows, and their TTLs.

use itertools::Itertools;
use lakemill_metastore::features::{Index, Ttl, TtlKind};
use lakemill_metastore::{Definition, Properties, Table};
use lakemill_online::can_be_key;
use lakemill_syntax::Name;
use lakemill_syntax::ast::Ident;
use lakemill_types::{SqlType, quote_name, same_name};

use super::deploy::deployments_that_read;
use crate::command::columns::position_of;
use crate::deployment::Deployed;
use crate::error::{At, Result, fail};
use crate::options::Options;
use crate::work::Work;

const MAX_INDEXES: usize = 64;

pub(super) fn free_name(definition: &Definition, prefix: &str) -> String {
    let is_free = |name: &String| !definition.indexes.iter().any(|index| same_name(&index.name, name));
    (0..).map(|number| format!("{prefix}_{number}")).find(is_free).unwrap_or_default()
}

pub(super) fn add_index(definition: &mut Definition, index: Index) -> Result<()> {
    if definition.noun().ends_with("view") || definition.indexes.len() == MAX_INDEXES {
        fail!(
            "{} {definition} cannot take another index: a view has none, and a table at most {MAX_INDEXES}",
            definition.noun()
        );
    }
    if definition.indexes.iter().any(|other| same_name(&other.name, &index.name)) {
        fail!("{definition} has an index `{}` already", index.name);
    }
    definition.indexes.push(index);
    Ok(())
}

pub(in crate::command) fn define_index(definition: &mut Definition, given: &Properties) -> Result<()> {
    let (options, columns) = (
        Options::of(given, &["name", "key", "ts", "ttl", "ttl_type"])?,
        definition.all_columns().cloned().collect_vec(),
    );
    let position = |name: &str| position_of(&columns, &Ident::new(name));
    let Some(keys) = options.text("key").filter(|keys| !keys.is_empty()) else {
        fail!("an index needs KEY, with one or more columns")
    };
    let (keys, time): (Vec<_>, _) =
        (keys.split(',').map(position).try_collect()?, options.text("ts").map(position).transpose()?);
    if let Some(key) = keys.iter().map(|key| &columns[*key]).find(|key| !can_be_key(&key.sql_type)) {
        fail!("`{}` is of type {}, which an index's KEY cannot be", key.name, key.sql_type);
    }
    if let Some(time) =
        time.map(|time| &columns[time]).filter(|time| !matches!(time.sql_type, SqlType::Timestamp | SqlType::BigInt))
    {
        fail!("an index's TS is a timestamp or a bigint, and `{}` is of type {}", time.name, time.sql_type);
    }
    let name = options.text("name").map_or_else(|| free_name(definition, "index"), str::to_owned);
    add_index(definition, Index { name, keys, time, ttl: ttl(options)?, is_automatic: false })
}

fn ttl(options: Options) -> Result<Ttl> {
    let kinds = [
        ("absolute", TtlKind::Absolute, "30d"),
        ("latest", TtlKind::Latest, "10"),
        ("absorlat", TtlKind::AbsOrLat, "(30d, 10)"),
        ("absandlat", TtlKind::AbsAndLat, "(30d, 10)"),
    ];
    let chosen = options.choice("ttl_type", &kinds.map(|(name, ..)| name))?;
    let (_, kind, example) = kinds[kinds.iter().take_while(|(name, ..)| *name != chosen).count()];
    let age =
        |text: &str| if text == "0" { Some(0) } else { lakemill_syntax::milliseconds(text).map(i64::cast_unsigned) };
    let limits = match (kind, &options.text("ttl").unwrap_or("0").split(',').map(str::trim).collect_vec()[..]) {
        (_, ["0"]) => Some((0, 0)),
        (TtlKind::Absolute, [oldest]) => age(oldest).zip(Some(0)),
        (TtlKind::Latest, [count]) => Some(0).zip(count.parse().ok()),
        (TtlKind::AbsOrLat | TtlKind::AbsAndLat, [oldest, count]) => age(oldest).zip(count.parse().ok()),
        _ => None,
    };
    let Some((max_age_ms, latest)) = limits else { fail!("with TTL_TYPE={chosen}, write TTL as in {example}") };
    Ok(Ttl { kind, max_age_ms, latest })
}

/// As CREATE TABLE takes it.
pub(in crate::command) fn index_clause(definition: &Definition, index: &Index) -> String {
    let (columns, Ttl { kind, max_age_ms, latest }) =
        (definition.all_columns().map(|column| quote_name(&column.name)).collect_vec(), index.ttl);
    let (seconds, units) = (max_age_ms.div_ceil(1000), [(86_400, 'd'), (3600, 'h'), (60, 'm'), (1, 's')]);
    let age = units
        .iter()
        .find(|(each, _)| seconds % each == 0)
        .map(|(each, unit)| format!("{}{unit}", seconds / each))
        .unwrap_or_default();
    let ttl = match kind {
        TtlKind::Absolute => age,
        TtlKind::Latest => latest.to_string(),
        _ => format!("({age}, {latest})"),
    };
    let (keys, time) = (
        index.keys.iter().map(|key| &columns[*key]).join(", "),
        index.time.map(|time| format!(", TS={}", columns[time])),
    );
    format!(
        "INDEX (NAME={}, KEY=({keys}){}, TTL={ttl}, TTL_TYPE={kind})",
        quote_name(&index.name),
        time.unwrap_or_default()
    )
}

/// A server builds it now, so that no request waits for it. Otherwise whoever reads the rows next does.
pub(super) async fn redefine(work: &Work, table: &Table, definition: Definition, operation: &str) -> Result<()> {
    let changed = work.transaction.catalog().redefine(table, definition)?;
    work.transaction.catalog().describe(&changed, operation)?;
    if let Some(store) = work.engine.store.get() {
        store.table(&changed).await?;
    }
    Ok(())
}

pub(super) async fn create(work: &Work, name: &Ident, table: &Name, given: &Properties) -> Result<()> {
    let (table, named) =
        (work.table(table)?, given.clone().into_iter().chain([("name".to_owned(), name.value.clone())]));
    let mut definition = table.definition.clone();
    define_index(&mut definition, &named.collect()).at(name)?;
    redefine(work, &table, definition, "CREATE INDEX").await
}

pub(super) fn drop(work: &Work, table: &Name, name: &Ident) -> Result<()> {
    let table = work.table(table)?;
    let mut definition = table.definition.clone();
    let Some(index) = definition.indexes.extract_if(.., |index| same_name(&index.name, &name.value)).next() else {
        fail!(at name, "{} has no index `{}`", table.definition, name.value);
    };
    for (database, deployment) in deployments_that_read(work, &table)? {
        let plan =
            Deployed::compile(&work.for_deployment(&deployment), &*lakemill_syntax::parse_query(&deployment.sql)?)?
                .plan;
        if plan
            .needs
            .iter()
            .any(|need| need.table.id == table.id && crate::deployment::index_for(need).as_ref() == Some(&index))
        {
            fail!(at name, "deployment {database}.{} reads this index", deployment.name);
        }
    }
    Ok(work.transaction.catalog().redefine(&table, definition).map(std::mem::drop)?)
}

/// `sources` has, for each of the new columns, the place of the old one whose values it has.
pub(in crate::command) async fn follow_columns(
    work: &Work,
    table: &Table,
    new: &mut Definition,
    sources: &[Option<usize>],
) -> Result<()> {
    let (old, width) = (&table.definition, new.columns.len());
    let kept = |at: usize| match at.checked_sub(old.columns.len()) {
        Some(key) => Some(width + key),
        None => sources
            .iter()
            .position(|source| *source == Some(at))
            .filter(|now| new.columns[*now].sql_type == old.columns[at].sql_type),
    };
    if let Some((column, _)) = new
        .columns
        .iter()
        .zip(sources)
        .find(|(column, source)| column.not_null && !source.is_some_and(|at| old.columns[at].not_null))
    {
        fail!("the rows that {old} has may be NULL in `{}`, so it cannot become NOT NULL", column.name);
    }
    if !old.links.is_empty() && (width != old.columns.len() || (0..width).any(|at| kept(at) != Some(at))) {
        fail!("{old} links to files that have its columns as they are");
    }
    let mut indexes = old.indexes.clone();
    for index in &mut indexes {
        for column in index.keys.iter_mut().chain(&mut index.time) {
            let Some(now) = kept(*column) else {
                fail!("index `{}` has the column `{}`; drop the index first", index.name, old.columns[*column].name)
            };
            *column = now;
        }
    }
    if (0..old.all_columns().count()).any(|at| kept(at) != Some(at)) && work.engine.may_have_online_rows() {
        let store = work.engine.online().await?;
        if store.tables_with_rows().await?.contains(&table.id)
            || work.online_writes.lock().iter().any(|write| write.table.id == table.id)
        {
            fail!(
                "{old} has online rows, so columns can only be renamed or added at its end; TRUNCATE it in online mode first"
            );
        }
        store.forget(table.id.clone()).await?;
    }
    new.indexes = indexes;
    Ok(())
}
