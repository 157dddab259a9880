//! Reads people's CSV, Excel, JSON and Parquet files without misreading them.
