use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::concat_batches;
use futures::TryStreamExt;
use futures::executor::block_on;
use lakemill_types::{Column, SqlType, Zone, arrow_schema};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::{Format, Split};

fn format(stored_as: &str, properties: &[(&str, &str)]) -> Format {
    let properties = properties.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
    Format::resolve(None, stored_as, &properties.collect()).unwrap()
}

/// Reads `bytes` as two splits.
fn read_cut(format: &Format, bytes: &[u8], columns: &[Column], cut: u64) -> RecordBatch {
    let (store, path, size) = (Arc::new(InMemory::new()), Path::from("data"), bytes.len() as u64);
    block_on(store.put(&path, bytes.to_vec().into())).unwrap();
    let batches = [0..cut, cut..size].into_iter().flat_map(|range| {
        let split = Split {
            store: store.clone() as Arc<dyn ObjectStore>,
            path: path.clone(),
            label: String::new(),
            size,
            range,
        };
        block_on(format.read(split, columns, &Vec::from_iter(0..columns.len()), Zone::UTC).try_collect::<Vec<_>>())
            .unwrap()
    });
    concat_batches(&arrow_schema(columns), &batches.collect::<Vec<_>>()).unwrap()
}

#[test]
fn wherever_a_file_is_cut_each_line_is_read_once() {
    let (text, columns) = ("\u{feff}title\r\nnames\n茶\r\n\rb\r\n\nlast", [Column::new("line", SqlType::String)]);
    for (footer, expected) in [("0", &["茶", "", "b", "", "last"][..]), ("2", &["茶", "", "b"])] {
        let format = format("textfile", &[("skip.header.line.count", "2"), ("skip.footer.line.count", footer)]);
        for cut in 0..=text.len() as u64 {
            let rows = read_cut(&format, text.as_bytes(), &columns, cut);
            assert_eq!(rows.column(0).as_string_view().iter().flatten().collect::<Vec<_>>(), expected, "cut at {cut}");
        }
    }
}

#[test]
fn each_format_reads_back_what_it_wrote() {
    let columns = [Column::new("n", SqlType::BigInt), Column::new("text", SqlType::String)];
    let escaped = format("textfile", &[("field.delim", ","), ("escape.delim", "\\")]);
    for (seed, format) in (0..).zip([escaped, format("jsonfile", &[]), format("orc", &[]), format("parquet", &[])]) {
        let mut random = SmallRng::seed_from_u64(seed);
        // Runs of equal and of rising numbers, among scattered ones.
        let number = |row: i64| {
            random.random_bool(0.99).then(|| [7, row * 3, random.random(), i64::MIN][row as usize / 200 % 4])
        };
        let numbers: Int64Array = (0..5000).map(number).collect();
        let text = |_| {
            (0..random.random_range(0..20))
                .map(|_| ['a', ',', '\\', '"', 'N', '茶', ' '][random.random_range(0..7)])
                .collect::<String>()
        };
        let arrays: Vec<ArrayRef> =
            vec![Arc::new(numbers), Arc::new(StringViewArray::from_iter_values((0..5000).map(text)))];
        let (rows, file) =
            (RecordBatch::try_new(arrow_schema(&columns), arrays).unwrap(), tempfile::NamedTempFile::new().unwrap());
        let mut encoder = format.encoder(Box::new(file.reopen().unwrap()), &columns, Zone::UTC).unwrap();
        [rows.slice(0, 1001), rows.slice(1001, 3999)].iter().for_each(|part| encoder.write(part).unwrap());
        encoder.finish().unwrap();
        let bytes = std::fs::read(file.path()).unwrap();
        assert!(read_cut(&format, &bytes, &columns, bytes.len() as u64 / 2) == rows, "{}", format.name());
    }
}
