//! Tests of the engine through its sessions. Those that need other programs are in `tests/` at the root.

// So that the lints allow in helpers what they allow in tests.
#![cfg(test)]

mod features;
mod harness;
mod large_inputs;
mod limits;
mod memory;
mod reuse;
mod sql_files;
mod transactions;
