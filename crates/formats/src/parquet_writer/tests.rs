use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches, max, max_string_view, min, min_string_view};
use arrow::datatypes::Float64Type;
use lakemill_types::{Column, SqlType, arrow_schema};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::statistics::Statistics;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::ParquetWriter;

/// Values whose spread and share of NULLs change from batch to batch, so that every change of encoding happens.
fn random_batch(random: &mut SmallRng, columns: &[Column]) -> RecordBatch {
    let (rows, spare_bits) = ([1, 63, 257, 5000, 20_000][random.random_range(0..5)], random.random_range(0..64));
    let present = [0.0, 0.5, 1.0, 1.0][random.random_range(0..4)];
    let numbers: Int64Array =
        (0..rows).map(|_| random.random_bool(present).then(|| random.random::<i64>() >> spare_bits)).collect();
    let text = |n: i64| {
        format!(
            "{}{}",
            ["", "a", "数据仓库的名字", "z\0", "a prefix of 16 b"][(n % 5).unsigned_abs() as usize],
            "x".repeat(n as usize % 3)
        ) + &n.to_string()[1..]
    };
    let column = |column: &Column| -> ArrayRef {
        match column.sql_type {
            SqlType::String => Arc::new(numbers.iter().map(|n| n.map(text)).collect::<StringViewArray>()),
            SqlType::Int => Arc::new(numbers.unary::<_, arrow::datatypes::Int32Type>(|n| n as i32)),
            _ => cast(&numbers, &column.sql_type.arrow()).unwrap(),
        }
    };
    RecordBatch::try_new(arrow_schema(columns), columns.iter().map(column).collect())
        .unwrap()
        .slice(rows / 7, rows - rows / 7)
}

#[test]
fn the_parquet_crate_reads_back_what_our_encoders_write() {
    use SqlType::*;
    let types = [String, TinyInt, Int, BigInt, Decimal(9, 2), Decimal(18, 0), Decimal(30, 1), Double, Timestamp];
    let columns = types.map(|sql_type| Column::new(sql_type.to_string(), sql_type));
    for seed in 0..40 {
        let (mut random, mut bytes) = (SmallRng::seed_from_u64(seed), Vec::new());
        let batches: Vec<_> = (0..random.random_range(1..6)).map(|_| random_batch(&mut random, &columns)).collect();
        let mut writer = ParquetWriter::fast(&mut bytes, arrow_schema(&columns)).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        let footer = writer.close().unwrap();
        drop(writer);

        let options = ArrowReaderOptions::new().with_schema(arrow_schema(&columns));
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes::Bytes::from(bytes), options).unwrap();
        let written = concat_batches(&arrow_schema(&columns), &batches).unwrap();
        assert!(reader.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap() == written, "seed {seed}");

        let (texts, bounds) = (written.column(0).as_string_view(), footer.row_group(0).column(0).statistics().unwrap());
        assert!(
            bounds.min_bytes_opt().zip(min_string_view(texts)).is_none_or(|(bound, least)| bound <= least.as_bytes()),
            "seed {seed}"
        );
        assert!(
            bounds.max_bytes_opt().zip(max_string_view(texts)).is_none_or(|(bound, most)| bound >= most.as_bytes()),
            "seed {seed}"
        );
        let (doubles, own) = (written.column(7).as_primitive::<Float64Type>(), footer.row_group(0).column(7));
        let Some(Statistics::Double(own)) = own.statistics() else { panic!("seed {seed}") };
        assert_eq!((own.min_opt().copied(), own.max_opt().copied()), (min(doubles), max(doubles)), "seed {seed}");
        assert_eq!(bounds.null_count_opt(), Some(texts.null_count() as u64));
    }
}
