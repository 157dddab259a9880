
-- Every version of every object of the workspace.
CREATE TABLE objects (
    -- Counts the saves of all objects, so that one number says what a run saw.
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    kind     TEXT NOT NULL,
    key      TEXT NOT NULL,
    version  INTEGER NOT NULL,
    name     TEXT NOT NULL,
    -- NULL if this version removed the object.
    text     TEXT,
    saved_at INTEGER NOT NULL,
    saved_by TEXT NOT NULL,
    UNIQUE (kind, key, version)
) STRICT;

CREATE VIEW current_objects AS
SELECT * FROM objects AS o
WHERE text IS NOT NULL AND version = (SELECT max(version) FROM objects WHERE kind = o.kind AND key = o.key);

CREATE TABLE chart_data (
    dashboard_key TEXT NOT NULL,
    -- What the chart computes, so that moving or renaming it keeps its data.
    chart         TEXT NOT NULL,
    -- Why the last refresh failed; the rows are then those of an earlier one.
    error         TEXT,
    refreshed_at  INTEGER,
    rows          TEXT,
    PRIMARY KEY (dashboard_key, chart)
) STRICT;

CREATE TABLE stopped_clusters (key TEXT PRIMARY KEY) STRICT;

-- What each cell of a notebook last gave, at an editor's hand or in a task.
CREATE TABLE cell_runs (
    owner  TEXT NOT NULL,
    cell   TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (owner, cell)
) STRICT;

-- Encrypted with the home's secret.key.
CREATE TABLE passwords (connection_key TEXT PRIMARY KEY, sealed BLOB NOT NULL) STRICT;

-- How far each incremental node of a flow has read.
CREATE TABLE watermarks (flow_key TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (flow_key, key)) STRICT;
