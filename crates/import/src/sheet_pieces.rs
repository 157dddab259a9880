//! A large sheet as several workbooks, since calamine reads one on a single thread.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Write};
use std::path::Path;

use memchr::memmem::find;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::Result;

const LEAST_PIECE_BYTES: usize = 2 << 20;
const ROWS_START: &[u8] = b"<sheetData>";
const ROWS_END: &[u8] = b"</sheetData></worksheet>";
/// Only a row that states its number can begin a piece.
const NUMBERED_ROW: &[u8] = b"<row r=\"";

pub(crate) struct Pieces<'a> {
    path: &'a Path,
    entry: String,
    xml: Vec<u8>,
    /// Where each piece's rows begin, and then the end.
    cuts: Vec<usize>,
}

fn is_sheet(entry: &str) -> bool {
    entry.starts_with("xl/worksheets/") && entry.ends_with(".xml")
}

fn archive(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    Ok(ZipArchive::new(BufReader::new(File::open(path)?))?)
}

impl<'a> Pieces<'a> {
    /// Of an xlsx file's largest sheet, if that is worth dividing and no longer than `most_bytes`.
    pub fn of(path: &'a Path, threads: usize, most_bytes: usize) -> Option<Self> {
        let mut archive = archive(path).ok()?;
        let entries = 0..archive.len();
        let sheet = |at| {
            let own = archive.by_index_raw(at).ok()?;
            Some((own.size() as usize, own.name().ok()?.into_owned())).filter(|(_, name)| is_sheet(name))
        };
        let (size, entry) = entries.filter_map(sheet).max()?;
        let count = Some(threads.min(size / LEAST_PIECE_BYTES)).filter(|count| *count > 1 && size <= most_bytes)?;
        let mut xml = Vec::with_capacity(size + 1);
        archive.by_name(&entry).ok()?.take(size as u64 + 1).read_to_end(&mut xml).ok()?;
        // In a comment or CDATA, what looks like a row is none.
        if xml.len() != size || find(&xml, b"<!").is_some() {
            return None;
        }
        let mut cuts = vec![find(&xml, ROWS_START)? + ROWS_START.len()];
        for piece in 1..count {
            let from = (size / count * piece).max(cuts[piece - 1]);
            cuts.push(from + find(&xml[from..], NUMBERED_ROW)?);
        }
        cuts.push(size);
        Some(Self { path, entry, xml, cuts })
    }

    pub fn count(&self) -> usize {
        self.cuts.len() - 1
    }

    /// A whole workbook with some of the sheet's rows. Only the first has the rows of the other sheets.
    pub fn workbook(&self, piece: usize) -> Result<Cursor<Vec<u8>>> {
        let (mut original, rows) = (archive(self.path)?, &self.xml[self.cuts[piece]..self.cuts[piece + 1]]);
        let mut own = ZipWriter::new(Cursor::new(Vec::with_capacity(rows.len() + (1 << 20))));
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        for at in 0..original.len() {
            let entry = original.by_index_raw(at)?;
            let name = entry.name()?.into_owned();
            if name == self.entry || piece > 0 && is_sheet(&name) {
                own.start_file(&name, stored)?;
                own.write_all(&self.xml[..self.cuts[0]])?;
                own.write_all(if name == self.entry { rows } else { &[] })?;
                own.write_all(ROWS_END)?;
            } else {
                own.raw_copy_file(entry)?;
            }
        }
        Ok(own.finish()?)
    }
}
