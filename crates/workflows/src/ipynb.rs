//! Notebooks from and to Jupyter's format. SQL cells are spelled as JupySQL spells them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::notebook::{Cell, CellOutput, CellRun, Notebook};
use crate::{Error, Result, fail};

const SQL_MAGIC: &str = "%%sql";

#[derive(Deserialize)]
struct Jupyter {
    cells: Vec<JupyterCell>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct JupyterCell {
    cell_type: String,
    source: Lines,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Lines {
    Joined(String),
    Apart(Vec<String>),
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("this is not a Jupyter notebook of format 4: {error}"))
}

/// The text of the notebook's own file. Outputs are left behind.
pub fn import(json: &str) -> Result<String> {
    let Jupyter { cells, metadata } = serde_json::from_str(json).map_err(unreadable)?;
    if let Some(language) =
        metadata["kernelspec"]["language"].as_str().filter(|own| !own.eq_ignore_ascii_case("python"))
    {
        fail!("this notebook is in {language}, and only Python and SQL can run");
    }
    let parameters: Option<BTreeMap<_, _>> =
        serde_json::from_value(metadata["lakemill"]["parameters"].clone()).map_err(unreadable)?;
    let cells =
        (1..).zip(cells).map(|(number, own)| cell(own, number).map(|own| Cell { id: format!("c{number}"), ..own }));
    let notebook = Notebook { parameters: parameters.unwrap_or_default(), cells: cells.collect::<Result<_>>()? };
    serde_saphyr::to_string(&notebook).map_err(unreadable)
}

fn cell(JupyterCell { cell_type, source, mut metadata }: JupyterCell, number: usize) -> Result<Cell> {
    let text = match source {
        Lines::Joined(text) => text,
        Lines::Apart(lines) => lines.concat(),
    };
    if let Some(chart) = metadata.get_mut("lakemill").filter(|_| cell_type == "raw") {
        return serde_json::from_value(chart.take()).map_err(unreadable);
    }
    Ok(match text.strip_prefix(SQL_MAGIC) {
        _ if cell_type != "code" => Cell { markdown: Some(text), ..Cell::default() },
        Some(rest) => {
            let (line, sql) = rest.split_once('\n').unwrap_or((rest, ""));
            let name = match line.trim().strip_suffix("<<") {
                Some(name) => Some(name.trim().to_owned()),
                None if line.trim().is_empty() => None,
                None => fail!(
                    "cell {number}: after {SQL_MAGIC} only `NAME <<` may stand on the line, and not `{}`",
                    line.trim()
                ),
            };
            Cell { name, sql: Some(sql.to_owned()), ..Cell::default() }
        }
        None => Cell { python: Some(text), ..Cell::default() },
    })
}

pub fn export(notebook: &Notebook, runs: &[CellRun]) -> Value {
    let cell = |(number, cell): (usize, &Cell)| {
        let (id, run) = (format!("c{number}"), runs.iter().find(|run| run.cell.id == cell.id));
        let code = match (&cell.markdown, &cell.sql, &cell.python) {
            (Some(text), ..) => return json!({"id": id, "cell_type": "markdown", "metadata": {}, "source": text}),
            (_, Some(sql), _) => {
                format!("{SQL_MAGIC}{}\n{sql}", cell.name.as_ref().map_or(String::new(), |name| format!(" {name} <<")))
            }
            (.., Some(python)) => python.clone(),
            _ => {
                return json!({"id": id, "cell_type": "raw", "metadata": {"lakemill": cell}, "source": cell.script().ok()});
            }
        };
        let error = run
            .and_then(|run| run.error.as_ref())
            .map(|text| json!({"output_type": "stream", "name": "stderr", "text": text}));
        let outputs: Vec<_> = run.iter().flat_map(|run| &run.outputs).map(output).chain(error).collect();
        json!({"id": id, "cell_type": "code", "metadata": {}, "source": code, "execution_count": null, "outputs": outputs})
    };
    json!({
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "lakemill": {"parameters": notebook.parameters},
        },
        "cells": (1..).zip(&notebook.cells).map(cell).collect::<Vec<_>>(),
    })
}

fn output(own: &CellOutput) -> Value {
    let data = match own {
        CellOutput::Text { text } => json!({"text/plain": text}),
        CellOutput::Png { data } => json!({"image/png": data}),
        CellOutput::Table { names, rows, total, .. } => {
            let line = |row: &Vec<Option<String>>| {
                Vec::from_iter(row.iter().map(|value| value.as_deref().unwrap_or("NULL"))).join("\t") + "\n"
            };
            let body: String = rows.iter().map(line).collect();
            json!({"text/plain": format!("{}\n{body}({} of {total} rows)", names.join("\t"), rows.len())})
        }
    };
    json!({"output_type": "display_data", "metadata": {}, "data": data})
}
