//! Plans and runs a flow in a session.

use std::collections::{BTreeMap, HashMap};
use std::io;

use arrow::array::RecordBatch;
use lakemill_engine::{Engine, Error, Heading, Output, Result, Session, Summary};
use lakemill_flows::{Catalog, NodePlan, Plan, Severity, Write};
use lakemill_metastore::Record;
use lakemill_types::render::Printer;
use lakemill_types::{Column, Zone};
use lakemill_workflows::{FlowRun, Log};

struct Planner<'a> {
    session: &'a Session,
    engine: &'a Engine,
    run: &'a FlowRun,
    /// An empty one means that there are no new rows.
    high_marks: &'a HashMap<String, String>,
}

impl Catalog for Planner<'_> {
    fn describe(&self, query: &str) -> Result<Vec<Column>, String> {
        self.session.describe(query).map(Option::unwrap_or_default).map_err(|error| error.to_string())
    }

    fn table(&self, database: &str, name: &str) -> Result<Option<[Vec<Column>; 2]>, String> {
        let find =
            || lakemill_metastore::Transaction::begin(self.engine.warehouse().metastore(), "")?.table(database, name);
        Ok(find()
            .map_err(|error| error.to_string())?
            .map(|own| [own.definition.columns, own.definition.partition_columns]))
    }

    fn watermark(&self, key: &str) -> Option<String> {
        self.run.watermarks.get(key).filter(|_| !self.run.is_full).cloned()
    }

    fn high_mark(&self, key: &str) -> Option<String> {
        self.high_marks.get(key).cloned()
    }
}

pub(crate) fn plan(
    session: &Session,
    engine: &Engine,
    run: &FlowRun,
    variables: &BTreeMap<String, String>,
    high_marks: &HashMap<String, String>,
) -> Plan {
    run.flow.plan(variables, &Planner { session, engine, run, high_marks })
}

/// A statement's last value, and the rows that it wrote.
#[derive(Default)]
struct Outcome {
    value: Option<String>,
    written: u64,
    printed: Vec<u8>,
}

impl Output for Outcome {
    fn heading(&mut self, _: &Heading) -> io::Result<()> {
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let printer = Printer::new(batch.column(0), Zone::UTC).map_err(io::Error::other)?;
        if batch.num_rows() > 0 && !printer.is_null(0) {
            printer.text(0, self.value.insert(String::new()));
        }
        Ok(())
    }

    fn finished(&mut self, summary: &Summary) -> io::Result<()> {
        self.written = summary.rows_written.unwrap_or(0);
        Ok(())
    }

    fn notice(&mut self, _: &str) {}

    fn raw(&mut self) -> &mut (dyn io::Write + Send) {
        &mut self.printed
    }
}

fn at(node: &NodePlan, error: Error) -> Error {
    error.inside(format!("node `{}`", node.title))
}

fn sound(planned: Plan) -> Result<Plan> {
    match planned.values().find_map(|node| Some((node, node.error.as_ref()?))) {
        Some((node, error)) => Err(at(node, Error::new(error.to_string()))),
        None => Ok(planned),
    }
}

async fn execute(session: &mut Session, node: &NodePlan, sql: &str) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    session.run_verbatim(sql, &mut outcome).await.map(|_| outcome).map_err(|error| at(node, error))
}

/// In the session's open transaction. Gives the rows written, and what moves the watermarks when that commits.
pub(crate) async fn run(
    session: &mut Session,
    engine: &Engine,
    run: FlowRun,
    variables: &BTreeMap<String, String>,
    log: &Log,
) -> Result<(u64, Record)> {
    // Whatever SET GLOBAL says.
    session.settings().set("@@execute_mode", "offline")?;
    session.settings().set("@@sync_job", "true")?;
    let mut high_marks = HashMap::new();
    let mut planned = sound(plan(session, engine, &run, variables, &high_marks))?;
    for (node, watermark) in planned.values().filter_map(|node| Some((node, node.watermark.as_ref()?))) {
        high_marks
            .insert(watermark.key.clone(), execute(session, node, &watermark.sql).await?.value.unwrap_or_default());
    }
    if !high_marks.is_empty() {
        planned = sound(plan(session, engine, &run, variables, &high_marks))?;
    }
    for node in planned.values() {
        for finding in node.findings.iter().filter(|own| own.severity != Severity::Note) {
            match execute(session, node, &finding.sql).await?.value.filter(|count| count != "0") {
                Some(count) if finding.severity == Severity::Failure => {
                    return Err(at(node, Error::new(format!("{}: {count}", finding.label))));
                }
                Some(count) => log.line(format_args!("warning: {}: {}: {count}", node.title, finding.label)),
                None => {}
            }
        }
    }
    let (mut targets, mut total) = (Vec::from_iter(planned.values().filter(|node| node.write.is_some())), 0);
    // What cannot be taken back comes last.
    targets.sort_by_key(|node| matches!(node.write, Some(Write::Remote { .. })));
    for node in targets {
        let rows = write(session, node).await?;
        log.line(format_args!("{}: {rows} rows written", node.title));
        total += rows;
    }
    let moved: Record = Box::new(move |writer| {
        let mut moved = high_marks.iter().filter(|(_, new)| !new.is_empty());
        moved.try_for_each(|(key, new)| {
            writer.move_watermark(&run.name, key, run.watermarks.get(key).map(String::as_str), new)
        })
    });
    Ok((total, moved))
}

async fn write(session: &mut Session, node: &NodePlan) -> Result<u64> {
    let (Some(write), Some(rows)) = (&node.write, node.outputs.first()) else { return Ok(0) };
    let (Write::Statements { skips_empty, .. } | Write::Remote { skips_empty, .. }) = write;
    if *skips_empty
        && execute(session, node, &format!("SELECT 1 FROM ({}) own LIMIT 1", rows.sql)).await?.value.is_none()
    {
        return Ok(0);
    }
    match write {
        Write::Statements { all, .. } => {
            let mut written = 0;
            for (before, after) in all {
                let sql = after.as_ref().map_or_else(|| before.clone(), |after| format!("{before}{}{after}", rows.sql));
                written = execute(session, node, &sql).await?.written;
            }
            Ok(written)
        }
        Write::Remote { connection, schema, table, mode, creates, .. } => session
            .write_remote(&rows.sql, [connection, schema, table], mode, *creates)
            .await
            .map_err(|error| at(node, error)),
    }
}
