//! Queries in online and request mode.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use futures::{StreamExt, stream};
use lakemill_files::Location;
use lakemill_metastore::Properties;
use lakemill_syntax::Name;
use lakemill_syntax::ast::helpers::attached_token::AttachedToken;
use lakemill_syntax::ast::{Expr, Parens, Query, Values};

use super::{database_of, files};
use crate::Output;
use crate::bind::{Binder, Relation};
use crate::command::{Outcome, Rows, query};
use crate::deployment::Deployed;
use crate::error::{At, Result, fail};
use crate::exec::Prepared;
use crate::work::Work;

pub(super) async fn configured(
    work: &Work,
    query: &Query,
    outfile: Option<&(String, Properties)>,
    requests: &[Vec<Expr>],
    output: &mut dyn Output,
) -> Result<Outcome> {
    match (work.variable("execute_mode")? == "request", requests.is_empty(), outfile) {
        (true, _, Some(_)) => fail!("INTO OUTFILE works in offline and online mode"),
        (true, false, None) => {
            Ok(answer(work, &Deployed::compile(work, query)?.connect(work).await?, requests).await?.into())
        }
        (false, false, _) => fail!("CONFIG has request rows, so it needs execute_mode = 'request'"),
        (_, true, Some((path, options))) => {
            let written = files::export(work, query, path, options).await?;
            if Location::parse(path)?.scheme().is_empty() {
                output.notice(&format!(
                    "{path} is where `hadoop fs` looks; for a path of this machine, write file://{path}"
                ));
            }
            Ok(written)
        }
        (_, true, None) => query::query(work, query, None, output).await,
    }
}

pub(in crate::command) async fn preview(
    work: &Work,
    rows: Relation,
    output: &mut dyn Output,
) -> Result<crate::exec::Batches> {
    let most = work.number_variable("preview_rows")? as usize;
    let (mut batches, mut room) = (
        Prepared::for_reading(work, rows.build(|plan| plan.limit(0, Some(most + 1)))?.plan).await?.collect().await?,
        most,
    );
    if batches.iter().map(RecordBatch::num_rows).sum::<usize>() > most {
        output.notice(&format!("this preview is cut at {most} rows; raise @@preview_rows, or use INTO OUTFILE"));
    }
    for batch in &mut batches {
        *batch = batch.slice(0, room.min(batch.num_rows()));
        room -= batch.num_rows();
    }
    Ok(stream::iter(batches).map(Ok).boxed())
}

pub(super) async fn call(work: &Work, name: &Name, row: &[Expr]) -> Result<Rows> {
    let (deployed, _) = work.engine.deployment(&database_of(work, name)?, &name.name.value).await.at(&name.name)?;
    answer(work, &deployed, &[row.to_vec()]).await
}

async fn answer(work: &Work, deployed: &Deployed, requests: &[Vec<Expr>]) -> Result<Rows> {
    let types: Vec<_> = deployed.input.iter().map(|column| column.sql_type.clone()).collect();
    if let Some(row) = requests.iter().find(|row| row.len() != types.len()) {
        fail!(
            at & row[0],
            "a request has {} values, and {} has {} columns",
            row.len(),
            deployed.plan.main.definition,
            types.len()
        );
    }
    let bracketed = |row: &Vec<Expr>| Parens {
        opening_token: AttachedToken::empty(),
        content: row.clone(),
        closing_token: AttachedToken::empty(),
    };
    let values = Values { explicit_row: false, value_keyword: false, rows: requests.iter().map(bracketed).collect() };
    let given =
        Prepared::new(work, Binder::new(work).values_list(&values, Some(&types))?.plan).await?.collect().await?;
    let given = concat_batches(&deployed.input_schema, &given)?;
    lakemill_types::check_nulls(&deployed.input, given.columns())?;
    Ok(Rows::of_batch(deployed.output.clone(), deployed.answer(&given)?))
}
