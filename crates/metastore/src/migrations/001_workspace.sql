
-- Every version of every worksheet, workflow, dashboard and cluster.
CREATE TABLE objects (
    kind     TEXT NOT NULL,
    key      TEXT NOT NULL,
    version  INTEGER NOT NULL,
    name     TEXT NOT NULL,
    -- NULL if this version removed the object.
    text     TEXT,
    saved_at INTEGER NOT NULL,
    PRIMARY KEY (kind, key, version)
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

CREATE TABLE runs (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    workflow_key TEXT NOT NULL,
    workflow     TEXT NOT NULL,
    version      INTEGER NOT NULL,
    parameters   TEXT NOT NULL,
    state        TEXT NOT NULL,
    started_at   INTEGER NOT NULL,
    ended_at     INTEGER
) STRICT;

CREATE INDEX runs_by_workflow ON runs (workflow_key, id);
CREATE INDEX open_runs ON runs (id) WHERE state = 'running';

CREATE TABLE run_tasks (
    run_id   INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    record   TEXT NOT NULL,
    PRIMARY KEY (run_id, position)
) STRICT, WITHOUT ROWID;
