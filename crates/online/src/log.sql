-- Runs of rows, each as an Arrow IPC stream whose last column is the sequence number. A table's do not overlap.
CREATE TABLE runs (
    table_id TEXT NOT NULL,
    first    INTEGER NOT NULL,
    last     INTEGER NOT NULL,
    rows     INTEGER NOT NULL,
    data     BLOB NOT NULL,
    UNIQUE (table_id, first)
) STRICT;

-- The rows that were deleted or have expired, until their run is rewritten.
CREATE TABLE removed (
    table_id TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    PRIMARY KEY (table_id, sequence)
) STRICT, WITHOUT ROWID;

-- The writes of a task, which count once the metastore says that it has committed.
CREATE TABLE prepared (
    id               INTEGER PRIMARY KEY,
    commit_id        TEXT NOT NULL,
    table_id         TEXT NOT NULL,
    clears           INTEGER NOT NULL,
    skips_duplicates INTEGER NOT NULL,
    deletes          INTEGER NOT NULL,
    data             BLOB
) STRICT;

CREATE TABLE stream_positions (
    stream      TEXT NOT NULL,
    partition   INTEGER NOT NULL,
    next_offset INTEGER NOT NULL,
    rows        INTEGER NOT NULL,
    rejected    INTEGER NOT NULL,
    PRIMARY KEY (stream, partition)
) STRICT, WITHOUT ROWID;

CREATE TABLE rejected_messages (
    stream    TEXT NOT NULL,
    partition INTEGER NOT NULL,
    offset    INTEGER NOT NULL,
    error     TEXT NOT NULL,
    message   BLOB NOT NULL,
    PRIMARY KEY (stream, partition, offset)
) STRICT;

PRAGMA user_version = 1;
