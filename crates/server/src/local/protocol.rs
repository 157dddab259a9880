//! The messages on the socket. Each frame is a tag byte, then JSON, an Arrow stream or plain bytes.

use std::io;

use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use lakemill_engine::{Flow, Host};
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::conversation::{Event, Import};

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) type Wire = Framed<UnixStream, LengthDelimitedCodec>;

pub(super) fn wire(stream: UnixStream) -> Wire {
    LengthDelimitedCodec::builder().max_frame_length(u32::MAX as usize).new_framed(stream)
}

/// The server greets with its version. After that, each request but `Cancel` gets replies up to a `Done` or `Failed`.
#[derive(Deserialize, Serialize)]
pub(super) enum Request {
    Open { host: Host, cluster: Option<String>, settings: Vec<(String, String)> },
    Run { source: String, script: String },
    Import(Box<Import>),
    Refresh { dashboard: String },
    Names,
    Clusters,
    Cancel,
}

#[derive(Deserialize, Serialize)]
pub(super) enum Reply {
    Event(Event),
    Progress(f64),
    Done(serde_json::Value),
    Failed(String),
}

/// What `Run` is done with.
pub(super) type Ran = (Flow, String);

impl Reply {
    pub fn encode(self) -> io::Result<Bytes> {
        Ok(Bytes::from(match self {
            Self::Event(Event::Rows(batch)) => {
                let mut writer = StreamWriter::try_new(vec![b'a'], &batch.schema()).map_err(io::Error::other)?;
                writer.write(&batch).and_then(|()| writer.into_inner()).map_err(io::Error::other)?
            }
            Self::Event(Event::Printed(bytes)) => [&b"p"[..], &bytes].concat(),
            other => [b"j".to_vec(), serde_json::to_vec(&other)?].concat(),
        }))
    }

    pub fn decode(frame: &[u8]) -> io::Result<Self> {
        match frame {
            [b'a', stream @ ..] => {
                let batch = StreamReader::try_new(stream, None).and_then(|mut batches| batches.next().transpose());
                Ok(Self::Event(Event::Rows(batch.map_err(io::Error::other)?.ok_or(io::ErrorKind::InvalidData)?)))
            }
            [b'p', bytes @ ..] => Ok(Self::Event(Event::Printed(bytes.to_vec()))),
            [b'j', json @ ..] => Ok(serde_json::from_slice(json)?),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}
