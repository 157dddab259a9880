//! Statements that would grow exponentially are refused, or planned so that they do not.

use crate::harness::Home;

#[test]
fn nested_repetition_in_one_expression_is_refused() {
    let home = Home::new().unwrap();
    let aliases: Vec<_> = (0..40).map(|n| format!("a{n} + a{n} a{}", n + 1)).collect();
    for list in [format!("{}id{}", "nullif(".repeat(40), ", 1)".repeat(40)), format!("id a0, {}", aliases.join(", "))] {
        let error = home.client().unwrap().run(&format!("select {list} from range(3)")).unwrap_err();
        assert!(error.to_string().contains("more than 50000 parts"), "{error}");
    }
}

#[test]
fn a_filter_over_many_layers_that_repeat_a_column() {
    let home = Home::new().unwrap();
    let layers = format!("{}range(3){}", "(select id + id id from ".repeat(40), ") t".repeat(40));
    assert_eq!(
        home.client().unwrap().run(&format!("select sum(id) from {layers} where id > 0")).unwrap(),
        (3_u64 << 40).to_string()
    );
}
