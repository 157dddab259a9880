//! Tests of the engine through its sessions. Those that need other programs are in `tests/` at the root.

mod harness;
mod memory;
mod sql_files;
mod transactions;
