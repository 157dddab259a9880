//! CREATE FUNCTION, which gives a built-in another name: Java cannot run here.

use lakemill_functions as functions;
use lakemill_metastore::entries::Function;
use lakemill_syntax::Name;
use lakemill_types::fold;

use crate::error::{Result, fail};
use crate::work::Work;
use crate::{Output, Session};

/// The built-in that is named, or that does what a well-known Java class does. Anyone's class may be called
/// `Split`, so other names count only in Hive's own packages.
fn built_in_for(class: &str) -> Option<&'static str> {
    let simple = class.rsplit('.').next().unwrap_or(class).to_lowercase();
    let bare =
        ["generic", "udtf", "udaf", "udf"].iter().fold(simple.as_str(), |name, prefix| name.trim_start_matches(prefix));
    let is_known = class.starts_with("org.apache.hadoop.hive.") || bare == "explodejsonarray";
    functions::names().find(|name| name.eq_ignore_ascii_case(class) || is_known && name.replace('_', "") == bare)
}

pub(super) fn create(
    session: &mut Session,
    work: &Work,
    name: &Name,
    temporary: bool,
    (or_replace, if_not_exists): (bool, bool),
    class: &str,
) -> Result<()> {
    let Some(built_in) = built_in_for(class) else {
        fail!(
            "the Java function {class} cannot run in Lakemill; CREATE FUNCTION can give a built-in another name, as in `AS 'explode_json_array'`"
        );
    };
    if temporary {
        session.temporary_functions.insert(fold(&name.name.value), built_in.to_owned());
        return Ok(());
    }
    let (database, mut catalog) = (work.database_of(name)?.name, work.transaction.catalog());
    match catalog.entry::<Function>(&database, &name.name.value)? {
        Some(_) if if_not_exists => {}
        Some(_) if !or_replace => fail!(at & name.name, "function `{}` already exists", name.name.value),
        _ => catalog.put_entry(&database, &name.name.value, Some(Function(built_in.to_owned())))?,
    }
    Ok(())
}

pub(super) fn drop(session: &mut Session, work: &Work, name: &Name, temporary: bool, if_exists: bool) -> Result<()> {
    let existed = if temporary {
        session.temporary_functions.remove(&fold(&name.name.value)).is_some()
    } else {
        let (database, mut catalog) = (work.database_of(name)?.name, work.transaction.catalog());
        let existed = catalog.entry::<Function>(&database, &name.name.value)?.is_some();
        catalog.put_entry::<Function>(&database, &name.name.value, None).map(|()| existed)?
    };
    if !existed && !if_exists {
        fail!(at & name.name, "no function `{}` has been created", name.name.value);
    }
    Ok(())
}

/// Scripts add the jars of SerDes that are built in here. A jar changes no result by itself, and whatever
/// would need its code is refused.
pub(super) fn add_resource(kind: &str, paths: &[String], output: &mut dyn Output) -> Result<()> {
    if !matches!(kind, "JAR" | "JARS") {
        fail!("ADD {kind} is not supported: Lakemill runs no scripts or Java code inside queries");
    }
    output.notice(&format!("ADD JAR {} is not loaded: Java code cannot run in Lakemill", paths.join(" ")));
    Ok(())
}
