//! Ballista reports a task's error inside layers of debug text. This carries the plain message through them.

use ballista_core::error::BallistaError;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::error::DataFusionError;

const MARK: &str = "@@";

/// Those on which Ballista retries, such as a failed fetch, stay as they are.
pub(crate) fn wrap(error: DataFusionError, describe: fn(DataFusionError) -> String) -> DataFusionError {
    match error.find_root() {
        DataFusionError::External(cause) if cause.is::<BallistaError>() => error,
        DataFusionError::IoError(_) => error,
        _ => DataFusionError::Execution(format!("{MARK}{}{MARK}", BASE64_STANDARD.encode(describe(error)))),
    }
}

pub(crate) fn unwrap(report: &str) -> DataFusionError {
    let plain = report.split(MARK).nth(1).and_then(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
    DataFusionError::Execution(plain.unwrap_or_else(|| format!("the workers failed: {report}")))
}
