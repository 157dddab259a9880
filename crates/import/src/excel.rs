//! A workbook's sheet, as rows of cells.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use calamine::{Data, DataRef, Reader, SheetVisible, Sheets, Xlsx, open_workbook_auto, open_workbook_auto_from_rs};
use itertools::Itertools;
use lakemill_types::{did_you_mean, same_name};
use zip::ZipArchive;

use crate::sheet_pieces::Pieces;
use crate::source::{Cell, Origin};
use crate::{Error, Import, Result, fail, ods, parallel, preview};

/// A value and a formula, as calamine holds them.
const ODS_CELL_BYTES: u64 = 56;
/// Finding merged cells reads a sheet again, and nobody lays out a longer one by hand.
const MOST_ROWS_MERGED: usize = 20_000;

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

/// By its content, since workbooks are often given another kind's name.
fn open(path: &Path, memory: usize) -> Result<Sheets<impl Read + Seek + use<>>> {
    let mut archive = ZipArchive::new(File::open(path)?).ok();
    let content = archive.as_mut().and_then(|archive| archive.by_name("content.xml").ok());
    if content.map_or(0, ods::cells).saturating_mul(ODS_CELL_BYTES) > memory as u64 {
        return too_large();
    }
    open_workbook_auto_from_rs(Cursor::new(Arc::<[u8]>::from(std::fs::read(path)?))).map_err(|vague| {
        let cause = open_workbook_auto(path).err().unwrap_or(vague);
        Error(format!("this is not a readable workbook ({cause}); it may be damaged, HTML, or text for --format csv"))
    })
}

/// The cells whose format is like `00000`, which shows a number as a code, with that many digits.
fn code_widths(workbook: &mut Xlsx<impl Read + Seek>, name: &str) -> Result<HashMap<(u32, u32), usize>> {
    let (mut cells, mut found) = (workbook.worksheet_cells_reader(name)?, HashMap::new());
    let formats = cells.styles().iter().map(|style| style.number_format.as_ref().map_or("", |own| &own.format_code));
    let widths = formats
        .map(|code| (code.len() > 1 && code.bytes().all(|byte| byte == b'0')).then_some(code.len()))
        .collect_vec();
    if widths.iter().any(Option::is_some) {
        while let Some((row, column, style)) = cells.next_style_id()? {
            found.extend(widths.get(style).copied().flatten().map(|width| ((row, column), width)));
        }
    }
    Ok(found)
}

struct Named {
    name: String,
    rows: Sheet,
    notes: Vec<String>,
}

/// `room` is the bytes that all sheets may still take.
fn read_sheet(workbook: &mut Sheets<impl Read + Seek>, name: String, room: &AtomicIsize) -> Result<Named> {
    let (mut rows, mut uncounted, mut uncalculated) = (Sheet::new(), 0, None);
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
        let widths = code_widths(workbook, &name)?;
        // A range would hold every empty cell up to the furthest one.
        let mut cells = workbook.worksheet_cells_reader(&name)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata()? {
            match cell.value {
                DataRef::Empty if cell.formula.is_some() => uncalculated = uncalculated.or(Some(cell.pos.0 + 1)),
                DataRef::Float(code)
                    if let Some(width) = widths.get(&cell.pos)
                        && code.fract() == 0.0 =>
                {
                    add(cell.pos, Data::String(format!("{code:0width$}")))?;
                }
                value => add(cell.pos, value.into())?,
            }
        }
    } else {
        let range = workbook.worksheet_range(&name)?;
        let (top, left) = range.start().unwrap_or_default();
        range
            .used_cells()
            .try_for_each(|(row, column, data)| add((top + row as u32, left + column as u32), data.clone()))?;
    }
    let uncalculated = uncalculated.map(|line| {
        format!("formulas, the first on line {line}, have no saved result and are NULL; saving the file in a spreadsheet program works them out")
    });
    let merged =
        (rows.len() < MOST_ROWS_MERGED).then(|| merged_lines(workbook, &name)).flatten().map(|(first, last)| {
            format!(
                "merged cells, such as on lines {first} to {last}, have their value in their first row and NULL below"
            )
        });
    Ok(Named { name, rows, notes: uncalculated.into_iter().chain(merged).collect() })
}

/// The last cell that spans rows, since titles do too.
fn merged_lines(workbook: &mut Sheets<impl Read + Seek>, name: &str) -> Option<(u32, u32)> {
    let all = match workbook {
        Sheets::Xlsx(workbook) => workbook.merge_cells_by_sheet_name(name).ok()?,
        Sheets::Xls(workbook) => workbook.merge_cells_by_sheet_name(name).ok()?,
        _ => return None,
    };
    all.iter().map(|cell| (cell.start.0 + 1, cell.end.0 + 1)).filter(|(first, last)| first < last).max()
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

fn names_in(workbook: &Sheets<impl Read + Seek>, with_hidden: bool) -> Vec<String> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
    sheets
        .filter(|sheet| with_hidden || sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect()
}

/// None, if it is no workbook.
pub fn sheet_names(path: &Path) -> Vec<String> {
    let is_workbook = matches!(crate::FileFormat::of(path, &Default::default()), Ok(crate::FileFormat::Excel));
    is_workbook
        .then(|| open(path, preview::MEMORY).ok())
        .flatten()
        .map(|workbook| names_in(&workbook, true))
        .unwrap_or_default()
}

/// The sheet that was asked for, or else all that are not hidden.
fn read_sheets(
    mut workbook: Sheets<impl Read + Seek>,
    wanted: Option<&String>,
    room: &AtomicIsize,
) -> Result<Vec<Named>> {
    let mut names = names_in(&workbook, wanted.is_some());
    if let Some(wanted) = wanted {
        let Some(name) = names.iter().find(|name| same_name(name, wanted)) else {
            fail!("there is no sheet `{wanted}` among {}{}", names.join(", "), did_you_mean(wanted, &names));
        };
        names = vec![name.clone()];
    }
    names.into_iter().map(|name| read_sheet(&mut workbook, name, room)).collect()
}

pub(crate) fn read(import: &Import, notes: &mut Vec<String>) -> Result<Sheet> {
    let wanted = import.options.sheet.as_ref();
    if import.path.metadata()?.len() == 0 {
        return Ok(Sheet::new());
    }
    // A sheet's XML is several times the size of its cells, and one value in it is read whole.
    let archive = ZipArchive::new(File::open(import.path)?).ok();
    let unpacked = archive.and_then(|archive| archive.decompressed_size());
    if unpacked.unwrap_or(import.path.metadata()?.len().into()) > 2 * import.memory as u128 {
        return too_large();
    }
    let room = AtomicIsize::new(import.memory.try_into().unwrap_or(isize::MAX));
    let mut parts = match Pieces::of(import.path, import.threads, import.memory / 4) {
        Some(pieces) => parallel::map(import.threads, 0..pieces.count(), |_, piece| {
            read_sheets(Sheets::Xlsx(Xlsx::new(pieces.workbook(piece)?)?), wanted, &room)
        })?,
        None => vec![read_sheets(open(import.path, import.memory)?, wanted, &room)?],
    };
    let mut filled = Vec::new();
    for at in 0..parts[0].len() {
        let rows = in_order(parts.iter_mut().map(|part| std::mem::take(&mut part[at].rows)));
        let notes = parts.iter().map(|part| &part[at].notes).find(|own| !own.is_empty()).cloned().unwrap_or_default();
        filled.extend((!rows.is_empty()).then(|| Named { name: parts[0][at].name.clone(), rows, notes }));
    }
    let size = |sheet: &Named| sheet.rows.iter().map(|(_, cells)| cells.len()).sum::<usize>();
    let listed = filled.iter().map(|sheet| &sheet.name).join(", ");
    if filled.iter().any(|sheet| size(sheet) > size(&filled[0])) {
        fail!("the workbook has several sheets ({listed}), and the first is not the largest; choose one with --sheet");
    }
    notes.extend(
        (filled.len() > 1).then(|| format!("only the first of the sheets {listed} was read; --sheet chooses another")),
    );
    let Some(first) = filled.into_iter().next() else { return Ok(Sheet::new()) };
    notes.extend(first.notes);
    Ok(first.rows)
}
