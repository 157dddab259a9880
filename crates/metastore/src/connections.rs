//! Connections' passwords, and how far flows have read.

use lakemill_types::fold;

use crate::{Error, Reader, Result, Writer};

impl Reader {
    pub fn sealed_password(&self, connection: &str) -> Result<Option<Vec<u8>>> {
        Ok(self
            .rows("SELECT sealed FROM passwords WHERE connection_key = ?", [fold(connection)], |row| Ok(row.get(0)?))?
            .pop())
    }

    pub fn watermarks(&self, flow: &str) -> Result<std::collections::BTreeMap<String, String>> {
        let all = self.rows("SELECT key, value FROM watermarks WHERE flow_key = ?", [fold(flow)], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?;
        Ok(all.into_iter().collect())
    }
}

impl Writer {
    pub fn set_sealed_password(&self, connection: &str, sealed: Option<&[u8]>) -> Result<()> {
        match sealed {
            Some(sealed) => self.execute("INSERT OR REPLACE INTO passwords VALUES (?, ?)", (fold(connection), sealed)),
            None => self.execute("DELETE FROM passwords WHERE connection_key = ?", [fold(connection)]),
        }
        .map(drop)
    }

    /// A conflict if another run has moved it from `old`, as both have then loaded the same rows.
    pub fn move_watermark(&self, flow: &str, key: &str, old: Option<&str>, new: &str) -> Result<()> {
        if self.watermarks(flow)?.get(key).map(String::as_str) != old {
            return Err(Error::Conflict(format!("the watermark of flow {flow}")));
        }
        self.execute("INSERT OR REPLACE INTO watermarks VALUES (?, ?, ?)", (fold(flow), key, new)).map(drop)
    }

    pub fn forget_watermarks(&self, flow: &str) -> Result<()> {
        self.execute("DELETE FROM watermarks WHERE flow_key = ?", [fold(flow)]).map(drop)
    }
}
