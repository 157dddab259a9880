
-- `changed` counts the changes to runs and tasks together, so that a watcher asks only for what is new.
CREATE TABLE runs (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    workflow_key TEXT NOT NULL,
    changed      INTEGER NOT NULL,
    record       TEXT NOT NULL,
    state        TEXT AS (record ->> 'state') STORED,
    trigger      TEXT AS (record ->> 'trigger') STORED,
    scheduled_at INTEGER AS (record ->> 'scheduled_at') STORED
) STRICT;

CREATE INDEX runs_by_workflow ON runs (workflow_key, id);
CREATE INDEX runs_by_time ON runs (workflow_key, scheduled_at);
CREATE INDEX runs_by_change ON runs (changed);
CREATE INDEX open_runs ON runs (workflow_key, state, trigger) WHERE state IN ('waiting', 'running');

CREATE TABLE run_tasks (
    run_id   INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    changed  INTEGER NOT NULL,
    record   TEXT NOT NULL,
    PRIMARY KEY (run_id, position)
) STRICT, WITHOUT ROWID;

CREATE INDEX tasks_by_change ON run_tasks (changed);

CREATE TABLE task_attempts (
    run_id   INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    number   INTEGER NOT NULL,
    record   TEXT NOT NULL,
    PRIMARY KEY (run_id, position, number)
) STRICT;

CREATE TABLE triggers (
    workflow_key TEXT NOT NULL,
    name         TEXT NOT NULL,
    -- The first due time that has no run yet. It moves in the transaction that records the run.
    due_at       INTEGER,
    record       TEXT NOT NULL,
    PRIMARY KEY (workflow_key, name)
) STRICT, WITHOUT ROWID;

CREATE INDEX due_triggers ON triggers (due_at) WHERE due_at IS NOT NULL;

-- The tables and workflows that started triggers wait for.
CREATE TABLE trigger_subjects (
    subject      TEXT NOT NULL,
    workflow_key TEXT NOT NULL,
    name         TEXT NOT NULL,
    PRIMARY KEY (subject, workflow_key, name),
    FOREIGN KEY (workflow_key, name) REFERENCES triggers ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

-- Webhook calls that have yet to succeed.
CREATE TABLE notifications (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    webhook  TEXT NOT NULL,
    body     TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    due_at   INTEGER NOT NULL
) STRICT;
