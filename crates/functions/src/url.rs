//! Parts of URLs, as written: a URL library would normalize them, and Java's does not.

use datafusion_spark::function::url as spark;
use lakemill_types::SqlType;

use crate::catalogue::Function;
use crate::rows::rows;

pub(crate) const FUNCTIONS: &[Function] = &[
    ("parse_url", "url, part[, key]", |call| match call.args.len() {
        2 => rows!(call, |url: Text, wanted: Text| -> Text { part(url, wanted) }),
        _ => rows!(call, |url: Text, wanted: Text, key: Text| -> Text {
            parameter(url, key).filter(|_| wanted == "QUERY")
        }),
    }),
    ("url_encode", "text", |call| Ok(call.all(&SqlType::String)?.library(spark::url_encode(), SqlType::String))),
    ("url_decode", "text", |call| Ok(call.all(&SqlType::String)?.library(spark::url_decode(), SqlType::String))),
];

fn cut(text: &str, at: char) -> (&str, Option<&str>) {
    text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)))
}

pub(crate) fn parameter<'a>(url: &'a str, key: &str) -> Option<&'a str> {
    part(url, "QUERY")?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}

pub(crate) fn part<'a>(url: &'a str, wanted: &str) -> Option<&'a str> {
    let (protocol, rest) = url.trim().split_once("://")?;
    if protocol.is_empty() || !protocol.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)) {
        return None;
    }
    let (rest, fragment) = cut(rest, '#');
    let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (user, address) = authority.rsplit_once('@').map_or((None, authority), |(user, address)| (Some(user), address));
    match wanted {
        "PROTOCOL" => Some(protocol),
        "AUTHORITY" => Some(authority),
        "USERINFO" => user,
        "HOST" => Some(address.find(']').map_or(cut(address, ':').0, |end| &address[..=end])),
        "FILE" => Some(file),
        "PATH" => Some(cut(file, '?').0),
        "QUERY" => cut(file, '?').1,
        "REF" => fragment,
        _ => None,
    }
}
