//! Hive's file formats: bytes to Arrow and back.
