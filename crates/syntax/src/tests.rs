use proptest::prelude::*;

use crate::*;

fn texts(script: &str) -> Vec<String> {
    split(script).statements.into_iter().map(|piece| piece.text).collect()
}

fn shown(sql: &str) -> String {
    parse_query(sql).unwrap().to_string()
}

fn failure(sql: &str) -> (String, u64, u64) {
    let Error { message, position } = parse(sql).unwrap_err();
    (message, position.unwrap().line, position.unwrap().column)
}

#[test]
fn a_semicolon_ends_a_statement_only_outside_quotes_and_comments() {
    assert_eq!(
        texts("select ';' -- a;b\n; /* ; */ select `;`, \"\\\";\";;"),
        ["select ';' -- a;b", "select `;`, \"\\\";\""]
    );
    assert_eq!(
        texts("dfs -ls /a/*; set k=a\\;b -- note\n; select 1 /* x */"),
        ["dfs -ls /a/*", "set k=a;b", "select 1 /* x */"]
    );
    assert_eq!(split("-- 中\n\n  use a;\nuse b").statements[0].start, Position { line: 3, column: 3 });
    assert!(!split("use a; use b").terminated && split("use a; -- done").terminated);
}

#[test]
fn variables_are_replaced_until_none_is_known() {
    let lookup = |name: &str| {
        [("a", "${b}"), ("b", "2"), ("loop", "${loop}")]
            .iter()
            .find(|pair| pair.0 == name)
            .map(|pair| pair.1.to_owned())
    };
    assert_eq!(substitute("'${a}' ${c} ${", &lookup).unwrap(), "'2' ${c} ${");
    assert!(substitute("${loop}", &lookup).unwrap_err().message.contains("40 deep"));
}

#[test]
fn strings_take_hives_escapes() {
    assert_eq!(shown(r#"select "a\001\u4e2d\d\%" 'b''c'"#), "SELECT 'a\u{1}中d\\%bc'");
}

#[test]
fn keywords_can_be_names() {
    assert_eq!(
        shown("select user, value date, t.from, 7d_sum from order t"),
        "SELECT user, value AS date, t.`from`, 7d_sum FROM order AS t"
    );
}

#[test]
fn an_error_keeps_its_place_inside_subqueries() {
    assert_eq!(
        failure("select * from (\n  select a + from t) x"),
        ("expected an expression, found `from`".to_owned(), 2, 14)
    );
    assert_eq!(failure("select a，b"), ("`，` (U+FF0C) is not SQL's punctuation".to_owned(), 1, 9));
    assert_eq!(failure("selct 1").0, "unknown statement `selct`; did you mean `SELECT`?");
    assert_eq!(failure("select * from a asof join b on x").0, "ASOF JOIN is not supported");
}

#[test]
fn nesting_past_the_limits_is_refused() {
    assert!(failure(&format!("select {}1", "(".repeat(100_000))).0.contains("nested at most 200"));
    assert!(failure(&format!("select 1{}", "+1".repeat(100_000))).0.contains("at most 5000 operators"));
}

#[test]
fn an_error_deep_inside_is_found_without_retries() {
    let sql = format!("select {} , ", "case when f(cast(".repeat(60));
    let parser = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || failure(&sql).0);
    assert!(parser.unwrap().join().unwrap().starts_with("expected an expression"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn quoted_text_reads_back(text in any::<String>()) {
        let script = split(&format!("load data inpath {} into table t;", lakemill_types::quote_text(&text)));
        let Statement::Load { path, .. } = parse(&script.statements[0].text).unwrap() else { panic!() };
        prop_assert_eq!(path, text);
    }
}
