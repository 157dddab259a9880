//! Rows in a ruled table, for people.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use comfy_table::{CellAlignment, Table, presets};
use lakemill_engine::Heading;
use lakemill_types::render::printers;
use lakemill_types::{Column, Zone};

use super::Sheet;

/// A table's widths need all of its rows, so a long result is printed as several. A shell shows only the first.
const PAGE_ROWS: usize = 1000;

/// Control characters are escaped, so that no value can steer the terminal.
pub fn table<S: AsRef<str>>(
    titles: impl IntoIterator<Item = S>,
    rows: impl IntoIterator<Item = Vec<String>>,
    is_number: impl Fn(usize) -> bool,
) -> Table {
    let visible = |text: &str| {
        text.chars()
            .map(|c| if c.is_control() && c != '\n' { c.escape_debug().to_string() } else { c.into() })
            .collect::<String>()
    };
    let mut table = Table::new();
    table.load_style(presets::ASCII_FULL_CONDENSED).set_header(titles.into_iter().map(|title| visible(title.as_ref())));
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| visible(cell)).collect::<Vec<_>>()));
    table
        .column_iter_mut()
        .filter(|column| is_number(column.index))
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

pub(super) struct Grid {
    columns: Vec<Column>,
    zone: Zone,
    one_page: bool,
    page: Vec<Vec<String>>,
    left_out: usize,
}

impl Grid {
    pub fn new(heading: &Heading, one_page: bool) -> Self {
        Self { columns: heading.columns.clone(), zone: heading.zone, one_page, page: Vec::new(), left_out: 0 }
    }

    fn print_page(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let titles = self.columns.iter().map(|column| &column.name);
        writeln!(out, "{}", table(titles, self.page.drain(..), |column| self.columns[column].sql_type.is_numeric()))
    }
}

impl Sheet for Grid {
    fn rows(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> io::Result<()> {
        let printers = printers(batch, self.zone).map_err(io::Error::other)?;
        for row in 0..batch.num_rows() {
            if self.page.len() == PAGE_ROWS && self.one_page {
                self.left_out += batch.num_rows() - row;
                break;
            } else if self.page.len() == PAGE_ROWS {
                self.print_page(out)?;
            }
            let mut cells = vec![String::new(); printers.len()];
            printers.iter().zip(&mut cells).for_each(|(printer, cell)| printer.text(row, cell));
            self.page.push(cells);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
        self.print_page(out)?;
        if self.left_out > 0 {
            writeln!(out, "{} more rows are not shown; `lakemill sql -e` prints all", self.left_out)?;
        }
        Ok(())
    }
}
