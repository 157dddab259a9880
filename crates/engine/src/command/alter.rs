//! ALTER TABLE.

use lakemill_metastore::{Definition, Kind, Properties};
use lakemill_syntax::{Alteration, Name};

use super::create::{check_name, checked_location, declared_format, validate};
use super::{columns, partitions};
use crate::error::{At, Result, fail};
use crate::work::Work;

pub(super) async fn alter(work: &Work, name: &Name, change: &Alteration) -> Result<()> {
    apply(work, name, change).await.at(&name.name)
}

async fn apply(work: &Work, name: &Name, change: &Alteration) -> Result<()> {
    use Alteration as A;
    let table = work.table(name)?;
    let mut definition = table.definition.clone();
    if definition.noun().ends_with("view")
        && !matches!(change, A::Rename(_) | A::SetProperties(_) | A::UnsetProperties { .. })
    {
        fail!("{} {definition} can only be renamed or given properties", definition.noun());
    }
    work.transaction.catalog().describe(&table, "ALTER")?;
    match change {
        A::AddPartitions { if_not_exists, partitions } => {
            return partitions::add(work, &table, *if_not_exists, partitions).await;
        }
        A::DropPartitions { if_exists, partitions } => {
            return partitions::drop(work, &table, *if_exists, partitions).await;
        }
        A::RenamePartition { old, new } => return partitions::rename(work, &table, old, new).await,
        A::SetLocation { partition, location } if !partition.is_empty() => {
            return partitions::set_location(work, &table, partition, location);
        }
        A::AddColumns(_)
        | A::ReplaceColumns(_)
        | A::ChangeColumn { .. }
        | A::RenameColumn { .. }
        | A::DropColumns(_) => {
            super::feature::require_undeployed(work, &table)?;
            return columns::change(work, &table, change).await;
        }
        A::SetLocation { location: written, .. } => match &mut definition.kind {
            Kind::Folder { location, .. } => *location = checked_location(work, written)?.to_string(),
            _ => fail!("{definition} is a managed table, which lies in the home; use LOAD DATA, or an external table"),
        },
        A::Rename(new) => {
            super::feature::require_undeployed(work, &table)?;
            check_name(&new.name)?;
            let database =
                if new.database.is_some() { work.database_of(new)?.name } else { definition.database.clone() };
            if let Some(other) =
                work.transaction.catalog().table(&database, &new.name.value)?.filter(|other| other.id != table.id)
            {
                fail!(at & new.name, "{} {} already exists", other.definition.noun(), other.definition);
            }
            (definition.database, definition.name) = (database, new.name.value.clone());
        }
        A::SetFormat(clause) => {
            let (old, new) = (&mut definition.format, declared_format(clause));
            if new.stored_as.is_some() || new.serde.is_some() {
                (old.serde, old.stored_as) = (new.serde, new.stored_as.or(old.stored_as.take()));
            }
            old.properties.extend(new.properties);
        }
        A::Links(edits) => super::feature::edit_links(work, &mut definition, edits)?,
        A::SetProperties(properties) => set_properties(&mut definition, properties.clone())?,
        A::UnsetProperties { if_exists, keys } => {
            if let Some(missing) =
                keys.iter().filter(|key| definition.properties.remove(*key).is_none()).last().filter(|_| !if_exists)
            {
                fail!("{definition} has no property '{missing}'");
            }
        }
    }
    validate(&mut definition)?;
    if definition.is_managed() && definition.columns != table.definition.columns {
        fail!("this SerDe would make every column of {definition} a string; change the columns first");
    }
    work.transaction.catalog().redefine(&table, definition)?;
    Ok(())
}

fn set_properties(definition: &mut Definition, mut properties: Properties) -> Result<()> {
    match (properties.remove("EXTERNAL").map(|value| value.eq_ignore_ascii_case("true")), &mut definition.kind) {
        (Some(wanted), Kind::Folder { external, .. }) => *external = wanted,
        (Some(true), _) => {
            fail!("{definition} lies in the home and cannot become external; copy it with CREATE EXTERNAL TABLE … AS")
        }
        _ => {}
    }
    definition.comment = properties.remove("comment").or(definition.comment.take());
    definition.properties.extend(properties);
    Ok(())
}
