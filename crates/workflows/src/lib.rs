//! Workspace objects and DAG runs.
