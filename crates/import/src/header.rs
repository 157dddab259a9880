//! Where in a file its table lies, and what its columns are called.

use std::collections::HashSet;

use itertools::Itertools;
use lakemill_types::{Column, SqlType, did_you_mean, fold, same_name};

use crate::evidence::{Evidence, read_number};
use crate::source::{Cell, Row, Source};
use crate::{Error, Import, Options, Result, fail};

/// Titles and notes above a table take no more lines than this.
const LEADING_ROWS: usize = 100;
const TOTAL_WORDS: &[&str] = &["total", "totals", "grand total", "sum", "合计", "总计", "合計", "總計", "汇总", "总和"];

pub(crate) struct Header {
    /// For each column, its place among a row's cells and its name; empty if it has none.
    pub columns: Vec<(usize, String)>,
    /// How many fields a row of a text file has at least.
    pub least_fields: usize,
    pub lines: std::ops::RangeInclusive<u64>,
    /// The row that was taken for the header, if nobody said which it is.
    guessed: Option<(u64, Vec<Cell<'static>>)>,
    /// Whether the line just above it was skipped, though it lacks only one value of two.
    has_rival: bool,
}

fn filled(cells: &[Cell]) -> usize {
    cells.iter().filter(|cell| !cell.is_blank()).count()
}

/// Not the names that pandas writes, which leave only the first of the columns unnamed.
fn is_title(cells: &[Cell], next: &[Cell], widest: usize) -> bool {
    let is_label = cells.iter().find(|cell| !cell.is_blank()).is_some_and(|cell| cell.trimmed().ends_with([':', '：']));
    let lacks_only_first = widest == 2 && cells[0].is_blank() && !next[0].is_blank();
    filled(cells) * 2 <= widest && !lacks_only_first || is_label && filled(cells) < widest
}

pub(crate) fn owned(cells: &[Cell]) -> Vec<Cell<'static>> {
    cells.iter().map(|cell| Cell { text: cell.text.to_string().into(), origin: cell.origin }).collect()
}

impl Header {
    pub fn find(source: &Source, options: &Options, notes: &mut Vec<String>) -> Result<Self> {
        let lines = |first: u64| options.first_row.unwrap_or(first).max(first)..=options.last_row.unwrap_or(u64::MAX);
        if let Source::JsonLines(_, keys) = source {
            return Ok(Self {
                columns: keys.names.iter().cloned().enumerate().collect(),
                least_fields: 0,
                lines: lines(1),
                guessed: None,
                has_rival: false,
            });
        }
        let (mut rows, mut used) = (Vec::new(), Vec::<bool>::new());
        if let Some(sample) = source.sample()? {
            source.visit(&sample, &mut |row: Row| {
                if rows.len() < LEADING_ROWS && filled(row.cells) > 0 && row.line >= options.header_row.unwrap_or(0) {
                    rows.push((row.line, owned(row.cells)));
                }
                Ok::<_, Error>(())
            })?;
        }
        let Some(widest) = rows.iter().map(|(_, cells)| filled(cells)).max() else {
            fail!("there is no table here: the file is empty")
        };
        // A title is much narrower than the table, or narrower and set off from it by an empty line.
        let first_full = rows.iter().position(|(_, cells)| filled(cells) == widest).unwrap_or(0);
        let set_off = (1..=first_full).rfind(|at| {
            rows[*at].0 > rows[at - 1].0 + 1 && rows[..*at].iter().all(|(_, cells)| filled(cells) + 1 < widest)
        });
        let start = (set_off.unwrap_or(0)..)
            .find(|at| *at + 1 == rows.len() || !is_title(&rows[*at].1, &rows[at + 1].1, widest))
            .filter(|_| options.header_row.is_none())
            .unwrap_or(0);
        let (line, cells) = rows[start].clone();
        if options.header_row.is_some_and(|wanted| wanted != 0 && wanted != line) {
            fail!("line {} has no column names", options.header_row.unwrap_or(0));
        }
        notes
            .extend((start > 0).then(|| {
                format!("the column names are on line {line}; what stands above them was skipped as a title")
            }));
        for (_, cells) in &rows[start..] {
            used.resize(used.len().max(cells.len()), false);
            used.iter_mut().zip(cells).for_each(|(used, cell)| *used |= !cell.is_blank());
        }
        let has_names = options.header_row != Some(0);
        let name = |at: usize| {
            cells
                .get(at)
                .filter(|_| has_names)
                .map_or("", Cell::trimmed)
                .split(['\r', '\n'])
                .filter(|part| !part.is_empty())
                .join(" ")
        };
        let is_text = matches!(source, Source::Delimited(..));
        let columns = (0..if is_text { cells.len() } else { used.len() })
            .filter(|at| used[*at] || !has_names)
            .map(|at| (at, name(at)))
            .collect_vec();
        Ok(Self {
            least_fields: columns.last().filter(|_| is_text).map_or(0, |(at, _)| at + 1),
            columns,
            lines: lines(line + u64::from(has_names)),
            has_rival: start > 0 && rows[start - 1].0 + 1 == line && widest == 2,
            guessed: options.header_row.is_none().then_some((line, cells)),
        })
    }

    /// A column without a name is numbered, as Hive numbers them; a repeated name gets a suffix.
    pub fn names(&self, notes: &mut Vec<String>) -> Vec<String> {
        let mut taken = HashSet::new();
        let name = |(number, (_, written)): (usize, &(usize, String))| {
            let wanted = if written.is_empty() { format!("_c{number}") } else { written.clone() };
            let suffixed = (2..).map(|suffix| format!("{wanted}_{suffix}"));
            let name =
                [wanted.clone()].into_iter().chain(suffixed).find(|name| taken.insert(fold(name))).unwrap_or_default();
            notes.extend((name != wanted).then(|| format!("a second column `{wanted}` is called `{name}`")));
            name
        };
        self.columns.iter().enumerate().map(name).collect()
    }

    /// `all` is what the rows of data show, and `rest` what those after `first` do.
    pub fn check(&self, first: Row, all: &[Evidence], rest: &[Evidence], options: &Options) -> Result<()> {
        // For each column that has a type, whether the row's value is of it.
        let fits = |cells: &[Cell], evidence: &[Evidence]| {
            let typed = self.columns.iter().zip(evidence).filter(|(_, evidence)| evidence.is_typed());
            let values = typed
                .filter_map(|((at, _), evidence)| Some((cells.get(*at).filter(|cell| !cell.is_blank())?, evidence)));
            values
                .filter(|(cell, _)| !options.nulls.iter().any(|null| null == cell.trimmed()))
                .map(|(cell, evidence)| evidence.admits(cell))
                .collect_vec()
        };
        let Some((line, names)) = &self.guessed else { return Ok(()) };
        if fits(names, all).iter().all_equal_value() == Ok(&true) {
            fail!(
                "line {line} looks like data, not column names; say which with --header-row 0 (no names) or --header-row {line}"
            );
        }
        if self.has_rival && !fits(names, all).contains(&false) {
            let above = line - 1;
            fail!(
                "line {above} may be a title or the column names; say which with --header-row {line} or --header-row {above}"
            );
        }
        if options.first_row.is_none() && fits(first.cells, rest).len() > 1 && !fits(first.cells, rest).contains(&true)
        {
            let (own, next) = (first.line, first.line + 1);
            fail!(
                "line {own} looks like units or a second row of names, not data; use --first-row {next} to skip it, --header-row {own} to take names from it, or --first-row {own} to keep it"
            );
        }
        Ok(())
    }
}

pub(crate) fn is_total(cells: &[Cell]) -> bool {
    let mut values = cells.iter().filter(|cell| !cell.is_blank());
    let label = values.next().map_or("", |cell| cell.trimmed().trim_end_matches([':', '：']));
    TOTAL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(label))
        && values.any(|cell| read_number(cell, Some(b'.')).or(read_number(cell, Some(b','))).is_some())
}

/// For each column of the result: its name, its place among `names`, and its type if that is settled.
pub(crate) fn match_columns(names: &[String], import: &Import) -> Result<Vec<(String, usize, Option<SqlType>)>> {
    let names = &renamed(names, import.options)?;
    let position = |wanted: &str| names.iter().position(|name| same_name(name, wanted));
    if let Some((unknown, _)) =
        import.options.types.iter().map(|given| &given.0).find(|(name, _)| position(name).is_none())
    {
        fail!("--type names `{unknown}`, and the file has no such column{}", did_you_mean(unknown, names));
    }
    let Some(target) = import.target else {
        let given = |name: &str| {
            import
                .options
                .types
                .iter()
                .map(|given| &given.0)
                .rfind(|(own, _)| same_name(own, name))
                .map(|(_, sql_type)| sql_type.clone())
        };
        return Ok(names.iter().enumerate().map(|(at, name)| (name.clone(), at, given(name))).collect());
    };
    if !import.options.types.is_empty() {
        fail!("--type does not apply when the table has its types already");
    }
    let by_position = import.options.header_row == Some(0) && names.len() == target.len();
    let is_known = |name: &&String| target.iter().any(|column| same_name(&column.name, name));
    if let Some(extra) = names.iter().find(|name| !by_position && !is_known(name)) {
        fail!("the table has no column `{extra}`{}", did_you_mean(extra, target.iter().map(|column| &column.name)));
    }
    let matched = |(number, Column { name, sql_type, .. }): (usize, &Column)| match if by_position {
        Some(number)
    } else {
        position(name)
    } {
        Some(at) => Ok((name.clone(), at, Some(sql_type.clone()))),
        None => fail!("the file lacks the table's column `{name}`"),
    };
    target.iter().enumerate().map(matched).collect()
}

fn renamed(own: &[String], options: &Options) -> Result<Vec<String>> {
    let mut names = own.to_vec();
    for (old, new) in options.renames.iter().map(|given| &given.0) {
        let Some(at) = own.iter().position(|name| same_name(name, old)) else {
            fail!("--rename names `{old}`, and the file has no such column{}", did_you_mean(old, own))
        };
        names[at].clone_from(new);
    }
    let is_repeated = |new: &&String| names.iter().filter(|name| same_name(name, new)).count() > 1;
    match options.renames.iter().map(|given| &given.0.1).find(is_repeated) {
        Some(name) => fail!("--rename would give two columns the name `{name}`"),
        None => Ok(names),
    }
}
