//! What one statement works with.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use lakemill_files::Mounts;
use lakemill_functions::{self as functions, Context, Kind};
use lakemill_metastore::entries::Function;
use lakemill_metastore::{Database, Table};
use lakemill_storage::Transaction;
use lakemill_syntax::Name;
use lakemill_syntax::ast::Ident;
use lakemill_types::{did_you_mean, fold};

use crate::cluster::Allotment;
use crate::error::{Result, fail};
use crate::settings::Settings;

pub(crate) struct Work {
    pub engine: Arc<crate::Engine>,
    pub transaction: Arc<Transaction>,
    /// They commit with the transaction.
    pub online_writes: Arc<parking_lot::Mutex<Vec<lakemill_online::Write>>>,
    pub notes: Arc<crate::notes::Notes>,
    pub reads: parking_lot::Mutex<crate::lineage::Reads>,
    /// The values of `?`.
    pub parameters: Vec<functions::Typed>,
    pub context: Context,
    pub settings: Settings,
    pub allotment: Allotment,
    /// The built-in that each stands for.
    pub temporary_functions: BTreeMap<String, String>,
    pub names_made: AtomicUsize,
    pub one_stream: AtomicBool,
}

impl lakemill_features::Names for Work {
    fn unique(&self, name: &str) -> String {
        Self::unique(self, name)
    }

    fn position_in(&self, scan: &datafusion::logical_expr::TableScan) -> Option<datafusion::logical_expr::Expr> {
        crate::scan::position_in(scan)
    }
}

impl Work {
    /// For other plans in the same transaction.
    pub fn again(&self) -> Self {
        Self {
            engine: Arc::clone(&self.engine),
            transaction: Arc::clone(&self.transaction),
            online_writes: Arc::clone(&self.online_writes),
            notes: Arc::clone(&self.notes),
            reads: Default::default(),
            parameters: self.parameters.clone(),
            context: Context { has_read_clock: Arc::default(), ..self.context.clone() },
            settings: self.settings.clone(),
            allotment: self.allotment.clone(),
            temporary_functions: self.temporary_functions.clone(),
            names_made: AtomicUsize::default(),
            one_stream: AtomicBool::default(),
        }
    }

    /// With other values for some `@@` variables.
    pub fn configured(&self, variables: &lakemill_metastore::Properties) -> Result<Self> {
        let mut work = self.again();
        variables.iter().try_for_each(|(name, value)| work.settings.set(&format!("@@{name}"), value)).map(|()| work)
    }

    /// A name that no other column or table of the statement's plans has.
    pub fn unique(&self, name: &str) -> String {
        format!("{name}#{}", self.names_made.fetch_add(1, Ordering::Relaxed))
    }

    /// Keeps rows in order from one operator to the next, at the cost of parallelism.
    pub fn run_as_one_stream(&self) {
        self.one_stream.store(true, Ordering::Relaxed);
    }

    pub fn mounts(&self) -> &Mounts {
        self.transaction.warehouse().mounts()
    }

    /// For the locations that a statement spells out. Those that the catalog holds were checked when it got them.
    pub fn callers_mounts(&self) -> Mounts {
        self.mounts().with_host(self.settings.caller.host_access())
    }

    pub fn memory_limit(&self) -> usize {
        self.settings.memory_limit().min(self.allotment.memory_limit)
    }

    pub fn database(&self, name: &Ident) -> Result<Database> {
        let catalog = self.transaction.catalog();
        let Some(database) = catalog.database(&name.value)? else {
            let hint = did_you_mean(&name.value, catalog.databases()?.iter().map(|known| &known.name));
            fail!(at name, "unknown database `{}`{hint}", name.value);
        };
        Ok(database)
    }

    /// The database that a name lies in.
    pub fn database_of(&self, name: &Name) -> Result<Database> {
        self.database(&name.database.clone().unwrap_or_else(|| Ident::new(&self.context.database)))
    }

    pub fn find_table(&self, name: &Name) -> Result<Option<Table>> {
        let database = name.database.as_ref().map_or(&self.context.database, |database| &database.value);
        Ok(self.transaction.catalog().table(database, &name.name.value)?)
    }

    pub fn table(&self, name: &Name) -> Result<Table> {
        self.table_in(name, &self.context.database)
    }

    /// `current` is the database of a name that gives none.
    pub fn table_in(&self, name: &Name, current: &str) -> Result<Table> {
        let (database, wanted) = (name.database.clone().unwrap_or_else(|| Ident::new(current)), &name.name.value);
        if let Some(table) = self.transaction.catalog().table(&database.value, wanted)? {
            return Ok(table);
        }
        let database = self.database(&database)?.name;
        let all = self.transaction.catalog().tables(None)?.into_iter().map(|table| table.definition);
        let (near, far): (Vec<_>, Vec<_>) = all.partition(|table| table.database == database);
        let hint = match far.iter().find(|table| fold(&table.name) == fold(wanted)) {
            Some(elsewhere) => format!("; did you mean `{elsewhere}`?"),
            None => did_you_mean(wanted, near.iter().map(|table| &table.name)),
        };
        fail!(at & name.name, "unknown table `{database}.{wanted}`{hint}")
    }

    /// The built-in that a name stands for. Any database has the built-ins, since scripts call
    /// `explode_json_array` by the database in which Hive had it registered.
    pub fn function(&self, database: Option<&str>, name: &str, current: &str) -> Result<(String, Kind)> {
        let name = fold(name);
        let built_in = match self.temporary_functions.get(&name).filter(|_| database.is_none()) {
            Some(built_in) => built_in.clone(),
            None if database.is_none() && functions::kind(&name).is_some() => name,
            None => self
                .transaction
                .catalog()
                .entry(database.unwrap_or(current), &name)?
                .map_or(name, |Function(built_in)| built_in),
        };
        let Some(kind) = functions::kind(&built_in) else {
            if matches!(built_in.as_str(), "reflect" | "reflect2" | "java_method") {
                fail!("{built_in}() calls Java, which cannot run here");
            }
            fail!("unknown function `{built_in}`{}", did_you_mean(&built_in, functions::names()));
        };
        Ok((built_in, kind))
    }
}
