use arrow::array::{Array, *};
use arrow::datatypes::{Int8Type, Int32Type};

use super::*;
use crate::SqlType::*;
use crate::render::Printer;

const BEIJING: Zone = Zone::Fixed(8 * 3600);

fn shown(array: &ArrayRef, print: impl Fn(&Printer, usize, &mut std::string::String)) -> std::string::String {
    let mut out = Default::default();
    print(&Printer::new(array, BEIJING).unwrap(), 0, &mut out);
    out
}

/// Casts the array to each type in turn, and prints its first value.
#[track_caller]
fn check(array: impl Array + 'static, types: &[SqlType], expected: &str) {
    let result = types.iter().fold(Arc::new(array) as ArrayRef, |array, to| {
        let result = cast(&array, to, BEIJING).unwrap();
        assert_eq!(*result.data_type(), to.arrow());
        result
    });
    assert_eq!(shown(&result, |printer, row, out| printer.text(row, out)), expected, "{types:?}");
}

#[test]
fn scalars() {
    let cases: &[(&str, &[SqlType], &str)] = &[
        (" -41.99 ", &[Int], "-41"),
        ("2e2", &[Int], "NULL"),
        ("-", &[Int], "NULL"),
        ("128", &[TinyInt], "NULL"),
        ("-9223372036854775808", &[BigInt], "-9223372036854775808"),
        ("9223372036854775808", &[BigInt], "NULL"),
        ("257", &[Int, TinyInt], "1"),
        ("2.5d", &[Double], "2.5"),
        ("inf", &[Double], "NULL"),
        ("3e12", &[Double, Int], "2147483647"),
        ("3e12", &[Double, SmallInt], "-1"),
        ("-.045e1", &[Decimal(3, 1)], "-0.5"),
        ("5e-2", &[Decimal(3, 1)], "0.1"),
        ("5e-3", &[Decimal(3, 1)], "0.0"),
        ("0e999", &[Decimal(3, 1)], "0.0"),
        ("1e999", &[Decimal(3, 1)], "NULL"),
        ("99.95", &[Decimal(3, 1)], "NULL"),
        (".", &[Decimal(3, 1)], "NULL"),
        ("8.345", &[Double, Decimal(5, 2)], "8.35"),
        ("-8.344", &[Double, Decimal(5, 2)], "-8.34"),
        ("0.1", &[Float, Decimal(20, 15)], "0.100000000000000"),
        ("NaN", &[Double, Decimal(5, 2)], "NULL"),
        ("-2.55", &[Decimal(5, 2), Decimal(2, 1)], "-2.6"),
        ("12.5", &[Decimal(5, 2), Decimal(3, 2)], "NULL"),
        ("-2.9", &[Decimal(5, 2), Int], "-2"),
        ("0.1", &[Decimal(38, 30), Double], "0.1"),
        ("70", &[Int, Decimal(4, 2), String], "70"),
        ("Off", &[Boolean, Int], "0"),
        ("anything", &[Boolean, String], "TRUE"),
        ("2024-2-29T23:00", &[Date], "2024-02-29"),
        ("2023-02-29", &[Date], "NULL"),
        ("2024-05-18", &[Date, Timestamp, BigInt], "1715961600"),
        ("2024-05-18", &[Date, Int], "NULL"),
        ("2024-05-18 00:00:00.1234567", &[Timestamp], "2024-05-18 00:00:00.123456"),
        ("2024-05-18T01:02:03Z", &[Timestamp, Date], "2024-05-18"),
        ("2024-05-18 24:00:00", &[Timestamp], "NULL"),
        ("1500", &[Int, Timestamp], "1970-01-01 08:00:01.5"),
        ("-1.5", &[Double, Timestamp, Decimal(4, 2)], "-1.50"),
        ("-1.5", &[Decimal(2, 1), Timestamp, Int], "-2"),
        ("-1-2", &[YearMonthInterval], "-1-2"),
        ("湖边磨坊", &[Varchar(2)], "湖边"),
        ("a  b", &[Char(3)], "a"),
        ("湖", &[Binary, String], "湖"),
    ];
    for (text, types, expected) in cases {
        check(StringArray::from(vec![*text]), types, expected);
    }
}

#[test]
fn other_programs_types() {
    check(UInt64Array::from(vec![u64::MAX]), &[String], "18446744073709551615");
    check(DictionaryArray::<Int8Type>::from_iter(["7"]), &[Double], "7.0");
    check(TimestampNanosecondArray::from(vec![-1]), &[Timestamp], "1969-12-31 23:59:59.999999");
    check(TimestampSecondArray::from(vec![0]).with_timezone("+01:00"), &[Timestamp], "1970-01-01 08:00:00");
    check(FixedSizeBinaryArray::try_from_iter([b"ab"].into_iter()).unwrap(), &[String], "ab");
    check(NullArray::new(1), &[SqlType::map(String, Int)], "NULL");
    let list = LargeListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(123), None])]);
    check(list, &[SqlType::array(Varchar(2))], r#"["12",null]"#);
}

#[test]
fn maps_and_structs() {
    let values = Float64Array::from(vec![1.5, 2.0, f64::NAN]);
    let map = MapArray::new_from_strings(["1", "x", "3"].into_iter(), &values, &[0, 3]).unwrap();
    let row: ArrayRef = Arc::new(StructArray::try_from(vec![("m", Arc::new(map) as ArrayRef)]).unwrap());
    let to = |value| cast(&row, &Struct(vec![("n".into(), SqlType::map(Int, value))]), BEIJING).unwrap();
    assert_eq!(shown(&to(Double), |p, row, out| p.text(row, out)), r#"{"n":{1:1.5,3:NaN}}"#);
    assert_eq!(shown(&to(Double), |p, row, out| p.json(row, out)), r#"{"n":{"1":1.5,"3":"NaN"}}"#);
    assert_eq!(shown(&to(Decimal(3, 2)), |p, row, out| p.json(row, out)), r#"{"n":{"1":"1.50","3":null}}"#);
    assert!(cast(&row, &Int, BEIJING).unwrap_err().to_string().contains("struct<m:map<string,double>> to int"));
}
