//! The SQL dialect: scripts, variables and statements.
