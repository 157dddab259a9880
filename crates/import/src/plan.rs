//! From evidence to each column's type and spelling. What is ambiguous is refused, not guessed.

use lakemill_types::{MAX_PRECISION, SqlType};

use crate::evidence::{Evidence, Example, MARKS, ORDERS, Reading};
use crate::{DateOrder, Options, Result, fail};

/// What Parquet stores in 64 bits.
const NARROW_PRECISION: u32 = 18;
/// Past this many digits after the point, values are measurements and not money.
const MONEY_SCALE: u32 = 10;
/// The digits that a double is printed with.
pub(crate) const DOUBLE_PRECISION: u32 = 17;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    /// `Void` while no value has been seen.
    pub sql_type: SqlType,
    /// Whether the user or the table chose the type, so that any value that it holds exactly is welcome.
    pub is_given: bool,
    pub mark: Option<u8>,
    pub order: Option<DateOrder>,
}

pub(crate) struct Planner<'a> {
    pub options: &'a Options,
    pub delimiter: Option<u8>,
    pub columns: &'a [Evidence],
}

/// Which of two readings the values that tell them apart allow, if only one.
fn proven(readings: &[Reading; 2], differing: &Example) -> Option<usize> {
    differing.as_ref().filter(|_| readings[0].holds() != readings[1].holds()).map(|_| usize::from(readings[1].holds()))
}

/// What all columns that prove anything agree on.
fn agreed(mut proofs: impl Iterator<Item = usize>) -> Option<usize> {
    proofs.next().filter(|first| proofs.all(|other| other == *first))
}

fn better(readings: &[Reading; 2]) -> usize {
    usize::from(readings[1].fits > readings[0].fits)
}

impl Planner<'_> {
    pub fn plan(
        &self,
        name: &str,
        column: &Evidence,
        given: Option<&SqlType>,
        notes: &mut Vec<String>,
    ) -> Result<Plan> {
        let plan = |sql_type: SqlType, mark, order| Plan {
            sql_type: given.cloned().unwrap_or(sql_type),
            is_given: given.is_some(),
            mark,
            order,
        };
        let (chosen_mark, chosen_order) = (self.options.mark(), self.options.date_order);
        let holds = |readings: &[Reading; 2], chosen: Option<usize>| {
            chosen.map_or(readings.iter().any(Reading::holds), |at| readings[at].holds())
        };
        let is_number =
            column.code.is_none() && holds(&column.numbers, MARKS.iter().position(|mark| Some(*mark) == chosen_mark));
        let is_date = holds(&column.dates, ORDERS.iter().position(|order| Some(*order) == chosen_order));
        if column.values == 0 {
            return Ok(plan(SqlType::Void, chosen_mark, chosen_order));
        }
        if given.map_or(is_number, SqlType::is_numeric) {
            let mark = self.mark(name, column)?;
            let is_named_as_date =
                ["date", "time", "日期", "时间"].iter().any(|word| name.to_lowercase().contains(word));
            if given.is_none() && is_named_as_date && column.numbers[0].whole_digits == 5 {
                notes.push(format!("column `{name}` holds numbers; if they are a spreadsheet's dates, date_add('1899-12-30', `{name}`) gives them"));
            }
            return Ok(plan(number_type(&column.numbers[usize::from(mark == Some(b','))]), mark, None));
        }
        if given.map_or(is_date, |given| matches!(given, SqlType::Date | SqlType::Timestamp)) {
            let sql_type =
                if column.dates.iter().any(|reading| reading.has_time) { SqlType::Timestamp } else { SqlType::Date };
            return Ok(plan(sql_type, None, self.order(name, column)?));
        }
        if column.boolean.holds() {
            return Ok(plan(SqlType::Boolean, None, None));
        }
        if let (None, None, Some((line, value))) = (given, &column.code, &column.best().misfit)
            && column.best().fits * 2 >= column.values
        {
            notes.push(format!(
                "column `{name}` is text because line {line} has '{value}'; if that means no value, use --null"
            ));
        }
        Ok(plan(SqlType::String, None, None))
    }

    fn mark(&self, name: &str, column: &Evidence) -> Result<Option<u8>> {
        let (None, Some((line, value))) = (self.options.mark(), &column.marked) else {
            return Ok(self.options.mark());
        };
        let in_file = agreed(self.columns.iter().filter_map(|other| proven(&other.numbers, &other.marked)));
        let has_semicolons = self.delimiter == Some(b';');
        let choice = match (column.numbers[0].holds(), column.numbers[1].holds()) {
            (true, true)
                if value.contains('.') && self.delimiter.is_some() && !has_semicolons && in_file != Some(1) =>
            {
                Some(0)
            }
            (true, true) => in_file,
            // Elsewhere `1,5` may as well be a list.
            (false, true) if !has_semicolons => None,
            _ => Some(better(&column.numbers)),
        };
        let Some(choice) = choice else {
            fail!(
                "line {line}, column `{name}`: '{value}' can be read in more than one way; say which with --decimal-mark . or --decimal-mark , or --type {name}=string"
            );
        };
        Ok(Some(MARKS[choice]))
    }

    fn order(&self, name: &str, column: &Evidence) -> Result<Option<DateOrder>> {
        let (None, Some((line, value))) = (self.options.date_order, &column.ordered) else {
            return Ok(self.options.date_order);
        };
        if !column.dates.iter().all(Reading::holds) {
            return Ok(Some(ORDERS[better(&column.dates)]));
        }
        let Some(choice) = agreed(self.columns.iter().filter_map(|other| proven(&other.dates, &other.ordered))) else {
            fail!(
                "line {line}, column `{name}`: the date '{value}' may have its day or its month first; say which with --date-order dmy or --date-order mdy"
            );
        };
        Ok(Some(ORDERS[choice]))
    }
}

fn number_type(reading: &Reading) -> SqlType {
    let Reading { whole_digits, scale, precision, .. } = *reading;
    let digits = whole_digits + scale;
    match () {
        () if !reading.is_sure && !reading.needs_double => SqlType::String,
        () if (reading.needs_double || scale > MONEY_SCALE) && precision <= DOUBLE_PRECISION => SqlType::Double,
        () if reading.needs_double || digits > MAX_PRECISION.into() => SqlType::String,
        // pandas writes a column of integers that has gaps as `12.0`.
        () if scale <= 1 && !reading.has_fraction && !reading.beyond_bigint => SqlType::BigInt,
        () => SqlType::Decimal(
            if digits <= NARROW_PRECISION { NARROW_PRECISION as u8 } else { MAX_PRECISION },
            scale as u8,
        ),
    }
}
