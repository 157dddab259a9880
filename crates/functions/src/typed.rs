//! What every builder in this crate takes and returns.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::logical_expr::Expr;
use lakemill_types::{SqlType, Zone};

/// An expression whose Arrow type is exactly `sql_type.arrow()`.
#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    pub sql_type: SqlType,
}

impl Typed {
    pub fn new(expr: Expr, sql_type: SqlType) -> Self {
        Self { expr, sql_type }
    }
}

/// What a statement's expressions may know of their session.
#[derive(Clone, Debug)]
pub struct Context {
    pub zone: Zone,
    /// When the statement began, in microseconds from 1970.
    pub now: i64,
    pub has_read_clock: Arc<AtomicBool>,
    pub database: String,
    pub user: String,
}

impl Context {
    pub(crate) fn read_clock(&self) -> i64 {
        self.has_read_clock.store(true, Ordering::Relaxed);
        self.now
    }
}
