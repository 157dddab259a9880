//! `pg_catalog` and `information_schema`, by which tools find tables. Each database appears as a schema.
//!
//! These queries are PostgreSQL's SQL through and through, so they run on a plain DataFusion context that holds
//! the tables' shapes and none of their rows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int32Type, Schema, TimeUnit};
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::datasource::empty::EmptyTable;
use datafusion::error::Result;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{ColumnarValue, EmptyRelation, LogicalPlan, Volatility, create_udf};
use datafusion::prelude::{DataFrame, SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::setup_pg_catalog;
use datafusion_pg_catalog::sql::PostgresCompatibilityParser;
use lakemill_metastore::{Definition, Kind, Metastore, Transaction};
use lakemill_types::{Column, SqlType, arrow_schema};

use super::absent::simplified;

pub(super) const CATALOG: &str = "lakemill";
const SYSTEM_SCHEMAS: [&str; 2] = ["pg_catalog", "information_schema"];
const MAX_QUERY_BYTES: usize = 64 << 10;
const MEMORY_BYTES: usize = 256 << 20;

/// One for each connection, so that an OID from one query holds in the next.
pub(super) struct Catalog {
    context: SessionContext,
    parser: PostgresCompatibilityParser,
    /// What it shows: the databases, the tables, and the current database.
    shown: Option<(Vec<String>, Vec<Definition>, String)>,
}

impl Catalog {
    pub fn new(user: &str) -> Result<Self> {
        let config =
            SessionConfig::new().with_default_catalog_and_schema(CATALOG, "default").with_information_schema(true);
        let no_spills = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime =
            RuntimeEnvBuilder::new().with_memory_limit(MEMORY_BYTES, 1.0).with_disk_manager_builder(no_spills);
        let context = SessionContext::new_with_config_rt(config.with_target_partitions(1), runtime.build_arc()?);
        setup_pg_catalog(&context, CATALOG, EmptyContextProvider).map_err(|error| *error)?;
        let own = Self { context, parser: PostgresCompatibilityParser::new(), shown: None };
        own.define_constant("version", &format!("PostgreSQL 16.0 (Lakemill {})", env!("CARGO_PKG_VERSION")));
        own.define_constant("session_user", user);
        Ok(own)
    }

    fn define_constant(&self, name: &str, value: &str) {
        let value = ColumnarValue::Scalar(ScalarValue::from(value));
        self.context.register_udf(create_udf(
            name,
            Vec::new(),
            DataType::Utf8,
            Volatility::Stable,
            Arc::new(move |_| Ok(value.clone())),
        ));
    }

    pub async fn catch_up(&mut self, metastore: &Metastore, current: &str) -> lakemill_engine::Result<()> {
        let now = {
            let stored = Transaction::begin(metastore, "")?;
            let databases = stored.databases()?.into_iter().map(|database| database.name).collect();
            (databases, stored.tables(None)?.into_iter().map(|table| table.definition).collect(), current.to_owned())
        };
        if self.shown.as_ref() != Some(&now) {
            self.show(&now.0, &now.1)?;
            self.define_visibility(current).await?;
            self.shown = Some(now);
        }
        Ok(())
    }

    fn show(&self, databases: &[String], tables: &[Definition]) -> Result<()> {
        let Some(catalog) = self.context.catalog(CATALOG) else { return plan_err!("the catalog is missing") };
        let is_users = |name: &&String| !SYSTEM_SCHEMAS.contains(&name.as_str());
        catalog
            .schema_names()
            .iter()
            .filter(is_users)
            .try_for_each(|name| catalog.deregister_schema(name, true).map(drop))?;
        for database in databases.iter().filter(is_users) {
            let schema = MemorySchemaProvider::new();
            for table in tables.iter().filter(|table| table.database == *database) {
                schema.register_table(table.name.clone(), shape(table)?)?;
            }
            catalog.register_schema(database, Arc::new(schema))?;
        }
        Ok(())
    }

    /// A table is visible if its bare name finds it.
    async fn define_visibility(&self, current: &str) -> Result<()> {
        let sql = "SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
                   WHERE n.nspname IN ($1, 'pg_catalog')";
        let found = self.context.sql(sql).await?.with_param_values(vec![ScalarValue::from(current)])?.collect().await?;
        let visible: HashSet<_> =
            found.iter().flat_map(|batch| batch.column(0).as_primitive::<Int32Type>().iter()).collect();
        let is_visible = move |arguments: &[ColumnarValue]| {
            let oids = ColumnarValue::values_to_arrays(arguments)?.remove(0);
            let answers: BooleanArray =
                oids.as_primitive::<Int32Type>().iter().map(|oid| Some(visible.contains(&oid))).collect();
            Ok(ColumnarValue::Array(Arc::new(answers)))
        };
        self.context.register_udf(create_udf(
            "pg_table_is_visible",
            vec![DataType::Int32],
            DataType::Boolean,
            Volatility::Stable,
            Arc::new(is_visible),
        ));
        self.define_constant("current_schema", current);
        Ok(())
    }

    pub async fn plan(&self, sql: &str) -> Result<(Vec<Column>, DataFrame)> {
        if sql.len() > MAX_QUERY_BYTES {
            return plan_err!("a query of the system catalogs may be at most {MAX_QUERY_BYTES} bytes long");
        }
        let Some(statement) = self.parser.parse(simplified(sql).as_deref().unwrap_or(sql))?.pop() else {
            return plan_err!("the query is empty");
        };
        let plan = self.context.state().statement_to_plan(Statement::Statement(Box::new(statement))).await?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        let column = |field: &Arc<Field>| {
            Column::new(field.name(), SqlType::from_arrow(field.data_type()).unwrap_or(SqlType::String))
        };
        let columns = plan.schema().fields().iter().map(column).collect();
        Ok((columns, DataFrame::new(self.context.state(), plan)))
    }
}

/// In the Arrow types that stand for the columns' types everywhere else.
pub(super) fn conform(batch: &RecordBatch, columns: &[Column]) -> Result<RecordBatch> {
    let arrays = batch.columns().iter().zip(columns).map(|(array, column)| cast(array, &column.sql_type.arrow()));
    Ok(RecordBatch::try_new(arrow_schema(columns), arrays.collect::<Result<Vec<ArrayRef>, _>>()?)?)
}

/// With the types that its columns have on the wire.
fn shape(table: &Definition) -> Result<Arc<dyn TableProvider>> {
    let field = |column: &Column| {
        let data_type = match &column.sql_type {
            SqlType::TinyInt => DataType::Int16,
            SqlType::Binary => DataType::Binary,
            SqlType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            plain if plain.is_numeric() || matches!(plain, SqlType::Boolean | SqlType::Date) => plain.arrow(),
            _ => DataType::Utf8,
        };
        Field::new(&column.name, data_type, true)
    };
    let schema = Arc::new(Schema::new(table.all_columns().map(field).collect::<Vec<_>>()));
    let Kind::View(_) = table.kind else { return Ok(Arc::new(EmptyTable::new(schema))) };
    let no_rows = EmptyRelation { produce_one_row: false, schema: Arc::new(DFSchema::try_from(schema)?) };
    Ok(Arc::new(ViewTable::new(LogicalPlan::EmptyRelation(no_rows), None)))
}
