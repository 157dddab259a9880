use std::collections::BTreeMap;
use std::io::Write;

use arrow::array::RecordBatch;
use itertools::Itertools;
use lakemill_types::render::printers;
use lakemill_types::{Column, SqlType, Zone};
use parking_lot::Mutex;
use proptest::prelude::*;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use crate::*;

/// Each part's rows, as text.
#[derive(Default)]
struct Rows(Mutex<BTreeMap<usize, Vec<String>>>);

impl Destination for Rows {
    fn start(&self, _: &[Column]) -> Result<()> {
        self.0.lock().clear();
        Ok(())
    }

    fn can_start_again(&self) -> bool {
        true
    }

    fn part(&self, number: usize) -> Result<Box<dyn Part + '_>> {
        Ok(Box::new((self, number)))
    }

    fn progress(&self, _: f64) -> Result<()> {
        Ok(())
    }
}

impl Part for (&Rows, usize) {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let printers = printers(batch, Zone::UTC)?;
        let cell = |row, column: usize| {
            let mut text = String::new();
            printers[column].text(row, &mut text);
            text
        };
        let rows = (0..batch.num_rows()).map(|row| (0..printers.len()).map(|column| cell(row, column)).join("|"));
        self.0.0.lock().entry(self.1).or_default().extend(rows);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// The columns with their types, and then the rows; or the error.
fn import_into(
    name: &str,
    bytes: impl AsRef<[u8]>,
    options: &Options,
    target: Option<&[Column]>,
) -> Result<Vec<String>, String> {
    let (folder, rows) = (tempfile::tempdir().unwrap(), Rows::default());
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let import =
        Import { path: &path, options, target, zone: Zone::UTC, threads: 2, memory: 1 << 20, destination: &rows };
    let columns = import.run().map_err(|error| error.0)?.columns;
    let heading = columns.iter().map(|column| format!("{} {}", column.name, column.sql_type)).join("|");
    Ok([heading].into_iter().chain(rows.0.into_inner().into_values().flatten()).collect())
}

fn csv(text: &str) -> Result<Vec<String>, String> {
    import_into("a.csv", text, &Options::default(), None)
}

const CLEAN: &str = "编号,品名,单价,日期\n00420,茉莉花,1234.50,2024-01-02\n00421,龙井,-0.25,2024-03-15\n";
const EXPECTED: [&str; 3] = [
    "编号 string|品名 string|单价 decimal(18,2)|日期 date",
    "00420|茉莉花|1234.50|2024-01-02",
    "00421|龙井|-0.25|2024-03-15",
];

#[test]
fn a_file_as_people_save_it_reads_as_the_clean_one() {
    let dated = |first, second| CLEAN.replace("2024-01-02", first).replace("2024-03-15", second);
    let variants = [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', ",\n \n") + ",,,,\n",
        CLEAN.replace(',', ";").replace("1234.50", "1.234,50").replace("-0.25", "0,25-"),
        CLEAN.replace("1234.50", "\"1,234.50\"").replace("-0.25", "(0.25)"),
        CLEAN.replace("1234.50", "1.2345E3").replace("-0.25", "−０．２５"),
        format!("sep=,\n月度销售表\n导出人,某某\n\n{CLEAN}"),
        dated("02/01/2024", "15/03/2024"),
        dated("1/2/2024", "3/15/2024"),
        dated("2024年1月2日", "15 Mar 2024"),
    ];
    for text in variants {
        assert_eq!(csv(&text).unwrap(), EXPECTED, "{text}");
    }
}

#[test]
fn other_containers_and_encodings() {
    let (mut packed, gbk) =
        (flate2::write::GzEncoder::new(Vec::new(), Default::default()), encoding_rs::GBK.encode(CLEAN).0);
    packed.write_all(CLEAN.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    assert_eq!(import_into("A.CSV.GZ", &packed, &Options::default(), None).unwrap(), EXPECTED);
    assert!(import_into("a.csv.gz", &packed[..packed.len() - 9], &Options::default(), None).is_err());
    assert!(import_into("a.csv", &gbk, &Options::default(), None).unwrap_err().contains("line 1 is not UTF-8"));
    assert_eq!(
        import_into("a.csv", &gbk, &Options { encoding: "gb18030".parse().ok(), ..Default::default() }, None).unwrap(),
        EXPECTED
    );

    let json = "{\"id\":9007199254740993,\"code\":\"12\"}\n\n{\"code\":\"\",\"more\":{\"a\":[1]},\"id\":null}\n";
    let expected = ["id bigint|code string|more string", "9007199254740993|12|NULL", "NULL||{\"a\":[1]}"];
    assert_eq!(import_into("a.jsonl", json, &Options::default(), None).unwrap(), expected);
}

#[test]
fn a_workbook_with_a_title_a_gap_and_real_dates() {
    let (mut workbook, as_date) = (Workbook::new(), Format::new().set_num_format("m/d/yy"));
    let sheet = workbook.add_worksheet();
    sheet.write(0, 1, "月度销售表").unwrap().write_row(2, 1, ["编号", "品名", "单价", "日期"]).unwrap();
    for (row, code, tea, price, day) in
        [(3, "00420", "茉莉花", 1234.4 + 0.1, "2024-01-02"), (5, "00421", "龙井", -0.25, "2024-03-15")]
    {
        sheet.write_row(row, 1, [code, tea]).unwrap().write(row, 3, price).unwrap();
        sheet.write_with_format(row, 4, ExcelDateTime::parse_from_str(day).unwrap(), &as_date).unwrap();
    }
    assert_eq!(import_into("a.xlsx", workbook.save_to_buffer().unwrap(), &Options::default(), None).unwrap(), EXPECTED);
}

#[test]
fn what_is_ambiguous_or_broken_is_refused_with_its_place() {
    let cases = [
        ("a,b\nx,01/02/2024\n", "line 2, column `b`: the date '01/02/2024'"),
        ("a;b\nx;1.234\n", "line 2, column `b`: '1.234' can be read in more than one way"),
        ("a,b\nx,\"1,2\"\n", "--decimal-mark"),
        ("1,2024-01-01\n2,2024-01-02\n", "line 1 looks like data"),
        ("a,b\nkg,元\n1,2\n", "line 2 looks like units"),
        ("a,b\nx,1\n合计,1\n", "line 3 looks like a row of totals"),
        ("a,b\n\"x\ny\",1\nz\n", "line 4 ends after 1 of 2 fields, before column `b`"),
        ("a,b\nx,1\ny,2,3\n", "line 3 has '3' in field 3"),
        ("a,b\nx,1\n\"y,2\nz,3\n", "line 3: the quote that opens field 1 never closes"),
        ("name\nSmith, J\nLee, K\n", "line 1 may be a title or the column names"),
        ("a\tb\n1\t\"open\n2\tmid\n3\t5\"\n", "line 2: the quotes of field 2 hold tabs and line ends"),
        ("a\0,\0b\0\n\0", "this is not plain text"),
        ("", "the file is empty"),
    ];
    for (text, message) in cases {
        assert!(csv(text).unwrap_err().contains(message), "{text}: {:?}", csv(text));
    }
}

#[test]
fn what_looks_like_something_else() {
    assert_eq!(csv(",name\nr1,x\nr2,y\n").unwrap(), ["_c0 string|name string", "r1|x", "r2|y"]);
    assert_eq!(csv(",title,\n,a,b\n,x,1\n").unwrap(), ["a string|b bigint", "x|1"]);
    assert_eq!(csv("部门:,销售\na,b,c\nx,y,z\n").unwrap(), ["a string|b string|c string", "x|y|z"]);
    assert_eq!(
        csv("id\n110101199003071234\n1.10101E+17\n").unwrap(),
        ["id string", "110101199003071234", "1.10101E+17"]
    );
    let unquoted = Options { quotes: Some(false), ..Default::default() };
    let rows = import_into("a.tsv", "a\tb\n1\t\"Big\" one\n2\t5\"\n", &unquoted, None).unwrap();
    assert_eq!(rows[1..], ["1|\"Big\" one", "2|5\""]);

    let mut workbook = Workbook::new();
    workbook.add_worksheet().write_column(0, 0, ["old", "x", "y"]).unwrap().set_hidden(true);
    let sheet = workbook.add_worksheet().set_active(true).write(0, 0, "zip").unwrap();
    sheet.write_with_format(1, 0, 420, &Format::new().set_num_format("00000")).unwrap();
    let rows = import_into("a.xls", workbook.save_to_buffer().unwrap(), &Options::default(), None);
    assert_eq!(rows.unwrap(), ["zip string", "00420"]);
}

#[test]
fn json_gives_the_same_rows_in_every_layout() {
    let rows = (0..20_000).map(|n| serde_json::json!({"id": n, "tags": [1, 2], "名": format!("}}, [{n}] \"{{\\")}));
    let (rows, json) = (rows.collect_vec(), |text: &str| import_into("a.json", text, &Options::default(), None));
    let (expected, pretty) = (json(&rows.iter().join("\n")).unwrap(), serde_json::to_string_pretty(&rows).unwrap());
    assert_eq!(expected[20_000], "19999|[1,2]|}, [19999] \"{\\");
    let layouts = [
        serde_json::to_string(&rows).unwrap(),
        format!("\u{feff}{}\r\n", pretty.replace('\n', "\r\n")),
        format!("[\n{}\n]", rows.iter().join(",\n")),
        rows.iter().map(|row| format!("{row:#}")).join("\n"),
        rows.iter().map(|row| format!("{row:#}")).join("\n").replace('\n', "\r"),
    ];
    for layout in layouts {
        assert!(json(&layout).unwrap() == expected, "{}", &layout[..20]);
    }
    let refusals = [
        (pretty.replace("\"id\": 2,", "\"id\": 2 2,"), "line 18 is not one JSON object"),
        (pretty.trim_end_matches(']').to_owned(), "never closes"),
        ("[{\"a\": 1}, {\"a\": 2".to_owned(), "line 2 is not one JSON object"),
        ("[[1, 2], [3, 4]]".to_owned(), "line 1 is not one JSON object"),
        ("[{\"a\": 1}, null]".to_owned(), "line 1 is not one JSON object"),
    ];
    for (text, cause) in refusals {
        assert!(json(&text).unwrap_err().contains(cause), "{cause}: {:?}", json(&text));
    }
}

#[test]
fn a_key_in_the_last_line_is_a_column() {
    let json = "{\"a\": 1}\r".repeat(100_000) + "{\"b\": true, \"a\": 2}";
    let rows = import_into("a.jsonl", json, &Options::default(), None).unwrap();
    assert_eq!([&rows[0], &rows[1], &rows[100_001]], ["a bigint|b boolean", "1|NULL", "2|true"]);
}

#[test]
fn the_last_row_of_a_long_file_still_decides_the_types() {
    let start = (0..150_000).map(|n| format!("{n},{n},{n},,1.5,01/01/2024\n")).join("");
    let rows = csv(&format!("a,b,c,d,e,f\n{start}007,1.25,12345678901234567890,true,NaN,31/01/2024 08:00\n")).unwrap();
    assert_eq!(rows[0], "a string|b decimal(18,2)|c decimal(38,0)|d boolean|e double|f timestamp");
    assert_eq!(rows[150_001], "007|1.25|12345678901234567890|true|NaN|2024-01-31 08:00:00");
    assert!(rows[1..=150_000].iter().enumerate().all(|(n, row)| row.starts_with(&format!("{n}|{n}.00|"))));
}

#[test]
fn appended_values_must_fit_the_table_exactly() {
    let target = [Column::new("N", SqlType::TinyInt), Column::new("price", SqlType::Decimal(5, 1))];
    let append = |text: &str| import_into("a.csv", text, &Options::default(), Some(&target));
    assert_eq!(append("price,n\n1.50,007\n").unwrap()[1], "7|1.5");
    assert!(
        append("price,n\n1,1\n1.25,1\n")
            .unwrap_err()
            .contains("line 3, column `price`: '1.25' does not fit the type decimal(5,1)")
    );
    assert!(append("price,n\n1,128\n").unwrap_err().contains("'128' does not fit the type tinyint"));
    assert!(append("prices,n\n1,1\n").unwrap_err().contains("no column `prices`; did you mean `price`?"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The file is several blocks long, so blocks end among the quotes and line breaks.
    #[test]
    fn quoted_text_reads_back(texts in prop::collection::vec("x[\",\r\n 茶a]{0,40}", 50)) {
        let rows = texts.iter().cycle().take(80_000).enumerate();
        let file = rows.clone().map(|(n, text)| format!("{n},\"{}\",5\" pipe\r\n", text.replace('"', "\"\""))).join("");
        let expected = rows.map(|(n, text)| format!("{n}|{text}|5\" pipe")).collect_vec();
        let read = csv(&format!("n,text,size\n{file}")).unwrap();
        prop_assert!(read[1..] == expected);
    }
}
