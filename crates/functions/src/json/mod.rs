//! Functions of JSON text.

mod extract;
mod path;
mod render;
mod scanner;
mod share;

use std::sync::Arc;

use lakemill_types::SqlType;
use lakemill_types::render::Printer;
use lakemill_types::views::Views;

use self::extract::Extractor;
pub(crate) use self::share::parse_all;
pub use self::share::share_json_parses;
use crate::call::Call;
use crate::catalogue::Function;
use crate::lists::text_lists;
use crate::rows::{Compiled, Text, rows};
use crate::{Result, Typed};

const GET_JSON_OBJECT: &str = "get_json_object";

pub(crate) const FUNCTIONS: &[Function] = &[
    (GET_JSON_OBJECT, "json, path", get_json_object),
    ("json_array_length", "json", |call| rows!(call, |json: Text| -> Int { path::items(json)?.len().try_into().ok() })),
    ("to_json", "value", |call| {
        let zone = call.zone();
        Ok(call.kernel(SqlType::String, move |args| {
            let printer = Printer::new(&args.arrays[0], zone)?;
            args.write_texts(|row, out| {
                printer.stored_json(row, out);
                Ok(true)
            })
        }))
    }),
];

fn get_json_object(call: Call) -> Result<Typed> {
    if let Some(pointer) = call.constant_text(1).ok().filter(|path| path.starts_with('/')) {
        let step = |part: &str| if part.parse::<u32>().is_ok() { format!("[{part}]") } else { format!(".{part}") };
        crate::fail!(
            "a JSON path begins with $: write '${}'",
            pointer.split('/').skip(1).map(step).collect::<String>()
        );
    }
    let compiled = Compiled::new(|path| Ok(Extractor::new([path])));
    Ok(call.all(&SqlType::String)?.kernel(SqlType::String, move |args| {
        let (documents, mut extractors) = (args.read::<Text>(0), compiled.argument(args, 1));
        let (mut results, mut scratch) = ([Views::new(args.rows)], extract::Scratch::default());
        for row in args.complete_rows() {
            match row {
                Some(row) => extractors.at(row)?.extract(Some(documents.at(row)), &mut scratch, &mut results),
                None => results[0].push_option(None),
            }
        }
        let [results] = results;
        Ok(Arc::new(results.finish()))
    }))
}

/// The items of a JSON array, as `get_json_object` would give each.
pub(crate) fn array_items(call: Call) -> Result<Typed> {
    Ok(call.all(&SqlType::String)?.kernel(SqlType::array(SqlType::String), |args| {
        let (documents, mut buffer) = (args.read::<Text>(0), String::new());
        text_lists(args, |row, texts| {
            let Some(items) = path::items(documents.at(row)) else { return Ok(false) };
            items.into_iter().for_each(|item| texts.append_option(render::value(item, &mut buffer)));
            Ok(true)
        })
    }))
}
