//! A workbook's sheet, as rows of cells.

use std::io::{Read, Seek};
use std::sync::atomic::{AtomicIsize, Ordering};

use calamine::{Data, Reader, Sheets, Xlsx, open_workbook_auto};
use itertools::Itertools;
use lakemill_types::{did_you_mean, same_name};

use crate::sheet_pieces::Pieces;
use crate::source::{Cell, Origin};
use crate::{Import, Result, fail, parallel};

/// Each row that has a value: its number, and its cells by column.
pub(crate) type Sheet = Vec<(u64, Vec<(usize, Cell<'static>)>)>;

fn cell(data: Data) -> Option<Cell<'static>> {
    let text = match data {
        Data::Empty => return None,
        Data::String(text) => return (!text.is_empty()).then(|| Cell::written(text.into())),
        // Excel keeps 15 digits; the rest are noise from binary fractions.
        Data::Float(x) if x.fract() != 0.0 => match x.to_string() {
            short if short.len() <= 16 => short,
            _ => format!("{x:.14e}").parse().unwrap_or(x).to_string(),
        },
        Data::Float(x) if x.abs() < 1e15 => (x as i64).to_string(),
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

fn too_large<T>() -> Result<T> {
    fail!("the workbook needs more memory than its cluster or lakemill.memory_limit allows; save the sheet as CSV")
}

/// `room` is the bytes that all sheets may still take.
fn read_sheet(workbook: &mut Sheets<impl Read + Seek>, name: &str, room: &AtomicIsize) -> Result<Sheet> {
    let (mut rows, mut uncounted) = (Sheet::new(), 0);
    let mut add = |(row, column): (u32, u32), data| {
        let (Some(cell), line) = (cell(data), u64::from(row) + 1) else { return Ok(()) };
        uncounted += (cell.text.len() + size_of::<(usize, Cell)>()) as isize;
        if uncounted > 1 << 20 && room.fetch_sub(std::mem::take(&mut uncounted), Ordering::Relaxed) < 0 {
            return too_large();
        }
        match rows.last_mut() {
            Some((last, cells)) if *last == line => cells.push((column as usize, cell)),
            last => {
                let mut cells = Vec::with_capacity(last.map_or(1, |(_, cells)| cells.len()));
                cells.push((column as usize, cell));
                rows.push((line, cells));
            }
        }
        Ok(())
    };
    if let Sheets::Xlsx(workbook) = workbook {
        // A range would hold every empty cell up to the furthest one.
        let mut cells = workbook.worksheet_cells_reader(name)?;
        while let Some(cell) = cells.next_cell()? {
            add(cell.get_position(), cell.get_value().clone().into())?;
        }
    } else {
        let range = workbook.worksheet_range(name)?;
        let (top, left) = range.start().unwrap_or_default();
        range
            .used_cells()
            .try_for_each(|(row, column, data)| add((top + row as u32, left + column as u32), data.clone()))?;
    }
    Ok(rows)
}

/// A file need not list its cells in order.
fn in_order(pieces: impl Iterator<Item = Sheet>) -> Sheet {
    let mut rows = pieces.concat();
    rows.sort_by_key(|(line, _)| *line);
    rows.dedup_by(|later, earlier| {
        let is_same = later.0 == earlier.0;
        if is_same {
            earlier.1.append(&mut later.1);
        }
        is_same
    });
    rows
}

fn names_in(workbook: &Sheets<impl Read + Seek>) -> Vec<String> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
    sheets.map(|sheet| sheet.name.clone()).collect()
}

/// None, if it is no workbook.
pub fn sheet_names(path: &std::path::Path) -> Vec<String> {
    let is_workbook = matches!(crate::FileFormat::of(path, &Default::default()), Ok(crate::FileFormat::Excel));
    is_workbook.then(|| open_workbook_auto(path).ok()).flatten().map(|workbook| names_in(&workbook)).unwrap_or_default()
}

/// The sheet that was asked for, or else all.
fn read_sheets(
    mut workbook: Sheets<impl Read + Seek>,
    wanted: Option<&String>,
    room: &AtomicIsize,
) -> Result<Vec<(String, Sheet)>> {
    let mut names = names_in(&workbook);
    if let Some(wanted) = wanted {
        let Some(name) = names.iter().find(|name| same_name(name, wanted)) else {
            fail!("there is no sheet `{wanted}` among {}{}", names.join(", "), did_you_mean(wanted, &names));
        };
        names = vec![name.clone()];
    }
    names.into_iter().map(|name| read_sheet(&mut workbook, &name, room).map(|rows| (name, rows))).collect()
}

pub(crate) fn read(import: &Import, notes: &mut Vec<String>) -> Result<Sheet> {
    let (wanted, unreadable) = (import.options.sheet.as_ref(), |error: calamine::Error| {
        crate::Error(format!("this is not a readable workbook: {error}"))
    });
    // A sheet's XML is several times the size of its cells, and one value in it is read whole.
    let archive = std::fs::File::open(import.path).ok().and_then(|file| zip::ZipArchive::new(file).ok());
    if archive.and_then(|archive| archive.decompressed_size()).is_some_and(|bytes| bytes > 2 * import.memory as u128) {
        return too_large();
    }
    let room = AtomicIsize::new(import.memory.try_into().unwrap_or(isize::MAX));
    let mut parts = match Pieces::of(import.path, import.threads, import.memory / 4) {
        Some(pieces) => parallel::map(import.threads, 0..pieces.count(), |_, piece| {
            read_sheets(
                Sheets::Xlsx(Xlsx::new(pieces.workbook(piece)?).map_err(|error| unreadable(error.into()))?),
                wanted,
                &room,
            )
        })?,
        None => vec![read_sheets(open_workbook_auto(import.path).map_err(unreadable)?, wanted, &room)?],
    };
    let mut filled = Vec::new();
    for at in 0..parts[0].len() {
        let rows = in_order(parts.iter_mut().map(|part| std::mem::take(&mut part[at].1)));
        filled.extend(Some((parts[0][at].0.clone(), rows)).filter(|(_, rows)| !rows.is_empty()));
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
