//! A workbook's sheet, as rows of cells.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;

use calamine::{Data, Reader, Sheets, open_workbook_auto};
use itertools::Itertools;
use lakemill_types::{did_you_mean, same_name};

use crate::source::{Cell, Origin};
use crate::{Import, Result, fail};

/// Each row that has a value: its number, and its cells by column.
pub(crate) type Sheet = Vec<(u64, Vec<(usize, Cell<'static>)>)>;

fn cell(data: Data) -> Option<Cell<'static>> {
    let text = match data {
        Data::Empty => return None,
        Data::String(text) => return (!text.is_empty()).then(|| Cell::written(text.into())),
        // Excel keeps 15 digits; the rest are noise from binary fractions.
        Data::Float(x) if x.fract() != 0.0 => format!("{x:.14e}").parse().unwrap_or(x).to_string(),
        Data::DateTime(span) if span.is_duration() || (0.0..1.0).contains(&span.as_f64()) => {
            let seconds = (span.as_f64().abs() * 86_400.0).round() as u64;
            format!(
                "{}{:02}:{:02}:{:02}",
                if span.as_f64() < 0.0 { "-" } else { "" },
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60
            )
        }
        Data::DateTime(moment) => match moment.as_datetime() {
            Some(moment) if moment.time() == chrono::NaiveTime::MIN => moment.date().to_string(),
            Some(moment) => moment.to_string(),
            None => moment.as_f64().to_string(),
        },
        other => other.to_string(),
    };
    Some(Cell { text: text.into(), origin: Origin::Typed })
}

fn read_sheet(workbook: &mut Sheets<BufReader<File>>, name: &str) -> Result<Sheet> {
    let mut rows = BTreeMap::<u64, Vec<_>>::new();
    let mut add = |(row, column): (u32, u32), data| {
        if let Some(cell) = cell(data) {
            rows.entry(u64::from(row) + 1).or_default().push((column as usize, cell));
        }
    };
    if let Sheets::Xlsx(workbook) = workbook {
        // A range would hold every empty cell up to the furthest one.
        let mut cells = workbook.worksheet_cells_reader(name)?;
        while let Some(cell) = cells.next_cell()? {
            add(cell.get_position(), cell.get_value().clone().into());
        }
    } else {
        let range = workbook.worksheet_range(name)?;
        let (top, left) = range.start().unwrap_or_default();
        range.used_cells().for_each(|(row, column, data)| add((top + row as u32, left + column as u32), data.clone()));
    }
    Ok(rows.into_iter().collect())
}

fn names_in(workbook: &Sheets<BufReader<File>>) -> Vec<String> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
    sheets.map(|sheet| sheet.name.clone()).collect()
}

/// None, if it is no workbook.
pub fn sheet_names(path: &std::path::Path) -> Vec<String> {
    let is_workbook = matches!(crate::FileFormat::of(path, &Default::default()), Ok(crate::FileFormat::Excel));
    is_workbook.then(|| open_workbook_auto(path).ok()).flatten().map(|workbook| names_in(&workbook)).unwrap_or_default()
}

pub(crate) fn read(import: &Import, notes: &mut Vec<String>) -> Result<Sheet> {
    let mut workbook = open_workbook_auto(import.path)
        .map_err(|error| crate::Error(format!("this is not a readable workbook: {error}")))?;
    let names = names_in(&workbook);
    if let Some(wanted) = &import.options.sheet {
        let Some(name) = names.iter().find(|name| same_name(name, wanted)) else {
            fail!("there is no sheet `{wanted}` among {}{}", names.join(", "), did_you_mean(wanted, &names));
        };
        return read_sheet(&mut workbook, name);
    }
    let mut filled = Vec::new();
    for name in &names {
        filled.extend(Some((name, read_sheet(&mut workbook, name)?)).filter(|(_, rows)| !rows.is_empty()));
    }
    let size = |(_, rows): &(_, Sheet)| rows.iter().map(|(_, cells)| cells.len()).sum::<usize>();
    let listed = filled.iter().map(|(name, _)| name).join(", ");
    if filled.iter().any(|sheet| size(sheet) > size(&filled[0])) {
        fail!("the workbook has several sheets ({listed}), and the first is not the largest; choose one with --sheet");
    }
    notes.extend(
        (filled.len() > 1).then(|| format!("only the first of the sheets {listed} was read; --sheet chooses another")),
    );
    Ok(filled.into_iter().next().map(|(_, rows)| rows).unwrap_or_default())
}
