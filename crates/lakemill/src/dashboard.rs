//! `lakemill dashboard`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use itertools::Itertools;
use lakemill_workflows::{Chart, ChartView, Workspace};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cli::Report;
use crate::interrupt::Interrupt;
use crate::print::{local_time, table};

const ROWS_SHOWN: usize = 15;
const BAR_WIDTH: f64 = 30.0;

#[derive(clap::Args, Default)]
pub struct Args {
    pub name: String,
    /// Compute the charts first
    #[arg(long)]
    pub refresh: bool,
    #[arg(long, default_value = "table")]
    pub format: Report,
}

#[derive(Serialize)]
struct ChartJson<'a> {
    #[serde(flatten)]
    chart: &'a Chart,
    refreshed_at: Option<String>,
    error: Option<&'a str>,
    rows: &'a RawValue,
}

pub async fn show(workspace: &Workspace, args: &Args) -> Result<ExitCode> {
    if args.refresh {
        let interrupt = Interrupt::watch()?;
        workspace.refresh(&args.name, interrupt.token.clone()).await?;
    }
    let (charts, mut out) = (workspace.charts(&args.name)?, std::io::stdout().lock());
    if args.format == Report::Json {
        let listed: Vec<_> = charts.iter().map(as_json).try_collect()?;
        writeln!(out, r#"{{"charts":{}}}"#, serde_json::to_string(&listed)?)?;
    } else {
        charts.iter().try_for_each(|view| draw(view, &mut out))?;
    }
    if charts.iter().any(|view| view.data.refreshed_at.is_none() && view.data.error.is_none()) {
        eprintln!("note: a chart has not been computed yet; run a workflow that has this dashboard, or add --refresh");
    }
    Ok(if args.refresh && charts.iter().any(|view| view.data.error.is_some()) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn as_json(ChartView { chart, data }: &ChartView) -> Result<ChartJson<'_>> {
    let rows = serde_json::from_str(data.rows.as_deref().unwrap_or("[]"))?;
    Ok(ChartJson { chart, refreshed_at: data.refreshed_at.map(local_time), error: data.error.as_deref(), rows })
}

fn draw(ChartView { chart, data }: &ChartView, out: &mut impl Write) -> Result<()> {
    let title = chart
        .title
        .clone()
        .unwrap_or_else(|| [Some(&chart.value), chart.axis.as_ref()].into_iter().flatten().join(" by "));
    writeln!(out, "{title}{}", data.refreshed_at.map_or(String::new(), |at| format!(" (as of {})", local_time(at))))?;
    data.error.iter().try_for_each(|error| writeln!(out, "the last refresh failed: {error}"))?;
    let rows: Vec<Vec<Value>> = serde_json::from_str(data.rows.as_deref().unwrap_or("[]"))?;
    let text = |value: &Value| {
        if value.is_null() {
            "NULL".to_owned()
        } else {
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        }
    };
    let amount = |row: &Vec<Value>| {
        row.last().and_then(|value| text(value).parse::<f64>().ok()).filter(|amount| amount.is_finite()).unwrap_or(0.0)
    };
    let largest = rows.iter().map(amount).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |row| chart.axis.as_ref().map(|_| "█".repeat((amount(row) / largest * BAR_WIDTH).round() as usize));
    let shown = rows.iter().take(ROWS_SHOWN).map(|row| row.iter().map(text).chain(bar(row)).collect());
    let titles = chart.axis.iter().chain([&chart.value]).map(String::as_str).chain(chart.axis.as_ref().map(|_| ""));
    writeln!(out, "{}", table(titles, shown, |column| column == 1))?;
    if rows.len() > ROWS_SHOWN {
        writeln!(out, "the first {ROWS_SHOWN} of {} rows; --format json gives all", rows.len())?;
    }
    Ok(writeln!(out)?)
}
