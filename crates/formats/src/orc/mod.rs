//! ORC. orc-rust reads it; the writer is ours, because orc-rust's lacks decimals and nested types.

mod column;
mod reader;
mod runs;
mod writer;

pub(crate) use reader::read;
pub(crate) use writer::{CODECS, Codec, Writer};
