//! Deployments, compiled once and kept for as long as nothing that they read is redefined.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, sort_to_indices, take_record_batch};
use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use lakemill_features::{Need, RequestPlan, Source};
use lakemill_metastore::features::{Deployment, Index};
use lakemill_metastore::{Definition, Table};
use lakemill_online::OnlineTable;
use lakemill_syntax::ast::Query;
use lakemill_types::{Column, Zone, arrow_schema, did_you_mean, fold};
use parking_lot::RwLock;

use crate::bind::Binder;
use crate::error::{Result, fail};
use crate::scan::{OnlineSource, table_of};
use crate::work::Work;
use crate::{Engine, Session};

/// How soon another process's change is noticed. One of this process's own is noticed at once.
const RECHECK_AFTER: Duration = Duration::from_millis(100);

/// A query that answers requests.
pub struct Deployed {
    pub input: Vec<Column>,
    pub input_schema: SchemaRef,
    pub output: Vec<Column>,
    pub zone: Zone,
    pub tables: Vec<Table>,
    pub(crate) lineage: lakemill_metastore::lineage::Lineage,
    pub traffic: Arc<crate::Traffic>,
    pub(crate) plan: RequestPlan,
    sources: Vec<Source>,
}

#[derive(Clone)]
struct Kept {
    deployed: Arc<Deployed>,
    entry: Arc<Deployment>,
    generation: u64,
    commits: u64,
    checked: Instant,
}

#[derive(Default)]
pub(crate) struct Deployments(RwLock<HashMap<(String, String), Kept>>);

pub(crate) fn index_for(need: &Need) -> Option<Index> {
    lakemill_online::indexes_of(&need.table.definition)
        .into_iter()
        .find(|index| (&index.keys, index.time) == (&need.keys, need.time))
}

/// An empty table, only in memory, with just these indexes.
pub(crate) fn scratch_table<'a>(table: &Table, needs: impl Iterator<Item = &'a Need>) -> OnlineTable {
    OnlineTable::new(&Definition { indexes: needs.map(shape).collect(), ..table.definition.clone() })
}

pub(crate) fn shape(need: &Need) -> Index {
    Index { keys: need.keys.clone(), time: need.time, ..Index::default() }
}

impl Deployed {
    /// It cannot answer until it is connected.
    pub(crate) fn compile(work: &Work, query: &Query) -> Result<Self> {
        let mut binder = Binder::new(work);
        (binder.reads_online_rows, binder.answers_requests) = (true, true);
        let rows = binder.query(query)?;
        let plan = RequestPlan::new(&rows.plan, &table_of)?;
        let input: Vec<_> = plan.main.definition.all_columns().cloned().collect();
        Ok(Self {
            input_schema: arrow_schema(&input),
            input,
            output: rows.columns(),
            zone: work.context.zone,
            lineage: work.lineage(&rows, rows.fields.iter().map(|field| &field.name)),
            tables: binder.tables,
            traffic: Arc::default(),
            plan,
            sources: Vec::new(),
        })
    }

    /// An index that does not exist is built for the occasion, from the rows as they are now.
    pub(crate) async fn connect(mut self, work: &Work) -> Result<Self> {
        for need in &self.plan.needs {
            let (rows, index) = match index_for(need) {
                Some(index) => (work.engine.online().await?.table(&need.table).await?, index),
                None => {
                    let (source, rows) = (
                        OnlineSource::new(&work.engine, &need.table, work.context.now / 1000),
                        scratch_table(&need.table, [need].into_iter()),
                    );
                    let own: Vec<_> = (0..rows.schema.fields().len() - 1).collect();
                    let all = concat_batches(
                        &rows.schema,
                        &source.read(source.snapshot(&[]).await?, &own)?.collect::<Result<Vec<_>>>()?,
                    )?;
                    rows.insert(&[take_record_batch(&all, &sort_to_indices(all.column(own.len()), None, None)?)?])?;
                    (Arc::new(rows), shape(need))
                }
            };
            self.sources.push(Source { index: Arc::clone(rows.index(&index)?), ttl: index.ttl });
        }
        Ok(self)
    }

    /// A row for each of `rows`, which have the input's columns.
    pub fn answer(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        Ok(self.plan.answer(rows, &self.sources, chrono::Utc::now().timestamp_millis())?)
    }

    /// Whether a request costs little, however many rows are stored.
    pub fn is_quick(&self) -> bool {
        self.plan.is_quick
    }
}

impl Work {
    pub fn deployment(&self, database: &str, name: &str) -> Result<Deployment> {
        let catalog = self.transaction.catalog();
        let Some(found) = catalog.entry(database, name)? else {
            let known = catalog.entries::<Deployment>()?.into_iter().filter(|(own, ..)| *own == fold(database));
            fail!("unknown deployment `{database}.{name}`{}", did_you_mean(name, known.map(|(.., other)| other.name)));
        };
        Ok(found)
    }

    /// As the deployment's query sees the world, whichever session asks.
    pub fn for_deployment(&self, deployment: &Deployment) -> Self {
        let mut work = Self { temporary_functions: Default::default(), ..self.again() };
        (work.context.database, work.context.zone) = (deployment.database.clone(), deployment.zone);
        work
    }
}

impl Engine {
    /// What a busy server asks for each request.
    pub fn kept_deployment(&self, database: &str, name: &str) -> Option<Arc<Deployed>> {
        let (all, generation) = (self.deployments.0.read(), self.store.get()?.generation());
        let is_fresh = |kept: &&Kept| {
            (kept.commits, kept.generation) == (self.warehouse.metastore().commits(), generation)
                && kept.checked.elapsed() < RECHECK_AFTER
        };
        all.get(&(fold(database), fold(name))).filter(is_fresh).map(|kept| Arc::clone(&kept.deployed))
    }

    pub async fn deployment(self: &Arc<Self>, database: &str, name: &str) -> Result<(Arc<Deployed>, Arc<Deployment>)> {
        let (key, commits, checked) =
            ((fold(database), fold(name)), self.warehouse.metastore().commits(), Instant::now());
        let work = Session::new(Arc::clone(self)).work()?;
        let entry =
            Arc::new(work.deployment(database, name).inspect_err(|_| drop(self.deployments.0.write().remove(&key)))?);
        let is_unchanged = |then: &Table| {
            let now = work.transaction.catalog().table(&then.definition.database, &then.definition.name);
            now.is_ok_and(|now| now.is_some_and(|now| (&now.id, &now.definition) == (&then.id, &then.definition)))
        };
        let (generation, kept) = (self.online().await?.generation(), self.deployments.0.read().get(&key).cloned());
        let traffic = kept.as_ref().filter(|kept| kept.entry == entry).map(|kept| Arc::clone(&kept.deployed.traffic));
        let deployed = match kept.filter(|kept| {
            (&kept.entry, kept.generation) == (&entry, generation) && kept.deployed.tables.iter().all(is_unchanged)
        }) {
            Some(kept) => kept.deployed,
            None => {
                let work = work.for_deployment(&entry);
                let compiled = Deployed::compile(&work, &*lakemill_syntax::parse_query(&entry.sql)?)?;
                Arc::new(Deployed { traffic: traffic.unwrap_or_default(), ..compiled }.connect(&work).await?)
            }
        };
        self.deployments.0.write().insert(
            key,
            Kept { deployed: Arc::clone(&deployed), entry: Arc::clone(&entry), generation, commits, checked },
        );
        Ok((deployed, entry))
    }

    /// Lets go of the rows that dropped deployments, or deployments of changed tables, still hold.
    pub fn forget_stale_deployments(&self) {
        let generation = self.store.get().map(|store| store.generation());
        self.deployments.0.write().retain(|_, kept| Some(kept.generation) == generation);
    }
}
