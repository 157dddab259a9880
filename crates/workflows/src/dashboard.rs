//! Computing a dashboard's charts: to be stored, or filtered for one viewer.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use lakemill_metastore::objects::{ChartData, LATEST, ObjectKind, Saved};
use lakemill_metastore::{Reader, Record};
use lakemill_types::{Zone, quote_name, same_name};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::chart::{Chart, Filter};
use crate::dates::built_in_dates;
use crate::definitions::{Dashboard, parse};
use crate::work::least_rights;
use crate::{ChartJob, ChartRows, Error, INTERACTIVE_CLUSTER, Job, Log, Place, Result, Rows, Workspace, fail, find};

const CHARTS_AT_ONCE: usize = 4;
const MAX_CHOICES: usize = 1000;

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Exploration {
    /// Those whose column the chart's worksheet lacks are passed over.
    #[serde(default)]
    filters: Vec<Filter>,
    /// In place of the chart's rows, give this column's 1,000 commonest values, each with its count.
    values_of: Option<String>,
}

pub struct ChartView {
    pub chart: Chart,
    pub data: ChartData,
}

/// A dashboard with the text of its worksheets as they were at one moment.
#[derive(Clone)]
pub(crate) struct PinnedDashboard {
    name: String,
    charts: Vec<PinnedChart>,
    /// Of the dashboard and its worksheets.
    pub authors: Vec<String>,
}

#[derive(Clone)]
struct PinnedChart {
    key: String,
    script: String,
    /// Of its stored rows.
    fingerprint: Option<String>,
}

impl PinnedDashboard {
    pub fn new(reader: &Reader, dashboard: Saved, revision: i64) -> Result<Self> {
        let (mut charts, mut authors) = (Vec::new(), vec![dashboard.saved_by]);
        for chart in parse::<Dashboard>(&dashboard.object)?.charts {
            let worksheet = find(reader, ObjectKind::Worksheet, &chart.worksheet, revision)?;
            let (key, script) = (chart.key(), chart.script(&worksheet.object.text, &[])?);
            charts.push(PinnedChart {
                fingerprint: reader.chart_fingerprint(&dashboard.object.name, &key)?,
                key,
                script,
            });
            authors.push(worksheet.saved_by);
        }
        Ok(Self { name: dashboard.object.name, charts, authors })
    }

    /// Runs every chart as part of `job`. Returns what stores the results, and the first error.
    pub async fn compute(&self, place: &dyn Place, job: &Job, now: i64) -> (Record, Option<String>) {
        let as_job = |(number, chart): (u32, &PinnedChart)| ChartJob {
            job: Job { source: format!("chart {number} of {}", self.name), text: chart.script.clone(), ..job.clone() },
            fingerprint: chart.fingerprint.clone(),
        };
        let reads: Vec<_> = (1..).zip(&self.charts).map(|chart| place.chart(as_job(chart))).collect();
        let results: Vec<_> = stream::iter(reads).buffered(CHARTS_AT_ONCE).collect().await;
        let error = results.iter().find_map(|result| Some(result.as_ref().err()?.message.clone()));
        let (own, is_cancelled) = (self.clone(), job.cancel.is_cancelled());
        let record: Record = Box::new(move |writer| {
            own.charts.iter().zip(results).filter(|_| !is_cancelled).try_for_each(
                |(PinnedChart { key, .. }, result)| match result {
                    Ok(ChartRows { json, fingerprint, lineage }) => match json {
                        Some(json) => writer
                            .save_chart_rows(&own.name, key, &json, now)
                            .and_then(|()| writer.save_chart_sources(&own.name, key, fingerprint.as_deref(), &lineage)),
                        None => {
                            writer.confirm_chart_rows(&own.name, key, &fingerprint.unwrap_or_default(), &lineage, now)
                        }
                    },
                    Err(failure) => writer.save_chart_error(&own.name, key, &failure.message),
                },
            )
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

    /// All charts, or the one of this position. One that fails keeps its earlier rows, beside its error.
    pub async fn refresh(&self, dashboard: &str, only: Option<usize>, cancel: CancellationToken) -> Result<()> {
        let mut pinned = {
            let reader = self.metastore.read()?;
            PinnedDashboard::new(&reader, find(&reader, ObjectKind::Dashboard, dashboard, LATEST)?, LATEST)?
        };
        if let Some(position) = only {
            pinned.charts = vec![chart_at(pinned.charts, position)?];
        }
        let (job, place) = self.take_turn(format!("dashboard {dashboard}"), &pinned.authors, cancel).await?;
        Ok(self.metastore.write(pinned.compute(&*place, &job, self.clock.now()).await.0)?)
    }

    /// Computes one chart afresh, and stores nothing. The columns are those of the chart's worksheet.
    pub async fn explore(
        &self,
        dashboard: &str,
        position: usize,
        wanted: &Exploration,
        cancel: CancellationToken,
    ) -> Result<Rows> {
        let (chart, worksheet, authors) = {
            let reader = self.metastore.read()?;
            let saved = find(&reader, ObjectKind::Dashboard, dashboard, LATEST)?;
            let chart = chart_at(parse::<Dashboard>(&saved.object)?.charts, position)?;
            let worksheet = find(&reader, ObjectKind::Worksheet, &chart.worksheet, LATEST)?;
            (chart, worksheet.object.text, [saved.saved_by, worksheet.saved_by])
        };
        let (job, place) = self.take_turn(format!("dashboard {dashboard}"), &authors, cancel).await?;
        let read = async |text| {
            place.read(Job { text, ..job.clone() }).await.map_err(|failure| Error::Invalid(failure.message))
        };
        let columns = read(chart.over(&worksheet, "*", " LIMIT 0")?).await?.columns;
        let script = match &wanted.values_of {
            Some(name) if !columns.iter().any(|column| same_name(&column.name, name)) => {
                return Ok(Rows { columns, json: "[]".to_owned() });
            }
            Some(name) => {
                let rest = format!(" GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {MAX_CHOICES}");
                chart.over(&worksheet, &format!("cast({} AS string), count(*)", quote_name(name)), &rest)?
            }
            None => chart
                .script(&worksheet, &Vec::from_iter(wanted.filters.iter().filter_map(|own| own.condition(&columns))))?,
        };
        Ok(Rows { columns, json: read(script).await?.json })
    }

    pub(crate) async fn take_turn(
        &self,
        source: String,
        authors: &[String],
        cancel: CancellationToken,
    ) -> Result<(Job, Arc<dyn Place>)> {
        let user = least_rights(&self.metastore.read()?, authors)?;
        let job = Job {
            source,
            text: String::new(),
            variables: self.dates_now(),
            statement: None,
            user,
            cancel,
            log: Log::default(),
            is_full: false,
            reuses: Default::default(),
        };
        let place =
            self.runner.admit(INTERACTIVE_CLUSTER, &job).await.map_err(|failure| Error::Invalid(failure.message))?;
        Ok((job, place))
    }

    /// The variables that a script has outside any run.
    pub fn dates_now(&self) -> BTreeMap<String, String> {
        built_in_dates(self.clock.now(), Zone::of_process())
    }
}

fn chart_at<T>(charts: Vec<T>, position: usize) -> Result<T> {
    charts
        .into_iter()
        .nth(position)
        .map_or_else(|| fail!(Unknown: "there is no chart {position}; they count from 0"), Ok)
}
