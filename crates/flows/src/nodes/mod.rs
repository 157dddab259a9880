//! Every kind of node.

mod columns;
mod combine;
mod quality;
mod reshape;
mod rows;
mod sources;
mod targets;

use std::sync::LazyLock;

use crate::form::Widget::Column;
use crate::form::{Build, choice, list};
use crate::step::Built;
use crate::{Field, Kind};

/// In the order of the palette.
pub fn kinds() -> &'static [Kind] {
    static ALL: LazyLock<Vec<Kind>> = LazyLock::new(|| {
        let groups = [
            ("Sources|数据源", sources::kinds()),
            ("Columns|列处理", columns::kinds()),
            ("Rows|行处理", rows::kinds()),
            ("Combine|合并", combine::kinds()),
            ("Reshape|汇总与变形", reshape::kinds()),
            ("Quality|数据质量", quality::kinds()),
            ("Targets|目标源", targets::kinds()),
        ];
        groups.into_iter().flat_map(|(group, all)| all.into_iter().map(move |kind| Kind { group, ..kind })).collect()
    });
    &ALL
}

/// With one input and one output.
fn kind(name: &'static str, label: &'static str, fields: Vec<Field>, build: Build) -> Kind {
    Kind { name, label, group: "", inputs: [1, 1], rest: None, fields, build }
}

impl Kind {
    fn taking(self, least: usize, most: usize) -> Self {
        Self { inputs: [least, most], ..self }
    }

    fn with_rest(self, label: &'static str) -> Self {
        Self { rest: Some(label), ..self }
    }
}

fn order() -> Field {
    let direction = choice("direction", "Direction|方向", &[["asc", "Ascending|升序"], ["desc", "Descending|降序"]]);
    let nulls = choice("nulls", "Nulls|空值", &[["last", "Last|排在最后"], ["first", "First|排在最前"]]);
    list("order", "Order by|排序", vec![Column.field("column", "Column|列"), direction, nulls])
}

/// The rows that meet a condition, and the others as the rest.
fn divided(list: &str, from: &str, condition: &str) -> Built {
    let rest = Some(format!("SELECT {list} FROM {from} WHERE NOT coalesce({condition}, false)"));
    Built { rest, ..format!("SELECT {list} FROM {from} WHERE {condition}").into() }
}
