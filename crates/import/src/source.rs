//! Any file of rows and cells, behind one interface.

use std::borrow::Cow;

use arrow::buffer::Buffer;

use crate::blocks::{TextBlock, TextFile, last_line_end};
use crate::delimited::Delimited;
use crate::json_lines::Keys;
use crate::{Error, FileFormat, Import, Result, excel, json_lines, parallel};

const SAMPLE_BYTES: usize = 256 << 10;
/// From 32 MiB the allocator gives each freed block back to the system, which must clear the next one.
const MOST_BLOCK_BYTES: usize = 30 << 20;
const SHEET_BLOCK_ROWS: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// Typed by a person or an export, in any spelling.
    Written,
    /// A value whose type the file knows, in our own spelling.
    Typed,
    /// Never a number, and not NULL when empty.
    JsonString,
}

#[derive(Clone, Debug)]
pub(crate) struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub origin: Origin,
}

impl<'a> Cell<'a> {
    pub fn written(text: Cow<'a, str>) -> Self {
        Self { text, origin: Origin::Written }
    }

    /// Without the space around it.
    #[inline(always)]
    pub fn trimmed(&self) -> &str {
        match self.text.as_bytes() {
            [only] if only.is_ascii_graphic() => &self.text,
            [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => &self.text,
            _ => self.text.trim(),
        }
    }

    #[inline(always)]
    pub fn is_blank(&self) -> bool {
        self.trimmed().is_empty()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub line: u64,
    pub cells: &'a [Cell<'a>],
}

pub(crate) enum Source {
    Delimited(TextFile, Delimited),
    JsonLines(TextFile, Keys),
    Sheet(excel::Sheet),
}

pub(crate) enum Block {
    Text(TextBlock),
    Rows(std::ops::Range<usize>),
}

impl Block {
    /// What the cells' texts may lie in.
    pub fn bytes(&self) -> Buffer {
        if let Self::Text(block) = self { block.bytes.clone() } else { Buffer::default() }
    }
}

pub(crate) type Blocks<'a> = Box<dyn Iterator<Item = Result<Block>> + Send + 'a>;

/// Each block becomes a file of the table, so they are as large as keeps all threads busy.
fn block_bytes(file: &TextFile, import: &Import) -> usize {
    let most = (file.size as usize / 64).clamp(16 << 20, MOST_BLOCK_BYTES);
    let most = most.min((import.memory / import.threads / 4).max(1 << 20));
    let pieces = (file.size as usize).div_ceil(most).next_multiple_of(import.threads).max(1);
    (file.size as usize / pieces + (64 << 10)).max(most.min(8 << 20))
}

impl Source {
    pub fn open(import: &Import, format: FileFormat, notes: &mut Vec<String>) -> Result<Self> {
        if format == FileFormat::Excel {
            return excel::read(import, notes).map(Self::Sheet);
        }
        if format == FileFormat::Json {
            let file = TextFile::open_json(import)?;
            let names =
                parallel::map(import.threads, file.blocks(block_bytes(&file, import), last_line_end)?, |_, block| {
                    let block = block?;
                    import.destination.progress(block.done)?;
                    json_lines::names(block.text()?, block.first_line)
                })?;
            return Ok(Self::JsonLines(file, Keys::new(names.into_iter().flatten().collect())));
        }
        let file = TextFile::open(import)?;
        let start = file.blocks(SAMPLE_BYTES, last_line_end)?.next().transpose()?;
        let (start, given) =
            (start.as_ref().map_or(Ok(""), TextBlock::text)?, import.options.delimiter.as_ref().map(|given| given.0));
        let is_tsv = given.is_none() && format == FileFormat::Tsv;
        if is_tsv && !start.contains('\t') && start.lines().next().is_some_and(|header| header.contains([',', ';'])) {
            crate::fail!("this .tsv file has no tabs; say with --delimiter what separates its fields");
        }
        let format = Delimited::sniff(start, given.or(is_tsv.then_some(b'\t')), import.options.quotes);
        Ok(Self::Delimited(file, format))
    }

    /// With only the keys of its first lines.
    pub fn guess_json(import: &Import) -> Result<Self> {
        let file = TextFile::open_json(import)?;
        let start = file.blocks(SAMPLE_BYTES, last_line_end)?.next().transpose()?;
        let names = json_lines::names(start.as_ref().map_or(Ok(""), TextBlock::text)?, 1)?;
        Ok(Self::JsonLines(file, Keys::new(names)))
    }

    /// The first rows.
    pub fn sample(&self) -> Result<Option<Block>> {
        self.sized_blocks(|_| SAMPLE_BYTES)?.next().transpose()
    }

    pub fn blocks(&self, import: &Import) -> Result<Blocks<'_>> {
        self.sized_blocks(|file| block_bytes(file, import))
    }

    fn sized_blocks(&self, size: impl Fn(&TextFile) -> usize) -> Result<Blocks<'_>> {
        let text = |block: Result<_>| block.map(Block::Text);
        Ok(match self {
            Self::Delimited(file, format) => {
                Box::new(file.blocks(size(file), |bytes| format.last_record_end(bytes))?.map(text))
            }
            Self::JsonLines(file, _) => Box::new(file.blocks(size(file), last_line_end)?.map(text)),
            Self::Sheet(rows) => Box::new(
                (0..rows.len())
                    .step_by(SHEET_BLOCK_ROWS)
                    .map(|first| Ok(Block::Rows(first..rows.len().min(first + SHEET_BLOCK_ROWS)))),
            ),
        })
    }

    /// How much of the file lies up to the end of a block, from 0 to 1.
    pub fn done(&self, block: &Block) -> f64 {
        match (self, block) {
            (_, Block::Text(block)) => block.done,
            (Self::Sheet(rows), Block::Rows(range)) => range.end as f64 / rows.len() as f64,
            _ => 0.0,
        }
    }

    pub fn visit<E: From<Error>>(&self, block: &Block, visit: &mut dyn FnMut(Row) -> Result<(), E>) -> Result<(), E> {
        match (self, block) {
            (Self::Delimited(_, format), Block::Text(block)) => format.visit(block.text()?, block.first_line, visit),
            (Self::JsonLines(_, keys), Block::Text(block)) => keys.visit(block.text()?, block.first_line, visit),
            (Self::Sheet(rows), Block::Rows(range)) => rows[range.clone()].iter().try_for_each(|(line, filled)| {
                let mut cells =
                    vec![Cell::written("".into()); filled.iter().map(|(column, _)| column + 1).max().unwrap_or(0)];
                filled.iter().for_each(|(column, cell)| {
                    cells[*column] = Cell { text: Cow::Borrowed(&cell.text), origin: cell.origin }
                });
                visit(Row { line: *line, cells: &cells })
            }),
            _ => Ok(()),
        }
    }
}
