//! Messages in and out, and errors as PostgreSQL's clients expect them.

use std::io;

use bytes::BytesMut;
use pgwire::error::PgWireError;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{PgWireBackendMessage as Answer, PgWireFrontendMessage as Question};
use pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec};
use tokio_util::codec::{Decoder, Encoder, Framed};

use crate::Error;
use crate::error::Kind;

pub(super) type Wire = Framed<MaybeTls, Limited>;
pub(super) type Outcome<T = ()> = Result<T, Failure>;

macro_rules! refuse {
    ($code:literal, $($message:tt)*) => {
        return Err($crate::postgres::wire::Failure { code: $code, message: format!($($message)*) })
    };
}
pub(super) use refuse;

/// pgwire would take a gigabyte from a client that has not logged in.
pub(super) struct Limited {
    pub inner: PgWireMessageServerCodec<()>,
    pub max_bytes: usize,
}

impl Decoder for Limited {
    type Item = Question;
    type Error = Failure;

    fn decode(&mut self, bytes: &mut BytesMut) -> Outcome<Option<Question>> {
        if let [_, a, b, c, d, ..] = bytes[..]
            && u32::from_be_bytes([a, b, c, d]) as usize > self.max_bytes
        {
            refuse!("54000", "a message may be at most {} bytes long", self.max_bytes);
        }
        Ok(self.inner.decode(bytes)?)
    }
}

impl Encoder<Answer> for Limited {
    type Error = Failure;

    fn encode(&mut self, answer: Answer, bytes: &mut BytesMut) -> Outcome {
        Ok(self.inner.encode(answer, bytes)?)
    }
}

#[derive(Debug)]
pub(super) struct Failure {
    /// The SQLSTATE.
    pub code: &'static str,
    pub message: String,
}

fn fields(severity: &str, code: &str, message: &str) -> Vec<(u8, String)> {
    vec![(b'S', severity.into()), (b'V', severity.into()), (b'C', code.into()), (b'M', c_string(message))]
}

/// A NUL would end the field early, and the rest would be read as another.
pub(super) fn c_string(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

pub(super) fn notice(message: &str) -> Answer {
    Answer::NoticeResponse(NoticeResponse::new(fields("NOTICE", "00000", message)))
}

impl Failure {
    pub fn answer(&self, severity: &str) -> Answer {
        Answer::ErrorResponse(ErrorResponse::new(fields(severity, self.code, &self.message)))
    }

    /// Whether the connection cannot go on.
    pub fn is_fatal(&self) -> bool {
        self.code.starts_with("08") || self.code.starts_with("28")
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            Kind::Invalid => "42000",
            Kind::NotSignedIn => "28P01",
            Kind::Denied => "42501",
            Kind::Unknown => "42704",
            Kind::Conflict => "40001",
            Kind::Cancelled => "57014",
            Kind::TooLarge => "54000",
            Kind::TooMany => "53400",
            Kind::Internal => "XX000",
        };
        Self { code, message: error.message }
    }
}

impl From<lakemill_engine::Error> for Failure {
    fn from(error: lakemill_engine::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self { code: "08006", message: error.to_string() }
    }
}

impl From<PgWireError> for Failure {
    fn from(error: PgWireError) -> Self {
        Self { code: "08P01", message: error.to_string() }
    }
}
