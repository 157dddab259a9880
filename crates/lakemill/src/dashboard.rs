//! `lakemill dashboard`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use itertools::Itertools;
use lakemill_server::views::{ChartRows, Charts};
use serde_json::Value;

use crate::cli::Report;
use crate::home::Home;
use crate::interrupt::Interrupt;
use crate::print::{local_time, table};

const ROWS_SHOWN: usize = 15;
const BAR_WIDTH: f64 = 30.0;

#[derive(clap::Args)]
pub struct Args {
    pub name: String,
    /// Compute the charts first
    #[arg(long)]
    pub refresh: bool,
    #[arg(long, default_value = "table")]
    pub format: Report,
}

pub async fn show(home: &Home, args: &Args) -> Result<ExitCode> {
    let workspace = home.services().await?.workspace;
    if args.refresh {
        let interrupt = Interrupt::watch()?;
        match home.server().await? {
            Some(mut server) => server.refresh(&args.name, &interrupt.token).await?,
            None => workspace.refresh(&args.name, None, interrupt.token.clone()).await?,
        }
    }
    let (all, mut out) = (Charts::new(workspace.charts(&args.name)?)?, std::io::stdout().lock());
    match args.format {
        Report::Json => writeln!(out, "{}", serde_json::to_string(&all)?)?,
        Report::Table => all.charts.iter().try_for_each(|chart| draw(chart, &mut out))?,
    }
    if all.charts.iter().any(|chart| chart.refreshed_at.is_none() && chart.error.is_none()) {
        eprintln!("note: a chart has not been computed yet; run a workflow that has this dashboard, or add --refresh");
    }
    let has_failed = args.refresh && all.charts.iter().any(|chart| chart.error.is_some());
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn draw(ChartRows { chart, refreshed_at, error, rows }: &ChartRows, out: &mut impl Write) -> Result<()> {
    let title = chart
        .title
        .clone()
        .unwrap_or_else(|| [Some(&chart.value), chart.axis.as_ref()].into_iter().flatten().join(" by "));
    writeln!(
        out,
        "{title}{}",
        refreshed_at.map_or(String::new(), |at| format!(" (as of {})", local_time(at.timestamp_millis())))
    )?;
    error.iter().try_for_each(|error| writeln!(out, "the last refresh failed: {error}"))?;
    let rows: Vec<Vec<Value>> = serde_json::from_str(rows.get())?;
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
    let titles = chart
        .axis
        .iter()
        .chain(&chart.series)
        .chain([&chart.value])
        .map(String::as_str)
        .chain(chart.axis.as_ref().map(|_| ""));
    writeln!(out, "{}", table(titles, shown, |column| column == 1 + chart.series.iter().count()))?;
    if rows.len() > ROWS_SHOWN {
        writeln!(out, "the first {ROWS_SHOWN} of {} rows; --format json gives all", rows.len())?;
    }
    Ok(writeln!(out)?)
}
