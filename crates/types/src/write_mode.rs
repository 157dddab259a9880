//! How rows join those that a table has.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteMode {
    Append,
    Overwrite,
    /// By these columns, which must be a key of the rows.
    Upsert(Vec<String>),
}
