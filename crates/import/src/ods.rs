//! What an .ods file expands to. A few bytes of it can repeat a cell millions of times, and calamine holds each.

use std::io::{BufReader, Read};

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

/// The cells up to each sheet's last row and column with a value, as far as the XML is sound.
pub(crate) fn cells(content: impl Read) -> u64 {
    let attribute = |tag: &BytesStart, name: &str| Some(tag.try_get_attribute(name).ok()??.value.into_owned());
    let repeats = |tag: &BytesStart, name| attribute(tag, name).and_then(|own| own.parse::<u32>().ok()).unwrap_or(1);
    let (mut reader, mut buffer, mut earlier) = (Reader::from_reader(BufReader::new(content)), Vec::new(), 0_u64);
    let [mut row, mut column, mut height, mut width] = [0_u64; 4];
    while let Some(event) = reader.read_event_into(&mut buffer).ok().filter(|event| *event != Event::Eof) {
        if let Event::Start(tag) | Event::Empty(tag) = &event {
            match tag.name().0 {
                "table:table" => {
                    earlier = earlier.saturating_add(height.saturating_mul(width));
                    (row, height, width) = (0, 0, 0);
                }
                "table:table-row" => (row, column) = (row + u64::from(repeats(tag, "table:number-rows-repeated")), 0),
                "table:table-cell" | "table:covered-table-cell" => {
                    column += u64::from(repeats(tag, "table:number-columns-repeated"));
                    if tag.attributes().flatten().any(|own| own.key.0.contains("value") || own.key.0 == "table:formula")
                    {
                        (height, width) = (row, width.max(column));
                    }
                }
                _ => {}
            }
        }
        buffer.clear();
    }
    earlier.saturating_add(height.saturating_mul(width))
}
