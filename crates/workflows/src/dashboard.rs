//! Charts: their queries, and their stored rows.

use futures::{StreamExt, stream};
use lakemill_metastore::objects::{ChartData, LATEST, ObjectKind, Saved};
use lakemill_metastore::{Reader, Record};
use lakemill_syntax::ast::SetExpr;
use lakemill_syntax::{Statement, parse_query, split};
use lakemill_types::{Zone, fold, quote_name};
use tokio_util::sync::CancellationToken;

use crate::dates::built_in_dates;
use crate::definitions::{Chart, ChartKind, Dashboard, parse};
use crate::work::least_rights;
use crate::{Error, INTERACTIVE_CLUSTER, Job, Log, Place, Result, Workspace, fail, find};

const CHARTS_AT_ONCE: usize = 4;

pub struct ChartView {
    pub chart: Chart,
    pub data: ChartData,
}

/// A dashboard with the text of its worksheets as they were at one moment.
#[derive(Clone)]
pub(crate) struct PinnedDashboard {
    name: String,
    /// Each chart's key and script.
    charts: Vec<(String, String)>,
    /// Of the dashboard and its worksheets.
    pub authors: Vec<String>,
}

impl Chart {
    /// Tells apart what charts compute, so that moving or retitling one keeps its rows.
    pub(crate) fn key(&self) -> String {
        serde_json::json!([fold(&self.worksheet), self.axis, self.value]).to_string()
    }

    /// The worksheet, with its last query aggregated.
    pub(crate) fn script(&self, worksheet: &str) -> Result<String> {
        if self.axis.is_none() != (self.kind == ChartKind::Number) {
            fail!("a chart needs an axis, unless its type is `number`");
        }
        let value = parse_query(&format!("SELECT {}", self.value))
            .map_err(|error| Error::Invalid(format!("in the value '{}': {error}", self.value)))?;
        if !matches!(&*value.body, SetExpr::Select(select) if select.projection.len() == 1 && select.from.is_empty()) {
            fail!("the value '{}' must be one expression, such as sum(amount)", self.value);
        }
        let mut statements: Vec<_> = split(worksheet).statements.into_iter().map(|piece| piece.text).collect();
        // A statement with variables may not parse until they are filled in.
        let parsed = |text: &String| lakemill_syntax::parse(text).ok();
        let Some(query) =
            statements.pop().filter(|last| parsed(last).is_none_or(|last| matches!(last, Statement::Query(_))))
        else {
            fail!("worksheet `{}` does not end in a query", self.worksheet);
        };
        statements.retain(|text| !matches!(parsed(text), Some(Statement::Query(_))));
        if !statements.iter().filter_map(parsed).all(|statement| only_sets_up(&statement)) {
            fail!(
                "worksheet `{}` changes tables; before a chart's query it may only have USE, SET, and temporary tables and views",
                self.worksheet
            );
        }
        statements.push(match self.axis.as_deref().map(quote_name) {
            Some(axis) => format!("SELECT {axis}, {} FROM ({query}\n) result GROUP BY 1 ORDER BY 1", self.value),
            None => format!("SELECT {} FROM ({query}\n) result", self.value),
        });
        Ok(statements.join("\n;"))
    }
}

fn only_sets_up(statement: &Statement) -> bool {
    match statement {
        Statement::CreateTable(table) => table.temporary,
        Statement::CreateView(view) => view.temporary,
        Statement::CreateFunction { temporary, .. } => *temporary,
        other => matches!(other, Statement::Use(_) | Statement::Set { .. } | Statement::SetTimeZone(_)),
    }
}

impl PinnedDashboard {
    pub fn new(reader: &Reader, dashboard: Saved, revision: i64) -> Result<Self> {
        let (mut charts, mut authors) = (Vec::new(), vec![dashboard.saved_by]);
        for chart in parse::<Dashboard>(&dashboard.object)?.charts {
            let worksheet = find(reader, ObjectKind::Worksheet, &chart.worksheet, revision)?;
            charts.push((chart.key(), chart.script(&worksheet.object.text)?));
            authors.push(worksheet.saved_by);
        }
        Ok(Self { name: dashboard.object.name, charts, authors })
    }

    /// Runs every chart as part of `job`. Returns what stores the results, and the first error.
    pub async fn compute(&self, place: &dyn Place, job: &Job, now: i64) -> (Record, Option<String>) {
        let as_job = |(number, (_, sql)): (u32, &(String, String))| Job {
            source: format!("chart {number} of {}", self.name),
            text: sql.clone(),
            ..job.clone()
        };
        let reads: Vec<_> = (1..).zip(&self.charts).map(|chart| place.read(as_job(chart))).collect();
        let results: Vec<_> = stream::iter(reads).buffered(CHARTS_AT_ONCE).collect().await;
        let error = results.iter().find_map(|result| Some(result.as_ref().err()?.message.clone()));
        let (own, is_cancelled) = (self.clone(), job.cancel.is_cancelled());
        let record: Record = Box::new(move |writer| {
            own.charts.iter().zip(results).filter(|_| !is_cancelled).try_for_each(|((key, _), result)| match result {
                Ok(rows) => writer.save_chart_rows(&own.name, key, &rows, now),
                Err(failure) => writer.save_chart_error(&own.name, key, &failure.message),
            })
        });
        (record, error)
    }
}

impl Workspace {
    /// As of the last refresh.
    pub fn charts(&self, dashboard: &str) -> Result<Vec<ChartView>> {
        let reader = self.metastore.read()?;
        let charts = parse::<Dashboard>(&find(&reader, ObjectKind::Dashboard, dashboard, LATEST)?.object)?.charts;
        charts
            .into_iter()
            .map(|chart| Ok(ChartView { data: reader.chart_data(dashboard, &chart.key())?, chart }))
            .collect()
    }

    /// A chart that fails keeps its earlier rows, beside its error.
    pub async fn refresh(&self, dashboard: &str, cancel: CancellationToken) -> Result<()> {
        let (pinned, user) = {
            let reader = self.metastore.read()?;
            let pinned =
                PinnedDashboard::new(&reader, find(&reader, ObjectKind::Dashboard, dashboard, LATEST)?, LATEST)?;
            let user = least_rights(&reader, &pinned.authors)?;
            (pinned, user)
        };
        let (source, variables) =
            (format!("dashboard {}", pinned.name), built_in_dates(self.clock.now(), Zone::of_process()));
        let job = Job { source, text: String::new(), variables, statement: None, user, cancel, log: Log::default() };
        let place =
            self.runner.admit(INTERACTIVE_CLUSTER, &job).await.map_err(|failure| Error::Invalid(failure.message))?;
        Ok(self.metastore.write(pinned.compute(&*place, &job, self.clock.now()).await.0)?)
    }
}
