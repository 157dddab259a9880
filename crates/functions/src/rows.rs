//! Functions written one row at a time and run over whole arrays.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use datafusion::error::DataFusionError;
use lakemill_types::SqlType;
use lakemill_types::views::Views;
use parking_lot::Mutex;

use crate::Result;
use crate::kernel::Args;

/// Longer values are refused, so that `repeat` and its like cannot exhaust memory.
pub(crate) const MAX_VALUE_BYTES: usize = 256 << 20;
/// The same for all the values that one call makes for a batch of rows.
pub(crate) const MAX_BATCH_BYTES: usize = 512 << 20;

/// A type of argument or result.
pub(crate) trait Kind {
    type Array: Array + 'static;
    type Builder: ArrayBuilder;
    const SQL_TYPE: SqlType;

    fn builder(args: &Args) -> Self::Builder;
    fn array(array: &ArrayRef) -> &Self::Array;
}

macro_rules! primitive_kinds {
    ($($kind:ident: $arrow:ty = $sql_type:expr;)*) => {$(
        pub(crate) struct $kind;

        impl Kind for $kind {
            type Array = PrimitiveArray<$arrow>;
            type Builder = PrimitiveBuilder<$arrow>;
            const SQL_TYPE: SqlType = $sql_type;

            fn builder(args: &Args) -> Self::Builder {
                PrimitiveBuilder::with_capacity(args.rows).with_data_type(args.result.clone())
            }

            fn array(array: &ArrayRef) -> &Self::Array {
                array.as_primitive()
            }
        }
    )*};
}

primitive_kinds! {
    Int: Int32Type = SqlType::Int;
    Long: Int64Type = SqlType::BigInt;
    Double: Float64Type = SqlType::Double;
    Digits: Decimal128Type = SqlType::Decimal(38, 0);
    Date: Date32Type = SqlType::Date;
    Instant: TimestampMicrosecondType = SqlType::Timestamp;
    Months: IntervalYearMonthType = SqlType::YearMonthInterval;
    Micros: DurationMicrosecondType = SqlType::DayTimeInterval;
}

macro_rules! other_kinds {
    ($($kind:ident: $array:ty, $builder:ty, $view:ident = $sql_type:expr;)*) => {$(
        pub(crate) struct $kind;

        impl Kind for $kind {
            type Array = $array;
            type Builder = $builder;
            const SQL_TYPE: SqlType = $sql_type;

            fn builder(args: &Args) -> Self::Builder {
                <$builder>::with_capacity(args.rows)
            }

            fn array(array: &ArrayRef) -> &Self::Array {
                array.$view()
            }
        }
    )*};
}

other_kinds! {
    Bool: BooleanArray, BooleanBuilder, as_boolean = SqlType::Boolean;
    Text: StringViewArray, StringViewBuilder, as_string_view = SqlType::String;
    Bytes: BinaryViewArray, BinaryViewBuilder, as_binary_view = SqlType::Binary;
}

/// One argument, read alike whether it is a constant or a column.
#[derive(Clone, Copy)]
pub(crate) struct Reader<A> {
    array: A,
    mask: usize,
}

impl<A: ArrayAccessor> Reader<A> {
    #[inline]
    pub fn at(&self, row: usize) -> A::Item {
        self.array.value(row & self.mask)
    }

    pub fn get(&self, row: usize) -> Option<A::Item> {
        self.array.is_valid(row & self.mask).then(|| self.at(row))
    }
}

impl Args {
    pub fn read<K: Kind>(&self, index: usize) -> Reader<&K::Array> {
        Reader { array: K::array(&self.arrays[index]), mask: if self.is_constant(index) { 0 } else { usize::MAX } }
    }

    /// Each row's number, or `None` where an argument is NULL.
    pub fn complete_rows(&self) -> impl Iterator<Item = Option<usize>> {
        let nulls = self.nulls();
        (0..self.rows).map(move |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(row))
    }

    /// Text that `write` appends to an empty buffer; NULL where it says `false` or an argument is NULL.
    pub fn write_texts(&self, mut write: impl FnMut(usize, &mut String) -> Result<bool>) -> Result<ArrayRef> {
        let (mut texts, mut buffer) = (<Views>::new(self.rows), String::new());
        // Values that are only as long as their arguments are never refused.
        let mut room = MAX_BATCH_BYTES + self.arrays.iter().map(|array| array.get_buffer_memory_size()).sum::<usize>();
        for row in self.complete_rows() {
            buffer.clear();
            let written = row.map_or(Ok(false), |row| write(row, &mut buffer))?;
            let Some(left) = room.checked_sub(buffer.len()) else {
                crate::fail!(
                    "a function would give more than {} MB of text for one batch of rows",
                    MAX_BATCH_BYTES >> 20
                )
            };
            room = left;
            texts.push_option(written.then_some(&buffer));
        }
        Ok(Arc::new(texts.finish()))
    }
}

/// A kernel's closure from a function of one row, whose body gives an `Option`. It is NULL where any
/// argument is.
macro_rules! each_row {
    (|$($arg:ident: $kind:ident),*| -> $result:ident $body:block) => {
        move |args: &$crate::kernel::Args| -> $crate::Result<arrow::array::ArrayRef> {
            let mut indexes = 0..;
            $(let $arg = args.read::<$crate::rows::$kind>(indexes.next().unwrap_or_default());)*
            let mut results = <$crate::rows::$result as $crate::rows::Kind>::builder(args);
            for row in args.complete_rows() {
                results.append_option(row.and_then(|row| {
                    $(let $arg = $arg.at(row);)*
                    $body
                }));
            }
            Ok(std::sync::Arc::new(results.finish()))
        }
    };
}
pub(crate) use each_row;

/// Finishes a [`crate::call::Call`] with [`each_row`], its arguments cast to the types named.
macro_rules! rows {
    ($call:expr, |$($arg:ident: $kind:ident),*| -> $result:ident $body:block) => {
        $call.taking(&[$(<$crate::rows::$kind as $crate::rows::Kind>::SQL_TYPE),*]).map(|call| {
            let run = $crate::rows::each_row!(|$($arg: $kind),*| -> $result $body);
            call.kernel(<$crate::rows::$result as $crate::rows::Kind>::SQL_TYPE, run)
        })
    };
}
pub(crate) use rows;

/// Patterns and the like, compiled once for all batches though they need not be constant.
pub(crate) struct Compiled<T> {
    compile: fn(&str) -> std::result::Result<T, String>,
    known: Mutex<HashMap<String, Arc<T>>>,
}

impl<T> Compiled<T> {
    const CAPACITY: usize = 256;

    pub fn new(compile: fn(&str) -> std::result::Result<T, String>) -> Self {
        Self { compile, known: Mutex::default() }
    }

    pub fn of(&self, source: &str) -> Result<Arc<T>> {
        let mut known = self.known.lock();
        if let Some(compiled) = known.get(source) {
            return Ok(Arc::clone(compiled));
        }
        if known.len() == Self::CAPACITY {
            known.clear();
        }
        let compiled = Arc::new((self.compile)(source).map_err(DataFusionError::Execution)?);
        known.insert(source.to_owned(), Arc::clone(&compiled));
        Ok(compiled)
    }

    pub fn argument<'a>(&'a self, args: &'a Args, index: usize) -> CompiledArgument<'a, T> {
        CompiledArgument { all: self, sources: args.read::<Text>(index), last: None }
    }
}

pub(crate) struct CompiledArgument<'a, T> {
    all: &'a Compiled<T>,
    sources: Reader<&'a StringViewArray>,
    last: Option<(&'a str, Arc<T>)>,
}

impl<T> CompiledArgument<'_, T> {
    pub fn at(&mut self, row: usize) -> Result<&T> {
        let source = self.sources.at(row);
        let current = match self.last.take() {
            // A constant is the same text at the same address.
            Some(last) if std::ptr::eq(last.0, source) || last.0 == source => last,
            _ => (source, self.all.of(source)?),
        };
        Ok(&self.last.insert(current).1)
    }
}
