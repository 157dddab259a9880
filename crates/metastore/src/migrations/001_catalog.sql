-- Names are stored twice: `key` is case-folded for look-up, the JSON keeps the user's spelling.
-- Times are milliseconds from 1970.

CREATE TABLE databases (
    key        TEXT PRIMARY KEY,
    definition TEXT NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO databases VALUES ('default', '{"name":"default"}');

CREATE TABLE tables (
    id            TEXT PRIMARY KEY,
    database_key  TEXT NOT NULL,
    key           TEXT NOT NULL,
    -- The session of a temporary table, else ''.
    session       TEXT NOT NULL,
    definition    TEXT NOT NULL,
    version       INTEGER NOT NULL,
    -- The last version that changed the definition.
    defined_in    INTEGER NOT NULL,
    -- The oldest version whose files are all kept.
    oldest        INTEGER NOT NULL,
    -- The place in insertion order of the next row.
    next_position INTEGER NOT NULL,
    dropped_at    INTEGER
) STRICT, WITHOUT ROWID;

CREATE UNIQUE INDEX live_tables ON tables (database_key, key, session) WHERE dropped_at IS NULL;
CREATE INDEX dropped_tables ON tables (database_key, key, dropped_at) WHERE dropped_at IS NOT NULL;
CREATE INDEX temporary_tables ON tables (session) WHERE session != '';

CREATE TABLE table_versions (
    table_id     TEXT NOT NULL REFERENCES tables ON DELETE CASCADE,
    version      INTEGER NOT NULL,
    committed_at INTEGER NOT NULL,
    operation    TEXT NOT NULL,
    -- NULL if the version left it as it was.
    definition   TEXT,
    PRIMARY KEY (table_id, version)
) STRICT, WITHOUT ROWID;

CREATE TABLE partitions (
    table_id TEXT NOT NULL REFERENCES tables ON DELETE CASCADE,
    -- As Hive names the folder: dt=2024-05-18/hr=8.
    name     TEXT NOT NULL,
    location TEXT,
    -- The last version of the table that changed this partition.
    version  INTEGER NOT NULL,
    PRIMARY KEY (table_id, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE data_files (
    table_id       TEXT NOT NULL REFERENCES tables ON DELETE CASCADE,
    partition      TEXT NOT NULL,
    path           TEXT NOT NULL,
    size           INTEGER NOT NULL,
    rows           INTEGER NOT NULL,
    position_base  INTEGER NOT NULL,
    first_position INTEGER NOT NULL,
    statistics     TEXT NOT NULL,
    added_in       INTEGER NOT NULL,
    removed_in     INTEGER,
    removed_at     INTEGER,
    PRIMARY KEY (table_id, partition, path)
) STRICT;

CREATE INDEX removed_files ON data_files (removed_at) WHERE removed_at IS NOT NULL;

-- Functions, deployments, streams and global variables.
CREATE TABLE entries (
    kind         TEXT NOT NULL,
    database_key TEXT NOT NULL,
    key          TEXT NOT NULL,
    record       TEXT NOT NULL,
    PRIMARY KEY (kind, database_key, key)
) STRICT, WITHOUT ROWID;

-- The transactions whose online writes have committed here, and may not be in the online store yet.
CREATE TABLE online_commits (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- What committed transactions have yet to do to files, in order.
CREATE TABLE outbox (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    effect TEXT NOT NULL
) STRICT;
